import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import vdp_control as vc
from vdp_control.control.mpc import Plan
from vdp_control.simulation.plane import find_plane, forbidden
from vdp_control.simulation.result import Run
from vdp_control.simulation.run_plots import status_figure
from vdp_control.simulation.traces import quantity_traces, signal_traces, unusual_steps

ROBOT = vc.load_problem("mobile_robot")
GRID = np.meshgrid(np.linspace(-2, 2, 41), np.linspace(-2, 2, 41))
pytestmark = pytest.mark.filterwarnings("error")


def made_up(problem, steps=20, **fields):
    """Return a run that crosses each range, which needs no controller."""
    x, ref, u = (
        np.linspace(*b.T, steps) for b in (problem.x_range, problem.r_range, problem.u_limits)
    )
    signals = np.tile(problem.s_start, (steps, 1))
    run = Run(problem, x, ref, u, u, ["mpc"] * steps, np.ones(steps), (), (), signals, signals)
    return replace(run, **fields)


def with_states(names):
    return vc.Problem(
        step=0.1,
        horizon=2,
        states={name: {"range": [-1, 1]} for name in names},
        inputs={"u": {"limits": [-1, 1]}},
        dynamics=dict.fromkeys(names, "u"),
        cost={"effort": {"u": 1}},
    )


@pytest.mark.parametrize(
    ("problem", "names"),
    [
        ("mobile_robot", "x y"),
        ("arm", "tip_x tip_z"),
        ("quadcopter", "px py"),
        ("chain", "x4 y4"),
        ("race_car", ""),
        ("van_der_pol", ""),
        (["north", "east"], "east north"),
        (["vx", "vy", "posX", "posY"], "posX posY"),
        (["qx", "qy", "omega_x", "omega_y", "x_rate", "y_rate"], ""),
    ],
)
def test_the_plane_is_found_from_the_problem(problem, names):
    problem = vc.load_problem(problem) if isinstance(problem, str) else with_states(problem)
    assert [problem.y_names[i] for i in find_plane(made_up(problem)) or ()] == names.split()


def test_a_moving_obstacle_is_drawn_where_it_came_nearest():
    (still,) = forbidden(made_up(ROBOT), (0, 1), GRID)
    assert still.step is None
    np.testing.assert_allclose(still.excess, 0.5 - np.hypot(GRID[0] - 1, GRID[1] - 0.6), atol=2e-3)
    run = made_up(ROBOT, 21, signals=np.linspace([2, -2], [-2, 2], 21))
    (moving,) = forbidden(run, (0, 1), GRID)
    assert (moving.step, moving.excess.argmax()) == (10, moving.excess.size // 2)


def test_an_obstacle_in_a_plane_of_outputs():
    gap = {"formula": "tip_x + tip_z", "range": [0, 1], "limits": [0.05, "inf"]}
    run = made_up(vc.load_problem("arm", outputs={"gap": gap}))
    (region,) = forbidden(run, find_plane(run), GRID)
    np.testing.assert_allclose(region.excess, 0.05 - GRID[0] - GRID[1], atol=1e-12)


def test_angles_are_continuous_and_in_the_turn_of_their_reference():
    bearing = {"formula": "atan2(sin(heading), cos(heading))", "range": [-3, 3], "angle": True}
    problem = ROBOT.replace(
        outputs={"bearing": bearing},
        references={"heading": {"range": [-3, 3], "hold": 1}},
        cost={"track": {"heading": 1}},
    )
    run = made_up(problem, 50)
    run.x[:, 2], run.ref[:, 2] = np.linspace(-0.5, 3.2, 50) + 2 * math.tau, -3.1
    run = replace(run, plans={20: Plan(run.x[20:46], run.u[20:45])})
    heading, bearing = quantity_traces(run)[2::2]
    np.testing.assert_allclose(heading.wanted, math.tau - 3.1)
    for trace in (heading, bearing):
        np.testing.assert_allclose(trace.values, np.linspace(-0.5, 3.2, 50))
        np.testing.assert_allclose(trace.plans[0][1], trace.values[20:46])


def test_what_the_controller_was_told_shows_only_where_it_differs():
    run = made_up(ROBOT)
    first, second = signal_traces(replace(run, told_signals=run.signals * [1, 2]))
    assert first.wanted is None and (second.wanted == 1.2).all()


def test_statuses_other_than_success_are_listed_as_text():
    odd = vc.Status(vc.Outcome.SOLVED, reason=r"$\nothing$")
    run = made_up(ROBOT, 3, status=[vc.Status(vc.Outcome.SOLVED), odd, odd])
    assert unusual_steps(run) == {str(odd): [1, 2]}
    status_figure(run, unusual_steps(run)).draw_without_rendering()
    assert unusual_steps(made_up(ROBOT, 2, source=["network", "mpc"])) == {"mpc": [1]}


def test_a_long_run_is_thinned_and_keeps_its_spikes():
    run = made_up(ROBOT.replace(states={"y": {"limits": [-1, 1], "soft": 1}}), 200_000)
    run.x[123_457, 1] = 9
    figure = run.plot("y")
    assert max(len(line.get_xdata()) for ax in figure.axes for line in ax.lines) <= 20_000
    assert np.nanmax(figure.axes[-1].lines[0].get_ydata()) == 9
    labels = {text.get_text() for text in figure.legends[0].get_texts()}
    assert {"reference", "hard limit", "soft limit"} <= labels
    with pytest.raises(vc.InputError, match="did you mean 'heading'"):
        run.plot("headng")


def test_a_notebook_gets_a_picture_without_pyplot():
    code = """
import sys, vdp_control as vc
run = vc.simulate("van_der_pol", vc.MPC(vc.load_problem("van_der_pol")), duration=0.5)
assert "matplotlib" not in sys.modules
assert run.plot()._repr_png_().startswith(b"\\x89PNG")
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
