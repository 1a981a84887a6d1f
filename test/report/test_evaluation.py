"""The episodes that the report shows, made up so that the right choice is known."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import vdp_control as vc
from vdp_control.report.command_errors import typical_point
from vdp_control.report.episode_choice import (
    describe,
    episode_runs,
    limit_episode,
    typical_episode,
    worst_episode,
)
from vdp_control.scoring.scores import ClosedLoop
from vdp_control.simulation.episodes import Episodes
from vdp_control.simulation.plots import tracking_figure
from vdp_control.simulation.run_plots import compared_plane_figure

ROBOT, STEPS = vc.load_problem("mobile_robot"), 21
ALONG = np.linspace(-2, 2, STEPS)
pytestmark = pytest.mark.filterwarnings("error")


def passing(offsets, costs, heading=0.0):
    """Return episodes that follow the x axis at these offsets, past an obstacle at the origin."""
    n = len(offsets)
    x = np.stack(np.broadcast_arrays(ALONG, np.array(offsets)[:, None], heading), axis=-1)
    z = ROBOT.layout.join(x, np.outer(ALONG, [1, 0, 0, 0]), [0, 0])
    codes, cost = np.zeros((n, STEPS), int), np.array(costs, float)
    codes[np.isinf(cost), 10:], z[np.isinf(cost), 10:] = -1, np.nan
    return Episodes(
        z, np.zeros((n, STEPS, 2)), codes, cost, np.zeros(n), x[:, -1], np.zeros((n, ROBOT.ny))
    )


def test_the_worst_episode_has_the_most_cost_over_the_mpcs():
    mpc = passing([1] * 4, [100, 0.01, 5, math.inf])
    loops = {"network": ClosedLoop(ROBOT, mpc, passing([1] * 4, [102, 1, 9, math.inf]))}
    assert (worst_episode(loops).episode, typical_episode(loops).episode) == (2, 0)
    loops["other"] = ClosedLoop(ROBOT, mpc, passing([1] * 4, [100, math.inf, 5, 1]))
    assert worst_episode(loops).episode == 1


@pytest.mark.parametrize(
    ("offsets", "shown", "episode", "words"),
    [
        ([2, 0.1, 0.5, 0.8], 0, 2, "stays longest"),
        ([2, 0.1, 0.5, 0.8], 2, 3, "comes nearest"),
        ([2, 0.0, 0.45, 0.3], 0, 3, "furthest past"),
    ],
)
def test_the_episode_near_a_limit_is_one_that_the_mpc_gets_through(offsets, shown, episode, words):
    loops = {
        "network": ClosedLoop(
            ROBOT, passing([2, 0.1, 0.5, 0.8], [1] * 4), passing(offsets, [1] * 4)
        )
    }
    choice = limit_episode(ROBOT, loops, shown)
    assert choice.episode == episode and words in choice.reason
    margin = pytest.approx(offsets[episode] - 0.5, abs=1e-5)
    assert describe(ROBOT, loops, choice)[1].rows[1] == ["network", 1, "distance", margin]
    assert limit_episode(ROBOT.replace(outputs={"distance": {"soft": 1}}), loops, shown) is None


def test_both_paths_are_drawn_and_one_that_diverges_does_not_hide_the_other():
    loops = {"network": ClosedLoop(ROBOT, passing([0.6], [1]), passing([300], [math.inf]))}
    runs = episode_runs(ROBOT, loops, 0)
    assert describe(ROBOT, loops, worst_episode(loops))[1].rows[1][1] == "diverges at 1 s"
    (plane,), panels = compared_plane_figure(runs, (0, 1)).axes, tracking_figure(runs).axes
    lines = {line.get_label(): line.get_xydata() for line in plane.lines}
    np.testing.assert_allclose(lines["MPC"], np.c_[ALONG, [0.6] * STEPS])
    np.testing.assert_allclose(lines["network"], np.c_[ALONG[:10], [300] * 10])
    np.testing.assert_allclose(lines["reference"][:, 0], ALONG)
    assert [text.get_text() for text in plane.texts] == ["distance"]
    assert max(plane.get_ylim()[1], panels[1].get_ylim()[1]) < 10
    assert {line.get_label() for line in panels[3].lines} == {"MPC", "network", "hard limit"}


def test_angles_are_compared_in_one_turn():
    mpc, network = (passing([1], [1], heading) for heading in (3.1, 3.2))
    figure = tracking_figure(episode_runs(ROBOT, {"network": ClosedLoop(ROBOT, mpc, network)}, 0))
    assert [line.get_ydata()[0] for line in figure.axes[2].lines] == pytest.approx([3.1, 3.2])
    z = np.vstack([passing([1], [1], 0.2 + turn).z[0] for turn in (0, math.tau)])
    mpc, errors = SimpleNamespace(problem=ROBOT), SimpleNamespace(z=z)
    assert typical_point(SimpleNamespace(mpc=mpc, trajectories=errors))[2] == pytest.approx(0.2)
