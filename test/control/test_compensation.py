from itertools import product

import numpy as np
import pytest

import vdp_control as vc
from vdp_control.control.loop import Loop
from vdp_control.simulation.plant import Plant
from vdp_control.simulation.scenario import Scenario

OSCILLATOR = vc.load_problem("van_der_pol")
LATE = {"delay": 0.5, "compensate_delay": 0.5, "estimate_disturbance": True}
BUILDERS = {
    "mpc": lambda: vc.MPC(OSCILLATOR),
    "network": lambda: vc.load_policy("van_der_pol"),
    "guard": lambda: vc.Guard(vc.load_policy("van_der_pol")),
}


@pytest.fixture(scope="module")
def mpc():
    return vc.MPC(OSCILLATOR)


@pytest.mark.parametrize("kind", BUILDERS)
def test_the_oscillator_settles_despite_model_error_bias_and_delay(kind):
    controller = BUILDERS[kind]()
    for mu, bias, ref in product((0.85, 1.15), (-0.1, 0.1), (-0.7, 0, 0.4, 0.7)):
        wrong = {"parameters": {"mu": mu}, "disturbance": bias, "reference": ref}
        run = vc.simulate(OSCILLATOR, controller, duration=60, **wrong, **LATE)
        assert abs(run.error[-20:]).max() < 1e-3, wrong


def test_without_the_estimate_an_offset_stays(mpc):
    assert abs(vc.simulate(OSCILLATOR, mpc, disturbance=0.1, reference=0.5).error[-1]) > 1e-2


def test_a_plant_with_two_inputs_settles():
    tank = vc.load_problem("stirred_tank")
    controller = vc.MPC(tank)
    rest = tank.x_start
    for _ in range(300):
        rest = tank.advance(rest, [18, -4000])
    wrong = {"disturbance": {"F": 2, "Q": -500}, "delay": 18, "compensate_delay": 18}
    errors = [
        vc.simulate(
            tank, controller, duration=18000, reference=rest[:2], estimate_disturbance=on, **wrong
        ).error[-1]
        for on in (False, True)
    ]
    assert abs(errors[0]).max() > 1e-3
    assert abs(errors[1]).max() < 1e-5


def test_the_nominal_loop_is_unchanged(mpc):
    plain, estimating = (
        vc.simulate(OSCILLATOR, mpc, estimate_disturbance=on) for on in (False, True)
    )
    np.testing.assert_allclose(estimating.u, plain.u, atol=1e-12)


@pytest.mark.parametrize("delay", [0.2, 0.5, 1.3])
def test_prediction_makes_a_delayed_loop_the_prompt_one(mpc, delay):
    seen = []
    late = vc.simulate(
        OSCILLATOR,
        mpc,
        delay=delay,
        compensate_delay=delay,
        estimate_disturbance=True,
        observer=lambda x, answer: seen.append(answer.z[:2]),
    )
    prompt = vc.simulate(OSCILLATOR, mpc, start=seen[0])
    np.testing.assert_allclose(late.u, prompt.u, atol=2e-3)  # a split step integrates more finely


class Pushing:
    """Always asks for the upper limits."""

    status = vc.Status(vc.Outcome.NETWORK)

    def __init__(self, problem):
        self.problem = problem

    def __call__(self, x, ref, u_prev):
        return self.problem.u_limits[:, 1].copy()

    def reset(self):
        pass


def estimating(problem, steps=200, **settings):
    scenario = Scenario(estimate_disturbance=True, **settings)
    plant, loop, answers = Plant(problem, scenario), Loop(Pushing(problem), scenario), []
    loop.on_reference([0.0])
    for k in range(steps):
        answers.append(loop.on_state(plant.measure(), (k + 1) * 500_000_000, k / 2))
        plant.step(answers[-1].command)
    return loop, answers


def test_saturation_winds_nothing_up_and_limits_and_rates_are_kept():
    problem = OSCILLATOR.replace(inputs={"u": {"rate": 0.2}})
    loop, answers = estimating(problem, disturbance=-0.3)
    commands = np.concatenate([[0], *(answer.command for answer in answers)])
    assert commands.max() == commands[-1] == 1
    assert abs(np.diff(commands)).max() <= 0.1 + 1e-12
    assert loop.compensator.disturbance == pytest.approx(-0.3)
    assert answers[-1].z[-1] == pytest.approx(0.7)


@pytest.mark.parametrize(("steps", "kept"), [(4, 1), (20, 0)])
def test_the_estimate_is_bounded_and_survives_only_a_short_fault(steps, kept):
    loop, answers = estimating(OSCILLATOR, disturbance=1.5)
    assert loop.compensator.disturbance == 1
    assert (answers[-1].u, answers[-1].command) == (1, 0)
    k = len(answers) + steps
    assert loop.check(k / 2).command == 0
    assert loop.on_state([-2.0, 2.0], (k + 1) * 500_000_000, k / 2).status.source == "network"
    assert loop.compensator.disturbance == kept


def test_the_estimate_ends_with_disabling():
    loop, _ = estimating(OSCILLATOR, disturbance=0.5)
    loop.disable()
    loop.enable()
    assert loop.compensator.disturbance == 0


def test_inputs_with_the_same_effect_share_the_estimate_and_an_idle_one_gets_none():
    inputs = {"twin": {"limits": [-1, 1]}, "idle": {"limits": [-1, 1]}}
    problem = OSCILLATOR.replace(inputs=inputs, dynamics={"x2": "u + twin - x1 - x2"})
    loop, _ = estimating(problem, disturbance="u=0.2")
    assert loop.compensator.disturbance == pytest.approx([0.1, 0.1, 0], abs=1e-2)


def test_a_wild_state_does_not_spoil_the_estimate():
    loop, _ = estimating(OSCILLATOR, steps=2, delay=0.5, compensate_delay=0.5)
    for k in (3, 4):
        answer = loop.on_state([1e200, 1e200], k * 500_000_000, k / 2)
        assert np.isfinite([*answer.z, *answer.command]).all()
    assert abs(loop.compensator.disturbance) < 0.25


def test_a_push_that_no_input_can_cancel_leaves_an_offset(mpc):
    matched, unmatched = (
        vc.simulate(OSCILLATOR, mpc, disturbance={state: 0.05}, reference=0.5, **LATE).error[-1]
        for state in ("x2", "x1")
    )
    assert abs(matched) < 1e-5
    assert abs(unmatched) > 1e-2
