"""What the loop does when states are late, solves fail, or references are wild."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vdp_control as vc
from vdp_control.control import loop as loop_module
from vdp_control.control.loop import Loop

STEP, SAFE = 0.02, -0.25
PROBLEM = vc.load_problem("van_der_pol", step=STEP, inputs={"u": {"safe": SAFE}})
DATE, COUNTER = 1_800_000_000.0, 50.0
EITHER_CLOCK = pytest.mark.parametrize("origin", [DATE, COUNTER])


class Swinging:
    """Moves as fast as it may, from one limit to the other."""

    status = vc.Status(vc.Outcome.NETWORK)

    def __init__(self, problem):
        self.problem, self.sign = problem, 1

    def __call__(self, x, ref, u_prev):
        self.sign = -np.sign(u_prev[0]) if abs(u_prev[0]) >= 1 else self.sign
        return np.clip(u_prev + self.sign * self.problem.u_max_change, -1, 1)

    def reset(self):
        pass


def started(problem=PROBLEM):
    loop = Loop(Swinging(problem))
    loop.on_reference([0.5])
    return loop


def play(loop, stamps, arrivals):
    """Deliver states as a node does. Return each answer with its time."""
    answers = []
    for stamp, now in zip(stamps, arrivals, strict=True):
        while (due := loop.next_check) < now:
            answers.append((due, loop.check(due)))
        answers.append((now, loop.on_state([0.0, 0.0], round(stamp * 1e9), now)))
    return [(now, answer) for now, answer in answers if answer]


def sources(answers):
    return {answer.status.source for _, answer in answers}


def ticks(start, stop):
    return np.arange(round(start / STEP), round(stop / STEP)) * STEP


@EITHER_CLOCK
@pytest.mark.parametrize("pace", [1e-3, 0.1, 0.5])
def test_stamps_that_run_slowly_get_the_safe_command_once_a_step(origin, pace):
    loop, t = started(), ticks(0, 10)
    late = [(now, a) for now, a in play(loop, origin + pace * t, t) if now > 0.3]
    assert sources(late) == {"safe"}
    assert len(late) >= 0.95 * 9.7 / STEP
    assert "stale" in loop.fault


@EITHER_CLOCK
def test_a_backlog_after_a_freeze_is_answered_only_where_it_is_fresh(origin):
    loop, t = started(), ticks(0, 5)
    arrivals = np.where((t > 1) & (t < 4), 4 + 1e-4 * (t - 4), t)
    answers = play(loop, origin + t, arrivals)
    ages = [now - a.stamp / 1e9 + origin for now, a in answers if a.status.source == "network"]
    assert max(ages) < 4 * STEP
    assert not loop.fault


@pytest.mark.parametrize(("origin", "pace"), [(DATE - 3600, 0.9995), (DATE, 1.01), (COUNTER, 0.9)])
def test_another_clock_with_jitter_is_no_fault(origin, pace):
    t = ticks(0, 200)
    jitter = np.random.default_rng(0).uniform(0, 0.9 * STEP, len(t))
    assert sources(play(started(), origin + pace * t, t + jitter)) == {"network"}


def test_a_lag_that_sets_in_stays_a_fault_until_the_operator_accepts_it():
    loop, t = started(), ticks(0, 60)
    answers = play(loop, DATE + t, t + 0.5 * (t > 1))
    assert sources((now, a) for now, a in answers if now > 1.1) == {"safe"}
    loop.disable()
    play(loop, DATE + ticks(60, 61), ticks(60.5, 61.5))
    loop.enable()
    assert sources(play(loop, DATE + ticks(61, 62), ticks(61.5, 62.5))) == {"network"}


def test_a_simulator_that_was_paused_is_trusted_again():
    t = ticks(0, 5)
    answers = play(started(), COUNTER + t, t + 100 * (t > 1))
    assert sources((now, a) for now, a in answers if 1.1 < now < 102.9) == {"safe"}
    assert sources((now, a) for now, a in answers if now > 103.1) == {"network"}


@EITHER_CLOCK
def test_a_clock_that_is_set_back_loses_one_step_and_a_straggler_none(origin):
    t = ticks(0, 2)
    answers = play(started(), origin + t - 30 * (t > 1), t)
    assert (sources(answers), len(answers)) == ({"network"}, len(t) - 1)
    two_senders = np.column_stack([t, t - 30]).ravel()
    answers = play(started(), origin + two_senders, np.repeat(t, 2))
    assert [answer.stamp for _, answer in answers] == [round((origin + s) * 1e9) for s in t]


RATED = PROBLEM.replace(inputs={"u": {"rate": 5}})


@given(st.lists(st.floats(0, 1.5 * STEP), min_size=20, max_size=80))
def test_no_pattern_of_arrival_makes_a_command_outrun_its_rate(waits):
    answers = play(started(RATED), DATE + STEP * np.arange(len(waits)), np.cumsum(waits))
    t, u = np.array([(now, a.command[0]) for now, a in answers]).T
    moved = abs(np.diff(u)) * [a.status.source == "network" for _, a in answers[1:]]
    assert (moved <= 5 * np.diff(t) / 0.75 + 1e-9).all()
    assert moved.sum() <= 5 * (t[-1] - t[0] + STEP / 4) + 1e-9


def test_jitter_does_not_hold_a_command_back_and_a_flood_is_named():
    loop, t = started(RATED), ticks(0, 5)
    jitter = np.random.default_rng(0).uniform(-0.1, 0.1, len(t)) * STEP
    assert all(a.command == a.u for _, a in play(loop, DATE + t, t + jitter))
    assert not loop.warnings
    play(loop, DATE + 5 + t, 5 + t / 10)
    assert "held to their rates" in loop.warnings[0]


def test_states_that_come_too_seldom_are_named():
    loop = started()
    assert sources(play(loop, DATE + 2 * ticks(0, 1), 2 * ticks(0, 1))) == {"network"}
    assert loop.warnings == ["states come less often than once a step"]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [([0.5, 2, 0.5, 2, 2, 2, 2, 0.5], "nnnnnssn"), ([0.5, 30, 1.5, 0.5], "nssn")],
)
def test_a_controller_that_keeps_overrunning_gives_way_to_safe(monkeypatch, steps, expected):
    readings = iter([time for taken in steps for time in (0, taken * STEP)])
    monkeypatch.setattr(loop_module, "perf_counter", lambda: next(readings))
    t = STEP * np.arange(len(steps))
    answers = play(started(), DATE + t, t)
    assert "".join(answer.status.source[0] for _, answer in answers) == expected


@pytest.mark.parametrize("guarded", [False, True])
def test_a_failed_solve_is_a_fault(guarded):
    policy = vc.load_policy("cart_pole")
    loop = Loop(vc.Guard(policy) if guarded else vc.MPC(policy.problem), lockstep=True)
    answers = []
    for k, spin in enumerate([1, 100, 100, 1], start=1):
        loop.on_reference([0.0], k * 20_000_000)
        answer = loop.on_state([0, 0.2, 0, spin], k * 20_000_000, 0)
        answers.append((answer.command[0] == 0, "solve failed" in loop.fault))
    assert answers == [(False, False), (True, True), (True, True), (False, False)]


@pytest.mark.parametrize("reference", [500, -1e300])
def test_a_far_reference_is_approached_in_stages_with_the_pole_up(reference):
    guard = vc.Guard(vc.load_policy("cart_pole"))
    run = vc.simulate("cart_pole", guard, reference=reference, duration=10)
    assert abs(run.x[:, 1]).max() < 0.7
    assert run.x[-1, 0] * np.sign(reference) > 10
    assert (run.ref == reference).all()
    assert "in stages" in run.summary()["warnings"][0]


def test_a_far_reference_is_reached_exactly():
    problem = vc.load_problem("cart_pole")
    run = vc.simulate(problem, vc.MPC(problem), reference=12, duration=20)
    assert abs(run.error[-1]) < 1e-6


@pytest.mark.parametrize("mend", [Loop.disable, lambda loop: loop.on_reference([0.9])])
def test_a_reference_stamped_far_ahead_is_named_until_it_is_dropped(mend):
    loop = started()
    play(loop, [DATE], [0])
    loop.on_reference([0.1], round((DATE + STEP) * 1e9))
    assert not loop.warnings
    loop.on_reference([0.9], round((DATE + 3600) * 1e9))
    play(loop, [DATE + STEP], [STEP])
    assert "3600 s ahead" in loop.warnings[0]
    mend(loop)
    assert not loop.warnings
