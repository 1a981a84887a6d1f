"""The MPC as a kernel: multiple-shooting SQP, warm started from its last plan.

Iterations use the Gauss-Newton Hessian while that converges quickly, and add the curvature of
the dynamics when it does not, as happens when the reference is out of reach.
"""

from math import inf, isfinite

import numpy as np

from vdp_control.problem.problem import Problem
from vdp_control.solver.merit import Merit
from vdp_control.solver.plan import WILD, Plan
from vdp_control.solver.qp import PRICE, QP
from vdp_control.solver.stage import Stage

SOLVED, OUT_OF_ITERATIONS, FAILED, INFEASIBLE = range(4)
"""The code of a step is one of these, plus 4·2^i for each state i whose limits cannot be met."""

LEAST_DAMPING = 1e-12
"""Keeps the QP convex when an input has no effect on the cost. It does not move the optimum."""
MAX_DAMPINGS = 16
MAX_HALVINGS = 12
MAX_RESTARTS = 2
SLOW = 0.25
"""A step longer than this share of the last one calls for the curvature."""
PATIENCE = 20
"""A plan still unfinished after this many iterations of one call is not reused."""
VIOLATION = 1e-7
"""Of a state's range: less does not count as breaking its limit."""


class SQP:
    """The kernel of `MPC`. Its settings are memory, so changing them compiles nothing."""

    def __init__(self, problem: Problem, max_iterations: int, tolerance: float) -> None:
        self.problem, self.stage = problem, Stage(problem)
        self.qp = QP(self.stage, problem.horizon)
        self.plan, self.merit = Plan(self.qp), Merit(self.qp)
        self.z, self.u = np.zeros(problem.nz), np.zeros(problem.nu)
        self.max_iterations, self.tolerance = np.array([max_iterations]), np.array([tolerance])
        self.iterations = np.zeros(1, np.int64)
        self._warm = np.zeros(1, bool)
        self._origin = np.zeros_like(self.qp.w)  # of a line search

    def reset(self) -> None:
        self._warm[0] = False

    def step(self) -> int:
        """Solve for `z`, and leave in `u` a command that is finite and within its limits."""
        p, qp, scale, nx = self.problem, self.qp, self.stage.scale, self.stage.nx
        u_prev = self.z[nx + p.nr :]
        for i in range(nx):
            self.plan.measured[i] = self.z[i] / scale[i]
        for i in range(p.nu):
            self.plan.measured[nx + i] = u_prev[i] / scale[nx + i]
        for i in range(p.nr):
            j = p.r_index[i]
            qp.goal[0, nx + j] = qp.goal[1, nx + j] = self.z[nx + i] / scale[j]

        self.iterations[0] = 0
        self.plan.start(self._warm[0])
        code = self._iterate() if isfinite(self.plan.defect[0]) else FAILED
        exhausted = code == OUT_OF_ITERATIONS and self.iterations[0] >= PATIENCE
        self._warm[0] = code != FAILED and not exhausted

        for i in range(p.nu):
            u = qp.w[1, nx + i] + (qp.dw[1, nx + i] if code == SOLVED else 0.0)
            u = u * scale[nx + i] if code != FAILED else u_prev[i]
            u = min(max(u, u_prev[i] - p.u_max_change[i]), u_prev[i] + p.u_max_change[i])
            self.u[i] = min(max(u, p.u_limits[i, 0]), p.u_limits[i, 1])
        return self._violated_limits() if code == SOLVED else code

    def _iterate(self) -> int:
        """Improve the plan. The last, small step stays in dw, so the models stay true to w."""
        damping = self.qp.damping
        damping[0] = LEAST_DAMPING
        last, shortest, searched, restarts = inf, inf, False, 0
        while self.iterations[0] < self.max_iterations[0]:
            self.iterations[0] += 1
            size = self._find_step()
            if size > WILD and restarts < MAX_RESTARTS:
                self.plan.simulate()
                damping[0] = LEAST_DAMPING
                last, shortest, searched, restarts = inf, inf, False, restarts + 1
                size = self._find_step()
            if size == inf:
                return FAILED
            contraction = 1.0 if last == inf else min(max(size / last, 0.1), 1.0)
            if size * contraction * (1 + 1e3 * damping[0]) < self.tolerance[0]:
                return SOLVED

            slow = size > SLOW * last and self.iterations[0] > 2
            trusted = size < shortest / 2  # steps that keep halving converge, whatever the merit
            if slow or not trusted:
                self.merit.update_costates()
            if not trusted:
                self.merit.update_prices(searched)
                searched = True
            α = self._search_line(size, trusted)
            if α == 0:
                return FAILED
            if slow:
                self.plan.update_curvature(self.merit.λ)
            eased = damping[0] / 10 if α > 0.3 else max(damping[0] * 3, 1e-4)
            damping[0] = eased if eased > 1e-7 else LEAST_DAMPING
            last, shortest = size, min(shortest, size)
        return OUT_OF_ITERATIONS

    def _find_step(self) -> float:
        """Solve the QP, damping it until it is convex. Return the size of the step, or inf."""
        qp = self.qp
        for _ in range(MAX_DAMPINGS):
            if qp.solve():
                size = 0.0
                for k in range(qp.N + 1):
                    for i in range(self.stage.n):
                        size = max(size, abs(qp.dw[k, i])) if isfinite(qp.dw[k, i]) else inf
                return size
            qp.damping[0] = max(8 * qp.damping[0], 1e-5)
        return inf

    def _search_line(self, size: float, trusted: bool) -> float:
        """Move the plan along the step. Return the share taken, or 0 if none is finite."""
        defect = self.plan.defect
        limit = defect[0] + min(size, 1.0) if trusted else self.merit.value()
        limit += 1e-12 * abs(limit)
        self._origin[:] = self.qp.w
        α = min(1.0, WILD / size)
        for halvings in range(MAX_HALVINGS + 1):
            self.plan.move(self._origin, α)
            good = (defect[0] if trusted else self.merit.value()) <= limit
            if isfinite(defect[0]) and (good or halvings == MAX_HALVINGS):
                return α
            α /= 2
        return 0.0

    def _violated_limits(self) -> int:
        qp, row_state = self.qp, self.stage.row_state
        states = 0
        for j in range(qp.rows):
            if row_state[j] >= 0:
                for k in range(qp.N):
                    if qp.μ[k, j] >= PRICE and qp.c_new[k, j] > VIOLATION:
                        states |= 1 << row_state[j]
        return INFEASIBLE + 4 * states if states else SOLVED
