"""The estimator's Kalman filter, run along a whole log, as a kernel."""

import math

import casadi as ca
import numpy as np

from vdp_control.arrays import Array, constant
from vdp_control.control.kalman import KalmanFilter
from vdp_control.control.uncertainty import Uncertainty
from vdp_control.native.lanes import LANES
from vdp_control.native.symbolic import traced
from vdp_control.problem.augmented import AugmentedPlant

LONGEST_BURST = 3
"""More readings than this in a row beyond a sensor's gate are no outliers: the filter is lost."""


class LogFilter(KalmanFilter):
    """Predicts each reading of a log from those before it. The plant must have one substep.

    Attributes:
        variances: of each sensor's noise, then of what white noise adds in a second to each entry
            of the state, and to the integral of each input.
        gates: (m,), the standard deviations of innovation beyond which a reading is skipped.
        longest: (1,), the longest Runge-Kutta step in seconds.
    """

    def __init__(self, plant: AugmentedPlant, uncertainty: Uncertainty) -> None:
        super().__init__(plant)
        n, m, self.nu, self.ns = self.n, self.m, plant.problem.nu, plant.problem.ns
        self.variances, self.gates = np.ones(m + n + self.nu), np.full(m, np.inf)
        self.longest, self.ages = np.ones(1), constant(np.zeros(m))
        self._guess, self._bounds = uncertainty.guess.copy(), uncertainty.bounds.copy()
        self._prior = uncertainty.width**2
        self._warm_up = -(-n // m)  # readings of each sensor that go to find the initial state
        self._seen, self._missed = np.zeros(m, np.int64), np.zeros(m, np.int64)
        self._process, self._corrections = np.zeros((n, n)), np.zeros((m, n))
        self._noise, self._used = np.zeros(m), np.zeros(m, bool)
        state, u, given = plant.symbols()
        slope = plant.slope(state, u, given)
        self._is_curved = not ca.is_linear(slope, state)
        self._input_effect = traced([state, u, given], [ca.vec(ca.jacobian(slope, u))])

    def run(
        self,
        waits: Array,
        held: Array,
        readings: Array,
        innovations: Array,
        variances: Array,
        path: Array,
        forecast: bool,
    ) -> None:
        """Write the innovation of each reading that is not NaN, row by row, and its variance.

        `waits` are the seconds since the row before, and negative where a segment starts. Readings
        that only find the initial state get 0 and 1. If `path` has rows, it is given the estimates.
        A `forecast` instead starts each segment from `path`, and corrects nothing.
        """
        count, m, point = 0, self.m, np.empty(self.n)
        for sensor in range(m):
            self._noise[sensor] = math.sqrt(self.variances[sensor])
        lost = rough = False
        for row in range(len(waits)):
            if waits[row] > 0 and not lost:
                self._predict(waits[row])
            for i in range(self.nu):
                self.u[i] = held[row, i]
            for i in range(self.ns):
                self.given[i] = held[row, self.nu + i]
            if waits[row] < 0 and forecast:
                self.mean[:] = path[row]
            elif waits[row] < 0 or lost:
                self._start(waits, readings, row)
                rough = self._is_curved
            elif rough and self._is_warm():  # what it has learnt was linearised about a guess
                self._forget(1.0)
                self._seen[:], rough = 0, False
            lost = False
            self.readings[:] = readings[row]
            point[:] = self.mean
            self.compare(point)
            for sensor in range(m):
                if math.isnan(self.readings[sensor]):
                    continue
                error = self._residual(sensor, point)
                variance = self.variance(sensor) + self.variances[sensor]
                self._seen[sensor] += 1
                if self._seen[sensor] <= self._warm_up and not forecast:
                    error, variance = 0.0, 1.0
                innovations[count], variances[count] = error, variance
                count += 1
                if forecast:
                    continue
                gate = self.gates[sensor]
                if math.isinf(gate) or error * error <= gate * gate * variance:
                    self._missed[sensor], self._used[sensor] = 0, True
                    self._update(point, self._used, self._noise, self._corrections)
                    self._used[sensor] = False
                else:
                    self._missed[sensor] += 1
                    lost = lost or self._missed[sensor] > LONGEST_BURST
            for i in range(self.nx, self.n):
                self.mean[i] = min(max(self.mean[i], self._bounds[i, 0]), self._bounds[i, 1])
            if len(path) > 0 and not forecast:
                path[row] = self.mean

    def _predict(self, seconds: float) -> None:
        """Move on by some seconds, with the inputs held."""
        n, m, process = self.n, self.m, self._process
        steps = max(int(math.ceil(seconds / self.longest[0] - 1e-3)), 1)  # noqa: RUF046
        effects, push = np.empty((self.nu, n)), np.empty(n)
        self._input_effect(self.mean, self.u, self.given, effects)
        self.begin_step()
        for _ in range(steps):
            self._move(self.mean, seconds / steps)
        for i in range(n):
            process[i] = 0.0
            process[i, i] = self.variances[m + i]
        for j in range(self.nu):  # by the trapezoidal rule, between its effect now and at the end
            push[:] = effects[j]
            for k in range(n):
                if effects[j, k]:
                    for i in range(n):
                        push[i] += self._transition[k // LANES, i, k % LANES] * effects[j, k]
            for i in range(n):
                weight = self.variances[m + n + j] / 4 * push[i]
                for k in range(n):
                    process[i, k] += weight * push[k]
        self.end_step(process, seconds)

    def _start(self, waits: Array, readings: Array, row: int) -> None:
        """Know nothing, and linearise about a state that agrees with each sensor's next reading."""
        for sensor in range(self.m):
            at = row
            while math.isnan(readings[at, sensor]) and at + 1 < len(waits) and waits[at + 1] >= 0:
                at += 1
            self.readings[sensor] = readings[at, sensor]
            self._used[sensor] = not math.isnan(readings[at, sensor])
        self.mean[:] = self._guess
        self._forget(1e4)
        self.compare(self.mean)
        self.correct(self._used, self._noise, self._corrections)
        self._forget(1.0)
        self._used[:], self._seen[:], self._missed[:] = False, 0, 0

    def _is_warm(self) -> bool:
        """Tell whether there have been as many readings as it takes to find the state."""
        total = 0
        for sensor in range(self.m):
            total += self._seen[sensor]
        return total >= self._warm_up * self.m

    def _forget(self, factor: float) -> None:
        for i in range(self.n):
            self.covariance[i] = 0.0
            self.covariance[i, i] = factor * self._prior[i]
