"""One step of network and plant on a tape, and the invariances that the tape shows exactly."""

from fractions import Fraction

import numpy as np

from vdp_control.network.file import Model
from vdp_control.proof.coordinates import Coordinates
from vdp_control.proof.tape import OutOfScope, Tape, Term


class RecordedStep:
    """The tape of one step from w. Its given rows are w, as many of scratch, and the commands.

    Attributes:
        commands: the rows of the graph's command, all before `first_plant_row`.
        applied: the given rows from which the plant reads the command.
        states: the rows of the next state.
    """

    def __init__(self, model: Model, coordinates: Coordinates) -> None:
        problem, size = model.problem, coordinates.size
        self.tape = tape = Tape(2 * size + problem.nu)
        self.applied = np.arange(2 * size, len(tape))
        # What is dropped makes no difference, so it may as well be 0.
        z = [Term(tape, {}, Fraction(0))] * problem.nz
        for row, position in enumerate(coordinates.kept.tolist()):
            z[position] = tape.term(row)
        try:
            self.commands = np.array([tape.store(u) for u in tape.network(model.graph, z)])
            self.first_plant_row = len(tape)
            u = [tape.term(row) for row in self.applied.tolist()]
            x_next = tape.plant(problem, z[problem.layout.x.span], u)
            self.states = np.array([tape.store(x) for x in x_next])
        except (OverflowError, ValueError) as error:
            raise OutOfScope("a constant in the loop is not finite") from error

    def commutes_with_shift(self, rows: list[int]) -> bool:
        """Whether adding any one number to these entries of w leaves the command as it is.

        Each next state must also move just as that state did.
        """
        moves = self.tape.shifts(rows)
        return (
            moves is not None
            and not any(moves[row] for row in self.commands)
            and all(moves[row] == moves[i] for i, row in enumerate(self.states))
        )


def reduced_coordinates(model: Model) -> Coordinates:
    """Drop every entry of z that is shown, in exact arithmetic, to make no difference.

    That is a previous command that neither the graph nor a rate uses, and a reference that can be
    shifted together with its state, if that state has no hard limit. The band, being around the
    reference, moves with it. The problem must have no signals, preview or references of outputs.
    """
    problem, layout = model.problem, model.problem.layout
    step = RecordedStep(model, Coordinates(problem))
    references = [
        ref
        for ref, state in enumerate(problem.r_index.tolist(), layout.ref.span.start)
        if np.isinf(problem.x_limits[state]).all() and step.commutes_with_shift([state, ref])
    ]
    previous = [
        position
        for position, change in enumerate(problem.u_max_change, layout.u_prev.span.start)
        if np.isinf(change) and step.commutes_with_shift([position])
    ]
    return Coordinates(problem, references + previous)
