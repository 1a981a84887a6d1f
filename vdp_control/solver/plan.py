"""The planned trajectory: where it starts from, and the QP's data at it."""

from math import inf, isfinite

import numpy as np

from vdp_control.arrays import Array
from vdp_control.solver.qp import QP

NEAR = 0.25
"""The last plan is reused from a state this near to it, as a share of the state's range."""
WILD = 5.0
"""A prediction this many ranges away is not believed."""
NUDGE = 1e-6


class Plan:
    """Works on the nodes `qp.w`, and keeps the QP's linear models and residuals true to them."""

    def __init__(self, qp: QP) -> None:
        self.qp, self.stage, self.problem = qp, qp.stage, qp.stage.problem
        self.N, self.nx, self.n = qp.N, qp.stage.nx, qp.stage.n
        self.measured = np.zeros(self.n)  # the node (x, u_prev) that the plan must start at
        self.defect = np.zeros(1)  # of the mean stage; not finite if the model is not
        self._bound = qp.stage.bound.copy()
        self._curved = np.zeros(1, bool)
        self._nudged, self._nudged_model = np.zeros_like(qp.w), np.zeros_like(qp.model)

    def start(self, warm: bool) -> None:
        """Reuse the last plan, moved on by a step if that is nearer, or else begin a new one.

        A reused plan keeps its linear models, and the first step carries it to the measured state.
        """
        qp, nx = self.qp, self.nx
        stayed, moved = 0.0, 0.0
        for i in range(nx):
            stayed = max(stayed, abs(self.measured[i] - qp.w[0, i]))
            moved = max(moved, abs(self.measured[i] - qp.w[1, i]))
        if not warm or min(stayed, moved) > NEAR:
            self._stand_still()
        elif moved < stayed:
            self._shift()
        qp.w[0, nx:] = self.measured[nx:]
        for i in range(nx):
            qp.dw[0, i] = self.measured[i] - qp.w[0, i]
        self._update_residuals()

    def _stand_still(self) -> None:
        """Put every node at the measured state: a plan with gaps, but one that cannot run away.

        A state beyond its range is not expected to stay there, and a model linearised there leads
        to poor local minima, so the later nodes are moved into the range.
        """
        p, qp, nx = self.problem, self.qp, self.nx
        qp.w[0] = self.measured
        for i in range(p.nu):
            if p.w_move[i] == 0 and p.u_max_change[i] == inf:  # then u_prev says nothing
                qp.w[0, nx + i] = p.u_trim[i] / self.stage.scale[nx + i]
        self._clip_inputs(qp.w[0])
        qp.w[1] = qp.w[0]
        for i in range(nx):
            low, high = p.x_range[i, 0] / self.stage.scale[i], p.x_range[i, 1] / self.stage.scale[i]
            qp.w[1, i] = min(max(qp.w[1, i], low), high)
        for k in range(2, self.N + 1):
            qp.w[k] = qp.w[1]
        self._linearise(qp.w[:3], qp.model[:2])
        for k in range(2, self.N):
            qp.model[k] = qp.model[1]
        qp.μ[:] = 0.0
        self._forget_curvature()

    def _shift(self) -> None:
        qp, last = self.qp, self.N - 1
        for k in range(last):
            qp.w[k], qp.model[k], qp.μ[k] = qp.w[k + 1], qp.model[k + 1], qp.μ[k + 1]
        qp.w[last] = qp.w[last + 1]
        self._linearise(qp.w[last:], qp.model[last:])
        self._forget_curvature()

    def simulate(self) -> None:
        """Replace the planned states by the plant's response to the planned inputs.

        With saturated inputs, the linear model of a plan with gaps can diverge although the plant
        does not. Where the plant itself runs away, the state is held.
        """
        qp, nx = self.qp, self.nx
        qp.w[0], qp.dw[0], qp.μ[:] = self.measured, 0.0, 0.0
        for k in range(self.N):
            self._clip_inputs(qp.w[k + 1])
            self._linearise(qp.w[k : k + 2], qp.model[k : k + 1])
            qp.w[k + 1, :nx] = qp.model[k, :nx]
            for i in range(nx):
                if not abs(qp.model[k, i] - self.measured[i]) < WILD:
                    qp.w[k + 1, :nx] = qp.w[k, :nx]
        self._forget_curvature()
        self._update_residuals()

    def move(self, origin: Array, α: float) -> None:
        """Put the plan at origin + α·dw, starting exactly at the measured state."""
        qp = self.qp
        qp.w[0], qp.dw[0] = self.measured, 0.0
        for k in range(1, self.N + 1):
            for i in range(self.n):
                qp.w[k, i] = origin[k, i] + α * qp.dw[k, i]
        self._linearise(qp.w, qp.model)
        self._update_residuals()

    def update_curvature(self, λ: Array) -> None:
        """Differentiate λ·∂F/∂(x, u) numerically: exact second derivatives are slow to compile."""
        qp = self.qp
        here, there = np.empty(self.n), np.empty(self.n)
        self._curved[0] = True
        for i in range(self.n):
            self._nudged[:] = qp.w
            for k in range(self.N + 1):
                self._nudged[k, i] += NUDGE
            self._linearise(self._nudged, self._nudged_model)
            for k in range(self.N):
                self.stage.pull_back(qp.model[k], λ[k], here)
                self.stage.pull_back(self._nudged_model[k], λ[k], there)
                for j in range(self.n):
                    second = (there[j] - here[j]) / NUDGE
                    qp.curvature[k, i, j] = second if isfinite(second) else 0.0

    def _forget_curvature(self) -> None:
        if self._curved[0]:
            self._curved[0] = False
            self.qp.curvature[:] = 0.0

    def _clip_inputs(self, w: Array) -> None:
        limits, scale = self.problem.u_limits, self.stage.scale
        for i in range(self.problem.nu):
            j = self.nx + i
            w[j] = min(max(w[j], limits[i, 0] / scale[j]), limits[i, 1] / scale[j])

    def _linearise(self, w: Array, models: Array) -> None:
        """Integrate the stages between the nodes w abreast, so that the CPU overlaps them."""
        for k in range(len(models)):
            self.stage.begin(w[k, : self.nx], models[k])
        for _ in range(self.problem.substeps):
            for k in range(len(models)):
                self.stage.substep(models[k], w[k + 1, self.nx :], models[k])

    def _update_residuals(self) -> None:
        qp = self.qp
        total = 0.0
        for k in range(self.N):
            self.stage.residuals(qp.w[k], qp.w[k + 1], qp.model[k], self._bound, qp.d[k], qp.c[k])
            for i in range(self.nx):
                total += abs(qp.d[k, i])
        self.defect[0] = total / self.N
