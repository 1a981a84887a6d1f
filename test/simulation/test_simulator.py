import time

import numpy as np
import pytest

import vdp_control as vc

PROBLEM = vc.load_problem("van_der_pol")


@pytest.fixture(scope="module")
def mpc():
    return vc.MPC(PROBLEM)


def test_each_row_is_one_step_of_controller_and_plant(mpc):
    run = vc.simulate(PROBLEM, mpc, duration=30, start=[0.2, -0.1], u_prev=0.3, reference=0.4)
    assert run.t.tolist() == [k / 2 for k in range(60)]
    assert run.u[0] == pytest.approx(0.60413, abs=1e-4)
    np.testing.assert_array_equal(run.u_prev, [[0.3], *run.u[:-1]])
    np.testing.assert_allclose(run.x[1:], PROBLEM.advance(run.x, run.u)[:-1], atol=1e-12)
    assert abs(run.error[-1]) < 1e-5


def test_the_seed_decides_the_run(mpc):
    first, again, other = (vc.simulate("van_der_pol", mpc, seed=s, noise=0.01) for s in (1, 1, 2))
    assert (first.u == again.u).all()
    assert (first.ref != other.ref).all()


def test_the_summary(mpc):
    narrow = PROBLEM.replace(states={"x1": {"limits": [-2, 0.75]}})
    run = vc.simulate(narrow, mpc, duration=10, reference=0)
    summary = run.summary()
    cost = np.sum(run.x[:, 0] ** 2) + 0.1 * np.sum((run.u - run.u_prev) ** 2)
    assert summary["cost"] == pytest.approx(cost)
    assert summary["tracking_rmse"] == {"x1": pytest.approx(np.sqrt(np.mean(run.x[:, 0] ** 2)))}
    assert summary["limits_exceeded_by"] == {"x1": 0.25}
    assert (summary["sources"], summary["statuses"]) == ({"mpc": 20}, {"solved": 20})


def test_real_time_waits_for_each_step_and_changes_no_number(mpc, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[-1])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.append(clock[-1] + seconds))
    paced = vc.simulate(PROBLEM, mpc, duration=2, realtime=True)
    assert clock[1:] == [0, 0.5, 1, 1.5]
    assert (paced.u == vc.simulate(PROBLEM, mpc, duration=2).u).all()


@pytest.mark.parametrize(
    ("problem", "settings", "message"),
    [
        ("van_der_pol", {"durations": 1}, "did you mean 'duration'"),
        ("van_der_pol", {"duration": 0}, "duration: should be greater than 0"),
        ("van_der_pol", {"duration": 1e308}, "limit of 10,000,000 steps"),
        ("van_der_pol", {"delay": -1}, "delay: should be greater than or equal to 0"),
        ("cart_pole", {}, "has the state names"),
    ],
)
def test_mistakes(mpc, problem, settings, message):
    with pytest.raises(vc.InputError, match=message):
        vc.simulate(problem, mpc, **settings)


def test_rounding_is_not_reported_as_a_broken_limit(mpc):
    narrow = PROBLEM.replace(states={"x1": {"limits": [-2, 1]}})
    run = vc.simulate(narrow, mpc, duration=5, reference=0, start=[np.nextafter(1, 2), 0])
    assert run.x[:, 0].max() > 1
    assert run.summary()["limits_exceeded_by"] == {}


def test_the_controller_is_told_some_signals_and_the_plant_has_its_own():
    wind = {"wind": {"range": [-1, 1]}}
    windy = PROBLEM.replace(signals=wind, dynamics={"x2": PROBLEM.dynamics["x2"].text + " + wind"})
    told, actual = np.linspace(0, 0.2, 10), lambda t: -t / 10
    run = vc.simulate(windy, vc.MPC(windy), duration=5, signals=told, plant_signals=actual)
    np.testing.assert_array_equal(np.c_[run.told_signals, run.signals], np.c_[told, actual(run.t)])
    np.testing.assert_allclose(run.x[1:], windy.advance(run.x, run.u, run.signals)[:-1], atol=1e-12)


def test_divergence_keeps_the_steps_so_far(mpc):
    with pytest.raises(vc.RunError, match="diverged") as caught:
        vc.simulate(PROBLEM, mpc, start=[1e200, 0])
    assert caught.value.run.x.tolist() == [[1e200, 0]]
