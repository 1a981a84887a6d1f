from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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


def test_a_seed_gives_the_references_of_the_first_release():
    schedule = Schedule.references(QUADCOPTER, seed=3)
    assert schedule(0) == [-0.19586367373371205, 0.3593249775101621, -0.38909971074930927]
    assert schedule(20000) == [-0.3406133526074684, -0.8276825229564093, -0.7692596800197955]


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


ROBOT = load_problem("mobile_robot")
RAMP = np.column_stack([np.arange(4) / 10, np.full(4, 2.0)])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("both.csv", "a=1, (b).CSV", "both.dat"):
        Path(name).write_text("t,y,x\n0,2,0\n1,2,1\n")
    Path("one.csv").write_text("0,0\n1,1\n")


def fill(t, row=np.zeros(2)):  # noqa: B008
    row[:] = t, 2
    return row


@pytest.mark.parametrize(
    "form",
    [
        "both.csv",
        "a=1, (b).CSV",
        "x=~/one.csv, y=both.csv",
        "one.csv, both.csv",
        Path("both.dat"),
        RAMP,
        RAMP.tolist(),
        lambda t: (t, 2),
        fill,
        {"x": RAMP[:, 0], "y": 2},
        {"x": RAMP[:, :1], "y": "steps(0: 2)"},
        {"x": Path("one.csv"), "y": lambda t: 2},
        [lambda t: t, np.float32(2)],
    ],
)
def test_every_form_of_one_ramp(folder, form):
    np.testing.assert_allclose(table(ROBOT, form, steps=4), RAMP, atol=1e-12)


def test_an_array_holds_its_last_row_and_a_flat_one_is_one_row():
    assert Schedule.references(ROBOT, RAMP)(1000) == [0.3, 2]
    assert table(ROBOT, np.array([1, 2]), steps=2).tolist() == [[1, 2], [1, 2]]
    assert table(OSCILLATOR, range(3), steps=4).ravel().tolist() == [0, 1, 2, 2]


@pytest.mark.parametrize("nothing", [None, "", "random"])
def test_what_a_mapping_leaves_open_stays_random(nothing):
    assert (table(ROBOT, {"x": nothing}) == table(ROBOT)).all()


def test_a_table_holds_its_ends_and_jumps_at_a_repeated_time(folder):
    Path("a.csv").write_text("t,x1\n0.3,1\n0.9,3\n0.9,-1\n1.2,0\n")
    values = table(OSCILLATOR.replace(step=0.3), "a.csv", steps=6).ravel()
    np.testing.assert_allclose(values, [1, 1, 2, -1, 0, 0], atol=1e-5)


def test_a_table_takes_an_angle_the_short_way_round(folder):
    problem = ROBOT.replace(
        references={"heading": {"range": [-3, 3], "hold": 1}}, cost={"track": {"heading": 1}}
    )
    Path("a.csv").write_text("t,heading\n0,3.1\n0.2,-3.1\n")
    assert Schedule.references(problem, "heading=a.csv")(1)[2] == pytest.approx(np.pi)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (RAMP.T, r"a row a step, of 2 number\(s\) \(x, y\); a row has the shape \(4,\)"),
        (RAMP[None], r"a row has the shape \(4, 2\)"),
        (RAMP[:, 0], r"one value each for \(x, y\), or an array with a row a step, not 4 values"),
        (RAMP[:0], "it is empty"),
        ([[1, 2], [3]], "an array with a row a step"),
        ([["a", "b"]], "could not convert"),
        ([[0, 0], [0, np.nan]], "y is not finite at 0.1 s"),
        ({"x": RAMP}, r"of 1 number\(s\) \(x\)"),
        ({"z": 1}, "unknown name 'z'"),
        (lambda t: t, "the function to return a row, of 2"),
        (lambda t: {"x": t}, "the function to return a row"),
        ({"x": lambda t: None}, "x is not finite at 0 s"),
        (object(), "expected random, a number"),
        ("x=", "after each ="),
        ("absent.csv", "cannot read absent.csv"),
        ("one.csv", "head them t, x, y"),
        ("both.xlsx", "or FILE.csv"),
    ],
)
def test_wrong_shapes_and_forms(folder, form, message):
    with pytest.raises(InputError, match=f"^reference: .*{message}"):
        Schedule.references(ROBOT, form).rows(4)


def test_the_plant_has_the_told_signals_but_for_those_given():
    told, actual = Schedule.signals(ROBOT, {"obstacle_x": lambda t: t}, "obstacle_y=-1")
    assert (told(10), actual(10)) == ([1, 0.6], [1, -1])
    for setting, forms in [("signals", ["x=1"]), ("plant_signals", ["", "x=1"])]:
        with pytest.raises(InputError, match=f"^{setting}: unknown name 'x'"):
            Schedule.signals(ROBOT, *forms)


def test_a_random_signal_moves_from_its_start_or_is_drawn_once():
    curvature = Schedule.signals(load_problem("race_car"))[0].rows(200)
    assert curvature[0] == 0 and np.ptp(curvature) > 0.1
    obstacle = Schedule.signals(ROBOT, "random")[0].rows(600)
    assert (obstacle == obstacle[0]).all() and (obstacle[0] != ROBOT.s_start).all()


@settings(max_examples=15)
@given(
    low=st.floats(-100, 100),
    span=st.floats(0.01, 100),
    steps_a_hold=st.floats(8, 20),
    pace=st.floats(0.02, 3),
    seed=st.integers(0, 2**63 - 1),
)
def test_a_motion_with_a_rate(low, span, steps_a_hold, pace, seed):
    step, holds = OSCILLATOR.step, 600  # over two blocks of knots
    hold = steps_a_hold * step
    rate = pace * span / hold
    motion = {"range": [low, low + span], "hold": hold, "rate": rate}
    problem = OSCILLATOR.replace(references={"x1": motion})
    rows = Schedule.references(problem, seed=seed).rows(round(holds * steps_a_hold))

    assert low - 1e-9 <= rows.min() and rows.max() <= low + span + 1e-9
    speed = np.diff(rows[:, 0]) / step
    assert abs(speed).max() <= rate * (1 + 1e-6)
    assert abs(np.diff(speed)).max() <= 2 * rate / steps_a_hold * (1 + 1e-6)
    assert 0.4 < np.count_nonzero(np.diff(np.sign(speed))) / holds <= 1

    schedule = Schedule.references(problem, seed=seed)
    for k in np.random.default_rng(seed).integers(len(rows), size=5).tolist():
        assert schedule(k) == rows[k].tolist()
        assert (schedule.rows(len(rows), k) == rows[k:]).all()
    assert (table(problem, steps=len(rows), seed=seed) == rows).all()
