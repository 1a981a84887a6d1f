"""What the formal certificate sets out to prove."""

from dataclasses import dataclass

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.problem import Problem


@dataclass(frozen=True)
class Claim:
    """From every z in `region`, the loop keeps its limits, reaches the band and stays there.

    All three are said of the command instants.
    """

    problem: Problem
    region: Array
    """(nz, 2): the starts, the constant references and the previous commands."""
    band: Array
    """(nx,): how far each of the `banded` states may be from its target."""

    @property
    def banded(self) -> Array:
        """The states that follow a reference, then the others that the cost takes to 0."""
        problem = self.problem
        weighted = np.flatnonzero(problem.w_track + problem.w_terminal)
        return np.concatenate([problem.r_index, np.setdiff1d(weighted, problem.r_index)])

    @property
    def misses(self) -> Array:
        """The matrix (banded, nz) that gives each state's distance from its target."""
        identity, nx, nr = np.eye(self.problem.nz), self.problem.nx, self.problem.nr
        misses = identity[self.banded]
        misses[:nr] -= identity[nx : nx + nr]
        return np.asarray(misses)

    def miss(self, z: Array) -> Array:
        """Return how far z (..., nz) is from its target, in bands: up to 1 is inside."""
        distances = abs(z @ self.misses.T) / self.band[self.banded]
        return np.asarray(distances.max(axis=-1, initial=0))
