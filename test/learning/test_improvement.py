"""Training in closed loop, on a cart that follows a moving reference within its motor's power."""

import json
import math

import numpy as np
import pytest

import vdp_control as vc
from vdp_control.learning import distillation
from vdp_control.learning.situations import Situations
from vdp_control.recording.trajectories import Trajectory
from vdp_control.scoring.certification import certify
from vdp_control.scoring.scores import Baseline

CART = vc.load_problem(
    {
        "name": "cart",
        "step": 0.1,
        "horizon": 10,
        "states": {"p": {"range": [-1, 1]}, "v": {"range": [-0.5, 0.5], "limits": [-1, 1]}},
        "inputs": {"a": {"limits": [-2, 2]}},
        "outputs": {"heat": {"formula": "a^2", "range": [0, 4], "limits": [-math.inf, 3]}},
        "references": {"p": {"range": [-1, 1], "hold": 2, "rate": 0.5, "preview": True}},
        "dynamics": {"p": "v", "v": "a - 0.2 * v"},
        "cost": {"track": {"p": 10}, "effort": {"a": 0.1}, "terminal": {"p": 10, "v": 1}},
    }
)


def test_the_network_keeps_the_limits_tracks_and_is_certified(monkeypatch):
    monkeypatch.setattr(distillation, "SECONDS", math.inf)
    policy = vc.distill(CART, width=16, target=0.01)
    training = policy.model.training
    assert training["met"] and training["recipe"] == "closed_loop" and not training["out_of_time"]

    baseline = Baseline(vc.MPC(CART), episodes=300)
    loop = baseline.closed_loop(policy)
    assert loop.cost_ratio < 1.01 and loop.tracking_ratio < 1.1 and len(loop.violations) <= 3
    assert abs(loop.network.z[..., 1]).max() > 0.95 and abs(loop.network.u).max() > 1.72
    assert baseline.steady(policy).error < 1e-5
    assert certify(policy, target=0.01).passes()


def test_own_trajectories_replace_the_random_ones(vdp, tmp_path):
    t = np.arange(0, 30, 0.1)
    path = 500 + 0.6 * t + 0.1 * np.sin(t)  # faster than the problem's `rate`, and far away
    table, file, model = (tmp_path / name for name in ("path.csv", "cart.yaml", "m.onnx"))
    np.savetxt(table, np.c_[t, path], delimiter=",", header="t,ref.p", comments="")
    file.write_text(CART.to_yaml())
    options = [
        "--trajectories",
        table,
        "--width",
        16,
        "--target",
        0.02,
        "--cost-tolerance",
        0.02,
        "--json",
    ]
    done = vdp("distill", file, "-o", model, *options)
    assert done.exit_code == 0 and json.loads(done.stdout)["own_trajectories"]

    run = {"reference": path[:, None], "start": {"p": 500}, "duration": 25}
    ours, theirs = (
        vc.simulate(CART, controller, **run).error[50:]
        for controller in (vc.load_policy(model), vc.MPC(CART))
    )
    assert abs(ours).max() < abs(theirs).max() + 0.01


def test_a_robot_and_its_obstacle_are_put_beside_a_path_wherever_that_lies():
    robot, rows = vc.load_problem("mobile_robot"), np.full((50, 7), np.nan)
    rows[:, 3:5] = np.linspace([100, -70], [102, -70], 50)
    situations = Situations(robot, [Trajectory(rows[:, 3:], rows[:, :3], "path")])
    trial = situations.usual(200, 20, np.random.default_rng(0))
    path, obstacle = trial.exogenous[..., :2], trial.exogenous[..., 2:]
    assert (path[..., 1] == -70).all() and np.diff(path[..., 0]).max() == pytest.approx(2 / 49)
    assert abs(trial.starts[:, :2] - path[:, 0]).max() <= 4 >= abs(obstacle - path[:, :1]).max()
    assert np.ptp(trial.starts[:, 2]) > 6
