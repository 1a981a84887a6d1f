"""The network's command on a set of w, by way of a polynomial that is made for that set.

After some steps, much of a set's extent lies in symbols that stand for earlier losses. A neuron's
curvature in those is lost, and such losses do not cancel between neurons as the curvatures do. So
the set is put in a parallelotope, the network is expanded to third order in that parallelotope's
own coordinates, and only the resulting polynomial is applied to the set.
"""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.proof.affine import LANES, ROUNDING, AffineForms
from vdp_control.proof.chebyshev import basis
from vdp_control.proof.interpreter import TapeInterpreter
from vdp_control.proof.step import RecordedStep

THINNEST = 0.01
"""A side of the parallelotope is never chosen from less than this share of an entry's radius."""


class CommandEnclosure:
    """Kernels that read w from the first n rows of `forms`, and write the rows `step.commands`.

    They overwrite the next n rows, and `spare_rows(n)` rows from `first_spare`.
    """

    def __init__(
        self, forms: AffineForms, step: RecordedStep, tape: TapeInterpreter, first_spare: int
    ) -> None:
        n = self.n = forms.n
        self.forms, self.tape, self.commands = forms, tape, step.commands
        self.first, self.last = int(step.applied[-1]) + 1, step.first_plant_row
        symbols = len(basis(n, 3)) + np.count_nonzero(tape.kinds[: self.last])
        self.local = AffineForms(n, self.last, int(symbols), order=3)
        pairs = [np.repeat(np.arange(n), powers) for powers in basis(n, 2)[n:]]
        self.pairs = np.array(pairs)
        """The two coordinates in each of the second-order symbols."""
        self.w_rows, self.coordinate_rows = np.arange(n), np.arange(n, 2 * n)
        self.terms = np.r_[self.coordinate_rows, first_spare + np.arange(len(pairs))]
        self.residual = first_spare + len(pairs)
        self.sides, self.inverse = np.zeros((n, n)), np.zeros((n, n))
        """w less its centre is sides @ p, and p is inverse @ that, both up to rounding."""
        self.box = np.zeros((n, 2))
        """The bounds on p."""

    @staticmethod
    def spare_rows(n: int) -> int:
        """Count the rows needed for the products of the coordinates, and a residual."""
        return n * (n + 1) // 2 + 1

    def enclose(self, losses: Array) -> bool:
        """Enclose the commands, and add to `losses` as `TapeInterpreter.run` does."""
        self._choose_sides()
        self._load_parallelotope()
        lost = np.zeros(self.n)
        if not self.tape.run(self.local, self.first, self.last, lost):
            return False
        for j in range(self.n):
            for i in range(self.n):
                losses[i] += lost[j] * abs(self.forms.a[self.n + j, 0, i]) / self.box[j, 1]
        for k in range(len(self.pairs)):
            first, second = self.n + self.pairs[k, 0], self.n + self.pairs[k, 1]
            self.forms.product(self.terms[self.n + k], first, second)
        for i in range(len(self.commands)):
            self._substitute(self.commands[i])
        return True

    def _choose_sides(self) -> None:
        """Take the directions of the n symbols that matter most, by Gauss-Jordan elimination.

        Any choice is sound.
        """
        forms, inverse = self.forms, self.inverse
        for i in range(self.n):
            inverse[i] = 0.0
            inverse[i, i] = 1.0
        for k in range(self.n):
            forms.combine(self.residual, self.w_rows, inverse[k], 0.0, 0.0)
            largest, chosen = THINNEST * forms.radius[k], -1
            for block in range(forms.blocks[self.residual]):
                for j in range(LANES):
                    if abs(forms.a[self.residual, block, j]) > largest:
                        largest, chosen = abs(forms.a[self.residual, block, j]), block * LANES + j
            column = np.zeros(self.n)
            for i in range(self.n):
                if chosen >= 0:
                    self.sides[i, k] = forms.coefficient(i, chosen)
                else:
                    self.sides[i, k] = largest if i == k else 0.0
                for j in range(self.n):
                    column[j] += inverse[j, i] * self.sides[i, k]
            for j in range(self.n):
                inverse[k, j] /= column[k]
                for i in range(self.n):
                    if i != k:
                        inverse[i, j] -= column[i] * inverse[k, j]

    def _load_parallelotope(self) -> None:
        """Write p as forms of the set, bound it, and let the local w range over those bounds."""
        forms, n = self.forms, self.n
        for k in range(n):
            offset = 0.0
            for i in range(n):
                offset -= self.inverse[k, i] * forms.c[i]
            forms.combine(n + k, self.w_rows, self.inverse[k], offset, 0.0)
            self.box[k, 1] = max(abs(forms.c[n + k]) + forms.radius[n + k], THINNEST)
            self.box[k, 0] = -self.box[k, 1]
        self.local.load(n, self.box)
        rows, weights = np.zeros(self.n + 1, np.int64), np.zeros(self.n + 1)
        for i in range(n):
            rows[:n], weights[:n] = self.coordinate_rows, self.sides[i]
            rows[n], weights[n] = i, -1.0
            forms.combine(self.residual, rows, weights, forms.c[i], 0.0)
            error = abs(forms.c[self.residual]) + forms.radius[self.residual]
            self.local.combine(i, self.coordinate_rows, self.sides[i], forms.c[i], error)

    def _substitute(self, row: int) -> None:
        """Apply a local row's polynomial to p, as far as its second order. The rest is an error."""
        local, weights = self.local, np.zeros(len(self.terms))
        constant, error = local.c[row], local.e[row]
        for j in range(self.n):
            weights[j] = local.coefficient(row, j) / self.box[j, 1]
        for k in range(len(self.pairs)):
            i, j, a = self.pairs[k, 0], self.pairs[k, 1], local.coefficient(row, self.n + k)
            weights[self.n + k] = (2 * a if i == j else a) / self.box[i, 1] / self.box[j, 1]
            constant -= a if i == j else 0.0
        for j in range(len(self.terms), local.blocks[row] * LANES):
            error += abs(local.coefficient(row, j))
        error += ROUNDING * (abs(local.c[row]) + local.radius[row])
        self.forms.combine(row, self.terms, weights, constant, error)
