"""The figures by which a trained network is accepted, and how two networks are ranked by them."""

import logging
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, Self

SAFETY = 0.8
"""Training goes on until each figure is within this share of its limit: fresh episodes differ."""


class Priority(Enum):
    """How much a check matters."""

    REQUIRED = "a miss fails the run"
    WANTED = "training goes on for it"
    AIM = "training goes on for it while the network is small"


@dataclass(frozen=True)
class Check:
    """One figure against its limit. `uncertainty` is added to it before training may stop."""

    name: str
    value: float
    limit: float
    priority: Priority = Priority.REQUIRED
    uncertainty: float = 0.0

    def __str__(self) -> str:
        return f"{self.name} is {self.value:.3g} (limit {self.limit:.3g})"

    @property
    def ratio(self) -> float:
        """The figure over its limit, with a margin. Above 1, more training is called for."""
        return max(self.value + self.uncertainty, self.value / SAFETY) / self.limit

    @property
    def missed(self) -> bool:
        return self.priority is Priority.REQUIRED and self.value > self.limit


@dataclass(frozen=True)
class Validation:
    """A network's checks, and what is reported of the evidence.

    Attributes:
        scores: what the model file records.
        places: sentences that say where the network fails, if it does.
    """

    checks: list[Check] = field(default_factory=list)
    scores: dict[str, Any] = field(default_factory=dict)
    places: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return "; ".join(map(str, self.checks))

    def __add__(self, other: Self) -> Self:
        checks, places = self.checks + other.checks, self.places + other.places
        return replace(self, checks=checks, scores=self.scores | other.scores, places=places)

    def __getitem__(self, name: str) -> Check:
        """Return the check of this name, or one that is met if it was not made."""
        return next((check for check in self.checks if check.name == name), Check(name, 0, 1))

    def worst(self, *, aims: bool = False) -> Check:
        """Return the check with the largest `ratio`, with or without the `aims`."""
        counted = (check for check in self.checks if aims or check.priority is not Priority.AIM)
        return max(counted, key=lambda check: check.ratio)

    def ratio(self, *, aims: bool = False) -> float:
        return self.worst(aims=aims).ratio

    @property
    def missed(self) -> bool:
        return any(check.missed for check in self.checks)

    @property
    def rank(self) -> tuple[float, ...]:
        """Sorts the better network first."""
        missed = max((check.ratio for check in self.checks if check.missed), default=0)
        return missed, max(self.ratio(), 1), self.ratio(aims=True)

    def summary(self) -> dict[str, Any]:
        """Return the scores, and the "misses": each failed check, then where the network fails."""
        misses = [str(check) for check in self.checks if check.missed]
        return self.scores | {"met": not misses, "misses": misses and misses + self.places}


def warn_of_misses(misses: list[str]) -> None:
    """Log the checks that a finished network missed, if there are any."""
    if misses:
        logging.getLogger(__name__).warning("\n  ".join(["The tolerance was not met:", *misses]))
