"""Outputs, signals, angles and preview in the scores, on plants whose answers are known."""

import json
import math
import shlex

import numpy as np
import pytest

import vdp_control as vc
from vdp_control.errors import InputError
from vdp_control.network.file import build_model
from vdp_control.network.network import Network
from vdp_control.scoring.certification import certify
from vdp_control.scoring.clearance import check_cleared
from vdp_control.scoring.draws import uniform_points
from vdp_control.scoring.scores import Baseline

INTEGRATOR = {
    "step": 1,
    "horizon": 1,
    "states": {"x": {"range": [-1, 1]}},
    "inputs": {"u": {"limits": [-5, 5]}},
    "references": {"x": {"range": [-1, 1], "hold": 2}},
    "dynamics": {"x": "u"},
    "cost": {"track": {"x": 1}, "terminal": {"x": 1}, "effort": {"u": 1}},
}
WALL = {
    "signals": {"wall": {"range": [1, 2], "hold": 3, "rate": 0.3, "preview": True}},
    "outputs": {"gap": {"formula": "wall - x", "range": [0, 2], "limits": [0, math.inf]}},
}


def linear(bias, **keys):
    """The network u = (r - x) / 2 + bias, which rests at r + 2 * bias. The MPC has no bias."""
    problem = vc.load_problem(INTEGRATOR | keys)
    weights, zero, one = np.zeros((problem.nz, 1)), np.zeros(problem.nz), np.ones(1)
    weights[:2, 0] = -0.5, 0.5
    network = Network([weights], [bias * one], "relu", zero, zero + 1, 0 * one, one)
    return vc.Policy(build_model(problem, network, problem.layout.box, {}))


def test_a_whole_turn_is_no_error():
    policy = linear(math.pi, states={"x": {"range": [-1, 1], "angle": True}})
    steady = Baseline(vc.MPC(policy.problem), episodes=1).steady(policy)
    assert steady.error < 1e-5 and steady.distance_from_mpc < 1e-5
    certificate = certify(policy, target=0.1, duration=30)
    assert certificate.statistical.bad == 0
    assert certificate.formal.verdict == "undecided" and "angles" in certificate.formal.reason


def test_a_limit_on_an_output_fails_both_certificates_and_replays_with_its_signal(vdp, tmp_path):
    policy, path = linear(0.2, **WALL), tmp_path / "m.onnx"
    policy.save(path)
    certificate = certify(policy, episodes=500, band=1)
    sampled, proof = certificate.statistical, certificate.formal
    assert sampled.bad == sampled.broke_limits > 0 == sampled.unavoidable
    assert proof.verdict == "refuted" and proof.reason.startswith("gap reaches -")

    def replayed(failure):
        assert failure.signals["wall"].startswith("steps(")
        done = vdp(*shlex.split(failure.replay(str(path)))[1:], "--json")
        return json.loads(done.stdout)["limits_exceeded_by"]["gap"]

    assert replayed(sampled.example) > 0
    claimed = float(proof.reason.split()[2].rstrip(","))
    assert replayed(proof.counterexample) == pytest.approx(-claimed, rel=1e-4)

    certified = policy.model.with_certificate(certificate.model_dump())
    with pytest.raises(InputError, match="crosses a limit"):
        check_cleared(certified, guarded=False, allow=["failed_certificate"], option="{}")


def test_a_random_preview_moves_as_the_problem_says():
    problem = vc.load_problem(INTEGRATOR | WALL | {"horizon": 8})
    walls = problem.layout.signals.of(uniform_points(problem, 500, np.random.default_rng(0)))
    assert 0.1 < abs(np.diff(walls, axis=1)).max() <= 0.3
    assert 1 <= walls.min() < 1.1 and 1.9 < walls.max() <= 2


def test_a_network_that_beats_the_mpc_passes_and_one_that_lags_does_not():
    """Without a terminal weight this MPC never moves, while the network goes to its reference."""
    better = linear(0, cost={"track": {"x": 1}, "effort": {"u": 1}})
    assert certify(better, target=0.01, duration=30).passes()
    assert Baseline(vc.MPC(better.problem)).closed_loop(better).cost_ratio < 1

    moving = {"references": {"x": {"range": [-1, 1], "hold": 4, "rate": 0.3}}}
    assert certify(linear(0, **moving), target=0.01).statistical.bad == 0
    assert certify(linear(0.3, **moving), target=0.01).statistical.bad > 1000


def test_episodes_in_which_the_mpc_too_breaks_a_limit_are_left_out():
    limited = {"states": {"x": {"range": [-1, 1], "limits": [-1, 1]}}}
    wall = {"outputs": {"gap": {"formula": "wall", "range": [0, 1], "limits": [0.25, math.inf]}}}
    policy = linear(0, signals={"wall": {"range": [0, 1]}}, **limited, **wall)
    sampled = certify(policy, episodes=2000, duration=30).statistical
    assert sampled.bad == 0 and sampled.episodes + sampled.unavoidable == 2000
    assert sampled.unavoidable == pytest.approx(500, rel=0.15)
