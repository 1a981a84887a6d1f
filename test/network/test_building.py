import numpy as np
import pytest

from benchmarks.networks import OSCILLATOR_AT_REST, box, points, random_model, random_network
from vdp_control import load_problem
from vdp_control.network.file import build_model
from vdp_control.network.runtime import onnx_session
from vdp_control.reading.formulas import FUNCTIONS, evaluate


def plain_onnxruntime(model, z):
    session = onnx_session(model.content)
    return session.run(["command"], {"input": np.float32(z)})[0]


def perceptron(net, z):
    hidden = (z - net.z_offset) / net.z_scale
    for weights, bias in zip(net.weights[:-1], net.biases[:-1], strict=True):
        hidden = hidden @ weights + bias
        hidden = np.tanh(hidden) if net.activation == "tanh" else np.maximum(hidden, 0)
    return net.u_scale * (hidden @ net.weights[-1] + net.biases[-1])


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("name", ["van_der_pol", "stirred_tank", "quadcopter"])
def test_plain_onnxruntime_gives_the_scaled_and_clipped_network(name, activation):
    problem = load_problem(name)
    net, z = random_network(problem, (12, 7), activation), points(problem, 200)
    expected = np.clip(net.u_offset + perceptron(net, z), *problem.u_limits.T)
    u = plain_onnxruntime(build_model(problem, net, box(problem), {}), z)
    assert (abs(u - expected) <= 1e-5 * np.ptp(problem.u_limits, axis=1)).all()


def test_float32_limits_lie_inside_the_real_ones():
    problem = load_problem("van_der_pol", inputs={"u": {"limits": [-0.1, 0.1]}})
    assert float(np.float32(0.1)) > 0.1
    u = plain_onnxruntime(random_model(problem, (10,), "relu"), 100 * points(problem, 200))
    assert 0.0999999 < abs(u.astype(float)).max() <= 0.1


def test_only_the_inputs_with_a_rate_are_held_to_one():
    problem = load_problem("quadcopter", inputs={"thrust": {"rate": 2}})
    z = points(problem, 200)
    u = plain_onnxruntime(random_model(problem), z)
    free = plain_onnxruntime(random_model("quadcopter"), z)
    np.testing.assert_array_equal(u[:, :2], free[:, :2])
    np.testing.assert_allclose(
        u[:, 2], np.clip(free[:, 2], z[:, -1] - 0.2, z[:, -1] + 0.2), atol=1e-5
    )


def test_the_command_at_rest_is_exact_whatever_the_weights():
    r = np.float32(np.linspace(-0.9, 0.9, 50))
    u = plain_onnxruntime(random_model(rest=OSCILLATOR_AT_REST), np.column_stack([r, 0 * r, r, r]))
    np.testing.assert_array_equal(u[:, 0], r)


def test_a_resting_point_needs_no_reference():
    problem = load_problem("van_der_pol", references={})
    model = random_model(problem, rest={"x1": "0", "x2": "0", "u": "mu / 4"})
    assert plain_onnxruntime(model, [[0, 0, 0.25]] * 2).tolist() == [[0.25]] * 2


@pytest.mark.parametrize(
    "formula",
    [
        *(f"{name}(x1/2 + 0.5{', x1 - 0.2' * (f.nin - 1)})/4" for name, f in FUNCTIONS.items()),
        "atan2(x1, -0.5)/4",
        "1/(3 - x1) - x1^3/2",
        "-2^x1/(2*mu)",
    ],
)
def test_a_resting_point_may_use_the_whole_expression_language(formula):
    model = random_model(rest=OSCILLATOR_AT_REST | {"u": formula})
    r = np.linspace(-0.9, 0.9, 8)
    u_rest = evaluate(formula, {"x1": r, "mu": 1.0})
    z = np.column_stack([r, 0 * r, r, u_rest])
    np.testing.assert_allclose(plain_onnxruntime(model, z)[:, 0], u_rest, atol=1e-5)
    np.testing.assert_allclose(model.graph(z)[:, 0], u_rest, atol=1e-5)
