"""The complete controller as one kernel: its input's checks, the estimator, and the command."""

from math import inf, isfinite, nan

import numpy as np

from vdp_control.arrays import Array, constant
from vdp_control.control.controller import Kernel
from vdp_control.control.sensed import SensedKernel
from vdp_control.network.clipping import CommandLimits
from vdp_control.problem.limits import clip_command
from vdp_control.problem.problem import Problem
from vdp_control.solver.codes import FAILED

INVALID_INPUT = -1
"""The status, beside those of `solver.codes`, for an input that is not finite."""


class InputLayout:
    """The complete controller's input: z, with readings for x and without the estimated signals.

    Attributes:
        readings: how many entries at its start are sensors' or, if there are none, states.
        told: the position in z of each of the other entries.
        names: a label for each entry.
        starts: where the references, the previous command and the signals start, by those blocks'
            labels.
    """

    def __init__(self, problem: Problem) -> None:
        layout, sensing = problem.layout, problem.sensing
        signals = np.r_[layout.signals.span].reshape(layout.signals.rows, problem.ns)
        told = np.r_[layout.ref.span, layout.u_prev.span, signals[:, sensing.supplied].ravel()]
        self.readings, self.told = len(sensing.names), constant(told, np.int64)
        self.names = (*sensing.names, *(layout.names[i] for i in self.told))
        self.size = len(self.names)
        self.starts = {
            block.label: block.span.start + self.readings - problem.nx
            for block in (layout.ref, layout.u_prev, layout.signals)
        }

    def join(self, readings: Array, z: Array) -> Array:
        """Return the input that has these readings, and the rest from z."""
        return np.concatenate([readings, z[self.told]])


class CompleteKernel:
    """A controller, behind its estimator if it needs one, that answers any input at all."""

    def __init__(self, problem: Problem, controller: Kernel) -> None:
        self.layout, self._controller = InputLayout(problem), controller
        estimates = problem.sensing.needs_estimator
        self._sensed = SensedKernel(problem, controller) if estimates else None
        self._whole = self._sensed or controller
        self._readings = self._sensed.readings if self._sensed else controller.z[: problem.nx]
        self._first_required = self.layout.readings if problem.sensors else 0
        start = self.layout.starts["u_prev"]
        self._u_prev = slice(start, start + problem.nu)
        self._u_safe, self._limits = problem.u_safe, CommandLimits(problem, np.float64)
        self._no_command = constant([nan] * problem.nu)

    def reset(self) -> None:
        self._whole.reset()

    def step(self, given: Array, command: Array) -> int:
        """Write the command, which may lie within `given`, and return the status."""
        for i in range(self._first_required, len(given)):
            if not isfinite(given[i]):
                self._controller.reset()
                if self._sensed is not None:
                    self._sensed.estimator.interrupt()
                self.let_go(given, command)
                return INVALID_INPUT
        layout, u, limits = self.layout, self._whole.u, self._limits
        self._readings[:] = given[: layout.readings]
        for i in range(len(layout.told)):
            self._whole.z[layout.told[i]] = given[layout.readings + i]
        code = self._whole.step()
        if self._u_safe is not None:  # noqa: SIM102 (a kernel decides this one as it is translated)
            if code == FAILED:
                u[:] = self._u_safe
        for i in range(len(command)):  # a command that is held is the caller's, and can be anything
            command[i] = clip_command(u[i], u[i], inf, limits.low[i], limits.high[i])
        return code

    def let_go(self, given: Array, command: Array) -> None:
        """Write the safe command or, if there is none, move towards `trim` as a policy does."""
        if self._u_safe is not None:
            command[:] = self._u_safe
        else:
            u_prev = np.empty(len(command))
            u_prev[:] = given[self._u_prev.start : self._u_prev.stop]
            self._limits.apply(u_prev, self._no_command, u_prev, command)
