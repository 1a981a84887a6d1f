"""One step of network and plant, for a whole box of z = (x, ref, u_prev) at once."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.network.file import Model
from vdp_control.problem.problem import Problem
from vdp_control.proof import functions
from vdp_control.proof.affine import HUGE, MAX_SYMBOLS, ROUNDING, AffineForms
from vdp_control.proof.functions import Kind
from vdp_control.proof.tape import OutOfScope, Tape

MAX_DIMENSION = 5
"""The proof takes an nz of at most this, since the number of boxes grows exponentially."""


def check_scope(problem: Problem) -> None:
    """Raise OutOfScope unless the proof covers all that the problem states, and its size."""
    counted = np.isfinite(problem.y_limits).any(axis=1) | (problem.w_track + problem.w_terminal > 0)
    counted[problem.r_index] = True
    features = {
        "signals": problem.ns,
        "limits, weights or references on outputs": counted[problem.nx :].any(),
        "angles": problem.y_angle[: problem.nx].any(),
        "preview": problem.layout.lookahead,
    }
    if used := [name for name, present in features.items() if present]:
        raise OutOfScope(f"the proof does not cover what this problem has: {'; '.join(used)}")
    if problem.nz > MAX_DIMENSION:
        raise OutOfScope(
            f"the plant is too large: it has {problem.nz} states, references and inputs, "
            f"and the proof takes at most {MAX_DIMENSION}"
        )


class LoopEnclosure:
    """Kernels that keep z in the first nz rows of `forms`. The next nz rows are scratch.

    The tape is memory, not code, so that models of one shape share one compiled program.
    """

    def __init__(self, model: Model) -> None:
        problem, layout = model.problem, model.problem.layout
        check_scope(problem)
        self.nx, self.nz = problem.nx, problem.nz
        self.first_x, self.first_u = layout.x.span.start, layout.u_prev.span.start
        tape = Tape(2 * self.nz)
        z = [tape.term(i) for i in range(self.nz)]
        try:
            self.commands = np.array([tape.store(u) for u in tape.network(model.graph, z)])
            self.first_plant_row = len(tape)
            x_next = tape.plant(problem, z[layout.x.span], z[layout.u_prev.span])
            self.states = np.array([tape.store(x) for x in x_next])
        except (OverflowError, ValueError) as error:
            raise OutOfScope("a constant in the loop is not finite") from error
        self.kinds, self.constants = np.array(tape.kinds), np.array(tape.constants)
        self.starts, self.operands = np.array(tape.starts), np.array(tape.operands, np.int64)
        self.weights = np.array(tape.weights)

        self.forms = AffineForms(self.nz, len(tape), MAX_SYMBOLS)
        spare = MAX_SYMBOLS - self.forms.reserved - np.count_nonzero(self.kinds)
        self.max_steps = int(spare // (problem.nx + problem.nu))
        """After more steps than this, `forms` would run out of symbols."""
        self.z_rows, self.scratch = np.arange(self.nz), np.arange(self.nz, 2 * self.nz)
        self.losses = np.zeros(self.nz)
        """Out: what the functions have lost since `start`, shared among the sides of the box."""
        self.max_change = problem.u_max_change
        self.command_error = np.zeros(problem.nu)
        """In: how far the command may be from the graph's exact value."""

    def start(self, box: Array, frame: Array, origin: Array) -> None:
        """Let z be origin + frame @ p, for every p in box (nz, 2)."""
        self.forms.load(self.nz, box)
        self.losses[:] = 0.0
        for i in range(self.nz):
            self.forms.combine(i, self.scratch, frame[i], origin[i])

    def step(self) -> bool:
        """Advance z by one command. Return False if no enclosure was found."""
        forms, kept = self.forms, self.forms.count[0]
        if not self._run(2 * self.nz, self.first_plant_row):
            return False
        errors = np.zeros(len(self.commands))
        for i in range(len(errors)):
            errors[i] = self.command_error[i] + self._rate_excess(i)
        forms.condense(self.first_u, self.commands, kept, errors)
        kept = forms.count[0]
        if not self._run(self.first_plant_row, len(self.kinds)):
            return False
        forms.condense(self.first_x, self.states, kept, np.zeros(self.nx))
        return True

    def within(self, weights: Array, centre: float, distance: float) -> bool:
        """Whether |weights·z - centre| ≤ distance."""
        self.forms.combine(self.nz, self.z_rows, weights, -centre)
        return self.forms.within(self.nz, -distance, distance)

    def _rate_excess(self, i: int) -> float:
        """Bound how far `Policy`, which clips to the rate once more, can move command i."""
        if self.max_change[i] > HUGE:
            return 0.0
        rows, signs = np.zeros(2, np.int64), np.zeros(2)
        rows[0], rows[1], signs[0], signs[1] = self.commands[i], self.first_u + i, 1.0, -1.0
        self.forms.combine(self.nz, rows, signs, 0.0)
        change = abs(self.forms.c[self.nz]) + self.forms.radius[self.nz]
        return float(max(change - self.max_change[i] * (1 - ROUNDING), 0.0))

    def _run(self, first: int, last: int) -> bool:
        forms = self.forms
        for row in range(first, last):
            a, b = self.starts[row], self.starts[row + 1]
            if self.kinds[row] == Kind.SUM:
                forms.combine(row, self.operands[a:b], self.weights[a:b], self.constants[row])
            elif self.kinds[row] == Kind.PRODUCT:
                forms.product(row, self.operands[a], self.operands[a + 1])
            elif not functions.apply(forms, row, self.kinds[row], self.operands[a]):
                return False
            if not forms.radius[row] < HUGE:  # the radius grows with the centre, and is NaN with it
                return False
            if self.kinds[row] != Kind.SUM:
                x = self.operands[a]
                for i in range(self.nz):
                    self.losses[i] += forms.e[row] / forms.radius[x] * abs(forms.a[x, 0, i])
        return True
