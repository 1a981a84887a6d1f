"""The references, or the signals, that a controller is told: those in force, and those to come."""

import math
from array import array
from bisect import insort
from collections.abc import Sequence
from operator import itemgetter

from vdp_control.errors import InputError

MAX_SCHEDULED = 10_000
"""How many messages can wait for their time."""
MISTAKEN = 600 * 10**9
"""Nanoseconds. A message that waits for this long after a newer one has a wrong stamp."""


class Timeline:
    """Values that each hold from a stamp. Those stamped ahead are the controller's preview.

    `previewed` says, for each entry, whether it is seen ahead. `period` is a step in nanoseconds.

    Attributes:
        values: those in force, NaN until they are given.
        complete: whether all have been given.
        lead: nanoseconds for which they are wanted in advance.
        newest: the stamp of the last message.
    """

    def __init__(self, name: str, previewed: Sequence[bool], period: int, horizon: int) -> None:
        self.name, self._previewed, self._period = name, list(previewed), period
        self.values, self.complete = [math.nan] * len(previewed), not len(previewed)
        self.lead, self.newest = horizon * period * any(previewed), -1
        self._scheduled: list[tuple[int, Sequence[int], Sequence[float]]] = []
        self._rows = array("d")
        self._kept_from = self._kept_until = -math.inf  # the stamps for which those hold

    def give(
        self, values: Sequence[float], positions: Sequence[int] | None, stamp: int, present: int
    ) -> None:
        """Take values that hold from `stamp`: all of them, or those at `positions`."""
        positions = range(len(self.values)) if positions is None else positions
        if len(values) != len(positions) or not math.isfinite(sum(values)):
            raise InputError(f"expected {len(positions)} finite value(s), got {list(values)}")
        if self._scheduled and (stamp or present):
            self._supersede(positions, max(stamp, present))
        if stamp <= present:
            self.put(positions, values)
        elif len(self._scheduled) < MAX_SCHEDULED:
            insort(self._scheduled, (stamp, positions, list(values)), key=itemgetter(0))
        else:
            raise InputError(f"{MAX_SCHEDULED} messages already wait for their stamps")
        self.newest, self._kept_until = stamp, -math.inf

    def _supersede(self, positions: Sequence[int], stamp: int) -> None:
        """Drop what waits for these entries, where a message that holds from `stamp` overrules it.

        With preview that is all from its stamp on, since a new path replaces the old one.
        """
        first = stamp if self.lead else stamp + MISTAKEN
        if self._scheduled[-1][0] >= first:
            keep = set(positions).isdisjoint
            self._scheduled = [each for each in self._scheduled if each[0] < first or keep(each[1])]

    def advance(self, stamp: int) -> None:
        """Put in force the values whose time has come."""
        while self._scheduled and self._scheduled[0][0] <= stamp:
            self._enforce(*self._scheduled.pop(0)[1:])
            if not self._kept_from <= stamp < self._kept_until:
                self._kept_until = -math.inf

    def forget_schedule(self) -> None:
        """Drop the values that wait."""
        self._scheduled.clear()
        self._kept_until = -math.inf

    @property
    def next_stamp(self) -> int:
        """The stamp of the first message that waits, or 0."""
        return self._scheduled[0][0] if self._scheduled else 0

    def rows(self, stamp: int, delay: int) -> "array[float]":
        """Return the rows, end to end, for each step of the horizon that starts `delay` later.

        They are kept for as long as they hold, so a call ahead of time makes the real one quick.
        """
        if not self._kept_from <= stamp < self._kept_until:
            self._keep_rows(stamp, delay)
        return self._rows

    def _keep_rows(self, stamp: int, delay: int) -> None:
        """What lies beyond `lead` is not looked at, so the rows do not depend on when it comes."""
        rows: list[float] = []
        row, scheduled, i, end = self.values.copy(), self._scheduled, 0, stamp + self.lead
        since, until = math.inf, math.inf  # the least times from a row to the messages around it
        for time in [stamp, *range(stamp + delay, end + delay + 1, self._period)]:
            time = min(time, end)
            while i < len(scheduled) and scheduled[i][0] <= time:
                begins, positions, values = scheduled[i]
                for j, value in zip(positions, values, strict=False):
                    if self._previewed[j] or begins <= stamp:
                        row[j] = value
                since, i = min(since, time - begins), i + 1
            if i < len(scheduled):
                until = min(until, scheduled[i][0] - time)
            rows += row
        self._rows = array("d", rows[len(row) :])
        self._kept_from, self._kept_until = stamp - since, stamp + until

    def put(self, positions: Sequence[int], values: Sequence[float]) -> None:
        """Put values in force at once."""
        self._enforce(positions, values)
        self._kept_until = -math.inf

    def _enforce(self, positions: Sequence[int], values: Sequence[float]) -> None:
        self.values = self.values.copy()  # earlier answers hold the old list
        for i, value in zip(positions, values, strict=True):
            self.values[i] = float(value)
        self.complete = self.complete or not any(map(math.isnan, self.values))
