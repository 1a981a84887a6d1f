"""The reduced coordinates w in which the proof works, and their relation to the input z."""

from collections.abc import Iterable

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.problem import Problem


class Coordinates:
    """w is z = (x, ref, u_prev) without the entries that make no difference to the loop.

    A state whose reference is dropped is measured from that reference.

    Args:
        dropped: the positions in z of references of states, and of previous commands.

    Attributes:
        kept: the position in z of each entry of w.
        x, ref, u_prev: where the states, and what is left of the other blocks, lie in w.
        shifted: (state, position in z of its reference) for each dropped reference.
        frame: (nz, nz), such that z = frame @ p, where p is z with w in the `kept` positions.
    """

    def __init__(self, problem: Problem, dropped: Iterable[int] = ()) -> None:
        layout = problem.layout
        self.kept = np.setdiff1d(np.arange(problem.nz), list(dropped))
        self.size = len(self.kept)
        self.x, self.ref, self.u_prev = (
            slice(*np.searchsorted(self.kept, [block.span.start, block.span.stop]).tolist())
            for block in (layout.x, layout.ref, layout.u_prev)
        )
        pairs = enumerate(problem.r_index.tolist(), layout.ref.span.start)
        self.shifted = [(state, ref) for ref, state in pairs if ref not in self.kept]
        self.frame = np.eye(problem.nz)
        for state, ref in self.shifted:
            self.frame[state, ref] = 1.0

    def describe(self) -> str:
        """Count the dimensions of w in words, for a verdict."""
        x, ref, u_prev = (part.stop - part.start for part in (self.x, self.ref, self.u_prev))
        return (
            f"{self.size} dimensions after reduction "
            f"(states: {x}, references: {ref}, previous commands: {u_prev})"
        )

    def project(self, z: Array) -> Array:
        """Return w (..., size) at z (..., nz)."""
        w = z[..., self.kept]
        for state, ref in self.shifted:
            w[..., state] -= z[..., ref]
        return w

    def project_box(self, box: Array) -> Array:
        """Return a box (size, 2) that holds the w of every z in box (nz, 2), despite rounding."""
        result = box[self.kept]
        for state, ref in self.shifted:
            result[state] = np.nextafter(box[state] - box[ref, ::-1], [-np.inf, np.inf])
        return result

    def lift(self, w: Array, region: Array) -> Array:
        """Return a z (..., nz) for w (..., size), inside region (nz, 2) if there is one."""
        z = np.tile(region.mean(axis=1), (*w.shape[:-1], 1))
        z[..., self.kept] = w
        for state, ref in self.shifted:
            low, high = (end - w[..., state] for end in region[state])
            z[..., ref] = z[..., ref].clip(low, high).clip(*region[ref])
            z[..., state] += z[..., ref]
        return z
