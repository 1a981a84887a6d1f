"""The estimator's kernel: a Kalman filter, what it does about surprises, and when to trust it."""

import math
from itertools import compress

import numpy as np

from vdp_control.arrays import Array, constant
from vdp_control.control.agreement import Agreement
from vdp_control.control.delay import DelayedModel
from vdp_control.control.innovations import AGREES, GATE, JUMP, OUTLIER, PUSH, InnovationMonitor
from vdp_control.control.kalman import KalmanFilter
from vdp_control.control.process_noise import ProcessNoise
from vdp_control.control.settings import LoopSettings
from vdp_control.control.uncertainty import uncertainty_of
from vdp_control.native.program import Program
from vdp_control.problem.augmented import AugmentedPlant
from vdp_control.problem.observability import check_observable
from vdp_control.problem.problem import Problem

FADING, MOST_FADING = 10.0, 1e4
"""After a push, deviations grow by this multiple of the innovation's size in deviations."""
LOST = 2.5
"""A state is lost at this multiple of the deviation at which it had converged."""
WIDEST = 10.0
"""No deviation grows beyond this many ranges."""
HOPELESS = 0.8
"""The filter starts anew when this share of a sensor's readings disagree."""
LEAST_BLIND = 20
"""No reading at all for two horizons, and at least this many steps, is a fault."""
MOST_RADIANS = 1e12
"""Of a larger angle, rounding leaves nothing once its whole turns are taken out."""
GUESSES = 64
"""Where sensors are curved, the filter starts from the best of this many states."""

_CAUSES = "(check it and its `noise`, the model, and the delay)"
TRACKING, CONVERGING, BLIND, DISAGREES = range(4)
"""What `step` returns. The last is of the first sensor; the other sensors and the states follow."""


class EstimatorKernel:
    """From `filter.readings` and the commands in `model` to `x` and `signals`.

    Attributes:
        model: holds the commands on their way to the plant.
        signals: in, those that are supplied; out, the estimated ones too.
        x: the estimated state.
        offsets: the estimated disturbance on each input, if the settings ask for one.
        faults: in words, by the code that `step` returns.
    """

    def __init__(self, problem: Problem, settings: LoopSettings) -> None:
        check_observable(problem)
        plant = AugmentedPlant(problem, disturbed=settings.estimate_disturbance)
        self.problem, self.plant, self.sensing = problem, plant, problem.sensing
        self.model = DelayedModel(problem, settings.compensate_delay)
        self.filter = KalmanFilter(plant)
        self.uncertainty = uncertainty_of(plant, settings.estimate_steps)
        self.monitor = InnovationMonitor(self.filter.m)
        self.agreement = Agreement(self.filter.m, self.uncertainty.typical)
        self.x, self.offsets = self.filter.mean[: problem.nx], self.filter.mean[plant.offsets]
        self.signals = self.model.signals
        self._exact, self._most_blind = not problem.sensors, max(2 * problem.horizon, LEAST_BLIND)
        self._unread = np.zeros(self.filter.m)  # steps since each sensor's last reading
        self.process = ProcessNoise(self.uncertainty, problem.u_limits)
        self._running, self._has_read = np.zeros(1, bool), np.zeros(1, bool)
        self._known, self._was_known = np.zeros(1, bool), np.zeros(1, bool)

        curved, guesses = self.filter.curved, np.tile(self.uncertainty.guess, (GUESSES, 1))
        shares = np.random.default_rng(0).random((GUESSES - 1, len(curved)))
        guesses[1:, curved] += (shares - 0.5) * self.uncertainty.width[curved]
        self._guesses = np.ascontiguousarray(guesses[: GUESSES if len(curved) else 1, : problem.nx])
        block = problem.layout.signals
        places = np.r_[block.span].reshape(block.rows, problem.ns)[:, self.sensing.estimated]
        self._places = constant(places.T, np.int64)
        self._bounded = constant(range(problem.nx, plant.size), np.int64)
        self._lost = DISAGREES + self.filter.m
        self.faults = (
            "",
            "",
            f"no sensor has given a reading for {self._most_blind} steps",
            *(
                f"the estimate does not agree with the sensor {name} {_CAUSES}"
                for name in self.sensing.names
            ),
            *(f"the readings no longer determine {name}" for name in problem.states),
        )

    def unsettled(self, program: Program) -> tuple[str, ...]:
        """Name the states that a program with this kernel does not yet know well enough."""
        variances = np.diag(program.view(self.filter.covariance))
        is_open = (variances > self.uncertainty.enough**2) | ~program.view(self._running)
        return tuple(compress(self.problem.states, is_open))

    def reset(self) -> None:
        """Forget everything."""
        self.filter.mean[:] = self.uncertainty.guess
        self.agreement.clear()
        self.process.reset()
        self._running[0], self._was_known[0] = False, False

    def interrupt(self) -> None:
        """Have the next step find the states anew, as after a pause. The rest are its guesses."""
        self._running[0] = False

    def take_signals(self, signals: Array) -> None:
        """Take those of all the signals, (ns,), that are supplied."""
        for j in range(len(self.sensing.supplied)):
            self.signals[self.sensing.supplied[j]] = signals[self.sensing.supplied[j]]

    def fill(self, z: Array) -> None:
        """Write the state and the estimated signals into a controller's input."""
        z[: self.problem.nx] = self.x
        for j in range(len(self._places)):
            for row in range(self._places.shape[1]):
                z[self._places[j, row]] = self.filter.mean[self.problem.nx + j]

    def step(self, u_prev: Array, steps: float) -> int:
        """Move on by so many steps, with `u_prev` as the newest command, and take the readings."""
        if self._running[0]:
            self._predict(u_prev, steps)
        else:
            self.model.fill(u_prev)
            self.filter.u[:] = u_prev
        self.filter.given[: self.problem.ns] = self.signals
        if not (self._running[0] and self._is_sound()):
            self._restart()
        if self._exact:
            self._take_states()
        else:
            self._take_readings()
        mean, bounds = self.filter.mean, self.uncertainty.bounds
        for j in range(len(self._bounded)):
            i = self._bounded[j]
            value = mean[i] if math.isfinite(mean[i]) else self.uncertainty.guess[i]
            mean[i] = min(max(value, bounds[i, 0]), bounds[i, 1])
        if not self._is_sound():
            self._restart()
        for j in range(len(self.sensing.estimated)):
            self.signals[self.sensing.estimated[j]] = mean[self.problem.nx + j]
        return self._verdict()

    def _predict(self, u_prev: Array, steps: float) -> None:
        model, parts = self.model, max(int(steps + 0.5), 1)
        share = steps / parts
        for _ in range(parts):
            model.send(u_prev)
            self.process.advance(model.sent[model.whole], model.sent[model.whole + 1])
            self.filter.begin_step()
            if model.fraction:
                self.filter.hold(model.sent[model.whole + 1], share * model.fraction)
            self.filter.hold(model.sent[model.whole], share * (1 - model.fraction))
            self.filter.end_step(self.process.covariance, share)
        for sensor in range(self.filter.m):
            self._unread[sensor] += steps

    def _is_sound(self) -> bool:
        for i in range(self.filter.n):
            if not (
                math.isfinite(self.filter.mean[i]) and 0 < self.filter.covariance[i, i] < 1e300
            ):
                return False
        return True

    def _restart(self) -> None:
        """Take it that nothing is known of the states."""
        kalman = self.filter
        for i in range(kalman.n):
            kalman.covariance[i] = 0.0
            kalman.covariance[i, : kalman.n] = self.uncertainty.prior[i]
            if i < kalman.nx or not math.isfinite(kalman.mean[i]):
                kalman.mean[i] = self.uncertainty.guess[i]
        self.monitor.restart()
        self._unread[:] = 0.0
        self._running[0], self._has_read[0], self._known[0] = True, False, False

    def _take_states(self) -> None:
        """Without sensors the readings are the states, and only what lies behind them is sought."""
        kalman = self.filter
        used, corrections = np.zeros(kalman.m, np.bool_), np.empty((kalman.m, kalman.n))
        kalman.compare(kalman.mean)
        for i in range(kalman.m):
            used[i] = math.isfinite(kalman.readings[i])
            if used[i] and not abs(kalman.innovation[i]) <= self.uncertainty.width[i]:
                self._restart()  # so that a wild state is not blamed on a signal or an input
        kalman.correct(used, self.uncertainty.noise, corrections)
        for i in range(kalman.m):
            if used[i]:
                self.x[i], self._unread[i], self._has_read[0] = kalman.readings[i], 0.0, True

    def _take_readings(self) -> None:
        kalman, noise, n, m = self.filter, self.uncertainty.noise, self.filter.n, self.filter.m
        used, surprising = np.zeros(m, np.bool_), np.zeros(m, np.bool_)
        corrections, factors, widest = np.zeros((m, n)), np.empty(n), np.empty(n)
        if len(self._guesses) > 1 and not self._has_read[0]:
            self._guess()
        kalman.compare(kalman.mean)
        factors[:] = 1.0
        gravest, faded = AGREES, False
        for sensor in range(m):
            if math.isfinite(kalman.readings[sensor]):
                verdict = self._judge(sensor, factors)
                used[sensor], faded = verdict != OUTLIER, faded or verdict == PUSH
                gravest = max(gravest, verdict)
                surprising[sensor] = abs(kalman.innovation[sensor]) > GATE * noise[sensor]
        for i in range(n):
            widest[i] = (WIDEST * self.uncertainty.width[i]) ** 2
            if factors[i] > 1:  # what the readings then leave open must not count as lost
                open_enough = min(2 * self.uncertainty.enough[i], self.uncertainty.width[i] / 2)
                widest[i] = max(kalman.covariance[i, i], open_enough**2)
        if gravest >= PUSH and self._known[0]:
            self.process.surprised()
        if faded:
            kalman.scale(factors)
        kalman.correct(used, noise, corrections)
        self._narrow(widest)
        for sensor in range(m):
            if math.isfinite(kalman.readings[sensor]):
                disagreed = not used[sensor]
                if used[sensor] and self._known[0]:
                    reading, correction = kalman.readings[sensor], corrections[sensor]
                    disagreed = self.agreement.overrules(
                        sensor, reading, correction, self._unread[sensor], surprising[sensor]
                    )
                    disagreed = disagreed or abs(kalman.innovation[sensor]) > GATE * noise[sensor]
                self.agreement.record(sensor, kalman.readings[sensor], disagreed)
                self._unread[sensor], self._has_read[0] = 0.0, True
                if not used[sensor] and self.agreement.disagreement[sensor] > HOPELESS:
                    self._running[0] = False

    def _guess(self) -> None:
        """Start from the guess that best explains the readings."""
        kalman, best, least = self.filter, 0, math.inf
        for row in range(len(self._guesses)):
            self.x[:] = self._guesses[row]
            kalman.compare(kalman.mean)
            misfit = 0.0
            for sensor in range(kalman.m):
                if math.isfinite(kalman.readings[sensor]):
                    misfit += (kalman.innovation[sensor] / self.uncertainty.noise[sensor]) ** 2
                    misfit += 0 * kalman.variance(sensor)  # not a number where it has no slope
            if misfit < least:
                best, least = row, misfit
        self.x[:] = self._guesses[best]

    def _judge(self, sensor: int, factors: Array) -> int:
        """Judge a reading. If the plant has changed, make room for that in the covariance.

        After a push that is left to the caller, by raising the `factors` of the deviations.
        """
        kalman, width = self.filter, self.uncertainty.width
        innovation, gradient = kalman.innovation[sensor], kalman.gradient[sensor]
        deviation = math.sqrt(kalman.variance(sensor) + self.uncertainty.noise[sensor] ** 2)
        is_absurd = self.sensing.angle[sensor] and abs(kalman.readings[sensor]) > MOST_RADIANS
        if is_absurd or not math.isfinite(innovation + deviation):
            return OUTLIER
        verdict = self.monitor.judge(sensor, innovation, deviation)
        if verdict < PUSH:
            return verdict
        scale = 0.0  # of the reading, squared
        for i in range(kalman.n):
            scale += (gradient[i] * width[i]) ** 2
        if innovation**2 > scale and self._known[0]:
            self.agreement.condemn(sensor)
        factor = min(FADING * max(abs(innovation) / deviation, GATE), MOST_FADING)
        for i in range(kalman.n):
            if verdict == PUSH and kalman.upstream[sensor, i]:
                factors[i] = max(factors[i], factor)
            if verdict == JUMP and gradient[i]:
                kalman.covariance[i, i] += (GATE * innovation * width[i]) ** 2 / scale
        return verdict

    def _narrow(self, widest: Array) -> None:
        """Bring each variance down to its `widest`."""
        kalman, factors, needed = self.filter, np.empty(self.filter.n), False
        for i in range(kalman.n):
            factors[i] = 1.0
            if kalman.covariance[i, i] > widest[i]:
                factors[i], needed = math.sqrt(widest[i] / kalman.covariance[i, i]), True
        if needed:
            kalman.scale(factors)

    def _verdict(self) -> int:
        kalman, slack = self.filter, LOST if self._known[0] else 1.0
        code, blind = TRACKING if self._has_read[0] else self._lost, math.inf
        for i in range(kalman.nx - 1, -1, -1):
            if kalman.covariance[i, i] > (slack * self.uncertainty.enough[i]) ** 2:
                code = self._lost + i
        if code == TRACKING and not self._known[0]:
            self.monitor.trust_prediction()
            self._was_known[0] = True
        self._known[0] = code == TRACKING
        worst = self.agreement.worst()
        if worst >= 0:
            return DISAGREES + worst
        for sensor in range(kalman.m):
            blind = min(blind, self._unread[sensor])
        if not self._was_known[0]:
            return CONVERGING
        return BLIND if blind > self._most_blind else code
