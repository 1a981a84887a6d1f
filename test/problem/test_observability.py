import pytest

import vdp_control as vc
from benchmarks.estimator import reading
from vdp_control.problem.loading import bundled_problems
from vdp_control.problem.observability import undetermined

GPS_AND_GYRO = reading(0.01, "x", "y", "z", "wx", "wy", "wz")
EULER = {
    "roll": "atan2(2 * (qw * qx + qy * qz), norm - 2 * (qx^2 + qy^2))",
    "pitch": "asin(2 * (qw * qy - qz * qx) / norm)",
    "yaw": "atan2(2 * (qw * qz + qx * qy), norm - 2 * (qy^2 + qz^2))",
}


def formulas(**sensors):
    return {name: {"formula": formula, "noise": 0.01} for name, formula in sensors.items()}


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("cart_pole", {"sensors": reading(0.01, "position")}, ()),
        ("cart_pole", {"sensors": reading(0.01, "angle")}, ("position", "speed")),
        ("cart_pole", {"sensors": reading(0.01, "angle", "speed")}, ("position",)),
        ("mobile_robot", {"sensors": reading(0.01, "x", "y")}, ()),
        ("mobile_robot", {"sensors": reading(0.01, "x", "heading")}, ("y",)),
        ("mobile_robot", {"sensors": formulas(a="x + y", b="heading")}, ("x", "y")),
        ("mobile_robot", {"sensors": formulas(a="x^2 + y^2")}, ("x", "y", "heading")),
        ("mobile_robot", {"signals": {"obstacle_x": {"estimate": True}}}, ("obstacle_x",)),
        ("arm", {"signals": {"payload": {"estimate": True}}}, ()),
        ("drone", {"sensors": GPS_AND_GYRO | formulas(**EULER)}, ()),
        ("drone", {"sensors": GPS_AND_GYRO | reading(0.01, "qx", "qy", "qz")}, ()),
    ],
)
def test_what_the_sensors_leave_open_is_named(name, changes, expected):
    assert undetermined(vc.load_problem(name, **changes)) == expected


@pytest.mark.parametrize("name", bundled_problems())
def test_reading_all_but_the_speeds_determines_every_bundled_plant(name):
    problem = vc.load_problem(name, sensors=None)
    speeds = {formula.text for formula in problem.dynamics.values()}
    sensors = reading(0.01, *(state for state in problem.states if state not in speeds))
    assert not undetermined(problem.replace(sensors=sensors))


def test_a_state_that_dies_out_needs_no_sensor_and_one_that_stays_does():
    def with_heat(equation):
        states, dynamics = {"heat": {"range": [0, 1]}}, {"heat": equation}
        return vc.load_problem("swing_up", states=states, dynamics=dynamics)

    assert not undetermined(with_heat("0.001 * force^2 - 5 * heat"))
    with pytest.raises(vc.InputError, match="the sensors cannot determine heat; add a sensor"):
        vc.Estimator(with_heat("0.001 * force^2"))
