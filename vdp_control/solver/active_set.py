"""Solving the QP by guessing which limits are active, and correcting the guess.

This nearly always works, and at once when warm started. When the guesses go round in circles, the
interior-point method supplies a better one.
"""

import numpy as np

from vdp_control.arrays import constant
from vdp_control.solver.interior import InteriorPoint
from vdp_control.solver.qp import QP, STIFFNESS

SLACK = 1e-10
"""A violation too small to act on."""
ROUNDING = 2e-14
"""Of the size of the step: how wrong rounding can make a row's value after it."""
LEAST_MULTIPLIER = 1e-30
"""Marks a limit as active, although it bears no force."""
FIRST_GUESSES, LATER_GUESSES = 7, 3
GAPS = constant([1e-6, 1e-9, 1e-13])
"""The interior-point method is stopped at each of these, to see if its guess is right by then."""

_SETTLED, _UNSETTLED, _NOT_CONVEX = range(3)


class ActiveSet:
    """The primal-dual active set method.

    Attributes:
        reuse: set it to let the last QP's matrices stand in for the next one's. The step is then
            only nearly that QP's, but it is still 0 exactly at the optimum. A solve clears it
            unless it did keep them.
    """

    def __init__(self, qp: QP) -> None:
        self.qp, self._interior = qp, InteriorPoint(qp)
        self.reuse = np.zeros(1, bool)

    def solve(self) -> bool:
        """Find dw and μ, starting from μ. Return False if the QP is not convex."""
        for attempt in range(1 + len(GAPS)):
            if attempt == 1:
                self._interior.start()
            if attempt > 0 and not self._interior.advance(GAPS[attempt - 1]):
                return False
            outcome = self._correct(LATER_GUESSES if attempt else FIRST_GUESSES)
            if outcome == _SETTLED or (outcome == _NOT_CONVEX and attempt == 0):
                return outcome == _SETTLED
        return self._interior.predict()

    def _correct(self, guesses: int) -> int:
        qp = self.qp
        self._take_guess()
        qp.new_matrices[0], qp.new_vectors[0] = 0 if self.reuse[0] else qp.N, qp.N
        for _ in range(guesses):
            if not qp.minimise():
                return _NOT_CONVEX
            changed = self._mend_guess()
            if not changed:
                for k in range(qp.N):
                    for j in range(qp.rows):
                        force = qp.g[k, j] + qp.W[k, j] * qp.c_new[k, j]
                        qp.μ[k, j] = max(force, LEAST_MULTIPLIER) if qp.W[k, j] > 0 else force
                return _SETTLED
            qp.new_matrices[0] = qp.new_vectors[0] = qp.N if self.reuse[0] else changed
            self.reuse[0] = False
        return _UNSETTLED

    def _take_guess(self) -> None:
        """Set the penalties from μ, and give up the last QP's matrices unless they suit those.

        They never do with a limit on a state or output active: its stiffness magnifies any error.
        """
        qp, suit = self.qp, bool(self.reuse[0])
        for k in range(qp.N):
            for j in range(qp.rows):
                μ = qp.μ[k, j]
                stiffness = STIFFNESS if 0 < μ < qp.penalty[j] else 0.0
                if qp.soft(j):
                    μ, stiffness = 0.0, qp.stiffness[j] if μ > 0 else 0.0
                if stiffness != qp.W[k, j] or (qp.limits_y[j] and stiffness > 0):
                    suit = False
                qp.g[k, j], qp.W[k, j] = μ, stiffness
        self.reuse[0] = suit

    def _mend_guess(self) -> int:
        """Change each wrong guess. Return the first stage from which all were right."""
        qp, right_from = self.qp, 0
        g, W = qp.g, qp.W
        for k in range(qp.N):
            for j in range(qp.rows):
                c = qp.c_new[k, j]
                if W[k, j] > 0:
                    force = g[k, j] + W[k, j] * c
                    if not 0 <= force <= qp.penalty[j] and not self._is_rounding(force, k, j):
                        g[k, j], W[k, j] = 0.0 if force < 0 else qp.penalty[j], 0.0
                        right_from = k + 1
                elif (c if g[k, j] == 0 else -c) > SLACK:
                    W[k, j] = qp.stiffness[j] if qp.soft(j) else STIFFNESS
                    right_from = k + 1
        return right_from

    def _is_rounding(self, force: float, k: int, j: int) -> bool:
        """Say whether the force on row j of stage k is zero, but for rounding.

        That is common: with no terminal cost the last input repeats the one before, at its limit
        too. If rounding chose whether such a limit is active, two compilers would take different
        steps, and their commands would agree only to the solver's tolerance.
        """
        qp, size = self.qp, abs(self.qp.c[k, j])
        for i in range(qp.stage.n):
            size = max(size, abs(qp.dw[k, i]), abs(qp.dw[k + 1, i]))
        return bool(abs(force) <= ROUNDING * qp.W[k, j] * size)
