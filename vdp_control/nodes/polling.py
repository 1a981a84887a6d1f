"""Staying awake for a state that is about to come, since waking a sleeping core is slow."""

import math
import os

SHARE = 1 / 8
"""Of the time between two answers: the most that is polled on either side of the expected one."""


class Poller:
    """Expects each answer after the same interval as the last. Times are on the steady clock."""

    def __init__(self, window: float) -> None:
        self._window = window
        self._last = self._opens = self._closes = self._announced = -math.inf

    def answered(self, now: float) -> None:
        interval, self._last = now - self._last, now
        margin = min(self._window, SHARE * interval)
        self._opens, self._closes = now + interval - margin, now + interval + margin

    def is_imminent(self, now: float) -> bool:
        """Say, once for each answer, that the polling for the next has begun."""
        begun = self._announced < self._opens <= now < self._closes
        self._announced = self._opens if begun else self._announced
        return begun

    def wake_at(self, now: float) -> float:
        """Return when to look for messages unprompted: in the past to poll, or never."""
        if now >= self._closes or self._opens == self._closes:
            return math.inf
        if now >= self._opens:
            os.sched_yield()  # the middleware's thread may need this core to deliver the state
        return self._opens
