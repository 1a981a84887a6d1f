"""Maximising the likelihood of a log, by Fisher scoring in a trust region."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from vdp_control.arrays import Array
from vdp_control.learning.identification.predictor import Innovations, Predictor
from vdp_control.learning.identification.unknowns import Unknowns
from vdp_control.recording.logs import Log

MAX_ITERATIONS = 120
TOLERANCE = 0.1
"""The move of the parameters, in standard deviations, that is not worth a step."""
NOISE_TOLERANCE, TIED_TOLERANCE = 0.2, 1e-4
"""The same for the gain in log-likelihood: in all or, with tied variances, for each reading."""
LARGEST_MOVE, LARGEST_FACTOR = 0.5, 30
"""The widest trust region: in a parameter's coordinate, and as a factor on a variance."""
SMOOTH, DISCONTINUOUS = (1e-6, 1e-4, 1e-10), (1e-2, 1e-1, 1e-6)
"""The finite differences in those two, and the share of the information that is their error. The
second kind spans the small jumps in the cost of a plant with dry friction."""
SAME_SLOPES = 0.05
"""Derivatives serve until the innovations have moved by this share of their deviation."""
_BATCHES, _BLOCK = 50, 16_384


class Linearisation:
    """The derivatives of the innovations along some directions, the parameters' first.

    Attributes:
        information: Fisher's, (directions, directions).
        is_parameter: whether each direction is a parameter's.
        singular: the share of its diagonal below which information is only an error.
    """

    def __init__(
        self, predictor: Predictor, log: Log, point: Array, at: Innovations, directions: Array
    ) -> None:
        self.at, self._parameters, count = at, len(predictor.unknowns.names), len(directions)
        self.is_parameter = np.arange(count) < self._parameters
        nudge, noise_nudge, self.singular = SMOOTH if predictor.is_continuous else DISCONTINUOUS
        nudges = np.where(self.is_parameter, nudge, noise_nudge)
        self._errors, self._variances = np.empty((2, count, log.count), np.float32)
        weights = 1 / np.sqrt(at.variances)
        for i, nudged in enumerate(predictor.at_each(point + nudges[:, None] * directions, log)):
            self._errors[i] = (nudged.errors - at.errors) * (weights / nudges[i])
            self._variances[i] = (nudged.variances / at.variances - 1) / nudges[i]
        self.information = np.zeros((count, count))
        for start in range(0, log.count, _BLOCK):
            e, v = (
                d[:, start : start + _BLOCK].astype(float) for d in (self._errors, self._variances)
            )
            self.information += e @ e.T + v @ v.T / 2

    def gradients(self, found: Innovations) -> Array:
        """Return the gradient of the cost of each of some consecutive batches of readings."""
        z = (found.errors / np.sqrt(found.variances)).astype(np.float32)
        parts = (self._errors, self._variances, z, (1 - z * z) / 2)
        batches = zip(*(np.array_split(part, _BATCHES, axis=-1) for part in parts), strict=True)
        return np.array([e @ first + v @ second for e, v, first, second in batches], float)

    def damped(self, least: Array | float) -> Array:
        """Return the information, with `least` and its own error added to the diagonal."""
        diagonal = least + self.singular * np.diag(self.information)
        return np.asarray(self.information + np.diag(diagonal))

    def step(self, gradient: Array, low: Array, high: Array) -> tuple[Array, float]:
        """Minimise the quadratic model within bounds. Return the step, and the gain it expects."""
        hessian = self.damped(np.where(self.is_parameter, 1, 1e-12))
        scale = np.sqrt(np.diag(hessian))
        root = np.linalg.cholesky(hessian / np.outer(scale, scale))
        target = -np.linalg.solve(root, gradient / scale)
        scaled = lsq_linear(root.T, target, (low * scale, high * scale), "bvls", tol=1e-14).x
        step = np.clip(scaled / scale, low, high)
        return step, float(-gradient @ step - step @ hessian @ step / 2)

    def distance(self, step: Array) -> float:
        """Return how far a step moves the parameters, in standard deviations."""
        count, covariance = self._parameters, inverse(self.damped(1))
        return float(np.sqrt(step[:count] @ inverse(covariance[:count, :count]) @ step[:count]))

    def serves(self, found: Innovations) -> bool:
        """Tell whether the innovations are still close to those that were differentiated."""
        moved = (found.errors - self.at.errors) ** 2 / self.at.variances
        scaled = (found.variances / self.at.variances - 1) ** 2
        return bool(np.mean(moved + scaled) < SAME_SLOPES**2)


class Optimum(NamedTuple):
    """Where a search ended."""

    point: Array
    innovations: Innovations
    model: Linearisation
    gained: float
    """In log-likelihood, since the start."""
    converged: bool


def maximise(predictor: Predictor, log: Log, point: Array, *, tied: bool = False) -> Optimum:
    """Search from a point of the predictor's `unknowns`.

    If `tied`, the variances of the sensors keep their ratios, and so do those of the process.
    """
    unknowns, directions = predictor.unknowns, _directions(predictor.unknowns, tied)
    count, found = len(unknowns.names), predictor.innovations(point, log)
    model = Linearisation(predictor, log, point, found, directions)
    first = cost = found.cost
    radius, is_close = 1.0, False
    for _ in range(MAX_ITERATIONS):
        if not np.isfinite([cost, *model.information.flat]).all():
            return Optimum(point, found, model, 0.0, False)
        gradient = model.gradients(found).sum(axis=0)
        room = np.where(directions > 0, unknowns.lowest - point, 0).min(axis=1)[count:]
        lowest = np.r_[np.full(count, -np.inf), np.expm1(room) - 1e-9]
        step, gain = model.step(gradient, lowest, np.full(len(lowest), np.inf))
        remaining = model.distance(step)
        is_close = remaining < 1 or abs(step[:count]).max() < 1e-3
        enough = max(NOISE_TOLERANCE, TIED_TOLERANCE * log.count * tied)
        if (remaining < TOLERANCE and gain < enough) or radius < 1e-4:
            break
        moves, factor = np.full(count, radius * LARGEST_MOVE), LARGEST_FACTOR**radius
        factors = np.full(len(lowest) - count, factor)
        low, high = np.maximum(lowest, np.r_[-moves, 1 / factors - 1]), np.r_[moves, factors - 1]
        change, expected = model.step(gradient, low, high)
        change[count:] = np.log1p(change[count:])  # the model is linear in the variances
        trial = np.maximum(point + change @ directions, unknowns.lowest)
        tried = predictor.innovations(trial, log)
        achieved = cost - tried.cost
        if achieved > 0.6 * expected:
            radius = min(2 * radius, 1)
        elif achieved < 0.2 * expected:
            used = np.r_[change[:count] / LARGEST_MOVE, change[count:] / np.log(LARGEST_FACTOR)]
            radius = min(radius, abs(used).max()) / 3
        if achieved > 0:
            point, found, cost = trial, tried, cost - achieved
        if model.at is not found and (achieved <= 0 or not model.serves(found)):
            model = Linearisation(predictor, log, point, found, directions)
    converged = bool(is_close) and (tied or _is_smooth(predictor, log, point, cost, model))
    return Optimum(point, found, model, first - cost, converged)


def _is_smooth(
    predictor: Predictor, log: Log, point: Array, cost: float, model: Linearisation
) -> bool:
    """Tell whether the cost rises around a point as its derivatives say.

    A filter that has lost the plant is chaotic. Its huge derivatives then pin any point in place.
    """
    move, moved = 1e-3 * model.is_parameter, point.copy()
    moved[: len(predictor.unknowns.names)] += 1e-3
    expected = move @ model.information @ move / 2
    if expected < 100 or not predictor.is_continuous:
        return True
    rise = predictor.innovations(moved, log).cost - cost
    return bool(min(expected / 20, log.count) < rise < np.inf)


def inverse(matrix: Array) -> Array:
    """Invert a positive definite matrix whose diagonal may span many orders of magnitude."""
    scale = np.outer(*[np.sqrt(np.diag(matrix))] * 2)
    return np.asarray(np.linalg.inv(matrix / scale) / scale)


def _directions(unknowns: Unknowns, tied: bool) -> Array:
    """Return the directions in which the point may move, as rows."""
    each = np.eye(len(unknowns.start))
    kinds = [each[unknowns.sensors].sum(axis=0), each[unknowns.process].sum(axis=0)]
    return np.vstack([each[: len(unknowns.names)], *kinds]) if tied else each
