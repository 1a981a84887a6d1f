import numpy as np
import pytest

from vdp_control import InputError, load_problem
from vdp_control.simulation.schedule import Schedule

OSCILLATOR, QUADCOPTER = load_problem("van_der_pol"), load_problem("quadcopter")


def table(problem, signals="", steps=100, seed=0):
    return np.array(list(map(Schedule.references(problem, signals, seed=seed), range(steps))))


def test_random_steps_fill_the_range_and_are_held():
    held = table(QUADCOPTER, steps=40 * 600).reshape(600, 40, 3)
    assert (held == held[:, :1]).all()
    shares = (held[:, 0] - QUADCOPTER.r_range[:, 0]) / np.ptp(QUADCOPTER.r_range, axis=1)
    assert len(np.unique(shares)) == shares.size
    assert 0 <= shares.min() < 0.01 and 0.99 < shares.max() <= 1


def test_a_value_depends_on_the_seed_and_step_alone():
    assert Schedule.references(OSCILLATOR, seed=3)(99) == table(OSCILLATOR, seed=3)[99].tolist()
    assert Schedule.references(OSCILLATOR, seed=3)(99) != Schedule.references(OSCILLATOR, seed=4)(
        99
    )


def test_each_reference_has_its_own_signal():
    signals = table(QUADCOPTER, "px = sine(0.2, 4, -0.1), pz=-1/4")
    t = 0.1 * np.arange(100)
    np.testing.assert_allclose(signals[:, 0], 0.2 * np.sin(np.pi * t / 2) - 0.1, atol=1e-12)
    np.testing.assert_array_equal(signals[:, 1], table(QUADCOPTER)[:, 1])
    assert (signals[:, 2] == -0.25).all()


def test_signals_in_order_or_one_for_all():
    assert Schedule.references(QUADCOPTER, "1, 2, 3")(5) == [1, 2, 3]
    assert Schedule.references(QUADCOPTER, "0.5")(5) == [0.5] * 3


def test_listed_steps_change_on_time_despite_rounding():
    signal = table(OSCILLATOR.replace(step=0.3), "steps(0: 1, 0.9: -1, 1.3: 0)", steps=7)
    assert signal.ravel().tolist() == [1, 1, 1, -1, -1, 0, 0]


def test_a_problem_with_no_references():
    problem = OSCILLATOR.replace(references=None)
    assert Schedule.references(problem, "random")(0) == []
    with pytest.raises(InputError, match="reference: expected"):
        Schedule.references(problem, "0.5")


@pytest.mark.parametrize(
    ("signals", "message"),
    [
        ("sine", "expected random, a number, sine"),
        ("inf", "expected random, a number, sine"),
        ("sine(1)", "write sine"),
        ("sine(1, 0)", "period"),
        ("steps(1, 2)", "write steps"),
        ("steps(5: 1)", "start at 0 and increase"),
        ("steps(0: 1, 2: 0, 1: 1)", "start at 0 and increase"),
        ("0,5", r"one value each for \(x1\)"),
        ("x2=1", "unknown name 'x2'"),
        ("x1=1, x1=2", "given twice"),
    ],
)
def test_mistakes(signals, message):
    with pytest.raises(InputError, match=f"^reference: .*{message}"):
        Schedule.references(OSCILLATOR, signals)
