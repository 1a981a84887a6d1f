import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vdp_control as vc
from vdp_control.network.features import Features
from vdp_control.network.writing import input_graph
from vdp_control.problem.symmetry import find_symmetry
from vdp_control.scoring.draws import uniform_points

ROBOT = vc.load_problem("mobile_robot")
FEATURES = input_graph(Features.of_mpc(ROBOT), None)


def described(problem):
    symmetry = find_symmetry(problem)
    names = [*problem.states, *(f"ref.{name}" for name in problem.references), *problem.signals]
    shifts = {names[i]: names[first] for i, first in symmetry.anchors.items() if i != first}
    return shifts, {names[i] for i in symmetry.periodic}, bool(symmetry.vectors)


def test_a_vehicle_in_the_plane_shifts_and_turns():
    shifts = {"ref.x": "x", "obstacle_x": "x", "ref.y": "y", "obstacle_y": "y"}
    assert described(ROBOT) == (shifts, {"heading"}, True)


@pytest.mark.parametrize(
    ("change", "shifted"),
    [
        ({"cost": {"track": {"x": 20}}}, {"x", "y"}),
        ({"dynamics": {"x": "speed * cos(heading) + 0.01"}}, {"x", "y"}),
        ({"states": {"y": {"limits": [-50, 50]}}}, {"x"}),
        ({"dynamics": {"heading": "turn * (1 + max(x - 30, 0))"}}, {"y"}),
    ],
)
def test_what_breaks_a_symmetry_is_seen_even_outside_the_ranges(change, shifted):
    shifts, _, rotates = described(ROBOT.replace(**change))
    assert set(shifts.values()) == shifted and not rotates


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("van_der_pol", ({}, set(), False)),
        ("cart_pole", ({"ref.position": "position"}, set(), False)),
        ("swing_up", ({}, {"angle"}, False)),
    ],
)
def test_the_symmetries_of_bundled_plants(name, expected):
    assert described(vc.load_problem(name)) == expected


@settings(max_examples=25)
@given(st.floats(-20, 20), st.floats(-1e3, 1e3), st.floats(-1e3, 1e3), st.integers(0, 99))
def test_the_features_are_the_same_wherever_the_scene_is_put(angle, east, north, seed):
    layout, z = ROBOT.layout, uniform_points(ROBOT, 1, np.random.default_rng(seed))[0]
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    moved = z.copy()
    for points in layout.x.of(moved)[:2], layout.ref.of(moved), layout.signals.of(moved):
        points[...] = points @ turn + [east, north]
    layout.x.of(moved)[2] += angle
    assert FEATURES(moved) == pytest.approx(FEATURES(z), abs=1e-6)
