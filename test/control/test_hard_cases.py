"""Plants on which a solver that only follows derivatives stands still, or fails for ever."""

import math
from pathlib import Path

import numpy as np
import pytest

import vdp_control as vc
from vdp_control.simulation.episodes import draw_episodes, run_episodes


def hard_case(name):
    return vc.load_problem(Path(__file__).parents[1] / "hard_cases" / f"{name}.yaml")


@pytest.mark.parametrize(
    ("name", "reference", "cost"),
    [
        ("goal_behind", [-1, 0.3], 12.43),
        ("sideways_goal", [0, 1], 6.57),
        ("propeller_boat", 1, 19.57),
        ("rotor_effort", 1, 83.96),
        ("dead_zone", 1, 1.64),
        ("drag_at_rest", [2, 1], 41.42),
        ("empty_tanks", 0.5, 41.57),
    ],
)
def test_the_closed_loop_costs_what_it_should_and_does_not_jitter(name, reference, cost):
    problem = hard_case(name)
    run = vc.simulate(problem, vc.MPC(problem), reference=reference, duration=80 * problem.step)
    assert run.cost < 1.1 * cost
    jitter = np.abs(np.diff(run.u[-10:], 2, axis=0))
    assert (jitter < 1e-3 * np.ptp(problem.u_limits, axis=1)).all()


def test_emptied_tanks_fill_again_even_from_a_reading_below_zero():
    problem = hard_case("tanks_step_down")
    mpc = vc.MPC(problem)
    run = vc.simulate(problem, mpc, reference="steps(0:0.05,100:0.5)", duration=200)
    assert run.x[-1, 1] == pytest.approx(0.5, abs=0.01)
    bare = vc.MPC(hard_case("empty_tanks"))
    assert bare([-1e-3, -1e-3], [0.5], [0]) > 0
    assert bare.status.ok


def test_a_robot_that_cannot_reverse_sets_off_for_every_goal():
    problem = hard_case("goal_behind")
    goals = np.random.default_rng(0).uniform(-1.5, 1.5, (100, 1, 2))
    episodes = run_episodes(vc.MPC(problem), np.zeros((100, 3)), goals, steps=80)
    assert np.linalg.norm(episodes.x_end[:, :2] - goals[:, 0], axis=1).max() < 0.05


def test_a_hill_of_cost_straight_ahead_is_gone_round():
    problem = hard_case("hill_ahead")
    assert vc.simulate(problem, vc.MPC(problem), reference=[2, 0], duration=15).cost < 1.1 * 285.4


def test_a_plan_may_end_where_a_bearing_has_no_derivative():
    problem = hard_case("bearing_at_goal")
    mpc = vc.MPC(problem)
    for nudge in 1e-9 * np.arange(8):  # rounding alone changes the solver's path here
        run = vc.simulate(problem, mpc, duration=5, start={"x": -1 + nudge})
        assert run.x[-1, :2] == pytest.approx([0, 0], abs=1e-3)


def test_a_label_is_no_stationary_point_either():
    problem = hard_case("propeller_boat")
    u, ok = vc.MPC(problem).solve_batch([[*problem.x_start, 1, 0]])
    assert ok.all()
    assert u[0, 0] > 0.1 * problem.u_limits[0, 1]


def test_a_pole_that_hangs_exactly_swings_up_as_cheaply_as_under_ipopt():
    """Started from its last plan at each step, IPOPT spends 2322.2. Other minima cost over 3200."""
    problem = vc.load_problem("swing_up")
    starts, references = draw_episodes(problem, 1, 100, np.random.default_rng(0))
    starts[0] = [0, math.pi, 0, 0]
    episodes = run_episodes(vc.MPC(problem), starts, 0 * references, steps=100)
    assert math.cos(episodes.x_end[0, 1]) > 0.999
    assert episodes.cost[0] < 2323


@pytest.mark.parametrize("far", [1e2, 1e6, 1e300])
def test_a_hard_limit_outranks_any_reference(far):
    problem = vc.load_problem("quadcopter")
    mpc, x, u, wall = vc.MPC(problem), problem.x_start, problem.u_start, problem.x_limits[0, 1]
    for _ in range(100):
        u = mpc(x, [far, 0, 0.2], u)
        x = problem.advance(x, u)
        assert x[0] < wall + 1e-6
    assert x[0] == pytest.approx(wall, abs=1e-3)


def test_a_near_goal_is_the_same_far_from_the_origin():
    mpc, offset = vc.MPC(hard_case("goal_behind")), np.array([5e5, -4e6])
    near = mpc([0, 0, 0], [1, 0.3], [0, 0])
    mpc.reset()
    assert mpc([*offset, 0], offset + np.array([1, 0.3]), [0, 0]) == pytest.approx(near, abs=1e-3)
