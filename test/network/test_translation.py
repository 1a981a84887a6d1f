import numpy as np
import pytest
from onnx import numpy_helper
from onnx.helper import make_node as node

from benchmarks.networks import edited, points, random_model, with_nodes
from vdp_control import InputError, Policy
from vdp_control.network.operations import ELEMENTWISE
from vdp_control.network.runtime import open_session

MODEL = random_model()
RNG = np.random.default_rng(0)


def floats(*shape):
    return np.float32(RNG.uniform(-0.3, 0.3, shape))


def every_function():
    """Each elementwise operator on a number in (0, 1), and the mean of them all."""
    binary = {"add", "sub", "mul", "div", "pow", "min", "max"}
    nodes = [node("Mul", ["y", "small"], ["a"]), node("Add", ["a", "half"], ["b"])]
    nodes += [node(k.capitalize(), ["b", "half"][: 1 + (k in binary)], [k]) for k in ELEMENTWISE]
    nodes += [node("Concat", list(ELEMENTWISE), ["all"], axis=1)]
    nodes += [node("MatMul", ["all", "mean"], ["command"])]
    mean = np.float32(RNG.uniform(0.02, 0.05, (len(ELEMENTWISE), 1)))
    return with_nodes(MODEL, nodes, small=np.float32(0.4), half=np.float32([0.5]), mean=mean)


def every_structure():
    nodes = [
        node("Slice", ["input", "start", "end", "axes", "steps"], ["odd"]),
        node("Gather", ["input", "indices"], ["picked"], axis=-1),
        node("Constant", [], ["w"], value=numpy_helper.from_array(floats(3, 2))),
        node("Identity", ["w"], ["same"]),
        node("Gemm", ["odd", "same", "picked"], ["a"], transB=1),
        node("Max", ["a", "y", "row"], ["b"]),
        node("Clip", ["b", "", "high"], ["c"]),
        node("Gemm", ["c", "column"], ["d"]),
        node("Identity", ["d"], ["command"]),
    ]
    integers = {"start": [-3], "end": [2**62], "axes": [1], "steps": [2], "indices": [-1, 2, 2]}
    constants = {"row": floats(1, 3), "high": np.float32(0.7), "column": floats(3, 1)}
    return with_nodes(MODEL, nodes, **integers, **constants)


@pytest.mark.parametrize("make", [every_function, every_structure])
def test_an_edited_graph_means_the_same_to_every_back_end(make):
    model = make()
    z = points(model.problem, 100)
    expected = open_session(model).run(None, {"input": np.float32(z)})[0]
    assert np.ptp(expected) > 0.05
    np.testing.assert_allclose(model.graph(z), expected, atol=1e-6)
    np.testing.assert_allclose(Policy(model).batch(z), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("last", "constant", "complaint"),
    [
        (node("Softmax", ["y"], ["command"]), 0, "unknown operator 'Softmax'"),
        (node("Relu", ["y"], ["command"], domain="other"), 0, "unknown operator 'other.Relu'"),
        (node("Relu", ["y"], ["command"], body=MODEL.problem.name), 0, "neither a number"),
        (node("Relu", ["nothing"], ["command"]), 0, "not a valid ONNX file"),
        (node("Gemm", ["y", "c"], ["command"], alpha=2.0), floats(1, 1), "alpha"),
        (node("Gemm", ["y", "c"], ["command"], transA=1), floats(1, 1), "transA"),
        (node("MatMul", ["y", "y"], ["command"]), 0, "must be a constant"),
        (node("MatMul", ["y", "c"], ["command"]), floats(2, 1), "do not fit"),
        (node("Gather", ["y", "c"], ["command"]), [0], "must pick columns"),
        (node("Gather", ["y", "c"], ["command"], axis=1), [1], "outside"),
        (node("Concat", ["y", "y"], ["command"], axis=0), 0, "must join columns"),
        (node("Concat", ["y", "y"], ["command"], axis=1), 0, r"not \[batch, 1\]"),
        (node("Add", ["y", "c"], ["command"]), floats(2, 1), "not a row"),
        (node("Add", ["input", "c"], ["command"]), floats(3), "3 columns do not fit 4"),
        (node("Add", ["y", "c"], ["command"]), np.float32("nan"), "not finite"),
        (node("Add", ["y", "c"], ["command"]), 1.0, "neither float32 nor int64"),
        (node("Add", ["y", "c"], ["command"]), floats(2**18 + 1), "intermediate values"),
        (node("Max", ["y"] * 10_000, ["command"]), 0, "over 2000 operations"),
    ],
)
def test_what_cannot_be_honoured_is_refused(last, constant, complaint):
    with pytest.raises(InputError, match=complaint):
        with_nodes(MODEL, [last], c=constant)


def test_the_ports_must_fit_the_problem():
    def widen(proto):
        proto.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 5

    with pytest.raises(InputError, match=r"`input` of shape \[batch, 4\]"):
        edited(MODEL, widen)
