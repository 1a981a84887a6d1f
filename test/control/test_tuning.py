import numpy as np
import pytest

import vdp_control as vc
from vdp_control.control.loop import Loop
from vdp_control.control.settings import LoopSettings
from vdp_control.problem.tunable import tunable_numbers, tuned

POLE = vc.load_problem("swing_up", inputs={"force": {"rate": 500}}, cost={"effort": {"force": "m"}})


def test_a_number_that_is_a_formula_follows_its_parameter():
    numbers = tunable_numbers(POLE)
    assert (numbers["m"], numbers["cost.move.force"]) == (0.2, 0)
    assert numbers["states.position.limits"] == [-1.2, 1.2] and "cost.effort.force" not in numbers
    assert tuned(POLE, numbers) == POLE
    assert tuned(POLE, numbers | {"m": 0.3}).w_effort == 0.3


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"cost.track.angel": 1}, "did you mean 'cost.track.angle'"),
        ({"cost.track.angle": -1}, "negative"),
        ({"M": True}, "expected a number"),
        ({"M": None}, "give it a value"),
        ({"l": 0}, "not finite"),
        ({"inputs.force.limits": "[1, 2]"}, "safe is 0"),
        ({"states.position.limits": [1, -1]}, "reversed"),
    ],
)
def test_a_bad_value_is_refused(changes, complaint):
    with pytest.raises(vc.InputError, match=complaint):
        tuned(POLE, changes)


def commands(loop):
    loop.on_reference([0.3])
    readings = [[0.01 * k, 0.05] for k in range(1, 6)]
    answers = [loop.on_state(row, k * 40_000_000, k * 0.04) for k, row in enumerate(readings, 1)]
    return np.array([answer.command for answer in answers[1:]])


def test_a_tuned_loop_is_the_loop_of_the_tuned_problem():
    changes = {"M": 1.3, "cost.track.position": 30, "inputs.force.limits": [-2, 2]}
    problem, settings = tuned(POLE, changes), LoopSettings(compensate_delay=0.04)
    loop = Loop(vc.MPC(POLE), settings)
    change = loop.prepare_tuning(problem)
    assert loop.problem == POLE
    change()
    expected = commands(Loop(vc.MPC(problem), settings))
    assert abs(expected - commands(Loop(vc.MPC(POLE), settings))).max() > 1
    np.testing.assert_allclose(commands(loop), expected, atol=0.05)  # it keeps its process noise
    assert loop.prepare_tuning(tuned(problem, {"states.spin.limits": [-9, 9]})) is None
