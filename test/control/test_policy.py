import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx.helper import make_node as node

from benchmarks.networks import OSCILLATOR_AT_REST, points, random_model, with_nodes
from vdp_control import Guard, InputError, Outcome, Policy, load_policy, load_problem
from vdp_control.network.runtime import open_session

RATED = load_problem("van_der_pol", inputs={"u": {"limits": [-0.7, 0.9], "rate": 0.3, "safe": 0.1}})


@pytest.fixture(scope="module")
def rated():
    return Policy(random_model(RATED, (10, 10), "relu", OSCILLATOR_AT_REST))


def commands(controller, z):
    return np.array([controller(*controller.problem.split(row)) for row in z])


@pytest.mark.parametrize(
    ("problem", "hidden", "activation", "rest"),
    [
        ("van_der_pol", (), "relu", None),
        ("van_der_pol", (24, 24), "tanh", OSCILLATOR_AT_REST),
        ("stirred_tank", (3, 130, 17), "tanh", None),
        ("quadcopter", (64, 80), "relu", None),
        (
            load_problem("van_der_pol", references={}),
            (9,),
            "tanh",
            dict.fromkeys(["x1", "x2", "u"], "0"),
        ),
    ],
)
def test_calls_and_batches_match_onnxruntime(problem, hidden, activation, rest):
    model = random_model(problem, hidden, activation, rest)
    policy, z = Policy(model), points(model.problem, 100)
    policy.problem.split(z)[1][50:] = policy.problem.split(z)[1][49]  # a held reference
    u = commands(policy, z)
    expected = open_session(model).run(None, {"input": np.float32(z)})[0]
    span = np.ptp(model.problem.u_limits, axis=1)
    assert (abs(u - expected) < 2e-6 * span).all()
    assert (abs(policy.batch(z) - u) < 2e-6 * span).all()
    assert policy.status.outcome == Outcome.NETWORK


def test_the_command_at_rest_is_exact(rated):
    for r in (0.0, 0.5, -0.25, 0.5):
        assert rated([r, 0], [r], [r]).tolist() == [r]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=4, max_size=4))
def test_any_finite_input_gives_a_command_within_limits_and_rate(rated, z):
    (u,) = rated(z[:2], z[2:3], z[3:])
    reachable = np.clip([z[3] - 0.15, z[3] + 0.15], -0.7, 0.9)
    assert reachable[0] <= u <= reachable[1]


def test_an_overflow_moves_to_the_safe_command_and_says_so(rated):
    assert rated([1e300, 0], [0], [0.2]).tolist() == [0.1]
    assert (rated.status.source, rated.status.ok) == ("safe", False)
    assert "not finite" in rated.status.reason


def test_an_edited_graph_cannot_break_the_limits():
    nodes = [node("Mul", ["y", "gain"], ["command"])]
    policy = Policy(with_nodes(random_model(), nodes, gain=np.float32(100)))
    assert abs(commands(policy, points(policy.problem, 20))).max() == 1


def test_models_of_one_shape_keep_their_own_weights():
    models = [random_model(seed=seed) for seed in range(2)]
    z = points(models[0].problem, 5)
    for model, policy in zip(models, list(map(Policy, models)), strict=True):
        np.testing.assert_allclose(commands(policy, z), model.graph(z), atol=1e-6)


def test_bad_input_is_refused(rated):
    with pytest.raises(InputError, match="x must be 2 finite"):
        rated([np.nan, 0], [0], [0])
    for z in (np.zeros(4), np.zeros((3, 5)), np.full((1, 4), np.inf)):
        with pytest.raises(InputError, match=r"x1, x2, ref\.x1, prev\.u"):
            rated.batch(z)
    assert rated.batch(np.zeros((0, 4))).shape == (0, 1)


def test_a_saved_policy_loads(rated, tmp_path):
    rated.save(tmp_path / "model.onnx")
    z = points(RATED, 5)
    np.testing.assert_array_equal(
        commands(load_policy(tmp_path / "model.onnx"), z), commands(rated, z)
    )


def test_without_a_compiler_onnxruntime_answers(rated, tmp_path, monkeypatch):
    z = points(RATED, 20)
    expected = commands(rated, z)
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    policy = Policy(rated.model)
    assert not policy.program.compiled
    for u in (commands(policy, z), policy.batch(z), commands(Guard(policy), z)):
        np.testing.assert_allclose(u, expected, atol=1e-6)
    assert "_session" in vars(policy.kernel)
