"""One step of network and plant, for a whole box of the reduced coordinates w at once."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.network.file import Model
from vdp_control.proof.affine import HUGE, MAX_SYMBOLS, ROUNDING, AffineForms
from vdp_control.proof.command import CommandEnclosure
from vdp_control.proof.interpreter import TapeInterpreter
from vdp_control.proof.scope import check_scope
from vdp_control.proof.step import RecordedStep

NEAR_BOXES = 2


class LoopEnclosure:
    """Kernels that keep w in the first n rows of `forms`. The next n rows are scratch."""

    def __init__(self, model: Model) -> None:
        problem = model.problem
        self.coordinates = coordinates = check_scope(model)
        self.nx, self.n = problem.nx, coordinates.size
        step = RecordedStep(model, coordinates)
        tape, self.commands, self.states = step.tape, step.commands, step.states
        self.first_applied, self.first_plant_row = int(step.applied[0]), step.first_plant_row
        self.tape, self.rows = TapeInterpreter(tape), len(tape)
        row_of = {position: row for row, position in enumerate(coordinates.kept.tolist())}
        self.previous = np.array([row_of.get(i, -1) for i in np.r_[problem.layout.u_prev.span]])
        """The row of w that holds each previous command, or -1 if it is dropped."""

        extra = CommandEnclosure.spare_rows(self.n)
        self.forms = AffineForms(self.n, self.rows + extra, MAX_SYMBOLS)
        self.command = CommandEnclosure(self.forms, step, self.tape, self.rows)
        spare = MAX_SYMBOLS - self.forms.reserved - extra - np.count_nonzero(tape.kinds)
        self.max_steps = int(spare // (problem.nx + problem.nu))
        """After more steps than this, `forms` would run out of symbols."""
        self.w_rows, self.scratch = np.arange(self.n), np.arange(self.n, 2 * self.n)
        self.losses = np.zeros(self.n)
        """Out: what the functions have lost since `start`, shared among the sides of the box."""
        self.max_change = problem.u_max_change
        self.command_error = np.zeros(problem.nu)
        """In: how far the command may be from the graph's exact value."""
        self.near = np.tile([1.0, -1.0], (NEAR_BOXES, self.nx, 1))
        self.near_error = np.zeros((NEAR_BOXES, problem.nu))
        """In: boxes of the states, empty at first, and the smaller error that holds in each."""

    def start(self, box: Array, frame: Array, origin: Array) -> None:
        """Let w be origin + frame @ p, for every p in box (n, 2)."""
        self.forms.load(self.n, box)
        self.losses[:] = 0.0
        for i in range(self.n):
            self.forms.combine(i, self.scratch, frame[i], origin[i], 0.0)

    def step(self) -> bool:
        """Advance w by one command. Return False if no enclosure was found."""
        forms, kept = self.forms, self.forms.count[0]
        if not self.command.enclose(self.losses):
            return False
        errors = np.zeros(len(self.commands))
        errors[:] = self.command_error
        for k in range(NEAR_BOXES):
            if self.states_within(self.near[k]):
                errors[:] = self.near_error[k]
        for i in range(len(errors)):
            errors[i] += self._rate_excess(i)
        forms.condense(self.first_applied, self.commands, kept, errors)
        for i in range(len(errors)):
            if self.previous[i] >= 0:
                forms.copy(self.previous[i], self.first_applied + i)
        kept = forms.count[0]
        if not self.tape.run(forms, self.first_plant_row, self.rows, self.losses):
            return False
        forms.condense(0, self.states, kept, np.zeros(self.nx))
        return True

    def states_within(self, box: Array) -> bool:
        """Whether the states lie in the first nx rows of a box."""
        for i in range(self.nx):  # noqa: SIM110
            if not self.forms.within(i, box[i, 0], box[i, 1]):
                return False
        return True

    def within(self, weights: Array, centre: float, distance: float) -> bool:
        """Whether |weights·w - centre| ≤ distance."""
        self.forms.combine(self.n, self.w_rows, weights, -centre, 0.0)
        return self.forms.within(self.n, -distance, distance)

    def bound(self, weights: Array, bounds: Array) -> None:
        """Write the range of weights·w into bounds (2,)."""
        self.forms.combine(self.n, self.w_rows, weights, 0.0, 0.0)
        bounds[0] = self.forms.c[self.n] - self.forms.radius[self.n]
        bounds[1] = self.forms.c[self.n] + self.forms.radius[self.n]

    def _rate_excess(self, i: int) -> float:
        """Bound how far `Policy`, which clips to the rate once more, can move command i."""
        if self.max_change[i] > HUGE:
            return 0.0
        rows, signs = np.zeros(2, np.int64), np.zeros(2)
        rows[0], rows[1], signs[0], signs[1] = self.commands[i], self.previous[i], 1.0, -1.0
        self.forms.combine(self.n, rows, signs, 0.0, 0.0)
        change = abs(self.forms.c[self.n]) + self.forms.radius[self.n]
        return float(max(change - self.max_change[i] * (1 - ROUNDING), 0.0))
