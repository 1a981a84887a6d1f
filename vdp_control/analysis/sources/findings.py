"""A published number beside ours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Comparison:
    """One quantity: what the source prints, if anything, and what each of our runs gave."""

    published: float | None
    values: Sequence[float]

    @property
    def median(self) -> float:
        return float(np.median(self.values))

    @property
    def spans_published(self) -> bool | None:
        """Whether the published number lies between our least and our largest."""
        if self.published is None:
            return None
        return bool(min(self.values) <= self.published <= max(self.values))

    def summary(self) -> dict[str, Any]:
        return {
            "published": self.published,
            "median": self.median,
            "min": min(self.values),
            "max": max(self.values),
            "runs": len(self.values),
            "spans_published": self.spans_published,
        }


def compare(
    runs: Sequence[Mapping[str, float]], published: Mapping[str, float]
) -> dict[str, Comparison]:
    """Gather each quantity that the runs measured, in their order."""
    return {
        name: Comparison(published.get(name), [float(run[name]) for run in runs])
        for name in runs[0]
    }
