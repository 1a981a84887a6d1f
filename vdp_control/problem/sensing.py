"""What a plant's controller can know: its sensors, and which signals somebody supplies."""

from itertools import compress

import numpy as np

from vdp_control.arrays import constant
from vdp_control.problem.schema import ProblemFile


class Sensing:
    """The readings of a plant are its sensors' or, if it lists none, its states.

    Attributes:
        names: of the readings.
        noise: the standard deviation of each, which is 0 for a state.
        angle: whether each is an angle.
        estimated, supplied: the positions of the signals that the estimator finds, and of the rest.
        estimated_names, supplied_names: their names.
        unknowns: the names of the entries of an estimate: the states, then the estimated signals.
        formulas: each sensor's, as text. That of a sensor which reads a state is the state's name.
        needs_estimator: whether anything in a controller's input has to be estimated.
    """

    def __init__(self, problem: ProblemFile) -> None:
        read = problem.sensors or problem.states
        self.names = tuple(read)
        self.noise = constant(getattr(entry, "noise", 0.0) for entry in read.values())
        self.angle = constant((entry.angle for entry in read.values()), bool)
        unknown = np.array([signal.estimate for signal in problem.signals.values()], bool)
        self.estimated = constant(np.flatnonzero(unknown), np.int64)
        self.supplied = constant(np.flatnonzero(~unknown), np.int64)
        self.estimated_names = tuple(compress(problem.signals, unknown))
        self.supplied_names = tuple(compress(problem.signals, ~unknown))
        self.unknowns = (*problem.states, *self.estimated_names)
        self.formulas = {name: s.formula.text for name, s in problem.sensors.items()}
        self.needs_estimator = bool(problem.sensors or self.estimated_names)
