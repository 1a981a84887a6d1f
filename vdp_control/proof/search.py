"""The kernel that proves one box, halving it until every part is shown to land.

The proved set starts as the *core*, a small box around the resting point, and each `Goal` adds to
it. Every box must keep the limits on its way. A box is proved for those of its points that lie in
`allowed`, which is where every other box is when it lands.
"""

from enum import IntEnum

import numpy as np

from vdp_control.arrays import Array
from vdp_control.proof.affine import ROUNDING, TINY
from vdp_control.proof.claim import Claim
from vdp_control.proof.grid import Grid
from vdp_control.proof.transition import LoopEnclosure

MAX_DEPTH = 48
SPREAD = 2.0
"""A box is halved once the part of its enclosure that is not linear spans this many cells."""
FUNNEL_SIDE, FUNNEL_CELLS = 256, 2**20


class Goal(IntEnum):
    """What is to be shown of a box."""

    STAY = 0
    """The core comes back into itself, and never leaves the band."""
    RETURN = 1
    """The core comes back into itself within a period, and is then in the band for a period.

    It may leave the band on the way. But each return is followed by the next within a period, so
    from the first return on, the loop stays in the band.
    """
    SHELL = 2
    """A larger box around the resting point reaches the core, and so can take its place."""
    CELL = 3
    """A cell of the region reaches the core, or cells of either grid that are proved already."""
    FUNNEL = 4
    """A cell of the funnel does."""
    RESUME = 5
    """Whatever was being shown when the budget ran out."""


class Search:
    """Kernels, and the memory that holds one slice of the references.

    Args:
        edges: for each coordinate of w, where its cells begin and end. A reference has one cell.
    """

    def __init__(self, loop: LoopEnclosure, claim: Claim, edges: list[Array]) -> None:
        n, coordinates = loop.n, loop.coordinates
        self.loop, self.n = loop, n
        self.error_matrix = np.ascontiguousarray(claim.error_matrix[:, coordinates.kept])
        self.band = claim.band[claim.banded]
        self.cell = np.array([row[1] - row[0] for row in edges])
        self.moving = np.r_[coordinates.x, coordinates.u_prev]
        """The coordinates of w that are not references."""
        self.counts = np.array([len(row) - 1 for row in edges])
        self.cells = Grid(len(self.moving), max(self.counts), np.prod(self.counts))
        """The region, over the `moving` coordinates."""
        for k, i in enumerate(self.moving):
            self.cells.counts[k], self.cells.edges[k, : len(edges[i])] = self.counts[i], edges[i]
        self.funnel = Grid(len(self.moving), FUNNEL_SIDE, FUNNEL_CELLS)
        """The places that runs pass, over the `moving` coordinates of funnel_inverse @ w."""
        self.funnel_inverse, self.identity = np.eye(n), np.eye(n)
        self.frame, self.inverse = np.eye(n), np.eye(n)
        """In: a cell is halved along the coordinates p of w = frame @ p, and p = inverse @ w."""
        self.allowed = np.zeros((n, 2))
        """In: the box that states must stay in, and that commands are known to stay in."""
        self.rest, self.shear, self.core = np.zeros(n), np.zeros((n, n)), np.zeros(n)
        """In: the core is |w - rest - shear @ w| ≤ core; `shear` reads the references alone."""
        self.steps = np.zeros(1, np.int64)
        """In: how far a box is followed; at most `loop.max_steps`. Half of it is a period."""
        self.delay = np.zeros(1, np.int64)
        """In: after how many steps a box adds to the funnel's demand."""
        self.trail = np.zeros((loop.max_steps + 1, n, 2))
        """Out: the enclosure after each step of the last box followed."""
        self.influence = np.zeros(n)
        self.goal, self.whole = np.zeros(1, np.int64), np.zeros((n, 2))
        self.stack, self.depth = np.zeros((MAX_DEPTH + 1, n, 2)), np.zeros(MAX_DEPTH + 1, np.int64)
        self.top = np.zeros(1, np.int64)
        """Out: the parts up to this one in `stack` are still to be proved, the last one first."""
        self.work = np.zeros(1, np.int64)
        """Out: the steps taken by the last `prove`."""

    def prove(self, box: Array, goal: int, budget: int) -> bool:
        """Prove box (n, 2), or stop after `budget` steps or at a part that is too small.

        A cell of the region is given in w, and one of the funnel in p. Any other box is measured
        from the resting point, its references excepted.
        """
        stack, depth = self.stack, self.depth
        if goal != Goal.RESUME:
            self._begin(box, goal)
        self.work[0] = 0
        while self.top[0] >= 0:
            top = self.top[0]
            outside = self.goal[0] == Goal.CELL and not self._trim(stack[top])
            if outside or self._lands(stack[top], self.goal[0]):
                self.top[0] -= 1
                continue
            if depth[top] == MAX_DEPTH or self.work[0] >= budget:
                return False
            axis = self._side_to_halve()
            stack[top + 1] = stack[top]
            middle = (stack[top, axis, 0] + stack[top, axis, 1]) / 2
            stack[top, axis, 0], stack[top + 1, axis, 1] = middle, middle
            depth[top] += 1
            depth[top + 1] = depth[top]
            self.top[0] += 1
        return True

    def points_in_band(self, w: Array) -> Array:
        """Tell which of the points w (count, n) are inside the band. This is no kernel."""
        return np.asarray((abs(w @ self.error_matrix.T) < self.band).all(axis=1))

    def _begin(self, box: Array, goal: int) -> None:
        self.goal[0], self.top[0], self.depth[0] = goal, 0, 0
        for i in range(self.n):
            self.whole[i] = box[i]
            self.stack[0, i] = box[i]
        if goal == Goal.CELL:
            for i in range(self.n):
                self._bound_sum(self.inverse[i], self.whole, self.stack[0, i])

    def _bound_sum(self, weights: Array, box: Array, bounds: Array) -> None:
        """Write the range of weights·p over box (n, 2) into bounds (2,), rounded outward."""
        low, high, magnitude = 0.0, 0.0, 0.0
        for j in range(self.n):
            first, last = weights[j] * box[j, 0], weights[j] * box[j, 1]
            low += min(first, last)
            high += max(first, last)
            magnitude += max(abs(first), abs(last))
        bounds[0], bounds[1] = low - ROUNDING * magnitude - TINY, high + ROUNDING * magnitude + TINY

    def _trim(self, box: Array) -> bool:
        """Shrink a box of p toward its points in the `whole` cell. Return whether any are left."""
        weights, bounds = np.zeros(self.n), np.zeros(2)
        known = np.zeros((self.n, 2))
        for i in range(self.n):
            for j in range(self.n):
                if self.frame[i, j] == 0:
                    continue
                for k in range(self.n):  # solve w[i] = frame[i]·p for p[j]
                    weights[k] = (1.0 if k == j else -self.frame[i, k]) / self.frame[i, j]
                    known[k] = box[k]
                known[j] = self.whole[i]
                self._bound_sum(weights, known, bounds)
                box[j, 0], box[j, 1] = max(box[j, 0], bounds[0]), min(box[j, 1], bounds[1])
                if box[j, 0] > box[j, 1]:
                    return False
        return True

    def _side_to_halve(self) -> int:
        """Choose mostly by what the arithmetic lost, and partly by what widened the enclosure."""
        lost, widened = TINY, TINY
        for i in range(self.n):
            lost += self.loop.losses[i]
            widened += self.influence[i]
        axis, best = 0, 0.0
        for i in range(self.n):
            score = 4 * self.loop.losses[i] / lost + self.influence[i] / widened
            if score > best:
                axis, best = i, score
        return axis

    def _lands(self, box: Array, goal: int) -> bool:
        frame, from_rest = np.zeros((self.n, self.n)), np.zeros((self.n, self.n))
        for i in range(self.n):
            for j in range(self.n):  # exact, and exactly inverse: shear @ shear is zero
                frame[i, j] = self.identity[i, j] + self.shear[i, j]
                from_rest[i, j] = self.identity[i, j] - self.shear[i, j]
        if goal >= Goal.CELL:
            self.loop.start(box, self.frame, np.zeros(self.n))
        else:
            self.loop.start(box, frame, self.rest)
        self.influence[:] = 0.0
        self._observe(0)
        entered, period = 0, self.steps[0] // 2
        for k in range(1, self.steps[0] + 1):
            self.work[0] += 1
            if (goal == Goal.STAY and not self._in_band()) or not self.loop.step():
                return False
            spread = self._observe(k)
            if not self.loop.states_within(self.allowed):
                return False
            if goal == Goal.RETURN:
                if not self._in_band():
                    entered = 0
                elif entered == 0 and self._in_core(from_rest):
                    entered = k
                if entered == 0 and k >= period:
                    return False
                if entered > 0 and k == entered + period:
                    return True
            elif self._in_core(from_rest) or (goal >= Goal.CELL and self._in_proved_cells(k)):
                return True
            if spread > SPREAD:
                return False
        return False

    def _observe(self, k: int) -> float:
        """Note the enclosure, and which side of the box feeds it. Return its spread."""
        forms, spread = self.loop.forms, 0.0
        for i in range(self.n):
            self.trail[k, i, 0] = forms.c[i] - forms.radius[i]
            self.trail[k, i, 1] = forms.c[i] + forms.radius[i]
            remainder = forms.radius[i]
            for j in range(self.n):
                self.influence[j] = max(self.influence[j], abs(forms.a[i, 0, j]) / self.cell[i])
                remainder -= abs(forms.a[i, 0, j])
            if i < self.loop.nx:
                spread = max(spread, remainder / self.cell[i])
        return spread

    def _in_band(self) -> bool:
        for i in range(len(self.band)):
            if not self.loop.within(self.error_matrix[i], 0.0, self.band[i]):
                return False
        return True

    def _in_core(self, from_rest: Array) -> bool:
        for k in range(len(self.moving)):
            i = self.moving[k]
            if not self.loop.within(from_rest[i], self.rest[i], self.core[i]):
                return False
        return True

    def _in_proved_cells(self, step: int) -> bool:
        hull = np.zeros((len(self.moving), 2))
        for k in range(len(self.moving)):
            i = self.moving[k]
            hull[k, 0] = max(self.trail[step, i, 0], self.allowed[i, 0])
            hull[k, 1] = min(self.trail[step, i, 1], self.allowed[i, 1])
        if self.cells.covers(hull, False):
            return True
        if self.funnel.counts[0] == 0:
            return False
        for k in range(len(self.moving)):
            self.loop.bound(self.funnel_inverse[self.moving[k]], hull[k])
        return self.funnel.covers(hull, step > self.delay[0])
