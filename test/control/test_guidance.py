"""Paths, trajectories and timeouts in the loop."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vdp_control as vc
from vdp_control.control.building import build_controller
from vdp_control.control.controller import Outcome, Status
from vdp_control.control.guidance import Guide
from vdp_control.control.loop import Loop
from vdp_control.control.plans import Predictor
from vdp_control.control.settings import LoopSettings
from vdp_control.control.trajectory import Trajectory
from vdp_control.control.waypoints import Column, Waypoints
from vdp_control.errors import InputError

ROBOT, SECOND = vc.load_problem("mobile_robot"), 10**9
XY = [Column(0, is_position=True), Column(1, is_position=True)]
LINE = Waypoints(np.linspace([0, 0], [6, 0], 121), identity=b"line")
STOP = Waypoints(np.empty((0, 2)))


class Idle:
    """A controller that commands nothing."""

    status = Status(Outcome.SOLVED)

    def __init__(self, problem):
        self.problem = problem

    def __call__(self, *arguments):
        return np.zeros(self.problem.nu)

    def reset(self):
        pass


class Rig:
    def __init__(self, controller=None, columns=XY, speed=0.5, obstacle=(9, 9), **settings):
        self.loop = loop = Loop(controller or Idle(ROBOT), LoopSettings(**settings))
        self.guide, self.k = Guide(loop.problem, loop.references, columns, speed), 100
        loop.guides.append(self.guide)
        loop.on_signals(obstacle[: loop.problem.ns])

    def send(self, waypoints):
        self.loop.on_waypoints(self.guide, waypoints)

    def step(self, x=(0, 0, 0)):
        self.k += 1
        return self.loop.on_state(list(x), self.k * SECOND // 10, self.k / 10)

    def preview(self, x=(0, 0, 0)):
        return self.loop.problem.layout.ref.of(self.step(x).z)


def timed(times, xs, start=0, **more):
    return Waypoints(
        np.column_stack([xs, np.zeros(len(xs))]), np.array(times, float), start, **more
    )


@cache
def controller(kind):
    return build_controller(ROBOT) if kind == "mpc" else build_controller(None, "mobile_robot")


@settings(max_examples=30)
@given(st.lists(st.tuples(*[st.floats(-3, 3)] * 2, st.floats(0.1, 2)), min_size=2, max_size=6))
def test_a_trajectory_is_scipys_spline_or_numpys_straight_lines(rows):
    from scipy.interpolate import CubicHermiteSpline

    values, slopes, spans = np.array(rows).T
    times = np.cumsum(spans) - spans[0]
    both = np.column_stack([values, values]), np.column_stack([slopes, np.nan * slopes])
    waypoints, zeros = Waypoints(both[0], times, 0, both[1]), np.zeros(2)
    at = np.linspace(0, times[-1], 50)
    cubic, straight = Trajectory(waypoints, XY, SECOND, SECOND, zeros, zeros).rows(SECOND, at).T
    assert cubic == pytest.approx(CubicHermiteSpline(times, values, slopes)(at), abs=1e-9)
    assert straight == pytest.approx(np.interp(at, times, values), abs=1e-9)


def test_angles_go_the_short_way_and_missing_velocities_are_the_slope():
    columns = [Column(0, turn=2 * np.pi), Column(1, at_rest=0.0)]
    waypoints = Waypoints(np.array([[-3.0, 0]]), np.array([2.0]), derived=((1, 0, 1.0),))
    trajectory = Trajectory(waypoints, columns, 1, 1, np.array([3.0, 7]), np.zeros(2))
    expected = [[3, np.pi - 3], [np.pi, np.pi - 3], [2 * np.pi - 3, 0]]
    assert trajectory.rows(1, np.array([0, 1, 5])) == pytest.approx(np.array(expected))


def test_a_first_point_in_the_future_is_approached_from_the_robot_and_a_new_one_from_the_last():
    rig = Rig()
    assert rig.step() is None and rig.loop.awaited == "reference"
    rig.send(timed([1, 2], [1.5, 1]))
    assert rig.preview([0.5, 0, 0])[::5, 0] == pytest.approx([0.5, 1, 1.5, 1.25, 1, 1])
    rig.send(timed([1], [0]))
    assert rig.preview([0.4, 0, 0])[:11:5, 0] == pytest.approx([0.6, 0.3, 0])


@pytest.mark.parametrize("delay", [0, 0.2])
@pytest.mark.parametrize("preview", [True, False])
def test_stamps_are_kept_with_or_without_preview_and_across_a_delay(delay, preview):
    problem = ROBOT.replace(references={name: {"preview": preview} for name in "xy"})
    rig = Rig(Idle(problem), compensate_delay=delay)
    rig.send(timed([0, 10], [0, 1], start=9 * SECOND))
    rows = np.atleast_2d(rig.preview())
    assert rows[:, 0] == pytest.approx(0.11 + 0.1 * delay + 0.01 * np.arange(26 if preview else 1))


@pytest.mark.parametrize(
    ("waypoints", "complaint"),
    [
        (timed([0, 1], [0, 1], start=SECOND), "ended 8.1 s before"),
        (timed([0, 1], [0, np.nan]), "finite"),
        (LINE, "`speed`"),
    ],
)
def test_a_message_that_cannot_be_followed_leaves_the_last_in_force(waypoints, complaint):
    rig = Rig(speed=None)
    rig.send(Waypoints(np.array([[1.0, 2]])))
    rig.step()
    with pytest.raises(InputError, match=complaint):
        rig.send(waypoints)
    assert (rig.preview() == [1, 2]).all()


def test_an_empty_message_holds_the_place_where_it_first_came():
    rig = Rig()
    rig.send(LINE)
    rig.step()
    for x in (1.0, 1.1):
        rig.send(STOP)
        assert (rig.preview([x, 0.2, 0]) == [1, 0.2]).all()


@pytest.mark.parametrize(("waypoints", "ahead"), [(LINE, 1.25), (timed([0, 9], [0, 9]), 0)])
def test_after_a_pause_a_path_goes_on_from_the_robot_and_a_trajectory_is_over(waypoints, ahead):
    rig = Rig()
    rig.send(waypoints)
    rig.step()
    rig.loop.disable()
    rig.k += 20
    rig.step([3, 0, 0])
    rig.loop.enable()
    assert rig.preview([3, 0, 0])[[0, -1], 0] == pytest.approx([3, 3 + ahead], abs=0.06)


def test_an_initial_value_holds_until_a_message_and_a_trajectory_that_was_missed_is_not_run():
    rig = Rig()
    rig.loop.on_reference([1, 1])
    assert (rig.preview() == 1).all()
    rig.loop.disable()
    rig.send(timed([0, 1], [0, 5], start=11 * SECOND))
    rig.k += 50
    rig.loop.enable()
    assert (rig.preview() == 0).all()


def test_with_sensors_the_robot_is_where_it_is_estimated_to_be():
    sensors = {"a": "x + y", "b": "x - y", "c": "heading"}
    problem = ROBOT.replace(sensors={k: {"formula": f, "noise": 1e-3} for k, f in sensors.items()})
    rig = Rig(Idle(problem))
    rig.send(LINE)
    answer = next(filter(None, (rig.step([3, 1, 0]) for _ in range(50))))
    assert answer.ref == pytest.approx([2, 0], abs=0.01)


def test_an_overdue_topic_is_a_fault_until_it_is_heard_again():
    rig = Rig()
    rig.send(LINE)
    rig.loop.timeouts.heard("/obstacle", 0.35, 10.0)
    assert [rig.step().status.source for _ in range(3)] == ["mpc"] * 3
    assert rig.loop.next_check == pytest.approx(10.35)
    assert rig.step().status.source == "safe" and "/obstacle" in rig.loop.fault
    rig.loop.timeouts.heard("/obstacle", 0.35, 10.45)
    assert rig.step().status.source == "mpc" and not rig.loop.fault


@pytest.mark.parametrize("kind", ["mpc", "network"])
@pytest.mark.parametrize(("speed", "origin"), [(0.5, 0), (0.15, 1e6)])
def test_the_robot_passes_an_obstacle_that_lies_on_its_path(kind, speed, origin):
    rig = Rig(controller(kind), speed=speed, obstacle=(origin + 3, origin))
    rig.send(Waypoints(LINE.values + origin))
    track = [np.array([origin, origin, 0.0])]
    for _ in range(round(60 / speed) + 50):
        track.append(ROBOT.advance(track[-1], rig.step(track[-1]).command))
    places = np.array(track)[:, :2] - origin
    assert np.linalg.norm(places - [3, 0], axis=1).min() > 0.5 - 1e-4
    assert places[-5:] == pytest.approx(np.tile([6, 0], (5, 1)), abs=0.05)


@pytest.mark.parametrize("kind", ["mpc", "network"])
@pytest.mark.parametrize("obstacle", [(6, 0), (6.05, 0), (5.8, 0.02)])
def test_the_robot_stops_short_of_an_obstacle_on_the_end_until_it_leaves(kind, obstacle):
    rig, track = Rig(controller(kind), obstacle=obstacle), [np.zeros(3)]
    rig.send(LINE)
    for k in range(350):
        if k == 250:
            rig.loop.on_signals([9, 9])
        track.append(ROBOT.advance(track[-1], rig.step(track[-1]).command))
    places = np.array(track)[:, :2]
    assert np.ptp(places[200:250], axis=0).max() < 0.03
    assert 0.5 - 1e-4 < np.linalg.norm(places[:250] - obstacle, axis=1).min() < 0.65
    assert places[-1] == pytest.approx([6, 0], abs=0.05)


@pytest.mark.parametrize(
    ("kind", "u_prev", "source"),
    [("mpc", 0, "mpc"), ("network", 0, "network"), ("network", 1, "mpc")],
)
def test_a_plan_starts_with_the_command_and_obeys_the_model(kind, u_prev, source):
    obstacle = (0.6, 0) if u_prev else (1, 0.3)  # too near to stop for: the network is refused
    rig = Rig(controller(kind), obstacle=obstacle, u_prev=f"speed={u_prev}")
    rig.send(LINE)
    answer = rig.step()
    status = rig.loop.controller.status
    plan = Predictor(rig.loop.controller).plan(answer.z)
    assert status.source == source and rig.loop.controller.status == status
    assert plan.x[0] == pytest.approx([0, 0, 0]) and plan.u[0] == pytest.approx(answer.u)
    assert plan.x[1:] == pytest.approx(ROBOT.advance(plan.x[:-1], plan.u), abs=1e-3)
    assert plan.x[-1, 0] > 0.1
