import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.helper import make_node as node

from benchmarks.networks import (
    OSCILLATOR_AT_REST,
    box,
    edited,
    points,
    random_model,
    random_network,
    with_nodes,
)
from vdp_control import InputError, load_policy, load_problem
from vdp_control.network.file import MAX_BYTES, Model, build_model, read_model, read_network
from vdp_control.network.runtime import open_session

MODEL = random_model("van_der_pol", (3,), rest=OSCILLATOR_AT_REST)
CERTIFIED = MODEL.with_certificate({"verdict": "undecided"})


def rewrite(key, change):
    def edit(proto):
        (entry,) = (e for e in proto.metadata_props if e.key == f"vdp_control.{key}")
        entry.value = change(entry.value)

    return edit


def change_a_weight(proto):
    (tensor,) = (t for t in proto.graph.initializer if t.name == "weights_0")
    tensor.raw_data = bytes([tensor.raw_data[0] ^ 1]) + tensor.raw_data[1:]


def test_a_saved_model_reads_back_whole(tmp_path):
    problem = load_problem("stirred_tank", horizon=7)
    network = random_network(problem, (5, 6))
    model = build_model(problem, network, box(problem), {"losses": np.array([2.0, 1.0])})
    model.save(tmp_path / "tank.onnx")
    again = read_model(tmp_path / "tank.onnx")
    assert again.problem == problem
    assert again.training == {"losses": [2, 1]}
    assert (again.hash, again.certificate, again.certificate_void) == (model.hash, None, False)
    assert again.parameter_count == 9 * 5 + 6 * 6 + 7 * 2
    np.testing.assert_array_equal(again.region, box(problem))
    np.testing.assert_array_equal(read_network(again).weights[1], np.float32(network.weights[1]))


def test_the_file_is_ordinary_onnx_of_pinned_versions():
    proto = onnx.load_model_from_string(CERTIFIED.content)
    onnx.checker.check_model(proto, full_check=True)
    assert (proto.ir_version, [entry.version for entry in proto.opset_import]) == (7, [13])


def test_onnxruntime_gets_one_thread_and_no_telemetry(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    options = open_session(MODEL).get_session_options()
    assert options.intra_op_num_threads == options.inter_op_num_threads == 1
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_a_file_of_format_1_still_opens():
    """The fixture is never rewritten: a new format adds a new file."""
    policy = load_policy(Path(__file__).with_name("format_1.onnx"))
    assert policy.problem.inputs["u"].rate == 1.5
    assert policy.model.certificate == {"verdict": "undecided"}
    assert policy([0.3, -0.2], [0.5], [0.1]) == pytest.approx([0.46852237], abs=1e-6)


@pytest.mark.parametrize(
    "edit",
    [
        change_a_weight,
        rewrite("problem", lambda text: text.replace("mu: 1.0", "mu: 1.5")),
        rewrite("region", lambda text: text.replace("-2.0", "-3.0")),
        rewrite("certificate", lambda text: text.replace("undecided", "proved")),
    ],
)
def test_any_edit_voids_the_certificate(edit):
    assert edited(CERTIFIED, lambda proto: None).certificate == {"verdict": "undecided"}
    model = edited(CERTIFIED, edit)
    assert (model.certificate, model.certificate_void) == (None, True)
    assert model.with_certificate({"new": 1}).certificate == {"new": 1}


def test_layers_are_read_back_only_when_they_are_the_whole_graph():
    assert read_network(MODEL).rest == OSCILLATOR_AT_REST
    with pytest.raises(InputError, match="edited"):
        read_network(with_nodes(MODEL, [node("Neg", ["y"], ["command"])]))


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda proto: proto.ClearField("metadata_props"), "not a vdp_control model"),
        (rewrite("format", lambda _: "3"), "needs a newer vdp_control"),
        (lambda proto: setattr(proto.opset_import[0], "version", 11), "opset 13"),
        (lambda proto: proto.functions.add(name="Relu"), "no functions"),
        (rewrite("region", lambda _: "[[0, 1]]"), "region needs"),
        (rewrite("region", lambda _: "[" * 10_000), "vdp_control.region"),
        (rewrite("training", lambda _: "[]"), "vdp_control.training"),
        (rewrite("problem", lambda _: "van_der_pol"), "its problem"),
    ],
)
def test_a_foreign_or_newer_file_gets_a_plain_message(edit, complaint):
    with pytest.raises(InputError, match=complaint):
        edited(MODEL, edit)


def test_weights_in_another_file_are_refused(tmp_path):
    proto, path = onnx.load_model_from_string(MODEL.content), tmp_path / "split.onnx"
    onnx.save(proto, path, save_as_external_data=True, size_threshold=0, location="weights")
    with pytest.raises(InputError, match=r"split\.onnx: tensor .* is stored in another file"):
        read_model(path)


def test_a_wrong_path_is_named(tmp_path):
    with pytest.raises(InputError, match="unknown model 'van_der_poll'"):
        read_model("van_der_poll")
    for path in (tmp_path, tmp_path / "missing.onnx"):
        with pytest.raises(InputError, match="no such model file"):
            read_model(path)
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="at most 64 MiB"):
        read_model(tmp_path / "huge.onnx")


def test_a_file_cut_anywhere_is_refused():
    for size in range(len(MODEL.content)):
        with pytest.raises(InputError, match=r"cut short|Field required"):
            Model(MODEL.content[:size])


@settings(max_examples=300)
@given(st.integers(0, len(MODEL.content) - 1), st.integers(0, 255))
def test_a_damaged_file_is_refused_or_read_as_onnxruntime_reads_it(position, byte):
    content = bytearray(MODEL.content)
    content[position] = byte
    try:
        model = Model(bytes(content))
        session = open_session(model.with_certificate({}))
    except InputError:
        return
    z = np.float32(points(MODEL.problem, 10))
    if all(abs(op.data).max(initial=0) < 100 for op in model.graph.operations):
        np.testing.assert_allclose(model.graph(z), session.run(None, {"input": z})[0], atol=1e-3)


def test_slips_in_a_file_name_are_explained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ball.onnx").touch()
    Path("ball.yaml").touch()
    with pytest.raises(InputError, match=r"did you mean 'ball\.onnx'"):
        read_model("ball")
    with pytest.raises(InputError, match="vdp distill"):
        read_model("ball.yaml")
