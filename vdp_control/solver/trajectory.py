"""The planned trajectory: where it starts from, and the QP's data at it."""

from math import inf, isfinite, tau

import numpy as np

from vdp_control.arrays import Array, constant
from vdp_control.problem.problem import Problem
from vdp_control.solver.qp import QP

WARM_DISTANCE = 0.25
"""The last plan is reused from a state this near to it, as a share of the state's range."""
TRUST_RADIUS = 5.0
"""A step or a prediction that goes this many ranges away is not believed."""
DIFFERENCE_STEP = 1e-6
TIE = 1e-9
"""In ranges: stages whose motions are this close move alike, so rounding does not rank them."""


class Trajectory:
    """Works on the nodes `qp.w`, and keeps the QP's linear models and residuals true to them.

    Attributes:
        measured: the node (x, u_prev) that the plan must start at.
        exogenous: the references and signals: a row a node, or one row for all.
        defect: of the mean stage. It is not finite if the model or an output is not.
        outdated: set it when the numbers have changed since the models were linearised.
    """

    def __init__(self, qp: QP) -> None:
        self.qp, self.stage, problem = qp, qp.stage, qp.stage.problem
        self.N, self.nx, self.n = qp.N, qp.stage.nx, qp.stage.n
        self.nr = problem.nr
        self.measured, self.defect = np.zeros(self.n), np.zeros(1)
        self.exogenous: Array = np.zeros(problem.layout.exogenous.shape)
        self.outdated = np.zeros(1, bool)
        self._bent = constant(self.stage.integrator.curved, np.int64)
        self._previewed = int(problem.layout.lookahead > 0)
        self._periodic = tuple(np.flatnonzero(problem.x_periodic).tolist())
        dynamics = set().union(*(problem.sources["dynamics", name] for name in problem.states))
        self._driving = tuple(i for i, s in enumerate(problem.signals, self.nr) if s in dynamics)
        self._linearised_for = np.zeros((self.N, problem.nr + problem.ns))
        self._moved, self._moved_model = np.zeros_like(qp.w), np.zeros_like(qp.model)
        self.box, self._idle_input = np.zeros((self.n, 2)), np.zeros(problem.nu)
        self._turn, self._limited_middle = np.zeros(self.nx), np.zeros(self.nx)

    def settings(self, p: Problem) -> list[tuple[Array, Array]]:
        """Return each array of numbers that is taken from a problem, with its values."""
        box = np.vstack([p.x_range, p.u_limits])
        scale = np.ptp(box, axis=1)
        forgets = (p.w_move == 0) & (p.u_max_change == inf)  # then u_prev says nothing
        limits = np.where(p.y_limits_repeat[:, None], p.y_bounds, np.nan)[: self.nx]
        return [
            (self.box, box / scale[:, None]),
            (self._idle_input, np.where(forgets, p.u_trim / scale[self.nx :], np.nan)),
            (self._turn, tau / scale[: self.nx]),
            (self._limited_middle, limits.mean(axis=1) / scale[: self.nx]),
        ]

    def outdate(self) -> None:
        """Have the next start make all the models anew."""
        self.outdated[0] = True
        self._forget_curvature()

    def start(self, warm: bool) -> None:
        """Reuse the last plan, moved on by a step if that is nearer, or else begin a new one.

        A reused plan keeps its linear models, and the first step carries it to the measured state.
        """
        qp, nx = self.qp, self.nx
        for angle in self._periodic:
            self._turn_towards(angle, qp.w[0, angle] if warm else 0.0)
        stayed, moved = 0.0, 0.0
        for i in range(nx):
            stayed = max(stayed, abs(self.measured[i] - qp.w[0, i]))
            moved = max(moved, abs(self.measured[i] - qp.w[1, i]))
        if not warm or min(stayed, moved) > WARM_DISTANCE:
            self._stand_still()
        elif moved < stayed:
            self._shift()
        self._renew_models()
        qp.w[0, nx:] = self.measured[nx:]
        for i in range(nx):
            qp.dw[0, i] = self.measured[i] - qp.w[0, i]
        self._update_residuals()

    def _turn_towards(self, i: int, near: float) -> None:
        """Add whole turns to a measured angle, to bring it between its limits or else `near`."""
        goal = self._limited_middle[i] if isfinite(self._limited_middle[i]) else near
        self.measured[i] += self._turn[i] * np.floor(
            (goal - self.measured[i]) / self._turn[i] + 0.5
        )

    def _stand_still(self) -> None:
        """Put every node at the measured state: a plan with defects, but one that cannot run away.

        A state beyond its range is not expected to stay there, and a model linearised there leads
        to poor local minima, so the later nodes are moved into the range.
        """
        qp, nx = self.qp, self.nx
        for angle in self._periodic:
            self._turn_towards(angle, (self.box[angle, 0] + self.box[angle, 1]) / 2)
        qp.w[0] = self.measured
        for i in range(self.n - nx):
            if isfinite(self._idle_input[i]):
                qp.w[0, nx + i] = self._idle_input[i]
        self._clip(qp.w[0], nx)
        qp.w[1] = qp.w[0]
        self._clip(qp.w[1], 0)
        for k in range(2, self.N + 1):
            qp.w[k] = qp.w[1]
        self._linearise(qp.w, qp.model, 0, min(2, self.N))
        for k in range(2, self.N):
            self._copy_model(k, 1)
        qp.μ[:] = 0.0
        self._forget_curvature()

    def _shift(self) -> None:
        """Drop the first stage, and take twice the one that moves least, models and all.

        The last stages are shaped by the end of the horizon, and so they stay last. With preview
        they are shaped by the time too, and it is the very last that is taken twice.
        """
        qp, twice, least = self.qp, self.N - 1, inf
        for k in range(self.N - 1, 0 if not self._previewed else self.N - 1, -1):
            motion = 0.0
            for i in range(self.n):
                motion += abs(qp.w[k + 1, i] - qp.w[k, i])
            if motion < least - TIE:
                twice, least = k, motion
        for k in range(twice):
            qp.w[k] = qp.w[k + 1]
            qp.μ[k] = qp.μ[k + 1]
            self._copy_model(k, k + 1)
        qp.w[twice, self.nx :] = qp.w[twice + 1, self.nx :]
        self._forget_curvature()

    def _copy_model(self, to: int, source: int) -> None:
        self.qp.model[to] = self.qp.model[source]
        for j in self._driving:
            self._linearised_for[to, j] = self._linearised_for[source, j]

    def _renew_models(self) -> None:
        """Linearise again from the first stage whose signals, or whose numbers, have changed."""
        first = 0 if self.outdated[0] else self.N
        for j in self._driving:
            for k in range(first):
                if self._linearised_for[k, j] != self.exogenous[k * self._previewed, j]:
                    first = min(first, k)
        if first < self.N:
            self.outdated[0] = False
            self._linearise(self.qp.w, self.qp.model, first, self.N)

    def simulate(self) -> None:
        """Replace the planned states by the plant's response to the planned inputs.

        With saturated inputs, the linear model of a plan with defects can diverge although the
        plant does not. Where the plant itself runs away, the state is held.
        """
        qp, nx = self.qp, self.nx
        qp.w[0], qp.dw[0], qp.μ[:] = self.measured, 0.0, 0.0
        for k in range(self.N):
            self._clip(qp.w[k + 1], nx)
            self._linearise(qp.w, qp.model, k, k + 1)
            qp.w[k + 1, :nx] = qp.model[k, :nx]
            for i in range(nx):
                if not abs(qp.model[k, i] - self.measured[i]) < TRUST_RADIUS:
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
        self._linearise(qp.w, qp.model, 0, self.N)
        self._update_residuals()

    def update_curvature(self, λ: Array) -> None:
        """Give the QP the second derivatives of the dynamics and the outputs.

        λ·∂F/∂(x, u) is differentiated numerically: exact second derivatives are slow to compile.
        """
        qp, e = self.qp, self.exogenous
        here, there = np.empty(self.n), np.empty(self.n)
        self.qp.is_curved[0] = True
        for i in range(len(self._bent)):
            self._moved[:] = qp.w
            for k in range(self.N + 1):
                self._moved[k, self._bent[i]] += DIFFERENCE_STEP
            self._linearise(self._moved, self._moved_model, 0, self.N)
            for k in range(self.N):
                self.stage.pull_back(qp.model[k], λ[k], here)
                self.stage.pull_back(self._moved_model[k], λ[k], there)
                for j in range(len(self._bent)):
                    second = (there[self._bent[j]] - here[self._bent[j]]) / DIFFERENCE_STEP
                    qp.curvature[k, i, j] = second if isfinite(second) else 0.0
        for k in range(self.N if qp.bend.shape[1] else 0):
            self.stage.curve(
                qp.coefficients[int(k == self.N - 1)], qp.w[k], qp.w[k + 1],
                e[k * self._previewed], e[(k + 1) * self._previewed], qp.μ[k], qp.bend[k],
            )  # fmt: skip
            for j in range(qp.bend.shape[1]):
                qp.bend[k, j] = qp.bend[k, j] if isfinite(qp.bend[k, j]) else 0.0

    def _forget_curvature(self) -> None:
        if self.qp.is_curved[0]:
            self.qp.is_curved[0] = False
            self.qp.curvature[:] = 0.0
            self.qp.bend[:] = 0.0

    def _clip(self, w: Array, first: int) -> None:
        """Bring a node's entries from `first` on into the states' ranges and the inputs' limits."""
        for i in range(first, self.n):
            w[i] = min(max(w[i], self.box[i, 0]), self.box[i, 1])

    def _linearise(self, w: Array, models: Array, first: int, end: int) -> None:
        """Write the models of the stages from `first` up to `end`."""
        for j in self._driving:
            for k in range(first, end):
                self._linearised_for[k, j] = self.exogenous[k * self._previewed, j]
        self.stage.integrator.linearise(
            self.qp.coefficients[0], w, self.exogenous, models, first, end
        )

    def _update_residuals(self) -> None:
        qp, e = self.qp, self.exogenous
        total = 0.0
        for k in range(self.N):
            self.stage.evaluate(
                qp.coefficients[0], qp.w[k], qp.w[k + 1], qp.model[k],
                e[k * self._previewed], e[(k + 1) * self._previewed],
                qp.d[k], qp.r[k], qp.c[k], qp.G[k],
            )  # fmt: skip
            for i in range(self.nx):
                total += abs(qp.d[k, i])
            for i in range(self.nx, self.nx + len(self.stage.structure.outputs)):
                total = total if isfinite(qp.r[k, i]) else inf
        self.defect[0] = total / self.N
