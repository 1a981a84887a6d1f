import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vdp_control import InputError, Outcome, Status, load_problem
from vdp_control.control.loop import Loop
from vdp_control.control.timeline import MAX_SCHEDULED

PROBLEM = load_problem("van_der_pol", inputs={"u": {"safe": -0.25, "start": 0.125}})
STEP, X, NAN = 500_000_000, (1.0, 2.0), (1.0, math.nan)
EPOCH = 1_800_000_000 * 10**9
TWO_TOPICS = {"odom": [1], "imu": [0]}


class Echo:
    """Commands its reference."""

    status = Status(Outcome.NETWORK)

    def __init__(self, problem=PROBLEM):
        self.problem, self.resets = problem, 0

    def __call__(self, x, ref, u_prev):
        return np.array([sum(ref)], float)

    def reset(self):
        self.resets += 1


def started(problem=PROBLEM, **options):
    loop = Loop(Echo(problem), **options)
    loop.on_reference([0.5])
    return loop


def stamp(steps):
    return EPOCH + round(steps * STEP)


def feed(loop, steps, values=X, topic=None):
    """Send a state that is stamped, and arrives, after so many steps."""
    return loop.on_state(values, stamp(steps), steps * PROBLEM.step, topic)


def answered(times):
    loop = started()
    return [t for t in times if feed(loop, t)]


def is_safe(answer, reason):
    safe = answer.status.source == "safe" and answer.command.tolist() == [-0.25]
    return safe and reason in answer.status.reason


def test_it_waits_for_a_reference_then_reports_what_it_used():
    loop = Loop(Echo())
    assert loop.awaited == "state"
    assert feed(loop, 0) is None
    assert (loop.awaited, loop.next_check) == ("reference", math.inf)
    assert loop.on_reference([0.5]) is None
    first, second = feed(loop, 0.1), feed(loop, 1.1, (3.0, 4.0))
    assert (first.stamp, first.z.tolist()) == (stamp(0.1), [1, 2, 0.5, 0.125])
    assert (second.z.tolist(), second.command.tolist()) == ([3, 4, 0.5, 0.5], [0.5])


def test_a_problem_with_no_references_waits_for_none():
    assert feed(Loop(Echo(PROBLEM.replace(references=None)), lockstep=True), 0)


JITTER = st.lists(st.sampled_from([-0.1, 0.1]) | st.floats(-0.1, 0.1), min_size=30, max_size=60)


@given(JITTER)
def test_jitter_of_a_tenth_loses_no_step(jitter):
    about_a_grid, adding_up = np.arange(len(jitter)) + jitter, np.cumsum(np.add(jitter, 1))
    for times in (about_a_grid.tolist(), adding_up.tolist()):
        assert answered(times) == times


@pytest.mark.parametrize("rate", [2, 3, 10, 1000])
def test_a_fast_stream_is_answered_on_the_step(rate):
    assert answered(np.arange(20 * rate) / rate) == list(range(20))


@pytest.mark.parametrize("period", [0.037, 0.1, 0.3, 0.45, 0.6])
def test_any_fast_stream_gets_one_answer_a_step(period):
    times = np.arange(0, 200, period)
    times += np.random.default_rng(0).uniform(-0.1, 0.1, len(times)) * period
    assert abs(len(answered(times)) - 200) <= 1


def test_repeats_and_stragglers_are_ignored_and_a_pause_makes_no_burst():
    assert answered([0, 0, 0.7, 1, 0.9, 1, 2, 9, 9.1, 9.2, 10]) == [0, 1, 2, 9, 10]


def test_a_jump_back_starts_anew_and_forgets_the_schedule():
    loop = started()
    feed(loop, 100)
    loop.on_reference([0.9], stamp(101))
    assert feed(loop, 0.3).z[-1] == 0.5
    assert feed(loop, 0.6) is None
    assert feed(loop, 101).u == 0.5


def test_a_reference_holds_from_its_stamp():
    loop = started()
    loop.on_reference([0.3], stamp(3))
    loop.on_reference([0.1], stamp(1))
    assert [feed(loop, k).u[0] for k in range(4)] == [0.5, 0.1, 0.1, 0.3]
    loop.on_reference([0.7])
    assert feed(loop, 4).u == 0.7


def test_references_can_come_in_parts():
    loop = Loop(Echo(load_problem("stirred_tank")))
    loop.on_reference([0.9], positions=[1])
    assert loop.on_state([1.0] * 4, 1, 0) is None
    loop.on_reference([0.8], positions=[0])
    assert loop.on_state([1.0] * 4, 2, 0).z[4:6].tolist() == [0.8, 0.9]


def test_bad_references_are_refused_and_change_nothing():
    loop = started()
    with pytest.raises(InputError, match="finite"):
        loop.on_reference([math.inf])
    with pytest.raises(InputError, match="already wait"):
        for k in range(MAX_SCHEDULED + 1):
            loop.on_reference([0.0], stamp(1 + k))
    assert feed(loop, 0).u == 0.5


@given(st.lists(st.booleans(), min_size=1))
def test_lockstep_pairs_by_stamp_in_either_order(orders):
    loop = Loop(Echo(), lockstep=True)
    for k, state_first in enumerate(orders):
        if state_first:
            assert (feed(loop, k), loop.awaited) == (None, "reference")
            answer = loop.on_reference([1 / (k + 1)], stamp(k))
        else:
            assert loop.on_reference([1 / (k + 1)], stamp(k)) is None
            answer = feed(loop, k)
        assert (answer.stamp, answer.u) == (stamp(k), 1 / (k + 1))
    assert loop.check(1e9) is None


def test_silence_sends_safe_once_a_step_then_resumes():
    loop = started()
    assert loop.check(100) is None  # nothing has begun
    feed(loop, 0)
    assert (loop.next_check, loop.check(1.49)) == (1.5, None)
    assert is_safe(loop.check(1.5), "no new message on state")
    assert (loop.next_check, loop.check(1.9)) == (2, None)
    assert is_safe(loop.check(2), loop.fault)
    resumed = feed(loop, 4.2)
    assert (resumed.status.source, resumed.z[-1], loop.fault) == ("network", -0.25, "")
    assert loop.controller.resets > 1


def test_a_frozen_stamp_counts_as_silence():
    loop = started()
    for now in (0, 0.5, 1, 1.5):
        loop.on_state(X, EPOCH, now)
    assert is_safe(loop.check(1.5), "no new message")


def test_a_state_that_is_not_finite_gets_safe_at_once_then_once_a_step():
    loop = started()
    feed(loop, 0)
    answers = {k: feed(loop, k / 10, NAN) for k in range(3, 25)}
    assert [k for k, answer in answers.items() if answer] == [3, 10, 20]
    assert is_safe(answers[3], "state is not finite")
    assert feed(loop, 3).z.tolist() == [1, 2, 0.5, -0.25]


def test_a_command_that_is_not_finite_is_never_sent():
    class Broken(Echo):
        def __call__(self, x, ref, u_prev):
            return np.array([math.nan])

    loop = Loop(Broken())
    loop.on_reference([0.0])
    assert is_safe(feed(loop, 0), "command is not finite")


def test_without_a_safe_value_a_fault_sends_nothing():
    loop = started(PROBLEM.replace(inputs={"u": {"safe": None}}))
    assert (feed(loop, 0, NAN), loop.fault) == (None, "state is not finite")
    assert feed(loop, 1).z[-1] == 0.125


@pytest.mark.parametrize("order", [["odom", "imu"], ["imu", "odom"]])
def test_topics_that_come_together_are_used_together(order):
    loop = started(topics=TWO_TOPICS)
    for k in range(5):
        first, second = (feed(loop, k, [k + 10 * (t == "odom")], t) for t in order)
        assert first is None
        assert second.z[:2].tolist() == [k, k + 10]


def test_a_slower_topic_on_another_clock_holds_nothing_up():
    loop = started(topics=TWO_TOPICS)
    for k in range(8):
        if k % 2 == 0:
            loop.on_state([k], stamp(k - 7200), k * PROBLEM.step, "imu")
        assert feed(loop, k, [0.0], "odom").z[0] == k - k % 2


@pytest.mark.parametrize(("alive", "silent"), [("odom", "imu"), ("imu", "odom")])
def test_one_silent_topic_is_a_fault_that_names_it(alive, silent):
    loop = started(topics=TWO_TOPICS)
    assert feed(loop, 0, [0.0], alive) is None
    assert loop.awaited == silent
    for k in (1, 2):
        assert feed(loop, k, [0.0], alive) is None
    assert is_safe(feed(loop, 3, [0.0], alive) or loop.check(1.5), f"on {silent} ")
    answers = [feed(loop, 4, [0.0], topic) for topic in (silent, alive)]
    assert any(answer and answer.status.source == "network" for answer in answers)


def test_an_old_state_is_not_answered_when_another_topic_returns():
    loop = started(topics=TWO_TOPICS)
    feed(loop, 0, [0.0], "odom")
    assert is_safe(feed(loop, 9, [0.0], "imu"), "on odom ")


def test_disabling_sends_safe_once_then_nothing():
    loop = started(enabled=False)
    assert [feed(loop, 0), loop.disable(), loop.safe("shutdown")] == [None] * 3
    loop.enable()
    assert feed(loop, 0.1).u == 0.5
    assert is_safe(loop.disable(), "disabled")
    assert [loop.disable(), feed(loop, 2), feed(loop, 3, NAN), loop.check(99)] == [None] * 4
    loop.enable()
    assert feed(loop, 4).z[-1] == -0.25
    assert is_safe(loop.safe("shutdown"), "shutdown")


def test_the_controller_is_swapped_only_while_disabled_and_for_one_that_fits():
    loop = started()
    old, new = loop.controller, Echo(PROBLEM.replace(horizon=9))
    with pytest.raises(InputError, match="disable"):
        loop.swap(new)
    loop.disable()
    for message, problem in {
        "state names": load_problem("cart_pole"),
        "step": PROBLEM.replace(step=0.25),
        "limits u more tightly": PROBLEM.replace(inputs={"u": {"limits": [-10, 10]}}),
        "safe": PROBLEM.replace(inputs={"u": {"safe": None}}),
    }.items():
        with pytest.raises(InputError, match=message):
            loop.swap(Echo(problem))
    assert loop.controller is old
    loop.swap(new)
    assert (loop.controller, loop.problem.horizon) == (new, 9)


def test_memory_does_not_grow():
    loop = started()
    tracemalloc.start()
    for k in range(5000):
        loop.on_reference([0.5], stamp(k))
        feed(loop, k)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 20_000
