"""Maximising the likelihood of a log, by Fisher scoring in a trust region."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from vdp_control.arrays import Array
from vdp_control.learning.identification.predictor import Innovations, Predictor
from vdp_control.recording.logs import Log

MAX_ITERATIONS = 80
TOLERANCE, NOISE_TOLERANCE = 0.005, 0.2
"""The gain in log-likelihood, by the parameters and by all, that is not worth a step. The first
is a tenth of a standard deviation."""
LARGEST_MOVE, LARGEST_FACTOR = 0.5, 30
"""The widest trust region: in a parameter's coordinate, and as a factor on a variance."""
NUDGE, NOISE_NUDGE = 1e-6, 1e-4
"""The finite differences in those two."""
SINGULAR = 1e-10
"""Below this share of its diagonal, information is the error of the finite differences."""
SAME_SLOPES = 0.05
"""Derivatives serve until the innovations have moved by this share of their deviation."""
MOST_WORK = 2e7
"""Rows times variances times states squared, beyond which the variances of a kind move as one."""
_BATCHES, _BLOCK = 50, 16_384


class Linearisation:
    """The derivatives of the innovations along some directions, the parameters' first.

    Attributes:
        information: Fisher's, (directions, directions).
    """

    def __init__(
        self, predictor: Predictor, log: Log, point: Array, at: Innovations, directions: Array
    ) -> None:
        self.at, count = at, len(directions)
        nudges = np.where(np.arange(count) < len(predictor.unknowns.names), NUDGE, NOISE_NUDGE)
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
        z = found.errors / np.sqrt(found.variances)
        parts = (self._errors, self._variances, z, (1 - z * z) / 2)
        batches = zip(*(np.array_split(part, _BATCHES, axis=-1) for part in parts), strict=True)
        return np.array([e @ first + v @ second for e, v, first, second in batches])

    def serves(self, found: Innovations) -> bool:
        """Tell whether the innovations are still close to those that were differentiated."""
        moved = (found.errors - self.at.errors) ** 2 / self.at.variances
        scaled = (found.variances / self.at.variances - 1) ** 2
        return bool(np.mean(moved + scaled) < SAME_SLOPES**2)


class Optimum(NamedTuple):
    """Where a search ended. The information and gradients are `Linearisation`'s."""

    point: Array
    innovations: Innovations
    information: Array
    gradients: Array
    converged: bool


def maximise(predictor: Predictor, log: Log, point: Array) -> Optimum:
    """Search from a point of the predictor's `unknowns`."""
    unknowns, directions = predictor.unknowns, _directions(predictor, log)
    count, size = len(unknowns.names), len(directions)
    found, radius, model = predictor.innovations(point, log), 1.0, None
    cost = found.cost
    for _ in range(MAX_ITERATIONS):
        if model is None or not model.serves(found):
            model = None  # frees its memory first
            model = Linearisation(predictor, log, point, found, directions)
        gradients, information = model.gradients(found), model.information
        damping = np.r_[np.full(count, 1.0), np.full(size - count, 1e-12)]
        gradient, hessian = gradients.sum(axis=0), damped(information, damping)
        if not np.isfinite([cost, *gradient, *hessian.flat]).all():
            return Optimum(point, found, np.zeros((size, size)), np.zeros((1, size)), False)
        room = np.where(directions > 0, unknowns.lowest - point, 0).min(axis=1)[count:]
        lowest = np.r_[np.full(count, -np.inf), np.expm1(room) - 1e-9]
        step, gain = _step(gradient, hessian, lowest, np.full(size, np.inf))
        marginal = inverse(inverse(damped(information, np.ones(size)))[:count, :count])
        remaining = step[:count] @ marginal @ step[:count] / 2
        if remaining < TOLERANCE and gain < NOISE_TOLERANCE:
            break
        while radius > 1e-4:
            move, factor = np.full(count, radius * LARGEST_MOVE), LARGEST_FACTOR**radius
            low = np.maximum(lowest, np.r_[-move, np.full(size - count, 1 / factor - 1)])
            high = np.r_[move, np.full(size - count, factor - 1)]
            change, expected = _step(gradient, hessian, low, high)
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
                break
            if model.at is not found:
                break
        else:
            break
        if achieved <= 0:
            model = None
    is_close = remaining < 0.5 or abs(step[:count]).max() < 1e-3
    return Optimum(point, found, information, gradients, bool(is_close))


def damped(information: Array, least: Array) -> Array:
    """Add `least` to the diagonal, and enough to outweigh the error of the finite differences."""
    return np.asarray(information + np.diag(least + SINGULAR * np.diag(information)))


def inverse(matrix: Array) -> Array:
    """Invert a positive definite matrix whose diagonal may span many orders of magnitude."""
    scale = np.outer(*[np.sqrt(np.diag(matrix))] * 2)
    return np.asarray(np.linalg.inv(matrix / scale) / scale)


def _directions(predictor: Predictor, log: Log) -> Array:
    """Return the directions in which the point may move, as rows."""
    unknowns = predictor.unknowns
    count, each = len(unknowns.names), np.eye(len(unknowns.start))
    if len(log) * (len(each) - count) * predictor.plant.size**2 <= MOST_WORK:
        return each
    return np.vstack([each[:count], each[unknowns.sensors].sum(0), each[unknowns.process].sum(0)])


def _step(gradient: Array, hessian: Array, low: Array, high: Array) -> tuple[Array, float]:
    """Minimise the quadratic model within bounds. Return the step, and the gain that it expects."""
    scale = np.sqrt(np.diag(hessian))
    root = np.linalg.cholesky(hessian / np.outer(scale, scale))
    target = -np.linalg.solve(root, gradient / scale)
    step = lsq_linear(root.T, target, (low * scale, high * scale), "bvls", tol=1e-14).x / scale
    step = np.clip(step, low, high)
    return step, float(-gradient @ step - step @ hessian @ step / 2)
