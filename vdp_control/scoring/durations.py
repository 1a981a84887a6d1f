"""Percentiles of any number of durations, in constant memory."""

from math import ceil, log

import numpy as np

SHORTEST, LONGEST = 1e-8, 1e4  # seconds
RATIO = 1.01  # between neighbouring bins


class Durations:
    """A histogram. Percentiles are rounded up, by at most 1%; the maximum is exact."""

    def __init__(self) -> None:
        self.count = 0
        self.longest = 0.0
        self._bins = [0] * (self._bin(LONGEST) + 1)

    def add(self, seconds: float) -> None:
        """Count one duration."""
        self._bins[self._bin(min(max(SHORTEST, seconds), LONGEST))] += 1
        self.count += 1
        self.longest = max(self.longest, seconds)

    def summary(self) -> dict[str, float]:
        """Return p50, p99 and max in microseconds, or nothing if nothing was counted."""
        if not self.count:
            return {}
        bins = np.searchsorted(np.cumsum(self._bins), [0.5 * self.count, 0.99 * self.count])
        p50, p99 = np.minimum(SHORTEST * RATIO**bins, self.longest).tolist()
        figures = {"p50_us": p50, "p99_us": p99, "max_us": self.longest}
        return {name: round(1e6 * seconds, 2) for name, seconds in figures.items()}

    @staticmethod
    def _bin(seconds: float) -> int:
        return ceil(log(seconds / SHORTEST, RATIO))
