"""The estimator in the loop: in simulations, in episodes, and fed by several topics."""

import numpy as np
import pytest

import vdp_control as vc
from benchmarks.estimator import reading, sensed_drone, sensed_oscillator
from vdp_control.control.loop import Loop
from vdp_control.scoring.certification import certify
from vdp_control.simulation.episodes import draw_episodes, run_episodes

POLE = vc.load_problem("swing_up")
UPRIGHT = {"start": "0, 0.1, 0, 0", "reference": 0.2, "duration": 8}


@pytest.fixture(scope="module")
def mpc():
    return vc.MPC(POLE)


@pytest.mark.parametrize("kind", ["mpc", "network"])
def test_two_encoders_cost_within_five_percent_of_the_true_state(mpc, kind):
    controller = mpc if kind == "mpc" else vc.load_policy("swing_up")
    drawn = draw_episodes(POLE, 60 if kind == "mpc" else 2000, 150, np.random.default_rng(0))
    sensed, true = (run_episodes(controller, *drawn, steps=150, sensed=on) for on in (True, False))
    assert sensed.cost.sum() < 1.05 * true.cost.sum()
    assert (sensed.seen != sensed.z).any() and (true.seen is true.z)


def test_an_episode_without_noise_is_the_simulated_run(mpc):
    run = vc.simulate(POLE, mpc, noise=0, **UPRIGHT)
    episode = run_episodes(mpc, run.x[:1], [[[0.2]]], steps=len(run.x), sensed=True, noise=0)
    np.testing.assert_allclose(episode.u[0], run.u, atol=1e-6)
    np.testing.assert_allclose(episode.z[0, :, :4], run.x, atol=1e-6)
    assert episode.cost[0] == pytest.approx(run.cost)


def test_a_run_keeps_the_truth_beside_the_estimate(mpc):
    run = vc.simulate(POLE, mpc, u_prev=1, **UPRIGHT)
    np.testing.assert_allclose(run.x[1:], POLE.advance(run.x[:-1], run.u[:-1]), atol=1e-12)
    noise = (run.readings - run.x[:, :2]).std(axis=0)
    np.testing.assert_allclose(noise, POLE.sensing.noise, rtol=0.2)
    assert (run.source[0], run.u[0], run.source[1]) == ("held", 1, "mpc")
    spin = np.sqrt(np.mean((run.estimate - run.x)[1:, 3] ** 2))
    assert run.summary()["estimate_rmse"]["spin"] == pytest.approx(spin)


@pytest.mark.parametrize("mass", [0.7, 1.3])
@pytest.mark.parametrize("kind", ["mpc", "network"])
def test_a_change_of_mass_is_found_within_a_second_and_leaves_no_error(kind, mass):
    drone = sensed_drone()
    controller = vc.MPC(drone) if kind == "mpc" else vc.Guard(vc.load_policy("drone"))
    options = {"duration": 10, "reference": "0, 0, 1.2"}
    run = vc.simulate(drone, controller, plant_signals=f"mass=steps(0: 1, 3: {mass})", **options)
    assert abs(run.told_signals[100:] / mass - 1).max() < 0.02
    told = vc.simulate("drone", controller, signals=mass, **options)
    assert run.error[150:, 2].mean() == pytest.approx(told.error[-1, 2], abs=0.003)


@pytest.mark.parametrize("mu", [0.7, 1.3])
@pytest.mark.parametrize("has_sensors", [True, False])
def test_the_oscillator_settles_with_mu_estimated(has_sensors, mu):
    problem = sensed_oscillator() if has_sensors else sensed_oscillator().replace(sensors=None)
    controller = vc.MPC(problem)
    for reference in (-0.7, 0, 0.4):
        run = vc.simulate(problem, controller, reference=reference, plant_signals=mu)
        assert abs(run.error[-30:]).max() < (0.015 if has_sensors else 1e-4)
        assert abs(run.told_signals[-1] - mu) < 0.2 * abs(1 - mu)  # at rest, mu does not show


def test_delay_and_disturbance_are_made_up_for_through_sensors(mpc):
    wrong = {"delay": 0.06, "compensate_delay": 0.06, "disturbance": "force=2"}
    plain, estimating = (
        vc.simulate(POLE, mpc, estimate_disturbance=on, **wrong, **UPRIGHT) for on in (False, True)
    )
    assert abs(estimating.error[-50:].mean()) < 0.01 < 0.1 < abs(plain.error[-50:].mean())


@pytest.mark.parametrize("wrong", [{"parameters": "M=1.3"}, {"delay": 0.02}, {"noise": 0.003}])
def test_a_poor_model_is_no_fault(mpc, wrong):
    run = vc.simulate(POLE, mpc, duration=15, reference=0, **wrong)
    assert "safe" not in run.source and abs(run.x[-25:, 0]).max() < 0.1


def test_a_fast_gyro_does_not_make_an_unknown_delay_fatal():
    states = {"p": [-1, 1], "v": [-1, 1], "tilt": [-0.2, 0.2], "spin": [-1, 1]}
    balancer = vc.load_problem(
        {
            "step": 0.01,
            "horizon": 60,
            "states": {name: {"range": pair} for name, pair in states.items()},
            "inputs": {"a": {"limits": [-10, 10], "safe": 0}},
            "sensors": reading(0.005, "spin")
            | {"wheel": {"formula": "25 * p - tilt", "noise": 0.006}},
            "references": {"p": {"range": [-0.5, 0.5], "hold": 3}},
            "dynamics": {"p": "v", "v": "a", "tilt": "spin", "spin": "33 * sin(tilt) - 3.3 * a"},
            "cost": {
                "track": {"p": 10, "tilt": 10, "v": 1, "spin": 0.1},
                "effort": {"a": 0.02},
                "terminal": {"p": 300, "v": 100, "tilt": 300, "spin": 5},
            },
        }
    )
    mpc, options = vc.MPC(balancer), {"duration": 10, "delay": 0.03}
    sensed, true = (vc.simulate(balancer, mpc, true_state=on, **options) for on in (False, True))
    assert "safe" not in sensed.source and sensed.cost < 1.2 * true.cost


def test_the_estimator_knows_the_controllers_model_and_the_plants_sensors():
    plant = vc.load_problem(
        "van_der_pol",
        parameters={"mu": 2, "gain": 3},
        definitions={"volts": "gain * x1"},
        sensors={"probe": {"formula": "volts", "noise": 0.01}},
    )
    problem = Loop(vc.load_policy("van_der_pol"), plant=plant).problem
    assert (problem.parameters, problem.sensors) == ({"mu": 1, "gain": 3}, plant.sensors)


def test_the_certificate_runs_through_the_sensors():
    policy = vc.load_policy("swing_up")
    usual, loud = (
        certify(policy, episodes=100, proof=False, **options).statistical
        for options in ({}, {"noise": "hinge=0.1"})
    )
    assert usual.noise == {"rail": 0.001, "hinge": 0.002} and usual.bad == 0
    assert loud.noise["hinge"] == 0.1 and loud.bad + loud.unavoidable > 50


class Bench:
    """The pole on a clock of milliseconds, with a topic for each encoder."""

    def __init__(self, mpc, order=("rail", "hinge")):
        topics = {name: [POLE.sensing.names.index(name)] for name in order}
        self.loop, self.rng = Loop(mpc, topics=topics), np.random.default_rng(0)
        self.loop.on_reference([0.2])
        self.past, self.u, self.answers = [np.array([0, 0.05, 0, 0])], [0.0], {}

    def run(self, milliseconds, periods, latency=0, clock=0):
        """The rail's readings may come late, and be stamped by another clock."""
        for t in range(len(self.past), len(self.past) + milliseconds):
            self.past.append(POLE.substep(self.past[-1], self.u, 1e-3))
            answers = [self.loop.check(t / 1000)]
            for i, name in enumerate(POLE.sensors):
                read = t - latency * (name == "rail")
                if name in periods and read >= 0 and t % periods[name] == i:
                    value = self.past[read][i] + POLE.sensing.noise[i] * self.rng.normal()
                    stamp = (1000 + read + clock * (name == "rail")) * 10**6
                    answers.append(self.loop.on_state([value], stamp, t / 1000, name))
            for answer in filter(None, answers):
                self.u, self.answers[t] = answer.command, answer


@pytest.mark.parametrize(
    "timing",
    [
        {"periods": {"rail": 40, "hinge": 40}},
        {"periods": {"rail": 200, "hinge": 10}},
        {"periods": {"rail": 200, "hinge": 10}, "clock": 10**6},
        {"periods": {"rail": 100, "hinge": 33}, "latency": 50},
    ],
)
def test_topics_at_any_rate_balance_the_pole(mpc, timing):
    bench = Bench(mpc)
    bench.run(4000, **timing)
    assert {answer.status.source for answer in bench.answers.values()} == {"mpc"}
    assert min(bench.answers) > timing["periods"]["rail"] and len(bench.answers) > 85
    assert abs(bench.past[-1] - [0.2, 0, 0, 0])[:2].max() < 0.05


def test_nothing_is_commanded_without_an_estimate_and_silence_is_a_fault(mpc):
    bench = Bench(mpc, ("hinge", "rail"))
    bench.past = [np.array([0, np.pi, 0, 0])]
    bench.run(1000, {"hinge": 40})
    assert not bench.answers and (bench.loop.awaited, bench.loop.fault) == ("rail", "")
    bench.run(200, {"rail": 40, "hinge": 40})
    assert bench.answers and not bench.loop.awaited
    bench.run(200, {})
    assert "no new message" in bench.loop.fault and bench.u == 0


def test_a_lost_estimate_sends_the_safe_command():
    problem = vc.load_problem("van_der_pol", sensors=reading(0.01, "x1"))
    loop, rng = Loop(vc.MPC(problem)), np.random.default_rng(0)
    loop.on_reference([0.5])
    answers = [
        loop.on_state([rng.uniform(-50, 50) * (k > 5)], k * 5 * 10**8, k / 2) for k in range(1, 30)
    ]
    assert answers[0] is None and answers[3].status.source == "mpc"
    assert {answer.status.source for answer in answers[12:]} == {"safe"}
    assert "x1_sensor" in loop.fault
