"""Cells that are proved only because many boxes pass through them, inside the region or out.

Fast modes soon bring all runs near a thin sheet, along which they then creep to rest. Proving that
sheet once spares each box the long end of its run. Nothing here affects what is true: only which
cells are tried, and when.
"""

from collections.abc import Callable
from threading import Lock

import numpy as np

from vdp_control.arrays import Array
from vdp_control.native.program import Program
from vdp_control.proof.search import FUNNEL_CELLS, FUNNEL_SIDE, Goal, Search
from vdp_control.proof.shearing import ShearedFrame

CELL_RESPONSE = 0.15
"""A move by one cell changes the neurons by about this much."""
FIRST_DEMAND = 10.0
"""A cell is first tried once boxes have taken this many steps for want of it."""
STAKE = 6.0
"""A cell may take this many times its demand in steps. If it fails, that must grow as much."""


class Funnel:
    """The funnel of one slice, which the threads share.

    Args:
        passed: points w (count, n) of simulated runs, which the grid is to cover.
        references: the slice's box of references.
    """

    def __init__(
        self, search: Search, frame: ShearedFrame, passed: Array, references: Array
    ) -> None:
        self.search, self.frame, self.references = search, frame, references
        p = (passed @ frame.inverse.T)[:, search.moving]
        low, high = p.min(axis=0), p.max(axis=0)
        size = CELL_RESPONSE / frame.sensitivity[search.moving]
        size = np.maximum(size, (high - low) / (FUNNEL_SIDE - 3))
        while np.prod(counts := np.floor((high - low) / size) + 3) > FUNNEL_CELLS:
            size *= 1.05
        self.counts = counts.astype(np.int64)
        first = (low + high - counts * size) / 2
        self.edges = first[:, None] + size[:, None] * np.arange(FUNNEL_SIDE + 1)
        self.proved, self.lock = np.zeros(FUNNEL_CELLS, bool), Lock()
        self.demand = np.zeros(FUNNEL_CELLS, np.float32)
        self.threshold = np.full(FUNNEL_CELLS, FIRST_DEMAND, np.float32)

    def exchange(self, program: Program) -> None:
        """Give a program the grid and all that is proved of it, and take its demand."""
        grid, view = self.search.funnel, program.view
        view(grid.counts)[:], view(grid.edges)[:] = self.counts, self.edges
        view(self.search.funnel_inverse)[:] = self.frame.inverse
        with self.lock:
            self.demand += view(grid.demand)
            view(grid.proved)[:], view(grid.demand)[:] = self.proved, 0.0

    def extend(
        self, program: Program, distances: Callable[[Array], Array], late: Callable[[], bool]
    ) -> None:
        """Try the cells in demand, nearest first by the `distances` of points w, until `late`."""
        search, view = self.search, program.view
        self.exchange(program)
        with self.lock:
            wanted = np.flatnonzero(self.demand > self.threshold)
            self.threshold[wanted] = budgets = STAKE * self.demand[wanted]
        if not len(wanted):
            return
        boxes = np.zeros((len(wanted), search.n, 2))
        boxes[:, search.loop.coordinates.ref] = self.references
        places = np.unravel_index(wanted, self.counts.tolist())
        for i, edges, at in zip(search.moving, self.edges, places, strict=True):
            boxes[:, i] = np.c_[edges[at], edges[at + 1]]
        lengths = distances(boxes.mean(axis=2) @ self.frame.matrix.T)
        view(search.frame)[:] = self.frame.matrix
        proved = view(search.funnel.proved)
        for k in np.argsort(lengths)[: np.isfinite(lengths).sum()]:
            if late():
                return
            if program(boxes[k], Goal.FUNNEL, int(budgets[k])):
                proved[wanted[k]] = self.proved[wanted[k]] = True
                self.threshold[wanted[k]] = np.inf
