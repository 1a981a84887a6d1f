"""The kernel that runs the rows of a tape on affine forms."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.proof import functions
from vdp_control.proof.affine import HUGE, AffineForms
from vdp_control.proof.functions import Kind
from vdp_control.proof.tape import Tape


class TapeInterpreter:
    """Holds a tape as memory, not code, so that models of one shape share one compiled program."""

    def __init__(self, tape: Tape) -> None:
        self.kinds, self.constants = np.array(tape.kinds), np.array(tape.constants)
        self.starts, self.operands = np.array(tape.starts), np.array(tape.operands, np.int64)
        self.weights, self.errors = np.array(tape.weights), np.array(tape.errors)

    def run(self, forms: AffineForms, first: int, last: int, losses: Array) -> bool:
        """Fill the rows from `first` up to `last`. Return False if no enclosure was found.

        What the functions lose is added to `losses`, (n,), shared among the sides of the box.
        """
        for row in range(first, last):
            a, b = self.starts[row], self.starts[row + 1]
            if self.kinds[row] == Kind.SUM:
                constant, error = self.constants[row], self.errors[row]
                forms.combine(row, self.operands[a:b], self.weights[a:b], constant, error)
            elif self.kinds[row] == Kind.PRODUCT:
                forms.product(row, self.operands[a], self.operands[a + 1])
            elif not functions.apply(forms, row, self.kinds[row], self.operands[a]):
                return False
            if not forms.radius[row] < HUGE:  # the radius grows with the centre, and is NaN with it
                return False
            if self.kinds[row] != Kind.SUM:
                x = self.operands[a]
                for i in range(forms.n):
                    losses[i] += forms.e[row] / forms.radius[x] * abs(forms.a[x, 0, i])
        return True
