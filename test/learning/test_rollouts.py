from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vdp_control as vc
from vdp_control.learning.perceptron import Perceptron
from vdp_control.learning.rollouts import COST, PENALTY, TRACKING, Objective, Rollouts, Windows
from vdp_control.learning.scaling import Scaling
from vdp_control.network.features import Features
from vdp_control.network.file import build_model
from vdp_control.scoring.draws import uniform_points
from vdp_control.simulation.episodes import draw_episodes, run_episodes

CART = {
    "step": 0.1,
    "horizon": 3,
    "substeps": 2,
    "states": {"p": {"range": [-1, 1]}, "v": {"range": [-1, 1], "limits": [-1.5, 1.5]}},
    "inputs": {"a": {"limits": [-30, 30]}},
    "signals": {"slope": {"range": [-1, 1]}},
    "references": {"p": {"range": [-1, 1], "hold": 1, "rate": 1, "preview": True}},
    "dynamics": {"p": "v", "v": "a - sin(v) - slope"},
    "cost": {"track": {"p": 1, "v": 0.1}, "move": {"a": 0.1}},
}
STEPS, N = 8, 16


@pytest.mark.parametrize("rest", [None, {"p": "p", "v": "0", "a": "slope"}])
def test_windows_cost_what_the_model_file_does_and_their_gradient_is_right(rest):
    problem, rng = vc.load_problem(CART), np.random.default_rng(0)
    z = uniform_points(problem, 500, rng)
    z[:, problem.layout.u_prev.span] /= 30
    scaling = Scaling.fitted(Features.of_mpc(problem), z, z[:, :1], rest, False)
    net = Perceptron((scaling.size, 6, 6, 1))
    theta = net.initial(rng)
    starts, exogenous = draw_episodes(problem, N, STEPS + 1, rng)
    table = np.pad(exogenous.reshape(-1, 2), ((0, 0), (0, 1)))
    rows, points = exogenous.shape[1] * np.arange(N), np.c_[starts, np.zeros(N)]
    windows = Windows(table, points, rows, np.full(N, STEPS), np.ones(N))
    objective = Objective(2.0, 0.1, np.array([[0, 0], [1.0, 1.0]]), 0.3, 0.2, learned=1)

    with ThreadPoolExecutor(1) as pool:
        rollouts = Rollouts(scaling, net, STEPS, pool)

        def loss(theta):
            scores = rollouts(theta, objective, windows).scores.T
            cost = 2 * np.sqrt(scores[COST] / 2 + 1e-3)
            return np.mean(cost + 0.3 * np.log(scores[TRACKING] + 0.1) + 0.2 * scores[PENALTY])

        outcome = rollouts(theta, objective, windows)
        for direction in rng.standard_normal((3, net.p)):
            slope = (loss(theta + 1e-3 * direction) - loss(theta - 1e-3 * direction)) / 2e-3
            assert outcome.gradient @ direction == pytest.approx(slope, rel=5e-3, abs=1e-4)

    network = scaling.network(net, theta, scaling.feature_box(z, problem.layout.box))
    policy = vc.Policy(build_model(problem, network, problem.layout.box, {}))
    runs = run_episodes(policy, starts, exogenous, steps=STEPS)
    assert outcome.scores[:, PENALTY].any()
    assert outcome.scores[:, COST] == pytest.approx(runs.cost, rel=1e-4)
    assert outcome.reached[:, :2] == pytest.approx(runs.x_end, abs=1e-5)
