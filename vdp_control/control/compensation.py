"""Making a real plant look like its model: one mechanism between the readings and the controller.

The estimator finds whatever is not measured: states, signals, and a disturbance d on the inputs.
The model then carries that estimate across the delay, and the command is
controller(predicted x, ref, u_prev + d, signals) - d. The controller is used as it is, so this
serves the MPC and a network alike.
"""

import math
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.delay import DelayedModel
from vdp_control.control.estimation import TRACKING, EstimatorKernel
from vdp_control.control.feeds import SILENT_STEPS
from vdp_control.control.settings import LoopSettings
from vdp_control.native.program import Program
from vdp_control.problem.limits import clip_command
from vdp_control.problem.maths import Tuning
from vdp_control.problem.problem import Problem

_RESET, _RESTART, _FOLLOW, _CANCEL = range(4)


class Compensator:
    """Sits on both sides of a controller: `before` makes its input, `after` changes its command.

    Attributes:
        z: the controller's input, (nz,).
        readings, ages: for `before` to take, if the problem has sensors. Ages are in seconds.
        estimate: the state at the time of the readings, then the estimated signals.
        disturbance: (nu,).
    """

    def __init__(self, problem: Problem, settings: LoopSettings) -> None:
        self._kernel = kernel = _CompensationKernel(problem, settings)
        self.program = Program(kernel.run)
        self._run, view = self.program.bare(), self.program.view
        self.z, self._u, self.disturbance = view(kernel.z), view(kernel.u), view(kernel.d)
        self._phase: Any = view(kernel.phase).data  # far quicker to write than through numpy
        self._steps: Any = view(kernel.steps).data
        self._memory = max(settings.estimate_steps, SILENT_STEPS) * problem.step
        self._step, self._has_sensors = problem.step, bool(problem.sensors)
        self._cancels, self._fresh = settings.estimate_disturbance, True
        if estimator := kernel.estimator:
            self.readings, self.ages = view(estimator.filter.readings), view(estimator.filter.ages)
            self.estimate = view(estimator.filter.mean)[: len(estimator.plant.names)]

    @staticmethod
    def is_needed(problem: Problem, settings: LoopSettings) -> bool:
        """Tell whether there is anything to estimate or to predict."""
        asked = settings.compensate_delay or settings.estimate_disturbance
        return bool(asked or problem.sensing.needs_estimator)

    def tuning(self, problem: Problem) -> list[tuple[Array, Array]]:
        """Return each live array that holds parameters or limits, with the problem's values."""
        kernel, parameters = self._kernel, Tuning.of(problem).parameters
        arrays = [(kernel.limits, _input_limits(problem)), (kernel.model.parameters, parameters)]
        if kernel.estimator:
            arrays.append((kernel.estimator.filter.given[problem.ns :], parameters))
        return [(self.program.view(array), values) for array, values in arrays]

    def reset(self) -> None:
        """Carry no estimate over."""
        self._fresh, self.disturbance[:] = True, 0

    def before(self, z: Array, *, follows: bool, steps: float, pause: float) -> int:
        """Set `self.z` from the measured z, (nz,). Return one of the codes of `estimation`.

        Args:
            follows: whether the last call was one step ago, and its command the last one sent.
            steps: the time since that call, by the stamps.
            pause: the same in seconds, by the clock. After longer than its time constant the
                disturbance is dropped, as the load may have changed meanwhile.
        """
        follows = steps > 0 and (follows or self._has_sensors)
        if max(abs(steps) * self._step, pause) > self._memory:
            follows, self.disturbance[:] = False, 0
        self.z[:] = z
        self._phase[0] = _RESET if self._fresh else _FOLLOW if follows else _RESTART
        self._steps[0], self._fresh = steps, False
        code: int = self._run()
        return code

    def after(self, u: list[float]) -> list[float]:
        """Return the command to send in place of the controller's."""
        if not self._cancels:
            return u
        self._u[:] = u
        self._phase[0] = _CANCEL
        self._run()
        return self._u.tolist()  # type: ignore[no-any-return]

    def fault(self, code: int) -> str:
        """Word what a code from `before` says is wrong, if anything."""
        return self._kernel.estimator.faults[code] if self._kernel.estimator else ""

    def unsettled(self) -> tuple[str, ...]:
        """Name the states that are not yet known well enough."""
        estimator = self._kernel.estimator
        return estimator.unsettled(self.program) if estimator else ()


class _CompensationKernel:
    def __init__(self, problem: Problem, settings: LoopSettings) -> None:
        self.nx, self.nu, self.limits = problem.nx, problem.nu, _input_limits(problem)
        self.phase, self.steps = np.zeros(1, np.int64), np.ones(1)
        self.z, self.u, self.d = np.zeros(problem.nz), np.zeros(self.nu), np.zeros(self.nu)
        layout = problem.layout
        self.x, self.u_prev = layout.x.of(self.z), layout.u_prev.of(self.z)
        self.signals = layout.signals.now(self.z)
        self.estimator: EstimatorKernel | None = None
        if settings.estimate_disturbance or problem.sensing.needs_estimator:
            self.estimator = EstimatorKernel(problem, settings)
            self.d = self.estimator.offsets if settings.estimate_disturbance else self.d
        delay = settings.compensate_delay
        self.model = self.estimator.model if self.estimator else DelayedModel(problem, delay)
        self._has_sensors, self._predicts = bool(problem.sensors), bool(delay)

    def run(self) -> int:
        if self.phase[0] == _CANCEL:
            self.cancel()
            return TRACKING
        code = self.observe()
        if self._predicts:
            self.predict()
        for j in range(self.nu):
            sent, low, high = self.u_prev[j], self.limits[j, 1], self.limits[j, 2]
            self.u_prev[j] = min(max(sent + self.d[j], min(low, sent)), max(high, sent))
        return code

    def observe(self) -> int:
        """Take in the command that was really sent, so that saturation winds nothing up."""
        if self.estimator is None:
            if self.phase[0] == _FOLLOW:
                self.model.send(self.u_prev)
            else:
                self.model.fill(self.u_prev)
            self.model.signals[:] = self.signals
            return TRACKING
        if self.phase[0] == _RESET:
            self.estimator.reset()
        if self.phase[0] == _RESTART:
            self.estimator.interrupt()
        if not self._has_sensors:
            self.estimator.filter.readings[:] = self.x
        self.estimator.take_signals(self.signals)
        code = self.estimator.step(self.u_prev, self.steps[0])
        self.estimator.fill(self.z)
        return code

    def predict(self) -> None:
        x = np.empty(self.nx)
        x[:] = self.x
        self.model.predict(x, self.d)
        for i in range(self.nx):
            if not math.isfinite(x[i]):
                return
        self.x[:] = x

    def cancel(self) -> None:
        for j in range(self.nu):
            change, low, high = self.limits[j]
            self.u[j] = clip_command(
                self.u[j] - self.d[j], self.model.sent[0, j], change, low, high
            )


def _input_limits(problem: Problem) -> Array:
    return np.column_stack([problem.u_max_change, problem.u_limits])
