"""Every verb that takes a network, on a problem with signals, outputs, angles and preview."""

import json
import subprocess
import sys

import pytest

from vdp_control.network.file import read_model

TURRET = """
name: turret
step: 0.2
horizon: 3
parameters: {reach: 1}
states:
  heading: {range: [-1, 1], angle: true, limits: [-1.2, 1.2], soft: 10}
inputs:
  turn: {limits: [-2 * reach, 2 * reach], safe: 0}
signals:
  wind: {range: [-0.2, 0.2], hold: 1, rate: 0.5, preview: true}
  load: {range: [0, 0.2]}
outputs:
  side: {formula: reach * sin(heading), range: [-1, 1], limits: [-0.9, 0.9]}
  power: {formula: (turn + load)^2, range: [0, 4], limits: [0, 3]}
references:
  side: {range: [-0.6, 0.6], hold: 1, rate: 0.5, preview: true}
dynamics:
  heading: turn + wind - load * sin(heading)
cost:
  track: {side: 1}
  move: {turn: 0.1}
  terminal: {side: 1}
"""
WITHOUT_TORCH = """
import json, sys
sys.modules["torch"] = None  # which makes importing it fail
from click.testing import CliRunner
from matplotlib.figure import Figure
from vdp_control.cli import main
from vdp_control.learning import demonstrations, imitation, improvement

Figure.savefig = lambda *args, **options: None  # the figures are built, but rendering is slow
demonstrations.STEPS_IN_ALL = 6000
demonstrations.SURVEY_EPISODES, imitation.ROUNDS, improvement.FIRST_ROUND = 60, 10, 500
results = {}
for name, line in json.loads(sys.argv[1]).items():
    done = CliRunner().invoke(main, [*line.split(), "--json"], catch_exceptions=False)
    results[name] = done.exit_code, json.loads(done.stdout or "null"), done.stderr
print(json.dumps(results))
"""
LINES = {
    "distill": "distill turret.yaml -o m.onnx --width 6 --cost-tolerance 0.1 --target 0.05",
    "simulate": "simulate turret.yaml --bag bag --duration 100",
    "train": "train bag -o t.onnx --width 4 --augment 500 --tolerance 0.0015",
    "paper": "train bag -o p.onnx --recipe paper",
    "evaluate": "evaluate m.onnx --episodes 20",
    "certify": "certify m.onnx --target 0.3 --episodes 100 --band heading=0.1 -o c.html",
    "deadline": "deadline m.onnx --steps 20 --deadline 10",
    "export": "export m.onnx -o c --allow crosses_limits --allow failed_certificate",
    "inspect": "inspect m.onnx",
    "analyze": "analyze bag --steps 10 --samples 50",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("turret")


@pytest.fixture(scope="module")
def results(folder):
    """The exit status, JSON and messages of each of the `LINES`, run where torch is missing."""
    (folder / "turret.yaml").write_text(TURRET)
    command = [sys.executable, "-c", WITHOUT_TORCH, json.dumps(LINES)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_every_verb_runs_and_only_the_papers_recipe_needs_torch(results, folder):
    statuses = {name: status for name, (status, _, _) in results.items()}
    assert statuses == dict.fromkeys(LINES, 0) | {"paper": 2, "train": 1}
    assert "the check draws load from [0, 0.2]" in results["train"][1]["misses"][-1]
    assert "[paper] extra" in results["paper"][2]

    distilled = results["distill"][1]
    assert distilled["exact_rest"] and distilled["recipe"] == "closed_loop"
    assert distilled["back_off"].keys() == {"side", "power"}
    assert read_model(folder / "m.onnx").problem.states["heading"].soft == 10

    scores = results["evaluate"][1]
    assert scores["closed_loop"]["cost_ratio"] == pytest.approx(1, abs=0.1)
    assert scores["steady"]["mpc_rests"] == 0, "the wind never drops"

    certificate = results["certify"][1]
    assert certificate["verdict"] == "undecided"
    reason = certificate["formal"]["reason"]
    assert "signals (wind, load), preview (ref.side, wind), angles (heading), outputs" in reason
    assert [*certificate["formal"]["region"]] == [
        "heading",
        "ref.side",
        "prev.turn",
        "wind",
        "load",
    ]
    assert certificate["statistical"]["between_commands"] is not None
