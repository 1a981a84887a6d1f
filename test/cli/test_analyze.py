import json

import pytest

from vdp_control.analysis import diagnosis
from vdp_control.network.file import build_model, read_model, read_network
from vdp_control.report import page


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are built but not rendered, which is most of the time."""
    monkeypatch.setattr(page, "_embedded", lambda figure: "")


@pytest.fixture
def analyze(vdp):
    def run(*args):
        done = vdp("analyze", *args, "--json")
        assert done.exit_code == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_a_problem(analyze, tmp_path):
    result = analyze("van_der_pol", "--steps", 300, "--samples", 500)
    curves, first = result["curves"], result["kernel"][0]

    assert (result["network"]["parameters"], result["samples"]) == (61, 500)
    assert first["floor"] ** 2 + first["learnable"] ** 2 == pytest.approx(result["error"][0] ** 2)
    assert result["step_size"] < result["largest_safe_step"] <= first["largest_safe_step"]
    assert result["error"][-1] < result["error"][0] / 2
    proved = {name for name, curve in curves.items() if curve["kind"] == "bound"}
    assert proved == {"drift", "held_out", "occam"}
    assert not any(curves[name]["broken"] for name in proved)
    assert curves["paper"]["vacuous"] and not curves["held_out"]["vacuous"]
    assert curves["phi_as_published"]["broken_at"] == 0
    assert {len(curve["values"]) for curve in curves.values()} == {len(result["checkpoints"])}
    assert result["held_out"]["kl"] == min(curves["held_out"]["values"])
    assert result["stopping_time"]["published"] < 0 == result["stopping_time"]["corrected"]
    assert (tmp_path / "analysis.html").read_text().count("<img") == 5


@pytest.mark.usefixtures("undrawn")
class TestWithoutDrawing:
    def test_the_slides_model_overparameterised(self, analyze):
        result = analyze("van_der_pol", "--slides", "--width", 100, "--samples", 8, "--steps", 500)
        assert result["full_rank"] and result["kernel"][0]["floor"] == 0
        assert result["network"]["parameters"] == 500
        assert result["curves"]["linear_convergence"]["kind"] == "estimate"
        for name in ("summed_errors", "rademacher"):
            assert result["curves"][name]["kind"] == "bound"
            assert not result["curves"][name]["broken"]

    def test_a_bag_gives_estimates_of_the_population_loss(self, vdp, analyze):
        assert vdp("simulate", "van_der_pol", "--duration", 200, "--bag", "bag").exit_code == 0
        result = analyze("bag", "--steps", 0, "--depth", 2, "--activation", "tanh")
        assert (result["samples"], result["checkpoints"]) == (240, [0])
        assert result["curves"]["held_out"]["kind"] == result["held_out"]["kind"] == "estimate"
        assert "rademacher" not in result["curves"]

    def test_divergence_is_reported_and_fails(self, vdp, tmp_path):
        args = "--slides", "--width", 50, "--samples", 200, "--step-size", 1e9
        done = vdp("analyze", "van_der_pol", *args)
        assert done.exit_code == 1
        assert "above the largest safe" in done.stdout
        assert "diverged: keep the step below" in done.stderr
        assert (tmp_path / "analysis.html").exists()


def test_a_model(vdp, tmp_path, monkeypatch):
    monkeypatch.setattr(diagnosis, "ROUNDS", 20)
    paper = read_model("van_der_pol_paper")
    training = {"train_mse": paper.training["curve"]["train"][-1] ** 2}
    build_model(paper.problem, read_network(paper), paper.region, training).save("model.onnx")
    done = vdp("analyze", "model.onnx", "--samples", 3000, "-o", "model.html")
    assert done.exit_code == 0
    assert "Verdict: more data." in done.stdout, "it was trained on one run, near the origin"
    assert (tmp_path / "model.html").read_text().count("<img") == 1


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("van_der_poll", "did you mean 'van_der_pol'"),
        ("van_der_pol --slides --depth 2", "one hidden layer"),
        ("van_der_pol --width 500 --depth 3", "too large"),
        ("van_der_pol --step-size nan", "positive number"),
        ("van_der_pol --wiring robot.yaml", "none was given"),
        ("van_der_pol --problem cart_pole", "--problem is for bags"),
        ("van_der_pol -o model.onnx", "ends in .html"),
        ("van_der_pol.onnx --width 10", "not for a model"),
        ("missing/model.onnx", "no such model"),
    ],
)
def test_bad_input(vdp, tmp_path, args, message):
    done = vdp("analyze", *args.split())
    assert done.exit_code == 2
    assert message in done.stderr
    assert not list(tmp_path.iterdir())
