"""What the formal certificate sets out to prove."""

from dataclasses import dataclass

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.problem import Problem


@dataclass(frozen=True)
class Claim:
    """From every z in `region`, the loop keeps its limits, reaches the band and stays there."""

    problem: Problem
    region: Array
    """(nz, 2): the starts, the constant references and the previous commands."""
    band: Array
    """(nx,): how far each of the `banded` states may be from its target."""

    @property
    def banded(self) -> Array:
        """The states that follow a reference or, if none does, those that the cost takes to 0."""
        problem = self.problem
        if problem.nr:
            return problem.r_index
        return np.flatnonzero(problem.w_track + problem.w_terminal)

    @property
    def misses(self) -> Array:
        """The matrix (banded, nz) that gives each state's distance from its target."""
        identity, nx, nr = np.eye(self.problem.nz), self.problem.nx, self.problem.nr
        return np.asarray(identity[self.banded] - (identity[nx : nx + nr] if nr else 0))

    def miss(self, z: Array) -> Array:
        """Return how far z (..., nz) is from its target, in bands: up to 1 is inside."""
        return np.asarray((abs(z @ self.misses.T) / self.band[self.banded]).max(axis=-1))
