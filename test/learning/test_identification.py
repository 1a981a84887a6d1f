"""Fits of simulated logs, whose parameters are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from benchmarks.plant_logs import CASES, Case, guessed, simulated_log
from vdp_control import InputError, load_problem
from vdp_control.learning.identification import predictor
from vdp_control.learning.identification.identify import identify, identify_log
from vdp_control.recording.logs import Log

SPRING = {
    "step": 0.1,
    "horizon": 20,
    "parameters": {"k": 4, "c": 0.5, "a": 2, "b": 1.5, "bias": 0.3, "idle": 1, "gain": "a * b"},
    "states": {"x": {"range": [-2, 2]}, "v": {"range": [-3, 3]}},
    "inputs": {"u": {"limits": [-3, 3]}},
    "signals": {"wind": {"range": [-1, 2], "start": 0}},
    "dynamics": {"x": "v", "v": "gain * u - k * x - c * v + bias + wind"},
    "cost": {"track": {"x": 1}},
}
SPRUNG = Case(SPRING, "k,c,a", {"x": 0.01}, 1, push=0.02)


def assert_found(found, truth, tolerance=0.02):
    assert found.ok, found.failures
    for name, estimate in found.parameters.items():
        error = abs(estimate.value - truth.parameters[name])
        assert error < tolerance * truth.parameters[name] and error < 4 * estimate.standard_error


def fit(problem, log, names="k,c,a", seed=0):
    return identify_log(log, guessed(problem, names.split(","), seed), names.split(","))


@pytest.fixture(scope="module")
def spring():
    return simulated_log(SPRUNG, 1500, 0)


@pytest.mark.parametrize("title", ["van_der_pol", "swing_up", "cart_pole, feedback"])
def test_parameters_are_found_from_guesses_half_off(title):
    case = CASES[title]
    problem, log = simulated_log(case, 1500, 1)
    found = fit(problem, log, case.fit)
    assert_found(found, problem)
    assert not found.warnings
    for name, sensor in found.sensors.items():
        assert sensor.noise == pytest.approx(case.noise[name], rel=0.15)
        assert sensor.held_out_error < sensor.held_out_error_of_guess


def test_intervals_cover_the_truth_about_as_often_as_they_say():
    errors = []
    for seed in range(40):
        problem, log = simulated_log(SPRUNG, 400, seed)
        for name, e in fit(problem, log, seed=seed).parameters.items():
            errors.append((e.value - problem.parameters[name]) / e.standard_error)
    assert np.mean(np.abs(errors) < 1.96) > 0.88 and 0.75 < np.std(errors) < 1.25


@pytest.mark.parametrize("title", ["van_der_pol", "van_der_pol, continuous"])
def test_an_interval_allows_for_the_error_of_the_integration(title):
    found = (fit(*simulated_log(CASES[title], 2000, seed), "mu") for seed in range(5))
    intervals = [result.parameters["mu"].interval for result in found]
    assert sum(low < 1 < high < low + 0.001 for low, high in intervals) >= 4


def test_the_result_does_not_depend_on_the_number_of_cores(spring, monkeypatch):
    results = []
    for count in (1, 3):
        monkeypatch.setattr(predictor, "cores", lambda count=count: count)
        results.append(fit(*spring).parameters)
    assert results[0] == results[1]


def test_a_long_log_is_used_whole(spring):
    short, long = fit(*spring), fit(*simulated_log(SPRUNG, 24_000, 0))
    assert_found(long, spring[0], 0.002)
    ratio = short.parameters["k"].standard_error / long.parameters["k"].standard_error
    assert ratio == pytest.approx(4, rel=0.3)


def test_irregular_rows_longer_than_the_step_with_a_signal():
    problem, rng = load_problem(SPRING), np.random.default_rng(0)
    t, held, x = np.cumsum(rng.uniform(0.01, 0.6, 300)), rng.normal(size=(300, 2)), [[1.0, -2.0]]
    for wait, (u, wind) in zip(np.diff(t), held, strict=False):

        def slope(_, x, u=u, wind=wind):
            return problem.derivative(x, [u], signals=[wind])

        x.append(solve_ivp(slope, (0, wait), x[-1], "DOP853", rtol=1e-9, atol=1e-9).y[:, -1])
    readings = np.array(x) + 1e-5 * rng.normal(size=(300, 2))
    readings[rng.random(readings.shape) < 0.4] = np.nan
    log = Log(t, held, readings, t == t[0], ("states.x", "states.v"), ())
    assert_found(fit(problem, log), problem, 1e-4)


def test_outliers_are_left_out_and_a_jump_is_survived(spring):
    (problem, log), other = spring, simulated_log(SPRUNG, 1500, 1)[1]
    readings = np.r_[log.readings[:700], other.readings[700:]]
    readings[50::50] += np.resize([0.3, -1e6, 5], (29, 1))
    readings[700] = other.readings[700]
    held = np.r_[log.held[:700], other.held[700:]]
    found = fit(problem, replace(log, readings=readings, held=held))
    assert_found(found, problem)
    assert found.sensors["x"].outliers == 28 and found.segments == 2


def test_a_signal_with_no_column_is_estimated():
    windy = load_problem(SPRING, signals={"wind": {"start": 1.5}})
    log = simulated_log(SPRUNG._replace(problem=windy), 1500, 0)[1]
    log = replace(log, held=log.held * [1, 0], unlogged=("wind",))
    assert_found(fit(load_problem(SPRING), log), windy)
    assert not fit(load_problem(SPRING), log, "k,c,a,bias").parameters["bias"].determined


@pytest.mark.parametrize("guesses", [{"bias": 0, "c": 0}, {"bias": -0.3}, {"k": 400, "a": 0.02}])
def test_guesses_of_zero_of_the_wrong_sign_or_far_off(spring, guesses):
    problem, log = spring
    assert_found(identify_log(log, problem.replace(parameters=guesses), list(guesses)), problem)


def test_a_parameter_that_is_zero_is_determined():
    problem, log = simulated_log(
        SPRUNG._replace(problem=load_problem(SPRING, parameters={"bias": 0})), 500, 0
    )
    assert abs(identify_log(log, problem, ["bias"]).values["bias"]) < 0.01


def test_what_the_log_does_not_determine_keeps_its_guess(spring):
    found = fit(*spring, "k,a,b,idle")
    assert found.ok and found.indistinguishable == [["a", "b"]] and list(found.values) == ["k"]
    assert found.problem.parameters["k"] == pytest.approx(4, rel=0.01)
    assert found.problem.parameters["a"] == found.guessed.parameters["a"]
    assert "cannot tell a, b apart" in found.warnings[0] and "determine idle" in found.warnings[1]


def test_a_plant_that_moves_less_than_the_noise_in_a_horizon_is_fitted():
    problem = load_problem(SPRING, step=0.01, horizon=1)
    log = simulated_log(SPRUNG._replace(problem=problem, noise={"x": 0.05}), 5000, 0)[1]
    assert_found(fit(problem, log), problem, 0.1)


def test_dry_friction_is_found():
    problem = load_problem(SPRING, substeps=4, dynamics={"v": "gain * u - k * x - c * sign(v)"})
    log = simulated_log(Case(problem, "", {"x": 0.01}, 1, substeps=64), 1000, 0)[1]
    assert_found(fit(problem, log), problem)
    assert fit(problem, log, "k,c,a,b").indistinguishable == [["a", "b"]]


def test_a_stated_noise_that_is_wrong_does_no_harm():
    truth, log = simulated_log(CASES["swing_up"], 800, 0)
    found = fit(truth.replace(sensors={"rail": {"noise": 1e-6}}), log, "M,m,l")
    assert_found(found, truth)
    assert "noise of rail is 0.001 in the log" in found.warnings[0].replace("0.00099", "0.001")


def test_a_log_that_the_model_does_not_explain_fails(spring):
    problem, log = spring
    rng = np.random.default_rng(0)
    tones = np.sin(0.4 * log.t) + np.sin(5 * log.t) + 0.01 * rng.normal(size=len(log))
    assert "badly" in fit(problem, replace(log, readings=tones[:, None])).failures[-1]
    assert not fit(problem, replace(log, readings=rng.normal(size=(len(log), 1)))).ok


def test_a_drift_that_any_model_predicts_does_not_hide_a_misfit():
    (problem, log), other = (simulated_log(CASES["swing_up"], 600, seed) for seed in (0, 1))
    assert not fit(problem, replace(log, held=other[1].held), "l").ok


def test_inputs_logged_a_row_early_are_pointed_out(spring):
    problem, log = spring
    found = fit(problem, replace(log, held=np.roll(log.held, -1, axis=0)))
    assert any("act one row later" in warning for warning in found.warnings)


def test_too_few_rows_or_an_unknown_name_are_refused(spring):
    with pytest.raises(InputError, match="needs at least 18"):
        fit(spring[0], spring[1].part(np.arange(10)))
    with pytest.raises(InputError, match="did you mean 'bias'"):
        identify("unread.csv", SPRING, ["k", "bais"])
