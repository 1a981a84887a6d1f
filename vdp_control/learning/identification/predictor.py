"""From parameters and noise levels to the errors in predicting a log."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.uncertainty import uncertainty_of
from vdp_control.learning.identification.log_filter import LogFilter
from vdp_control.learning.identification.unknowns import Unknowns
from vdp_control.native.program import Program, cores
from vdp_control.problem.augmented import AugmentedPlant
from vdp_control.problem.maths import over_rows
from vdp_control.problem.problem import Problem, overridden
from vdp_control.recording.logs import Log

_WORTH_THREADS = 1000  # readings


class Innovations(NamedTuple):
    """Each reading of a log less its prediction, row by row, and the variance expected of that."""

    errors: Array
    variances: Array

    @property
    def cost(self) -> float:
        """The negative log-likelihood, up to a constant. It is infinite if the filter diverged."""
        cost = (self.errors @ (self.errors / self.variances) + np.log(self.variances).sum()) / 2
        return float(cost) if np.isfinite(cost) else np.inf

    @property
    def scored(self) -> Array:
        """Whether each reading was predicted, rather than spent on finding an initial state."""
        return np.asarray((self.errors != 0) | (self.variances != 1))


class Predictor:
    """The compiled filter of a problem, for the readings that a log has.

    Attributes:
        plant: with those readings as its sensors, and the signals that the log lacks as states.
        longest: the longest Runge-Kutta step in seconds, at first the problem's `own_step`.
        is_continuous: whether no formula has a jump.
    """

    def __init__(self, problem: Problem, names: Sequence[str], log: Log) -> None:
        logged = _as_logged(problem, log)
        self.plant = AugmentedPlant(logged)
        uncertainty = uncertainty_of(self.plant, 1)
        self.unknowns = Unknowns(self.plant, names, log, uncertainty)
        self.longest = self.own_step = problem.step / problem.substeps
        self.is_continuous = not any(("sign", 1) in f.program for f in logged.formulas.values())
        self._filter = LogFilter(AugmentedPlant(logged.replace(substeps=1)), uncertainty)
        self._no_path = np.zeros((0, self.plant.size))
        example = np.zeros(1)
        arguments = example, log.held, log.readings, example, example, self._no_path, False
        self._program = Program(self._filter.run, *arguments)

    def innovations(
        self,
        point: Array,
        log: Log,
        *,
        gates: Array | float = np.inf,
        longest: float | None = None,
        path: Array | None = None,
        forecast: bool = False,
    ) -> Innovations:
        """Run the filter at a point of the `unknowns`. `LogFilter` describes the options."""
        program, kernel = self._program.clone(), self._filter
        program.view(kernel.given)[self.plant.problem.ns :] = self.unknowns.parameters(point)
        program.view(kernel.variances)[:] = self.unknowns.variances(point)
        program.view(kernel.gates)[:] = gates
        program.view(kernel.longest)[:] = longest or self.longest
        found = Innovations(*np.empty((2, log.count)))
        path = self._no_path if path is None else path
        program(log.waits, log.held, log.readings, *found, path, forecast)
        return found

    def at_each(self, points: Array, log: Log) -> Iterator[Innovations]:
        """Yield the innovations at several points, computed on all cores."""
        if cores() == 1 or not self._program.compiled or log.count < _WORTH_THREADS:
            yield from (self.innovations(point, log) for point in points)
            return
        with ThreadPoolExecutor(cores()) as pool:
            yield from pool.map(lambda point: self.innovations(point, log), points)

    def eigenvalues(self, point: Array, states: Array, held: Array) -> Array:
        """Return those of the plant, (rows, n) per second, linearised at rows of a log."""
        plant = self.plant

        def jacobian(state: ca.SX, u: ca.SX, *given: ca.SX) -> ca.SX:
            return ca.vec(ca.jacobian(plant.slope(state, u, ca.vertcat(*given)), state))

        u, s = np.hsplit(held, [plant.problem.nu])
        matrices = over_rows(jacobian, states, u, s, self.unknowns.parameters(point))
        matrices = np.where(np.isfinite(matrices), matrices, 0).reshape(-1, plant.size, plant.size)
        return np.asarray(np.linalg.eigvals(matrices))


def _as_logged(problem: Problem, log: Log) -> Problem:
    """Return the problem with the log's readings as its sensors, and no stated noise."""
    content = problem.content()
    content["sensors"] = {}
    for i, (label, name) in enumerate(zip(log.labels, log.names, strict=True)):
        is_sensor = label.startswith("sensors.")
        formula = problem.sensors[name].formula.text if is_sensor else name
        angle = (problem.sensors[name] if is_sensor else problem.states[name]).angle
        content["sensors"][f"reading{i}"] = {"formula": formula, "noise": 1.0, "angle": angle}
    for name, signal in content["signals"].items():
        signal |= {"estimate": name in log.unlogged, "preview": False}
    for entry in (*content["states"].values(), *content["signals"].values()):
        del entry["process_noise"]
    return overridden(content, {}, problem.name)
