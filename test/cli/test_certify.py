import json
import shlex

import onnx
import pytest

from benchmarks.planted import LEVEL, tank_policy
from vdp_control.network.file import read_model
from vdp_control.report.certificate_page import certificate_section
from vdp_control.scoring import certification

QUICK = ["--target", 0.05]


@pytest.fixture
def saved(tmp_path):
    def save(policy=None):
        (policy or tank_policy()).save(tmp_path / "my <tank>.onnx")
        return tmp_path / "my <tank>.onnx"

    return save


def test_the_certificate_is_printed_stored_drawn_and_voided_by_an_edit(vdp, saved, tmp_path):
    path, page = saved(), tmp_path / "page.html"
    result = vdp("certify", path, "--require-proof", "--json", "--report", page)
    printed, model = json.loads(result.stdout), read_model(path)
    assert (result.exit_code, printed["passed"], printed["verdict"]) == (0, True, "proved")
    assert model.certificate == {key: printed[key] for key in ("hash", "statistical", "formal")}
    assert printed["hash"] == model.hash
    assert printed["formal"]["region"]["ref.level"] == [-0.45, 0.45]
    html = page.read_text()
    assert html.count("<img") == 2 and "Formal certificate: proved" in html and "delay" in html

    proto = onnx.load(path)
    proto.graph.initializer[3].raw_data = proto.graph.initializer[3].raw_data[::-1]
    onnx.save(proto, path)
    assert read_model(path).certificate is None
    assert "void" in certificate_section(read_model(path)).blocks[0]


def test_a_refutation_fails_and_its_command_replays(vdp, saved):
    path = saved(tank_policy(LEVEL, at=0.7313, width=2**-13, height=4))
    result = vdp("certify", path, *QUICK, "--region", "ref.level=0:0.1", "--band", 0.5, "--json")
    printed = json.loads(result.stdout)
    assert (result.exit_code, printed["verdict"]) == (1, "refuted")
    assert printed["statistical"]["met"] and 0 < printed["formal"]["share"] < 1
    replayed = vdp(*shlex.split(printed["replay"])[1:], "--json")
    assert json.loads(replayed.stdout)["limits_exceeded_by"]["level"] > 0
    assert len(certificate_section(read_model(path)).blocks) == 7


def test_undecided_passes_unless_the_proof_is_demanded_and_never_reads_as_proved(vdp, saved):
    options = [saved(), *QUICK, "--time-limit", 1e-9]
    result = vdp("certify", *options)
    assert result.exit_code == 0 and "UNDECIDED" in result.stdout
    assert "Not proved" in result.stdout and "Proved" not in result.stdout
    assert vdp("certify", *options, "--require-proof").exit_code == 1


def test_a_missed_target_fails(vdp, saved):
    result = vdp("certify", saved(), "--no-proof", "--episodes", 100)
    assert result.exit_code == 1 and "MISSED" in result.stdout


def test_the_file_is_left_alone_when_asked(vdp, saved, tmp_path):
    path, copy = saved(), tmp_path / "copy.onnx"
    vdp("certify", path, *QUICK, "--no-proof", "--no-store")
    vdp("certify", path, *QUICK, "--no-proof", "--save-as", copy)
    assert read_model(path).certificate is None and read_model(copy).certificate


def test_a_model_replaced_meanwhile_is_not_overwritten(vdp, saved, monkeypatch):
    path, newer, certify = saved(), tank_policy(bias=0.001), certification.certify

    def interrupted(*args, **options):
        saved(newer)
        return certify(*args, **options)

    monkeypatch.setattr(certification, "certify", interrupted)
    result = vdp("certify", path, *QUICK, "--no-proof")
    assert result.exit_code == 1 and path.read_bytes() == newer.model.content


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--band 0", "above 0"),
        ("--band levl=1", "did you mean 'level'"),
        ("--target 0", "target"),
        ("--confidence 99.9", "confidence"),
        ("--confidence nan", "confidence"),
        ("--target 1e-12", "too many"),
        ("--duration 1e9", "too many"),
        ("--episodes 0", "episodes"),
        ("--noise -1", "negative"),
        ("--parameter-error 15", "0.1 for ±10%"),
        ("--region level=1:0", "LOW:HIGH"),
        ("--region level=1", "LOW:HIGH"),
        ("--region level=0:1e6", "within 10 widths"),
        ("--require-proof --no-proof", "contradict"),
        ("--report model.onnx", ".html"),
        ("--save-as notes.txt", ".onnx"),
    ],
)
def test_bad_options_are_refused_and_change_nothing(vdp, saved, options, message):
    path = saved()
    result = vdp("certify", path, *options.split())
    assert result.exit_code == 2 and message in result.stderr
    assert read_model(path).certificate is None


def test_a_copy_that_cannot_be_written_is_refused_before_any_work(vdp, saved, monkeypatch):
    path = saved()
    monkeypatch.setattr("vdp_control.scoring.certification.certify", None)
    result = vdp("certify", path, "--save-as", f"{path}/copy.onnx")
    assert result.exit_code == 2 and "not a writable folder" in result.stderr
