from dataclasses import replace

import numpy as np
import onnx.parser
import pytest

from benchmarks.networks import OSCILLATOR_AT_REST, box, points, random_model, random_network
from vdp_control import load_problem
from vdp_control.control.policy import Policy
from vdp_control.network.file import build_model
from vdp_control.network.operations import ELEMENTWISE
from vdp_control.network.runtime import onnx_session, open_session
from vdp_control.proof.rounding import FUNCTION_ERROR, command_bounds
from vdp_control.proof.tape import OutOfScope

PROBLEM = load_problem("van_der_pol")
CURVED_REST = {
    "x1": "sin(x1) + tan(x1)/9 + asin(x1/2)*acos(x1/2) - sinh(x1)/cosh(x1)",
    "x2": "exp(x1) - sqrt(2 + x1) + log(3 - x1) - x1^2 + (2 + x1)^(x1/3)",
    "u": "atan(x1)*cos(9*x1) - abs(x1)/(2 + x1)",
}


def cancelling():
    """A large bias that the last layer takes away again, which costs many digits."""
    network = random_network(PROBLEM, (1,), "relu")
    return replace(network, weights=[network.weights[0], [[1.0]]], biases=[[5e3], [-5e3]])


NETWORKS = {
    "tanh": random_network(PROBLEM, (24, 24), "tanh", OSCILLATOR_AT_REST),
    "relu": random_network(PROBLEM, (70, 9), "relu"),
    "functions": random_network(PROBLEM, (2,), "tanh", CURVED_REST),
    "cancelling": cancelling(),
    "far offset": replace(
        random_network(PROBLEM, (2,)), z_offset=[1e4, 0, 0, 0], z_scale=[1e4] * 4
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_bound_covers_the_fast_path_and_onnxruntime(name):
    model = build_model(PROBLEM, NETWORKS[name], box(PROBLEM), {})
    bounds, z = command_bounds(model.graph, box(PROBLEM)), points(PROBLEM, 20_000)
    (theirs,) = open_session(model).run(None, {"input": z.astype(np.float32)})
    for u in (Policy(model).batch(z), theirs):
        worst = abs(u - model.graph(z)).max()
        assert worst <= bounds.error[0] < (20 if name == "cancelling" else 2000) * worst
        assert -1 <= bounds.low[0] <= u.min() and u.max() <= bounds.high[0] <= 1


@pytest.mark.parametrize("rest", ["1/x1", "log(x1)", "tan(2*x1)", "x1^0.5", "sign(x1)"])
def test_a_graph_with_a_pole_or_a_jump_in_the_box_has_no_bound(rest):
    model = random_model(PROBLEM, rest=OSCILLATOR_AT_REST | {"u": rest})
    with pytest.raises(OutOfScope, match=r"may not be finite|jumps"):
        command_bounds(model.graph, box(PROBLEM))


@pytest.mark.parametrize(
    "name", ["sqrt", "exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh"]
)
def test_onnxruntimes_functions_are_as_accurate_as_assumed(name):
    header = '<ir_version: 7, opset_import: ["": 13]> f(float[n] x) => (float[n] y)'
    text = f"{header} {{ y = {name.title()}(x) }}"
    session = onnx_session(onnx.parser.parse_model(text).SerializeToString())
    x = np.float32(np.outer([-1, 1], np.geomspace(1e-6, 1e4, 50_000)).ravel())
    (y,) = session.run(None, {"x": x})
    with np.errstate(all="ignore"):
        exact, moved = (ELEMENTWISE[name](x.astype(float) * k) for k in (1, 1 - 1e-9))
        allowed = FUNCTION_ERROR * (1 + abs(exact) + abs(exact - moved) / 1e-9)
        assert (abs(y - exact) <= allowed)[abs(exact) < 1e36].all()
