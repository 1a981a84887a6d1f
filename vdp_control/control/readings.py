"""The sensors' readings between their arrival, at any rate, and the estimator's next step."""

import math
from collections.abc import Sequence
from typing import Any

from vdp_control.arrays import Array
from vdp_control.control.feeds import SILENT_STEPS
from vdp_control.problem.problem import Problem

SAME_CLOCK = 1.0
"""Seconds. Two topics whose stamps are further apart than this are taken to have two clocks."""


class Readings:
    """Holds the newest reading of each sensor until it has been used, once."""

    def __init__(self, problem: Problem) -> None:
        self._waiting: dict[int, tuple[float, int, float]] = {}
        self._stamps = [-1] * len(problem.sensors)
        self._step, self._oldest = problem.step, SILENT_STEPS * problem.step

    def put(self, sensors: Sequence[int], values: Sequence[float], stamp: int, now: float) -> None:
        """Take a message. A value that is not finite is a missing one, and a repeat is ignored."""
        for sensor, value in zip(sensors, values, strict=True):
            if math.isfinite(value) and stamp != self._stamps[sensor]:
                self._waiting[sensor], self._stamps[sensor] = (value, stamp, now), stamp

    def take(self, stamp: int, now: float, values: Array, ages: Array) -> None:
        """Write each reading, or NaN, and the seconds by which it is older than `stamp`."""
        cells: Any = values.data
        seconds: Any = ages.data
        for sensor in range(len(self._stamps)):
            value, read, arrived = self._waiting.pop(sensor, (math.nan, stamp, now))
            age = (stamp - read) * 1e-9
            is_comparable = -self._step <= age <= max(SAME_CLOCK, self._oldest)
            cells[sensor] = value if now - arrived <= self._oldest else math.nan
            seconds[sensor] = age if is_comparable else now - arrived
