"""The reference on a path that has no times, with a robot that is only a point."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vdp_control.control.path import Pace, PathFollower
from vdp_control.control.polyline import Polyline
from vdp_control.control.waypoints import Column

XY = [Column(0, is_position=True), Column(1, is_position=True)]
PACE, STEP, NOW = Pace(speed=0.5, max_lead=0.5), 0.1, np.zeros(1)
TURN = np.linspace(0, 2 * np.pi, 300)
LOOP = np.column_stack([np.sin(TURN), 1 - np.cos(TURN)])
PATHS = {
    "line": np.linspace([0, 0], [6, 0], 50),
    "loop": LOOP,
    "small loop": 0.15 * LOOP,
    "three laps": np.vstack([LOOP] * 3),
    "eight": np.column_stack([2 * np.sin(TURN), np.sin(2 * TURN)]),
    "there and back": np.array([[0.0, 0], [3, 0], [0, 0]]),
    "rows": np.array([[0.0, 0], [2, 0], [2, 0.2], [0, 0.2], [0, 0.4], [2, 0.4]]),
    "on a map": np.repeat(LOOP, 3, axis=0) + 1e6,
}
points = st.tuples(st.integers(-30, 30), st.integers(-30, 30))
paths = st.lists(points, min_size=1, max_size=8).map(lambda rows: np.array(rows) / 10)


def follower(path, robot, previous=None, columns=XY):
    new = PathFollower(np.array(path, float), columns, PACE)
    new.begin(np.array(robot, float), previous)
    return new


def step(follower, robot, is_barred=lambda row: False):
    follower.advance(np.array(robot, float), STEP, is_barred)
    return follower.rows(NOW)[0]


@given(paths, points)
def test_the_nearest_point_agrees_with_a_search(path, point):
    line, point = Polyline(path), np.array(point) / 7
    station, distance = line.nearest(point, 0, line.length)
    tried = np.linalg.norm(line.at(np.linspace(0, line.length, 5000)) - point, axis=1).min()
    assert tried - 0.01 <= distance <= tried + 1e-5
    assert np.linalg.norm(line.at(np.array(station)) - point) == pytest.approx(distance, abs=1e-5)


@pytest.mark.parametrize("resent", ["never", "whole", "from the robot"])
@pytest.mark.parametrize("name", PATHS)
def test_all_of_a_path_is_followed_at_its_speed_however_it_is_sent(name, resent):
    path, noise = PATHS[name], np.random.default_rng(0)
    line = Polyline(path)
    robot = path[0] + [-0.03, 0.02]
    route = follower(path, robot)
    travelled = route.station
    assert travelled < 0.1
    for k in range(round(line.length / 0.05) + 30):
        behind = max(min(travelled, line.length) - 0.04 * (travelled < line.length + 0.5), 0)
        robot = line.at(np.array(behind)) + noise.normal(0, 0.003, 2)
        if k % 10 == 9 and resent != "never":
            rest = np.vstack([robot, path[line.kept][line.stations > behind], path[-1]])
            route = follower(path if resent == "whole" else rest, robot, route)
        travelled += PACE.speed * STEP
        assert step(route, robot) == pytest.approx(line.at(np.array(travelled)), abs=0.05), k


@settings(max_examples=50)
@given(paths, st.lists(points, min_size=1, max_size=30))
def test_wherever_the_robot_is_the_reference_never_goes_back(path, places):
    route = follower(path, np.array(places[0]) / 10)
    for place in places:
        before = route.station
        step(route, np.array(place) / 10)
        assert before <= route.station <= route.line.length
        assert route.station <= route.reached + PACE.max_lead + 1e-9


def test_the_reference_waits_for_a_robot_that_is_held_up_even_if_the_path_is_sent_again():
    route = follower(PATHS["line"], [2, 0.1])
    assert route.station == pytest.approx(2)
    for _ in range(20):
        step(route, [2, 0.1])
    route = follower([[2, 0.1], [2.2, 0], [6, 0]], [2, 0.1], route)
    assert step(route, [2, 0.1]) == pytest.approx([2.5, 0], abs=0.03)


def test_it_does_not_wait_where_the_robot_may_not_go():
    route = follower(PATHS["line"], [1, 0])
    for _ in range(100):
        reference = step(route, [1, 0], lambda row: 1.2 < row[0] < 4)
    assert reference == pytest.approx([4, 0], abs=0.06)


def test_a_robot_that_was_carried_ahead_is_not_called_back():
    route = follower(PATHS["line"], [0, 0])
    assert [step(route, [4, 0]) for _ in range(12)][-1][0] > 3.5


def test_another_loop_from_the_end_of_the_last_is_followed_from_its_start():
    route = follower(3 * LOOP, [0, 0])
    route.reached = route.station = route.line.length
    assert follower(3 * LOOP * [1, -1], [0, 0], route).station < 0.1


def test_the_preview_stops_at_the_end_and_a_heading_goes_the_short_way_from_the_robots():
    columns = [*XY, Column(2, turn=2 * np.pi)]
    route = follower([[0, 0, 3], [1, 0, -3]], [0, 0, 3 + 4 * np.pi], columns=columns)
    expected = [[0, 0, 3], [0.5, 0, np.pi], [1, 0, 2 * np.pi - 3], [1, 0, 2 * np.pi - 3]]
    assert route.rows(np.arange(4.0)) - [0, 0, 4 * np.pi] == pytest.approx(np.array(expected))
