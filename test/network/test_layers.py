import numpy as np
import pytest
from onnx import TensorProto, helper

from vdp_control.native.program import Program
from vdp_control.network import layers
from vdp_control.network.file import IR_VERSION, OPSET
from vdp_control.network.runtime import onnx_session


def tanh_rows(x, y):
    for i in range(len(x)):
        y[i] = layers.tanh(x[i])


def onnxruntime_tanh():
    x, y = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n"])] for name in "xy")
    graph = helper.make_graph([helper.make_node("Tanh", ["x"], ["y"])], "tanh", x, y)
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets)
    return onnx_session(model.SerializeToString())


def test_tanh_keeps_its_error_bound_on_every_back_end():
    """Every float32 from 1/16 to 16, where the error peaks, and a sample of all the others."""
    first, last, infinity = np.float32([1 / 16, 16, np.inf]).view(np.uint32).tolist()
    chunks = [range(start, start + 2**18) for start in range(first, last, 2**18)]
    chunks += [range(0, infinity, 2**12 + 1), range(2**31, 2**31 + infinity + 1, 2**12)]
    compiled = Program(tanh_rows, np.float32([0]), np.float32([0]))
    session, worst = onnxruntime_tanh(), np.zeros(2)
    for bits in chunks:
        x = np.arange(bits.start, bits.stop, bits.step, dtype=np.uint32).view(np.float32)
        ours, exact = np.empty_like(x), np.tanh(x.astype(float))
        compiled(x, ours)
        errors = [abs(y - exact).max() for y in (ours, session.run(None, {"x": x})[0])]
        worst = np.maximum(worst, errors)
    assert (worst < layers.TANH_ERROR / 2).all()


@pytest.mark.parametrize(("n", "m"), [(3, 1), (8, 1), (21, 3), (5, 5), (9, 64), (7, 150)])
def test_a_packed_layer_is_a_matrix_product(n, m):
    rng, width = np.random.default_rng(0), layers.padded(m)
    weights, a, bias = (np.float32(rng.normal(size=size)) for size in ((n, m), n, width))
    out = np.zeros(width, np.float32)
    layers.pack(weights, width, np.ascontiguousarray).dense(a, bias, out)
    np.testing.assert_allclose(out[:m], a @ weights + bias[:m], atol=1e-5)
