"""A grid of cells, and the kernel that tells whether a box lies in those that are proved."""

from itertools import pairwise, product

import numpy as np

from vdp_control.arrays import Array

MOST_TOUCHED = 512
"""A box that touches more cells than this adds nothing to their `demand`."""


class Grid:
    """Memory for up to `cells` cells in n dimensions, with up to `side` along an axis."""

    def __init__(self, n: int, side: int, cells: int) -> None:
        self.n = n
        self.counts, self.edges = np.zeros(n, np.int64), np.zeros((n, side + 1))
        """In: how many cells each axis has, and where they begin and end."""
        self.proved = np.zeros(cells, bool)
        """In: whether each cell is proved, in C order."""
        self.demand = np.zeros(cells, np.float32)
        """Out: the steps taken from boxes that were waiting for each cell to be proved."""

    def covers(self, box: Array, demanding: bool) -> bool:
        """Whether box (n, 2) lies in proved cells. If `demanding`, the others share one step."""
        first, last, touched = np.zeros(self.n, np.int64), np.zeros(self.n, np.int64), 1
        for i in range(self.n):
            low, high = box[i, 0], box[i, 1]
            if not (self.edges[i, 0] <= low and high <= self.edges[i, self.counts[i]]):
                return False
            while self.edges[i, last[i] + 1] < high:
                last[i] += 1
            while first[i] < last[i] and self.edges[i, first[i] + 1] <= low:
                first[i] += 1
            touched *= last[i] - first[i] + 1
        at, missing, count = np.zeros(self.n, np.int64), np.empty(MOST_TOUCHED, np.int64), 0
        at[:] = first
        while at[0] <= last[0]:
            index = 0
            for i in range(self.n):
                index = index * self.counts[i] + at[i]
            if not self.proved[index]:
                if not demanding or touched > MOST_TOUCHED:
                    return False
                missing[count] = index
                count += 1
            i = self.n - 1
            while i > 0 and at[i] == last[i]:  # count on, like an odometer
                at[i] = first[i]
                i -= 1
            at[i] += 1
        for k in range(count):
            self.demand[missing[k]] += np.float32(1 / count)
        return count == 0


def cell_edges(side: Array, cells: int) -> Array:
    """Return where the cells begin and end, if the interval `side` is cut into equal ones."""
    return np.linspace(side[0], side[1], cells + 1)


def grid_boxes(edges: list[Array]) -> Array:
    """Return the cells (count, axes, 2) of a grid, in C order."""
    return np.array([np.reshape(box, (-1, 2)) for box in product(*map(pairwise, edges))])
