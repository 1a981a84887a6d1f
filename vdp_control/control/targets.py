"""The references in force, those that wait for their time, and far ones taken in stages."""

import math
from bisect import insort
from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from vdp_control.errors import InputError
from vdp_control.problem.problem import Problem

MAX_SCHEDULED = 10_000
"""How many references can wait for their time."""


class Targets:
    """What the plant is asked to follow.

    Attributes:
        values: the references in force, NaN until they are given.
        complete: whether all have been given.
        far: the names of those that were too far away at the last call of `staged`.
    """

    def __init__(self, problem: Problem) -> None:
        self.values, self.complete = [math.nan] * problem.nr, problem.nr == 0
        self.far: tuple[str, ...] = ()
        self._scheduled: list[tuple[int, Sequence[int], Sequence[float]]] = []
        distances = abs(problem.r_range[:, :, None] - problem.x_range[problem.r_index, None, :])
        reach = np.max(distances, axis=(1, 2)).tolist()
        self._stages = list(zip(problem.reference_names, problem.r_index, reach, strict=True))

    def give(
        self, values: Sequence[float], positions: Sequence[int] | None, stamp: int, present: int
    ) -> None:
        """Take references that hold from `stamp`: all of them, or those at `positions`."""
        positions = range(len(self.values)) if positions is None else positions
        if len(values) != len(positions) or not math.isfinite(sum(values)):
            raise InputError(f"expected {len(positions)} finite reference(s), got {list(values)}")
        if stamp <= present:
            self._set(positions, values)
        elif len(self._scheduled) < MAX_SCHEDULED:
            insort(self._scheduled, (stamp, positions, list(values)), key=itemgetter(0))
        else:
            raise InputError(f"{MAX_SCHEDULED} references already wait for their stamps")

    def advance(self, stamp: int) -> None:
        """Put in force the references whose time has come."""
        while self._scheduled and self._scheduled[0][0] <= stamp:
            self._set(*self._scheduled.pop(0)[1:])

    def forget_schedule(self) -> None:
        """Drop the references that wait."""
        self._scheduled.clear()

    @property
    def next_stamp(self) -> int | None:
        """The stamp of the first reference that waits, if one does."""
        return self._scheduled[0][0] if self._scheduled else None

    def staged(self, x: Sequence[float]) -> list[float]:
        """Return the references, each brought within reach of its state.

        The reach is the greatest distance from the state's range to the reference's. A controller
        was tuned and trained for errors up to that size, and a much larger one can upset the plant.
        """
        staged, self.far = self.values.copy(), ()
        for i, (name, state, reach) in enumerate(self._stages):
            error = staged[i] - x[state]
            if abs(error) > reach:
                staged[i] = x[state] + math.copysign(reach, error)
                self.far += (name,)
        return staged

    def _set(self, positions: Sequence[int], values: Sequence[float]) -> None:
        self.values = self.values.copy()  # earlier answers hold the old list
        for i, value in zip(positions, values, strict=True):
            self.values[i] = float(value)
        self.complete = self.complete or not any(map(math.isnan, self.values))
