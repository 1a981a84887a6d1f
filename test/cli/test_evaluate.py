import json
import re

import numpy as np
import pytest

from vdp_control.network.file import build_model
from vdp_control.network.network import Network
from vdp_control.problem.loading import parse_problem

SECTIONS = ["Scores", "Tracking", "Commands", "Phase portrait", "Worst episode"]
SECTIONS += [
    "Network against MPC",
    "Control law",
    "Where the error lies",
    "Training curve",
    "Latency",
]


def test_scores_and_report_of_a_bundled_model(vdp, tmp_path):
    report = tmp_path / "report.html"
    result = vdp("evaluate", "van_der_pol_paper", "--episodes", 20, "-o", report, "--json")
    scores = json.loads(result.stdout)
    assert scores["parameters"] == 61 and 0.9 < scores["trajectories"]["r2"]["u"] < 1
    page = report.read_text(encoding="utf-8")
    assert re.findall(r"<h2.*?>(.*)</h2>", page)[:10] == SECTIONS and page.count("<img") >= 8
    again = vdp("evaluate", "van_der_pol_paper", "--episodes", 20, "--no-report")
    assert f"{scores['closed_loop']['cost_ratio']:.4f}" in again.stdout


@pytest.mark.parametrize(("nx", "nu"), [(1, 1), (13, 5)])
def test_any_plant_gets_a_report_even_from_a_network_that_diverges(vdp, tmp_path, nx, nu):
    problem = {
        "name": "<b>$odd",
        "step": 0.5,
        "horizon": 2,
        "states": {f"_θ{i}": {"range": [-1, 1]} for i in range(nx)},
        "inputs": {f"u{i}": {"limits": [-9, 9]} for i in range(nu)},
        "dynamics": {f"_θ{i}": f"u{i % nu} - {i} * _θ{i} / 9" for i in range(nx)},
        "cost": {"track": {"_θ0": 1}, "effort": {f"u{i}": 1 for i in range(nu)}},
    }
    problem, nz = parse_problem(json.dumps(problem), "test"), nx + nu
    scales = np.zeros(nz), np.ones(nz), np.zeros(nu), np.ones(nu)
    network = Network([np.zeros((nz, nu))], [np.full(nu, 9.0)], "relu", *scales)
    model = build_model(problem, network, np.tile([-1.0, 1.0], (nz, 1)), {"curve": "<i>"})
    model.save(tmp_path / "a.onnx")
    result = vdp("evaluate", tmp_path / "a.onnx", "--episodes", 2, "-o", tmp_path / "a.html")
    assert result.exit_code == 0 and "inf" in result.stdout
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert page.count("<img") == 9 and "<b>" not in page and "no training curve" in page


def test_the_report_cannot_replace_a_model(vdp, tmp_path):
    result = vdp("evaluate", "van_der_pol_paper", "-o", tmp_path / "model.onnx")
    assert result.exit_code == 2 and ".html" in result.stderr
