"""All that a fit looks for, as one vector: the parameters, then the levels of noise."""

from collections.abc import Sequence

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.uncertainty import Uncertainty
from vdp_control.problem.augmented import AugmentedPlant
from vdp_control.problem.maths import over_rows
from vdp_control.recording.logs import Log

LINEAR_WITHIN = 0.05
"""A parameter moves by factors, except within this share of its scale from 0, which it can pass."""
FINEST_READING = 1e-6
"""The least noise of a sensor, as a share of its readings' spread."""
FINEST_PROCESS = 1e-7
"""The least process noise, as a share of the first."""
FIRST_PROCESS, FIRST_INPUT = 10, 0.05
"""The first process noise, in units of the estimator's, and of an input's span. With so much, the
filter follows the log whatever the guesses are."""


class Unknowns:
    """A point holds the asinh of each scaled parameter, then the log of `LogFilter.variances`.

    Attributes:
        names: of the fitted parameters.
        guesses: their values in the problem.
        scales: their sizes, which for a guess near 0 is the size at which it would matter.
        start, lowest: the first point, and the bound below each entry.
        sensors, process: where the variances of those two kinds of noise lie in a point.
    """

    def __init__(
        self, plant: AugmentedPlant, names: Sequence[str], log: Log, uncertainty: Uncertainty
    ) -> None:
        problem = self._problem = plant.problem
        self.names, count = tuple(names), len(names)
        self.guesses = np.array([problem.parameters[name] for name in names])
        matters = np.array([self._size_that_matters(plant, name) for name in names])
        sizes = np.maximum(abs(self.guesses), 1e-3 * matters)
        self.scales = np.where(self.guesses, sizes, np.where(matters, matters, 1))
        self._units = LINEAR_WITHIN * self.scales
        self.sensors = slice(count, count + len(log.labels))
        self.process = slice(self.sensors.stop, None)

        columns = zip(log.readings.T, problem.sensing.angle, strict=True)
        noise, spread = np.transpose([_roughness(*column) for column in columns])
        strays = FIRST_PROCESS * np.sqrt(np.diag(uncertainty.process) / problem.step)
        pushes = FIRST_INPUT * np.ptp(problem.u_limits, axis=1) * np.sqrt(problem.step)
        process = np.r_[strays, pushes]
        self.start = np.r_[np.arcsinh(self.guesses / self._units), 2 * np.log([*noise, *process])]
        least = np.r_[FINEST_READING * spread, FINEST_PROCESS * process]
        self.lowest = np.r_[np.full(count, -np.inf), 2 * np.log(least)]

    def values(self, point: Array) -> Array:
        """Return the fitted parameters."""
        return np.asarray(self._units * np.sinh(point[: len(self.names)]))

    def slopes(self, point: Array) -> Array:
        """Return the derivative of each of the `values` by its entry of the point."""
        return np.asarray(self._units * np.cosh(point[: len(self.names)]))

    def parameters(self, point: Array) -> Array:
        """Return all the problem's parameters. Those that are formulas follow the fitted ones."""
        return self._all(dict(zip(self.names, self.values(point), strict=True)))

    def variances(self, point: Array) -> Array:
        """Return the variances of the noise."""
        return np.asarray(np.exp(point[len(self.names) :]))

    def _all(self, changes: dict[str, float]) -> Array:
        return np.array([*self._problem.parameter_values(changes).values()], float)

    def _size_that_matters(self, plant: AugmentedPlant, name: str) -> float:
        """Return the change that would double some slope or reading in the ranges, or else 0."""
        problem, rng = self._problem, np.random.default_rng(0)
        x, u, s = (
            rng.uniform(box[:, 0], box[:, 1], (64, len(box)))
            for box in (plant.box, problem.u_limits, problem.s_range)
        )
        guess = problem.parameters[name]
        nudge = 1e-6 * abs(guess) + 1e-9
        nudged = np.array([self._all({}), self._all({name: guess + nudge})])[:, None]

        def effects(state: ca.SX, u: ca.SX, *parts: ca.SX) -> ca.SX:
            given = ca.vertcat(*parts)
            return ca.vertcat(plant.slope(state, u, given), plant.readings(state, given))

        before, after = over_rows(effects, x, u, s, nudged)
        sizes = nudge * abs(before).mean(axis=0) / abs(after - before).mean(axis=0)
        return float(min(sizes[np.isfinite(sizes) & (sizes > 0)], default=0))


def _roughness(column: Array, is_angle: bool) -> tuple[float, float]:
    """Return a first estimate of a sensor's noise, which errs high, and its readings' spread."""
    values = column[~np.isnan(column)]
    values = np.unwrap(values) if is_angle else values
    low, high = np.quantile(values, [0.1, 0.9])
    spread = min(high - low, np.pi if is_angle else np.inf) or np.ptp(values) or abs(high) or 1.0
    moves, bends = (abs(np.diff(values, order)) for order in (1, 2))
    if moves.any():  # a reading that drifts far is no coarser for that
        spread = min(spread, 100 * np.median(moves[moves > 0]))
    noise = np.median(bends[bends > 0]) / 1.65 if bends.any() else 0.0
    return max(noise, 1e-3 * spread), spread
