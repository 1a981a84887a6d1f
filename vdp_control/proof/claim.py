"""What the formal certificate sets out to prove."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.maths import Maths, over_rows
from vdp_control.problem.problem import Problem
from vdp_control.proof.observed import errors_at


@dataclass(frozen=True)
class Claim:
    """From every z in `region`, the loop keeps its limits, reaches the band and stays there.

    All three are said of the command instants.
    """

    problem: Problem
    region: Array
    """The box, (nz, 2), of the starts, constant references, previous commands and signals."""
    band: Array
    """How far each of the `banded` states and outputs may be from its target, (ny,)."""

    @property
    def banded(self) -> Array:
        """The entries of y that follow a reference, then the others that the cost takes to 0."""
        problem = self.problem
        weighted = np.flatnonzero(problem.w_track + problem.w_terminal)
        return np.concatenate([problem.r_index, np.setdiff1d(weighted, problem.r_index)])

    @cached_property
    def error_matrix(self) -> Array:
        """The matrix (banded, nz) from z to the errors, if none is of an output or an angle."""
        layout, identity = self.problem.layout, np.eye(self.problem.nz)
        targets = over_rows(Maths(self.problem).target, layout.ref.now(identity))
        return np.ascontiguousarray(
            (layout.x.of(identity)[:, self.banded] - targets[:, self.banded]).T
        )

    def miss(self, z: Array, u: Array) -> Array:
        """Return how far z (..., nz) and u (..., nu) are from the target, in bands."""
        problem, banded = self.problem, self.banded
        if (banded < problem.nx).all() and not problem.y_angle[banded].any():
            errors = z @ self.error_matrix.T  # the same, and many times faster
        else:
            errors = errors_at(problem, z, u)[..., banded]
        distances = abs(errors) / self.band[banded]
        return np.asarray(distances.max(axis=-1, initial=0))
