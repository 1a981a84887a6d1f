import json

from vdp_control.analysis.sources import reproduction, sweep, twenty_points
from vdp_control.learning import paper


def test_a_shortened_run_has_every_table_and_figure(vdp, tmp_path, monkeypatch):
    monkeypatch.setattr(paper, "EPOCHS", 20)
    monkeypatch.setattr(twenty_points, "STEPS", 200)
    monkeypatch.setattr(reproduction, "DRAWS", 1)
    monkeypatch.setattr(sweep, "HORIZONS", (5,))
    monkeypatch.setattr(sweep, "MOVE_WEIGHTS", (0.1, 1.0))
    done = vdp("reproduce", "--seeds", 2, "--seed", 7, "-o", tmp_path / "r.html", "--json")
    result = json.loads(done.stdout)

    assert (done.exit_code, result["seeds"]) == (0, [7, 8])
    network = result["experiments"]["paper_imitation"]["tracking RMSE, network"]
    assert (network["published"], network["runs"]) == (0.312, 2)
    assert network["min"] < network["median"] < network["max"]
    assert result["curves"]["slides_relu_normal"]["drift"]["broken"] == 0
    light, heavy = (tuning["overshoot, %"]["median"] for tuning in result["sweep"])
    assert light < heavy
    page = (tmp_path / "r.html").read_text()
    assert page.count("<img") == 8
    assert "did not reproduce" in page
