"""No verb writes over what it reads, by any name."""

import pytest

from vdp_control import MPC, load_problem, simulate
from vdp_control.reading.files import bundled
from vdp_control.recording.recorder import Recorder

MODEL = bundled("models", "van_der_pol.onnx")
PROBLEM = bundled("config", "problems", "van_der_pol.yaml")
WIRING = bundled("config", "wiring", "standard.yaml")


@pytest.fixture(autouse=True)
def folder_with_a_bag(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    problem = load_problem(PROBLEM)
    with Recorder(tmp_path / "bag", problem) as recorder:
        simulate(problem, MPC(problem), duration=10, observer=recorder)


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize(
    ("command", "output", "original"),
    [
        ("distill {} -o plant.txt", "plant.txt", PROBLEM),
        ("train bag --problem {} -o plant.txt", "plant.txt", PROBLEM),
        ("train bag --wiring {} -o wiring.txt", "wiring.txt", WIRING),
        ("certify {} --report m.html", "m.html", MODEL),
        ("evaluate {}", "evaluation.html", MODEL),
        ("analyze {} -o p.html", "p.html", PROBLEM),
        ("analyze bag --problem {} -o p.html", "p.html", PROBLEM),
        ("export {} -o .", "policy.c", MODEL),
    ],
)
def test_an_output_that_is_an_input_is_refused(vdp, tmp_path, command, output, original, linked):
    source = tmp_path / ("source" if linked else output)
    source.write_bytes(original.read_bytes())
    if linked:
        (tmp_path / output).symlink_to(source)
    result = vdp(*command.format(source).split())
    assert result.exit_code == 2 and "replace the input" in result.stderr
    assert source.read_bytes() == original.read_bytes()


def test_a_model_is_not_written_into_its_bag(vdp):
    result = vdp("train", "bag", "-o", "bag/model.onnx")
    assert result.exit_code == 2 and "inside the input bag" in result.stderr


def test_a_report_does_not_replace_the_certified_copy(vdp, tmp_path):
    (tmp_path / "r.html").symlink_to("copy.onnx")
    result = vdp("certify", "van_der_pol", "--save-as", "copy.onnx", "--report", "r.html")
    assert result.exit_code == 2 and "same file" in result.stderr
