import math

import pytest

from vdp_control.nodes.polling import Poller


@pytest.mark.parametrize(("interval", "margin"), [(0.5, 0.001), (0.004, 0.0005)])
def test_it_polls_only_around_the_expected_state(interval, margin):
    poller = Poller(0.001)
    poller.answered(10.0)
    assert poller.wake_at(10.0) == math.inf
    poller.answered(10.0 + interval)
    expected = 10.0 + 2 * interval
    assert poller.wake_at(10.0 + interval) == pytest.approx(expected - margin, abs=1e-9)
    assert poller.wake_at(expected) < expected
    assert poller.wake_at(expected + 1.1 * margin) == math.inf


def test_a_window_of_zero_never_wakes():
    poller = Poller(0.0)
    poller.answered(1.0)
    poller.answered(2.0)
    assert poller.wake_at(2.5) == math.inf


def test_each_expected_state_is_announced_once():
    poller = Poller(0.001)
    for now in (1.0, 1.1):
        poller.answered(now)
    assert [poller.is_imminent(now) for now in (1.19, 1.1995, 1.1999)] == [False, True, False]
