"""The estimator alone, on the readings of recorded runs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vdp_control as vc
from benchmarks.estimator import Filterpy, reading, sensed_drone, sensed_oscillator
from vdp_control.problem.maths import Maths, over_rows

POLE = vc.load_problem("swing_up")
WIDTHS = np.ptp(POLE.x_range, axis=1)


def readings_of(problem, x, signals=(), seed=0):
    exact = over_rows(Maths(problem).readings, x, np.asarray(signals, float))
    return exact + problem.sensing.noise * np.random.default_rng(seed).normal(size=exact.shape)


def replay(estimator, readings, u_prev):
    """Return the estimates, and for each whether it had converged and its fault."""
    estimator.reset()
    steps = [
        (np.concatenate(estimator(*row)), estimator.converged, estimator.fault)
        for row in zip(readings, u_prev, strict=True)
    ]
    return [np.array(column) for column in zip(*steps, strict=True)]


def errors(problem, found, x):
    gaps = over_rows(Maths(problem).difference, found[:, : problem.nx], x)
    return abs(gaps / np.ptp(problem.x_range, axis=1)).max(axis=1)


@pytest.fixture(scope="module")
def estimator():
    return vc.Estimator(POLE)


@pytest.fixture(scope="module")
def swing():
    return vc.simulate(POLE, vc.MPC(POLE), duration=12)


@pytest.mark.parametrize(
    "problem", [POLE, sensed_drone(), sensed_oscillator()], ids=lambda p: p.name
)
def test_it_is_the_extended_kalman_filter_while_nothing_surprises_it(problem):
    run = vc.simulate(problem, vc.MPC(problem), duration=100 * problem.step, seed=1)
    ours, theirs = vc.Estimator(problem), Filterpy(problem)
    for row in zip(run.readings, run.u_prev, strict=True):
        found, theirs.Q = np.concatenate(ours(*row)), ours.process_covariance
        expected = theirs(*row)
        deviations = np.sqrt(np.diag(theirs.P))
        assert abs((found - expected) / deviations).max() < 1e-6
        assert abs((ours.covariance - theirs.P) / np.outer(deviations, deviations)).max() < 1e-6


def test_speeds_are_far_better_than_finite_differences(swing):
    differences = np.diff(np.unwrap(swing.readings, axis=0), axis=0) / POLE.step
    theirs, ours = (
        speeds[100:] - swing.x[101:, 2:] for speeds in (differences, swing.estimate[1:, 2:])
    )
    assert (ours.std(axis=0) < theirs.std(axis=0) / 5).all()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.floats(-1e6, 1e6), st.floats(-20, 20), st.floats(-3, 3), st.floats(-8, 8))
def test_it_starts_from_no_knowledge(estimator, position, angle, speed, spin):
    x = [np.array([position, angle, speed, spin])]
    for _ in range(14):
        x.append(POLE.advance(x[-1], [1.0]))
    found, converged, faults = replay(estimator, readings_of(POLE, np.array(x)), np.ones((15, 1)))
    assert not converged[0] and converged[4:].all() and not any(faults)
    assert errors(POLE, found, np.array(x))[converged].max() < 0.2
    assert errors(POLE, found, np.array(x))[-1] < 0.02


def test_an_angle_stays_continuous_while_its_sensor_wraps(estimator):
    x = [np.array([0, 0, 0, 6.0])]
    for _ in range(100):
        x.append(POLE.advance(x[-1], [0.0]))
    readings = readings_of(POLE, np.array(x))
    readings[:, 1] %= 2 * np.pi
    found, _, _ = replay(estimator, readings, np.zeros((101, 1)))
    assert found[-1, 1] == pytest.approx(x[-1][1], abs=0.01) and found[-1, 1] > 6 * np.pi


@pytest.mark.parametrize("seed", range(3))
def test_sensors_may_be_slow_and_miss_readings(estimator, swing, seed):
    readings = swing.readings.copy()
    readings[np.arange(len(readings)) % 5 > 0, 0] = np.nan
    readings[np.random.default_rng(seed).random(len(readings)) < 0.3, 1] = np.nan
    found, converged, faults = replay(estimator, readings, swing.u_prev)
    assert not converged[:2].any() and converged[10:].all() and not any(faults)
    assert errors(POLE, found, swing.x)[20:].max() < 0.03


@pytest.mark.parametrize("size", [0.03, -0.5, 3, 1e6, 1e300, np.inf])
def test_an_outlier_counts_as_a_missing_reading(estimator, swing, size):
    spoilt, missing = swing.readings.copy(), swing.readings.copy()
    places = [20, 57, 58, 90, 91, 200], [0, 1, 0, 0, 0, 1]
    spoilt[places] += size
    missing[places] = np.nan
    found, _, faults = replay(estimator, spoilt, swing.u_prev)
    np.testing.assert_array_equal(found, replay(estimator, missing, swing.u_prev)[0])
    assert not any(faults)


@pytest.mark.parametrize(
    "push", [[0, 0, 0.7, 0], [0, 0, 0, -1.5], [0, 0, -0.2, 0.2], [0.2, 0.1, 0, 0]]
)
def test_the_pole_is_kept_up_through_a_push(estimator, push):
    mpc, rng, x, u, lost = vc.MPC(POLE), np.random.default_rng(0), np.zeros(4), np.zeros(1), []
    estimator.reset()
    for k in range(150):
        x = POLE.advance(x, u) + np.multiply(push, k == 50)
        found, signals = estimator(x[:2] + POLE.sensing.noise * rng.normal(size=2), u)
        assert estimator.converged == (k > 0)
        u = mpc(found, [0], u, signals) if estimator.converged else u
        lost += [k] * bool(k and abs((found - x) / WIDTHS).max() > 0.05)
        assert abs(x[1]) < 0.6
    assert len(lost) <= 5 and abs(x).max() < 0.05


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda rng, n: rng.uniform(-3, 3, n), "does not agree with the sensor hinge"),
        (lambda rng, n: np.full(n, np.nan), "no longer determine"),
    ],
)
def test_a_broken_sensor_is_a_fault_until_it_has_recovered(estimator, swing, spoil, fault):
    readings = swing.readings.copy()
    readings[100:180, 1] = spoil(np.random.default_rng(0), 80)
    readings[100:180, 0] += np.nan if "determine" in fault else 0
    found, converged, faults = replay(estimator, readings, swing.u_prev)
    assert all(fault in text for text in faults[130:180]) and not converged[130:180].any()
    assert converged[260:].all() and errors(POLE, found, swing.x)[260:].max() < 0.02


def test_encoders_that_ignore_the_force_are_a_fault(estimator):
    _, _, faults = replay(estimator, np.tile([0.1, 0.2], (60, 1)), np.full((60, 1), 20.0))
    assert "does not agree" in faults[40]


def test_a_stuck_sensor_is_noticed_on_a_slow_plant_and_stays_at_fault():
    oven = vc.load_problem(
        {
            "step": 1,
            "horizon": 60,
            "states": {"coil": {"range": [20, 300]}, "air": {"range": [20, 200]}},
            "inputs": {"power": {"limits": [0, 1]}},
            "sensors": reading(0.1, "air"),
            "dynamics": {"coil": "5 * power - (coil - air) / 30", "air": "(coil - air) / 100"},
            "cost": {"track": {"air": 1}},
        }
    )
    power = np.repeat([1.0, 0.0], [60, 340])[:, None]
    readings = np.r_[np.full(300, 20.0), np.random.default_rng(0).normal(20, 0.1, 100)][:, None]
    _, converged, _ = replay(vc.Estimator(oven), readings, power)
    assert not converged[50:300].any() and converged[-1]


def test_two_sensors_that_contradict_each_other_are_a_fault(swing):
    problem = POLE.replace(sensors={"laser": {"formula": "position", "noise": 0.001}})
    readings = readings_of(problem, swing.x)
    readings[100:, 2] += 0.05
    _, converged, faults = replay(vc.Estimator(problem), readings, swing.u_prev)
    assert converged[1:100].all() and all("does not agree" in text for text in faults[140:])


def test_a_stable_plant_is_not_steered_blind():
    problem = vc.load_problem("van_der_pol", parameters={"mu": -1}, sensors=reading(0.01, "x1"))
    readings = np.r_[np.zeros(5), np.full(25, np.nan), 0][:, None]
    _, converged, faults = replay(vc.Estimator(problem), readings, np.zeros((31, 1)))
    assert converged[[20, 26, 30]].tolist() == [True, False, True]
    assert "no sensor has given a reading" in faults[26]


def test_curved_sensors_find_a_robot_anywhere():
    beacons = {
        "a": "sqrt((x + 3)^2 + y^2)",
        "b": "sqrt(x^2 + (y - 3)^2)",
        "c": "sqrt(x^2 + y^2 + 1)",
    }
    formulas = beacons | {"sine": "sin(heading)", "cosine": "cos(heading)"}
    sensors = {name: {"formula": formula, "noise": 0.005} for name, formula in formulas.items()}
    problem = vc.load_problem("mobile_robot", sensors=sensors)
    estimator, rng = vc.Estimator(problem), np.random.default_rng(0)
    for x in [[0, 0, np.pi], *rng.uniform(-3, 3, (30, 3))]:
        estimator.reset()
        found, signals = estimator(readings_of(problem, np.array(x), [1, 2]), [0, 0], [1, 2])
        assert errors(problem, found[None], np.array([x])) < 0.02 and signals.tolist() == [1, 2]


def test_process_noise_can_be_set():
    states = {"speed": {"process_noise": "2 * l"}}
    variances = np.diag(vc.Estimator(POLE.replace(states=states)).process_covariance)
    assert variances[2] == pytest.approx(POLE.step)


def test_signals_may_be_the_supplied_ones_or_all_or_a_preview():
    signals = {"obstacle_x": {"estimate": True}, "obstacle_y": {"preview": True}}
    sensors = reading(0.01, "x", "y", "heading", "obstacle_x")
    estimator = vc.Estimator(vc.load_problem("mobile_robot", signals=signals, sensors=sensors))
    rows = np.linspace(0, 1, 26)[:, None]
    for signals, expected in [([0.5], [0.5]), ([np.nan, 0.5], [0.5]), (rows, rows)]:
        found = estimator([0, 0, 0, -1], [0, 0], signals)[1]
        np.testing.assert_allclose(found, np.insert(expected, 0, -1, axis=-1), atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (([0], [0]), r"readings must be 2 number\(s\) \(rail, hinge\)"),
        ((["a", 0], [0]), "readings must be"),
        (([0, 0], [np.nan]), "u_prev must be 1 finite"),
        (([0, 0], None), "u_prev must be"),
        (([0, 0], [0], [1]), "signals must be 0"),
    ],
)
def test_a_wrong_argument_is_named(estimator, arguments, complaint):
    with pytest.raises(vc.InputError, match=complaint):
        estimator(*arguments)
