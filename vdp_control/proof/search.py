"""The kernel that proves one box, halving it until every part is shown to land.

The proved set starts as the *core*, a small box around the resting point, and each `Goal` adds to
it. Every box must keep the limits on its way.
"""

from enum import IntEnum

import numpy as np

from vdp_control.arrays import Array
from vdp_control.proof.affine import TINY
from vdp_control.proof.claim import Claim
from vdp_control.proof.transition import LoopEnclosure

MAX_DEPTH = 48
SPREAD = 2.0
"""A box is halved once the part of its enclosure that is not linear spans this many cells."""


class Goal(IntEnum):
    """What is to be shown of a box."""

    STAY = 0
    """The core comes back into itself, and never leaves the band."""
    SHELL = 1
    """A larger box around the resting point reaches the core, and so can take its place."""
    CELL = 2
    """A cell of the region reaches the core, or cells that are proved already."""


class Search:
    """Kernels, and the memory that holds one slice of the references.

    Args:
        edges: for each coordinate of z, where its cells begin and end. A reference has one cell.
    """

    def __init__(self, loop: LoopEnclosure, claim: Claim, edges: list[Array]) -> None:
        nz, layout = loop.nz, claim.problem.layout
        self.loop, self.nz = loop, nz
        self.error_matrix, self.band = claim.error_matrix, claim.band[claim.banded]
        self.counts = np.array([len(row) - 1 for row in edges])
        self.edges = np.array([np.pad(row, (0, max(self.counts) + 1 - len(row))) for row in edges])
        self.cell = self.edges[:, 1] - self.edges[:, 0]
        self.moving = np.r_[layout.x.span, layout.u_prev.span]
        """The coordinates of z that are not references."""
        self.identity = np.eye(nz)
        self.allowed = np.zeros((nz, 2))
        """In: the box that states must stay in, and that commands are known to stay in."""
        self.proved = np.zeros(np.prod(self.counts), bool)
        """In: whether each cell is proved, in C order."""
        self.rest, self.shear, self.core = np.zeros(nz), np.zeros((nz, nz)), np.zeros(nz)
        """In: the core is |z - rest - shear @ z| ≤ core; `shear` reads the references alone."""
        self.steps = np.zeros(1, np.int64)
        """In: how far a box is followed; at most `loop.max_steps`."""
        self.trail = np.zeros((loop.max_steps + 1, nz, 2))
        """Out: the enclosure after each step of the last box followed."""
        self.influence = np.zeros(nz)
        self.failed = np.zeros((nz, 2))
        """Out: the box at which `prove` gave up."""
        self.work = np.zeros(1, np.int64)
        """Out: the steps taken by the last `prove`."""

    def prove(self, box: Array, goal: int, budget: int) -> bool:
        """Prove box (nz, 2), or give up after `budget` steps or at a part that is too small.

        Unless it is a cell, it is measured from the resting point, its references excepted.
        """
        stack = np.zeros((MAX_DEPTH + 1, self.nz, 2))
        depth = np.zeros(MAX_DEPTH + 1, np.int64)
        for i in range(self.nz):
            stack[0, i] = box[i]
        top = 0
        self.work[0] = 0
        while top >= 0:
            if self._lands(stack[top], goal):
                top -= 1
                continue
            if depth[top] == MAX_DEPTH or self.work[0] >= budget:
                self.failed[:] = stack[top]
                return False
            axis = self._side_to_halve()
            stack[top + 1] = stack[top]
            middle = (stack[top, axis, 0] + stack[top, axis, 1]) / 2
            stack[top, axis, 0], stack[top + 1, axis, 1] = middle, middle
            depth[top] += 1
            depth[top + 1] = depth[top]
            top += 1
        return True

    def _side_to_halve(self) -> int:
        """Choose mostly by what the arithmetic lost, and partly by what widened the enclosure."""
        lost, widened = TINY, TINY
        for i in range(self.nz):
            lost += self.loop.losses[i]
            widened += self.influence[i]
        axis, best = 0, 0.0
        for i in range(self.nz):
            score = 4 * self.loop.losses[i] / lost + self.influence[i] / widened
            if score > best:
                axis, best = i, score
        return axis

    def _lands(self, box: Array, goal: int) -> bool:
        frame, inverse = np.zeros((self.nz, self.nz)), np.zeros((self.nz, self.nz))
        for i in range(self.nz):
            for j in range(self.nz):  # exact, and exactly inverse: shear @ shear is zero
                frame[i, j] = self.identity[i, j] + (self.shear[i, j] if goal != Goal.CELL else 0.0)
                inverse[i, j] = self.identity[i, j] - self.shear[i, j]
        origin = np.zeros(self.nz)
        if goal != Goal.CELL:
            origin[:] = self.rest
        self.loop.start(box, frame, origin)
        self.influence[:] = 0.0
        self._observe(0)
        for k in range(1, self.steps[0] + 1):
            self.work[0] += 1
            if (goal == Goal.STAY and not self._in_band()) or not self.loop.step():
                return False
            spread = self._observe(k)
            for i in range(self.loop.first_x, self.loop.first_x + self.loop.nx):
                if not self.loop.forms.within(i, self.allowed[i, 0], self.allowed[i, 1]):
                    return False
            if self._in_core(inverse) or (
                goal == Goal.CELL and self._in_proved_cells(self.trail[k])
            ):
                return True
            if spread > SPREAD:
                return False
        return False

    def _observe(self, k: int) -> float:
        """Note the enclosure, and which side of the box feeds it. Return its spread."""
        forms, spread = self.loop.forms, 0.0
        for i in range(self.nz):
            self.trail[k, i, 0] = forms.c[i] - forms.radius[i]
            self.trail[k, i, 1] = forms.c[i] + forms.radius[i]
            remainder = forms.radius[i]
            for j in range(self.nz):
                self.influence[j] = max(self.influence[j], abs(forms.a[i, 0, j]) / self.cell[i])
                remainder -= abs(forms.a[i, 0, j])
            if 0 <= i - self.loop.first_x < self.loop.nx:
                spread = max(spread, remainder / self.cell[i])
        return spread

    def _in_band(self) -> bool:
        for i in range(len(self.band)):
            if not self.loop.within(self.error_matrix[i], 0.0, self.band[i]):
                return False
        return True

    def _in_core(self, inverse: Array) -> bool:
        for k in range(len(self.moving)):
            i = self.moving[k]
            if not self.loop.within(inverse[i], self.rest[i], self.core[i]):
                return False
        return True

    def _in_proved_cells(self, hull: Array) -> bool:
        first, last = np.zeros(self.nz, np.int64), np.zeros(self.nz, np.int64)
        for k in range(len(self.moving)):
            i = self.moving[k]
            low, high = max(hull[i, 0], self.allowed[i, 0]), min(hull[i, 1], self.allowed[i, 1])
            if low < self.edges[i, 0] or high > self.edges[i, self.counts[i]]:
                return False
            while self.edges[i, last[i] + 1] < high:
                last[i] += 1
            while first[i] < last[i] and self.edges[i, first[i] + 1] <= low:
                first[i] += 1
        at = np.zeros(self.nz, np.int64)
        at[:] = first
        while at[0] <= last[0]:
            index = 0
            for i in range(self.nz):
                index = index * self.counts[i] + at[i]
            if not self.proved[index]:
                return False
            i = self.nz - 1
            while i > 0 and at[i] == last[i]:  # count on, like an odometer
                at[i] = first[i]
                i -= 1
            at[i] += 1
        return True
