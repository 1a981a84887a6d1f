"""On x' = u with a horizon of 1, the MPC is u = (r - x) / 2, which a linear network can be too."""

import numpy as np
import pytest

from vdp_control.control.mpc import MPC
from vdp_control.control.policy import Policy
from vdp_control.errors import InputError
from vdp_control.network.file import build_model
from vdp_control.network.network import Network
from vdp_control.problem.loading import parse_problem
from vdp_control.scoring.commands import CommandErrors
from vdp_control.scoring.scores import Baseline

INTEGRATOR = """
step: 1
horizon: 1
states: {x: {range: [-1, 1], limits: [-1.1, 1.1]}}
inputs: {u: {limits: [-5, 5]}}
references: {x: {range: [-1, 1], hold: 20}}
dynamics: {x: u}
cost: {track: {x: 1}, terminal: {x: 1}, effort: {u: 1}}
"""


@pytest.fixture(scope="module")
def baseline():
    return Baseline(MPC(parse_problem(INTEGRATOR, "integrator")), episodes=30)


def linear(problem, gain, bias=0.0):
    weights, one = np.array([[-gain], [gain], [0]]), np.ones(1)
    network = Network([weights], [bias * one], "relu", np.zeros(3), np.ones(3), 0 * one, one)
    return Policy(build_model(problem, network, np.tile([-1.0, 1.0], (3, 1)), {}))


def test_the_mpc_itself_scores_perfectly(baseline):
    scores = baseline.evaluate(linear(baseline.problem, 0.5)).summary()
    for part in ("trajectories", "range"):
        assert scores[part]["worst_error"]["u"] < 1e-5
        assert scores[part]["r2"]["u"] == pytest.approx(1)
    assert scores["trajectories"]["points"] == 30 * 60
    loop = scores["closed_loop"]
    assert loop["cost_ratio"] == pytest.approx(1, abs=1e-5)
    assert (loop["diverged"], loop["violations"]) == (0, 0)
    assert scores["steady"]["error"] < 1e-5 and scores["steady"]["mpc_reaches"] == 19
    assert scores["microseconds_a_call"].keys() == {"network", "mpc"}


def test_a_bias_shows_in_every_score(baseline):
    evaluation = baseline.evaluate(linear(baseline.problem, 0.5, bias=0.2))
    for errors in (evaluation.trajectories, evaluation.range):
        assert [*errors.rmse, *errors.worst] == pytest.approx([0.2, 0.2], abs=1e-5)
    assert evaluation.range.r2 == pytest.approx([1 - 0.04 * 6], abs=0.02)  # Var u = 1/6
    steady = evaluation.steady
    assert [steady.error, steady.distance_from_mpc] == pytest.approx([0.4, 0.4], abs=1e-4)
    loop = evaluation.closed_loop.summary()
    assert loop["cost_ratio"] > 2 and loop["violations"] > 0 and loop["mpc_violations"] == 0
    assert 0.1 < loop["worst_violation"] <= 0.15  # x rests at up to 1.4, in a range 2 wide


def test_divergence_is_never_a_good_score(baseline):
    evaluation = baseline.evaluate(linear(baseline.problem, -1.0))
    assert evaluation.closed_loop.diverged == 30
    assert evaluation.closed_loop.cost_ratio == evaluation.steady.error == np.inf


def test_where_the_mpc_misses_the_reference_only_the_distance_is_given(baseline):
    problem = baseline.problem.replace(inputs={"u": {"trim": 0.02}})  # it rests at r + 0.02
    steady = Baseline(MPC(problem), episodes=1).steady(linear(problem, 0.5))
    assert steady.error is None and steady.distance_from_mpc == pytest.approx(0.02, abs=1e-4)


def test_a_planted_error_is_located(baseline):
    z = np.random.default_rng(0).uniform(-1, 1, (5000, 3))
    planted = (z[:, :1] > 0.7) & (z[:, 2:] < -0.7)
    hotspot = CommandErrors(baseline.problem, z, 0 * z[:, :1], 0.001 + planted).hotspot
    assert hotspot.axes == (0, 2) and hotspot.share_of_error > 0.99
    assert hotspot.bounds["prev.u"] == pytest.approx((-1, -2 / 3), abs=0.01)


def test_the_number_of_episodes_is_limited(baseline):
    with pytest.raises(InputError, match="from 1 to"):
        Baseline(baseline.mpc, episodes=10**9)
