"""The MPC as a kernel: multiple-shooting SQP, warm started from its last plan.

Iterations use the Gauss-Newton Hessian while that converges quickly, and add the curvature of
the dynamics when it does not, as happens when the reference is out of reach.
"""

from math import inf, isfinite

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.solver.qp import PRICE, QP
from vdp_control.control.solver.stage import Stage
from vdp_control.problem.problem import Problem

SOLVED, OUT_OF_ITERATIONS, FAILED, INFEASIBLE = range(4)
"""The code of a step is one of these, plus 4·2^i for each state i whose limits cannot be met."""

LEAST_DAMPING = 1e-12
"""Keeps the QP convex when an input has no effect on the cost. It does not move the optimum."""
MAX_DAMPINGS = 16
MAX_HALVINGS = 12
MAX_RESTARTS = 2
SLOW = 0.25
"""A step longer than this share of the last one calls for the curvature."""
NEAR = 0.25
"""The last plan is reused from a state this near to it, as a share of the state's range."""
PATIENCE = 20
"""A plan still unfinished after this many iterations of one step is not reused."""
WILD = 5.0
"""A step of this many ranges is not believed."""
DIFFERENCE = 1e-6
VIOLATION = 1e-7


class SQP:
    """The kernel of `MPC`. Its settings are memory, so changing them compiles nothing."""

    def __init__(self, problem: Problem, max_iterations: int, tolerance: float) -> None:
        stage = self.stage = Stage(problem)
        qp = self.qp = QP(stage, problem.horizon)
        self.problem = problem
        N, nx = self.N, self.nx = problem.horizon, problem.nx
        self.scale, self.row_state = stage.scale.copy(), stage.row_state.copy()
        self.scale.flags.writeable = self.row_state.flags.writeable = False
        qp.goal[:, :nx] = stage.track, stage.terminal

        self.z, self.u = np.zeros(problem.nz), np.zeros(problem.nu)
        self.max_iterations, self.tolerance = np.array([max_iterations]), np.array([tolerance])
        self.iterations = np.zeros(1, np.int64)

        self._bound = stage.bound.copy()
        self._first = np.zeros(stage.n)  # the measured node
        self._warm, self._curved = np.zeros(1, bool), np.zeros(1, bool)
        self._base = np.zeros_like(qp.w)  # the plan that a line search starts from
        self._nudged_model = np.zeros_like(qp.model)
        self._defect = np.zeros(1)  # of the mean stage
        self._λ = np.zeros((N, nx))
        self._defect_price, self._row_price = np.zeros((N, nx)), np.zeros_like(qp.c)

    def reset(self) -> None:
        self._warm[0] = False

    def step(self) -> int:
        """Solve for `z`, and leave in `u` a command that is finite and within its limits."""
        p, qp, nx = self.problem, self.qp, self.nx
        for i in range(nx):
            self._first[i] = self.z[i] / self.scale[i]
        for i in range(p.nr):
            j = p.r_index[i]
            qp.goal[0, nx + j] = qp.goal[1, nx + j] = self.z[nx + i] / self.scale[j]
        for i in range(p.nu):
            self._first[nx + i] = self.z[nx + p.nr + i] / self.scale[nx + i]

        code = self._iterate() if self._start() else FAILED
        exhausted = code == OUT_OF_ITERATIONS and self.iterations[0] >= PATIENCE
        self._warm[0] = code != FAILED and not exhausted

        for i in range(p.nu):
            u_prev = self.z[nx + p.nr + i]
            u = (qp.w[1, nx + i] + qp.dw[1, nx + i]) * self.scale[nx + i]
            u = u if code != FAILED and isfinite(u) else u_prev
            u = min(max(u, u_prev - p.u_max_change[i]), u_prev + p.u_max_change[i])
            self.u[i] = self._within_limits(u, i)
        return self._violated_limits() if code == SOLVED else code

    def _within_limits(self, u: float, i: int) -> float:
        return float(min(max(u, self.problem.u_limits[i, 0]), self.problem.u_limits[i, 1]))

    def _start(self) -> bool:
        """Choose the first plan: the last one, moved on a step if that is nearer, or a new one."""
        p, qp, N, nx = self.problem, self.qp, self.N, self.nx
        self.iterations[0] = 0
        stayed, moved = 0.0, 0.0
        for i in range(nx):
            stayed = max(stayed, abs(self._first[i] - qp.w[0, i]))
            moved = max(moved, abs(self._first[i] - qp.w[1, i]))
        if not self._warm[0] or min(stayed, moved) > NEAR:
            for k in range(N + 1):
                qp.w[k, :nx] = self._first[:nx]
                for i in range(p.nu):
                    remembered = p.w_move[i] > 0 or p.u_max_change[i] < inf
                    u = self.z[nx + p.nr + i] if remembered else p.u_trim[i]
                    qp.w[k, nx + i] = self._within_limits(u, i) / self.scale[nx + i]
            self._linearise(qp.w[:2], qp.model[:1])
            for k in range(N):
                qp.model[k], qp.μ[k] = qp.model[0], 0.0
            self._forget_curvature()
        elif moved < stayed:
            for k in range(N - 1):
                qp.w[k], qp.model[k], qp.μ[k] = qp.w[k + 1], qp.model[k + 1], qp.μ[k + 1]
            qp.w[N - 1] = qp.w[N]
            self._linearise(qp.w[N - 1 :], qp.model[N - 1 :])
            self._forget_curvature()
        qp.w[0, nx:] = self._first[nx:]
        for i in range(nx):
            qp.dw[0, i] = self._first[i] - qp.w[0, i]
        return isfinite(self._update_residuals())

    def _iterate(self) -> int:
        qp = self.qp
        qp.damping[0] = LEAST_DAMPING
        last, shortest, searched, restarts = inf, inf, False, 0
        while self.iterations[0] < self.max_iterations[0]:
            self.iterations[0] += 1
            size = self._find_step()
            if size > WILD and restarts < MAX_RESTARTS:
                self._simulate()
                last, shortest, searched, restarts = inf, inf, False, restarts + 1
                size = self._find_step()
            if size == inf:
                return FAILED
            contraction = 1.0 if last == inf else min(max(size / last, 0.1), 1.0)
            if size * contraction * (1 + 1e3 * qp.damping[0]) < self.tolerance[0]:
                return SOLVED

            slow = size > SLOW * last and self.iterations[0] > 2
            trusted = size < shortest / 2  # steps that keep halving converge, whatever the merit
            if slow or not trusted:
                self._update_costates()
            if not trusted:
                self._update_prices(searched)
                searched = True
            α = self._advance(size, trusted)
            if α == 0:
                return FAILED
            if slow:
                self._update_curvature()
            damping = qp.damping[0] / 10 if α > 0.3 else max(qp.damping[0] * 3, 1e-4)
            qp.damping[0] = damping if damping > 1e-7 else LEAST_DAMPING
            last, shortest = size, min(shortest, size)
        qp.dw[1] = 0.0  # already taken
        return OUT_OF_ITERATIONS

    def _find_step(self) -> float:
        """Solve the QP, damping it until it is convex. Return the size of the step, or inf."""
        qp = self.qp
        for _ in range(MAX_DAMPINGS):
            if qp.solve():
                size = 0.0
                for k in range(self.N + 1):
                    for i in range(self.stage.n):
                        size = max(size, abs(qp.dw[k, i]))
                return size if isfinite(qp.dw[self.N, 0]) else inf
            qp.damping[0] = max(8 * qp.damping[0], 1e-5)
        return inf

    def _simulate(self) -> None:
        """Replace the planned states by the plant's response to the planned inputs.

        A plan with gaps suits unstable plants, but where the inputs saturate its linear model can
        diverge although the plant does not. Where the plant itself runs away, the state is held.
        """
        qp, nx = self.qp, self.nx
        qp.w[0], qp.dw[0], qp.μ[:], qp.damping[0] = self._first, 0.0, 0.0, LEAST_DAMPING
        for k in range(self.N):
            for i in range(self.problem.nu):
                u = qp.w[k + 1, nx + i] * self.scale[nx + i]
                qp.w[k + 1, nx + i] = self._within_limits(u, i) / self.scale[nx + i]
            self._linearise(qp.w[k : k + 2], qp.model[k : k + 1])
            tame = True
            for i in range(nx):
                tame = tame and abs(qp.model[k, i] - self._first[i]) < WILD
            if tame:
                qp.w[k + 1, :nx] = qp.model[k, :nx]
            else:
                qp.w[k + 1, :nx] = qp.w[k, :nx]
        self._forget_curvature()
        self._update_residuals()

    def _advance(self, size: float, trusted: bool) -> float:
        """Move the plan along the step and linearise it there. Return the share taken."""
        qp, nx = self.qp, self.nx
        merit = 0.0 if trusted else self._merit()
        defect = self._defect[0]
        self._base[:] = qp.w
        qp.w[0, :nx] = self._first[:nx]
        qp.dw[0] = 0.0
        α = min(1.0, WILD / size)
        for halvings in range(MAX_HALVINGS):
            for k in range(1, self.N + 1):
                for i in range(self.stage.n):
                    qp.w[k, i] = self._base[k, i] + α * qp.dw[k, i]
            self._linearise(qp.w, qp.model)
            new_defect = self._update_residuals()
            if isfinite(new_defect):
                if halvings == MAX_HALVINGS - 1:
                    return α
                if new_defect <= defect + min(size, 1.0) if trusted else self._merit() <= merit * (1 + 1e-12):
                    return α
            α /= 2
        return 0.0

    def _linearise(self, w: Array, models: Array) -> None:
        """Linearise the stages between consecutive nodes: in step, so that they overlap in the CPU."""
        for k in range(len(models)):
            self.stage.begin(w[k, : self.nx], models[k])
        for _ in range(self.problem.substeps):
            for k in range(len(models)):
                self.stage.substep(models[k], w[k + 1, self.nx :], models[k])

    def _update_residuals(self) -> float:
        """Compute the defects and limit rows, and return the mean defect of a stage."""
        qp = self.qp
        total = 0.0
        for k in range(self.N):
            self.stage.residuals(qp.w[k], qp.w[k + 1], qp.model[k], self._bound, qp.d[k], qp.c[k])
            for i in range(self.nx):
                total += abs(qp.d[k, i])
        self._defect[0] = total / self.N
        return total / self.N

    def _update_costates(self) -> None:
        qp = self.qp
        for k in range(self.N):
            goal = qp.goal[int(k == self.N - 1)]
            self.stage.costate(qp.V[k + 1], qp.w[k + 1], qp.dw[k + 1], goal, qp.μ[k], self._λ[k])

    def _update_prices(self, remember: bool) -> None:
        """Price each residual above its multiplier, so that the step lowers the merit."""
        for k in range(self.N):
            for i in range(self.nx):
                old = self._defect_price[k, i] if remember else 0.0
                new = 1.5 * abs(self._λ[k, i])
                self._defect_price[k, i] = max(new, (old + new) / 2)
            for j in range(self.qp.rows):
                old = self._row_price[k, j] if remember else 0.0
                new = min(1.5 * self.qp.μ[k, j], self.qp.price[j])
                self._row_price[k, j] = max(new, (old + new) / 2)

    def _merit(self) -> float:
        qp = self.qp
        merit, cost = 0.0, np.empty(1)
        for k in range(self.N):
            self.stage.cost(qp.w[k], qp.w[k + 1], qp.goal[int(k == self.N - 1)], cost)
            merit += cost[0]
            for i in range(self.nx):
                merit += self._defect_price[k, i] * abs(qp.d[k, i])
            for j in range(qp.rows):
                merit += self._row_price[k, j] * max(qp.c[k, j], 0.0)
        return merit

    def _update_curvature(self) -> None:
        """Differentiate λ·∂F/∂(x, u) numerically: second derivatives would take long to compile."""
        qp, n = self.qp, self.stage.n
        nudged, here, there = self._base, np.empty(n), np.empty(n)
        self._curved[0] = True
        for i in range(n):
            nudged[:] = qp.w
            for k in range(self.N + 1):
                nudged[k, i] += DIFFERENCE
            self._linearise(nudged, self._nudged_model)
            for k in range(self.N):
                self.stage.pull_back(qp.model[k], self._λ[k], here)
                self.stage.pull_back(self._nudged_model[k], self._λ[k], there)
                for j in range(n):
                    second = (there[j] - here[j]) / DIFFERENCE
                    qp.curvature[k, i, j] = second if isfinite(second) else 0.0

    def _forget_curvature(self) -> None:
        if self._curved[0]:
            self._curved[0] = False
            self.qp.curvature[:] = 0.0

    def _violated_limits(self) -> int:
        states = 0
        for j in range(self.qp.rows):
            if self.row_state[j] >= 0:
                for k in range(self.N):
                    if self.qp.μ[k, j] >= PRICE and self.qp.c_new[k, j] > VIOLATION:
                        states |= 1 << self.row_state[j]
        return INFEASIBLE + 4 * states if states else SOLVED
