"""Candidate training rows, and the account of those that are dropped."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from vdp_control.arrays import Array


@dataclass
class Rows:
    """The steps found in one bag. Dropping a row only clears its place in `keep`."""

    stamps: Array  # (n,) int64 nanoseconds
    values: Array  # (n, nz + nu): z, then u
    dropped: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.keep = np.ones(len(self.stamps), bool)

    def drop(self, reason: str, bad: Array) -> None:
        """Drop the rows where `bad` is true. A row is counted once, under its first reason."""
        self.dropped[reason] += int(np.count_nonzero(bad & self.keep))
        self.keep &= ~bad

    def compact(self) -> Array:
        """Return the values of the kept rows. To spare memory, this overwrites `values`."""
        kept = np.flatnonzero(self.keep)
        if len(kept) < len(self.keep):
            for column in self.values.T:
                column[: len(kept)] = column[kept]
        return self.values[: len(kept)]
