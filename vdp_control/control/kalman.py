"""The mathematics of an iterated extended Kalman filter, as a kernel."""

import math

import casadi as ca
import numpy as np

from vdp_control.arrays import Array, constant
from vdp_control.native.lanes import LANES, InLanes
from vdp_control.native.symbolic import trace, traced
from vdp_control.problem.augmented import AugmentedPlant
from vdp_control.problem.discretisation import rk4
from vdp_control.problem.maths import wrapped

FINEST = 1e-10
"""A reading shrinks a variance to no less than this share, so that rounding leaves it positive."""
ITERATIONS, LINEAR_ENOUGH = 30, 0.1
"""Curved sensors are linearised anew up to this often, until the error of doing so is below this
share of their noise."""


class KalmanFilter:
    """The mean and covariance of an `AugmentedPlant`'s state, which has n entries.

    Attributes:
        covariance: (n, n rounded up to whole lanes). The further columns are 0.
        given: the signals and parameters, as `AugmentedPlant` takes them.
        u: the command that acted last.
        readings: what the m sensors read.
        ages: seconds by which each reading is older than the mean.
        innovation, gradient: after `compare`, each reading less its prediction, (m,), and that
            prediction's gradient, (m, n).
        curved: the states in which a sensor is not linear.
        upstream: (m, n) bool, the entries that affect each sensor, at once or in time.
    """

    def __init__(self, plant: AugmentedPlant) -> None:
        problem, m = plant.problem, len(plant.problem.sensing.names)
        n = self.n = plant.size
        self.nx, self.m, self.columns = problem.nx, m, -(-n // LANES) * LANES
        self._substeps, self._step = problem.substeps, problem.step
        self.mean, self.covariance = np.zeros(n), np.zeros((n, self.columns))
        self.given, self.u = plant.given.copy(), np.zeros(problem.nu)
        self.readings, self.ages = np.full(m, np.nan), np.zeros(m)
        self.innovation, self.gradient = np.zeros(m), np.zeros((m, n))

        state, u, given = plant.symbols()
        slope = plant.slope(state, u, given)
        dynamics = ca.jacobian(slope, state)
        at = ca.Function("at", [state, u, given], [slope, dynamics], {"cse": True})
        self._substep = trace(lambda *args: _substep(at, *args), n, problem.nu, given.numel(), 1)
        self._nonzeros = 4 * dynamics.nnz()
        carry = trace(lambda *args: _carry(dynamics.sparsity(), *args), self._nonzeros, 1, n)
        self._carry = InLanes(carry, shared=2)
        identity = np.eye(n, self.columns).reshape(n, -1, LANES).swapaxes(0, 1)
        self._identity, self._transition = constant(identity), np.zeros(identity.shape)

        readings = ca.SX.sym("readings", m)
        predicted = plant.readings(state, given)
        gradient = ca.jacobian(predicted, state)
        outputs = [wrapped(readings - predicted, problem.sensing.angle), ca.vec(gradient.T)]
        self._compare = traced([state, given, readings], outputs)
        bent = np.asarray(_pattern(ca.jacobian_sparsity(ca.vec(gradient), state)).any(axis=0))
        self.is_linear, self.curved = not bent.any(), np.flatnonzero(bent[: self.nx])
        reach = np.linalg.matrix_power(np.eye(n, dtype=bool) | _pattern(dynamics.sparsity()), n)
        self.upstream = constant(_pattern(gradient.sparsity()) @ reach, bool)

    def begin_step(self) -> None:
        """Start a prediction, which goes on with `hold` and ends with `end_step`."""
        self._transition[:] = self._identity

    def hold(self, u: Array, share: float) -> None:
        """Move the mean through a share of a step under the command u."""
        self.u[:] = u
        self._move(self.mean, share * self._step)

    def _move(self, state: Array, seconds: float) -> None:
        jacobians, h = np.empty(max(self._nonzeros, 1)), np.empty(1)
        h[0] = seconds / self._substeps
        for _ in range(self._substeps):
            self._substep(state, self.u, self.given, h, state, jacobians)
            for group in range(len(self._transition)):
                self._carry(jacobians, h, self._transition[group], self._transition[group])

    def end_step(self, process: Array, share: float) -> None:
        """Set the covariance P to F P Fᵀ + share · `process`, where F is the step's Jacobian."""
        n, columns, P = self.n, self.columns, self.covariance
        F, Ft, FP = np.empty((n, n)), np.zeros((n, columns)), np.empty((n, columns))
        for k in range(n):
            for i in range(n):
                F[i, k] = Ft[k, i] = self._transition[k // LANES, i, k % LANES]
        _multiply(F, P, FP)
        _multiply(FP, Ft, P)
        for i in range(n):  # rounding would let an asymmetry grow with the plant's unstable modes
            for j in range(i + 1):
                P[i, j] = P[j, i] = P[i, j] + share * process[i, j]

    def compare(self, point: Array) -> None:
        """Set `innovation` and `gradient` at a state."""
        self._compare(point, self.given, self.readings, self.innovation, self.gradient)
        for sensor in range(self.m):
            if self.ages[sensor]:
                self._look_back(point)
                break

    def _look_back(self, point: Array) -> None:
        """Compare each old reading with the state that the model gives for its time."""
        n, age = self.n, 0.0
        earlier, innovation, gradient = np.empty(n), np.empty(self.m), np.empty((self.m, n))
        for sensor in range(self.m):
            if not (self.ages[sensor] and math.isfinite(self.readings[sensor])):
                continue
            if self.ages[sensor] != age:
                age, earlier[:] = self.ages[sensor], point
                parts = max(int(abs(age) / self._step + 0.99), 1)
                self.begin_step()
                for _ in range(parts):
                    self._move(earlier, -age / parts)
                self._compare(earlier, self.given, self.readings, innovation, gradient)
            self.innovation[sensor], self.gradient[sensor] = innovation[sensor], 0.0
            for k in range(n):
                for i in range(n):
                    effect = self._transition[k // LANES, i, k % LANES]
                    self.gradient[sensor, k] += gradient[sensor, i] * effect

    def variance(self, sensor: int) -> float:
        """Return the variance of a reading's prediction."""
        h, total = self.gradient[sensor], 0.0
        for i in range(self.n):
            if h[i]:
                for j in range(self.n):
                    total += h[i] * self.covariance[i, j] * h[j]
        return total

    def scale(self, factors: Array) -> None:
        """Multiply each entry's standard deviation by its factor, and keep the correlations."""
        for i in range(self.n):
            for j in range(self.n):
                self.covariance[i, j] *= factors[i] * factors[j]

    def correct(self, used: Array, noise: Array, corrections: Array) -> None:
        """Take in the `used` readings, after a `compare` at the mean.

        `corrections`, (m, n), is given what each of them has changed in the mean. Afterwards
        `innovation` is what the new mean leaves unexplained.
        """
        n, point = self.n, np.empty(self.n)
        point[:] = self.mean
        if self.is_linear:
            self._update(point, used, noise, corrections)
            for sensor in range(self.m):
                self.innovation[sensor] = self._residual(sensor, point)
            return
        mean, covariance, expected = np.empty(n), np.empty((n, self.columns)), np.empty(self.m)
        mean[:], covariance[:] = self.mean, self.covariance
        for _ in range(ITERATIONS):
            self.mean[:], self.covariance[:] = mean, covariance
            self._update(point, used, noise, corrections)
            for sensor in range(self.m):
                expected[sensor] = self._residual(sensor, point)
            point[:] = self.mean
            self.compare(point)
            settled = True
            for sensor in range(self.m):
                error = abs(self.innovation[sensor] - expected[sensor])
                if used[sensor] and error > LINEAR_ENOUGH * noise[sensor]:
                    settled = False
            if settled:
                break

    def _residual(self, sensor: int, point: Array) -> float:
        """Return a reading less its prediction at the mean, by the linear model about `point`."""
        residual = self.innovation[sensor]
        for i in range(self.n):
            if self.gradient[sensor, i]:
                residual -= self.gradient[sensor, i] * (self.mean[i] - point[i])
        return float(residual)

    def _update(self, point: Array, used: Array, noise: Array, corrections: Array) -> None:
        """Take the readings one at a time, which needs no inverse as their errors are unrelated."""
        n, columns, P = self.n, self.columns, self.covariance
        Ph = np.empty(columns)
        for sensor in range(self.m):
            if not used[sensor]:
                continue
            h, variance = self.gradient[sensor], 0.0
            Ph[:] = 0.0
            for i in range(n):
                if h[i]:
                    for j in range(columns):
                        Ph[j] += h[i] * P[i, j]
            for i in range(n):
                if h[i]:
                    variance += h[i] * Ph[i]
            weight = 1 / (variance + max(noise[sensor] ** 2, FINEST * variance, 1e-300))
            step = weight * self._residual(sensor, point)
            if not math.isfinite(step):
                continue
            for i in range(n):
                corrections[sensor, i] = step * Ph[i]
                self.mean[i] += step * Ph[i]
            for i in range(n):
                gain = weight * Ph[i]
                for j in range(columns):
                    P[i, j] -= gain * Ph[j]


def _multiply(a: Array, b: Array, product: Array) -> None:
    """Write a @ b, leaving out any columns of a for which b has no row."""
    row = np.empty(b.shape[1])
    for i in range(len(a)):
        row[:] = 0.0
        for k in range(len(b)):
            for j in range(len(row)):
                row[j] += a[i, k] * b[k, j]
        product[i] = row


def _substep(at: ca.Function, state: ca.SX, u: ca.SX, given: ca.SX, h: ca.SX) -> tuple[ca.SX, ...]:
    """Return RK4's result, and the nonzeros of the slope's Jacobian at each of its four points."""
    nonzeros = []

    def slope(point: ca.SX) -> ca.SX:
        value, jacobian = at(point, u, given)
        nonzeros.extend(jacobian.nonzeros())
        return value

    return rk4(slope, state, h), ca.vertcat(ca.SX(0, 1), *nonzeros)


def _carry(pattern: ca.Sparsity, nonzeros: ca.SX, h: ca.SX, change: ca.SX) -> ca.SX:
    """Return what becomes of a small change of the state in that substep."""
    parts = iter(ca.vertsplit(nonzeros, [pattern.nnz() * i for i in range(5)]))
    return rk4(lambda point: ca.SX(pattern, next(parts)) @ point, change, h)


def _pattern(sparsity: ca.Sparsity) -> Array:
    return np.array(ca.DM.ones(sparsity), bool)
