"""Making a plant look like its model: predict across a delay, and cancel an input disturbance.

With d the estimated disturbance, the command is controller(predicted x, ref, u_prev + d) - d.
The controller is used as it is, so this serves the MPC and a network alike.
"""

import math

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.delay import DelayedModel
from vdp_control.control.feeds import SILENT_STEPS
from vdp_control.control.settings import LoopSettings
from vdp_control.native.program import Program
from vdp_control.native.symbolic import trace
from vdp_control.problem.limits import clip_command
from vdp_control.problem.maths import Maths
from vdp_control.problem.problem import Problem

PROBE = 1e-6
"""The finite difference that measures an input's effect, as a share of its span."""
DAMPING = 1e-4
"""An input whose whole span moves the states by less than this share in a step is not blamed."""


class Compensator:
    """Sits on both sides of a controller: `before` changes its input, `after` its command."""

    def __init__(self, problem: Problem, settings: LoopSettings) -> None:
        kernel = _CompensationKernel(problem, settings)
        self._program = Program(kernel.run)
        self._run = self._program.bare()
        view = self._program.view
        self._z, self._u, self._phase = view(kernel.z), view(kernel.u), view(kernel.phase)
        self.disturbance = view(kernel.d)
        """The estimate, (nu,). Zero it to start anew."""
        self._memory = max(settings.estimate_steps, SILENT_STEPS) * problem.step

    def before(self, z: Array, *, follows: bool, pause: float) -> Array:
        """Return the z, (nz,), to give the controller in place of the measured one.

        `follows` says that the previous call was one step ago, and its command the last one sent.
        `pause` is the seconds since the last command. The estimate is dropped after one longer than
        its time constant, as the load may have changed meanwhile.
        """
        if pause > self._memory:
            self.disturbance[:] = 0
        self._z[:] = z
        self._phase[0] = _FOLLOW if follows else _RESTART
        self._run()
        return self._z.copy()

    def after(self, u: Array) -> Array:
        """Return the command, (nu,), to send in place of the controller's."""
        self._u[:] = u
        self._phase[0] = _CANCEL
        self._run()
        return self._u.copy()


_RESTART, _FOLLOW, _CANCEL = range(3)


class _CompensationKernel:
    def __init__(self, problem: Problem, settings: LoopSettings) -> None:
        self.problem, self.nx, self.nu = problem, problem.nx, problem.nu
        self.model = DelayedModel(problem, settings.compensate_delay)
        self.estimating = settings.estimate_disturbance
        self.gain = -math.expm1(-1 / settings.estimate_steps)
        self.x_span, self.u_span = np.ptp(problem.x_range, 1), np.ptp(problem.u_limits, 1)
        self.phase = np.zeros(1, np.int64)
        self.z, self.u, self.d = np.zeros(problem.nz), np.zeros(self.nu), np.zeros(self.nu)
        layout = problem.layout
        self.x, self.u_prev = layout.x.of(self.z), layout.u_prev.of(self.z)
        self.signals = layout.signals.now(self.z)
        self.difference = trace(Maths(problem).difference, self.nx, self.nx)
        self.x_last = np.zeros(self.nx)

    def run(self) -> None:
        if self.phase[0] == _CANCEL:
            self.cancel()
            return
        if self.phase[0] == _RESTART:
            self.model.fill(self.u_prev)
        else:
            self.model.send(self.u_prev)
            if self.estimating:
                self.estimate()
        self.x_last[:] = self.x
        self.model.signals[:] = self.signals
        self.model.predict(self.x, self.d)
        for i in range(self.nx):
            if not math.isfinite(self.x[i]):
                self.x[:] = self.x_last
        for j in range(self.nu):
            low, high = self.problem.u_limits[j]
            sent = self.u_prev[j]
            self.u_prev[j] = min(max(sent + self.d[j], min(low, sent)), max(high, sent))

    def cancel(self) -> None:
        for j in range(self.nu):
            low, high = self.problem.u_limits[j]
            sent, change = self.model.sent[0, j], self.problem.u_max_change[j]
            self.u[j] = clip_command(self.u[j] - self.d[j], sent, change, low, high)

    def estimate(self) -> None:
        """Move d towards the value that best explains the last step, by least squares.

        The prediction uses the commands that were really sent, so saturation winds nothing up.
        """
        nx, nu = self.nx, self.nu
        expected, probed, d = np.zeros(nx), np.zeros(nx), np.zeros(nu)
        expected[:] = self.x_last
        self.model.advance(expected, self.d)
        columns = np.zeros((nu + 1, nx))  # each input's effect, then the surprise, all scaled
        for j in range(nu):
            d[:] = self.d
            d[j] += PROBE * self.u_span[j]
            probed[:] = self.x_last
            self.model.advance(probed, d)
            for i in range(nx):
                columns[j, i] = (probed[i] - expected[i]) / (PROBE * self.x_span[i])
        self.difference(self.x, expected, probed)
        for i in range(nx):
            columns[nu, i] = probed[i] / self.x_span[i]
        _least_squares(columns, d)
        for j in range(nu):
            if math.isfinite(d[j]):
                share = self.d[j] / self.u_span[j] + self.gain * min(max(d[j], -1.0), 1.0)
                self.d[j] = min(max(share, -0.5), 0.5) * self.u_span[j]


def _least_squares(columns: Array, w: Array) -> None:
    """Set w to minimise |B w - e|² + |DAMPING w|², where `columns` holds B's columns, then e."""
    n = len(w)
    normal = np.zeros((n, n + 1))
    for j in range(n):
        normal[j, j] = DAMPING**2
        for k in range(n + 1):
            for i in range(columns.shape[1]):
                normal[j, k] += columns[j, i] * columns[k, i]
    for j in range(n):  # Gauss-Jordan, which needs no pivoting on a positive definite matrix
        for row in range(n):
            if row != j:
                factor = normal[row, j] / normal[j, j]
                for k in range(n + 1):
                    normal[row, k] -= factor * normal[j, k]
    for j in range(n):
        w[j] = normal[j, n] / normal[j, j]
