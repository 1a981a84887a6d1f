"""The MPC as a kernel: multiple-shooting SQP, warm started from its last plan.

Iterations use the Gauss-Newton Hessian while that converges quickly, and add the curvature of
the dynamics when it does not, as happens when the reference is out of reach.
"""

from math import inf, isfinite

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.limits import LIMIT_TOLERANCE, clip_command
from vdp_control.problem.problem import Problem
from vdp_control.solver.codes import FAILED, INFEASIBLE, OUT_OF_ITERATIONS, SOLVED
from vdp_control.solver.merit import Merit
from vdp_control.solver.qp import PENALTY, QP
from vdp_control.solver.stage import Stage
from vdp_control.solver.trajectory import TRUST_RADIUS, Trajectory

LEAST_DAMPING = 1e-12
"""Keeps the QP convex when an input has no effect on the cost. It does not move the optimum."""
MAX_DAMPINGS = 16
MAX_HALVINGS = 12
MAX_RESTARTS = 2
SLOW_CONTRACTION = 0.25
"""A step longer than this share of the last one calls for the curvature."""
PATIENCE = 20
"""A plan still unfinished after this many iterations of one call is not reused."""


class SQP:
    """The kernel of `MPC`. Its numbers are memory, so changing them compiles nothing.

    Attributes:
        unmet: (ny,) bool. After a step that is INFEASIBLE, the limits that cannot be met.
        scale: what a node's entries are divided by.
    """

    def __init__(self, problem: Problem, max_iterations: int, tolerance: float) -> None:
        self.layout, self.stage = problem.layout, Stage(problem)
        self.qp = QP(self.stage, problem.horizon)
        self.trajectory, self.merit = Trajectory(self.qp), Merit(self.qp)
        self.z, self.u = np.zeros(problem.nz), np.zeros(problem.nu)
        self._x, self._u_prev = self.layout.x.of(self.z), self.layout.u_prev.of(self.z)
        self.max_iterations, self.tolerance = np.array([max_iterations]), np.array([tolerance])
        self.iterations, self.unmet = np.zeros(1, np.int64), np.zeros(problem.ny, bool)
        self.scale, self._input_limits = np.zeros(self.stage.n), np.zeros((problem.nu, 3))
        self._warm = np.zeros(1, bool)
        self._origin = np.zeros_like(self.qp.w)  # of a line search
        for array, values in self.settings(problem):
            array[...] = values

    def settings(self, problem: Problem) -> list[tuple[Array, Array]]:
        """Return each array of numbers that is taken from a problem, with its values.

        The stage's structure must hold the problem.
        """
        numbers = self.stage.structure.numbers(problem)
        return [
            (self.qp.coefficients, self.stage.coefficients(problem)),
            (self.qp.stiffness, numbers.stiffness),
            (self.scale, np.r_[numbers.y_scale[: problem.nx], numbers.u_scale]),
            (self._input_limits, np.column_stack([problem.u_max_change, problem.u_limits])),
            *self.trajectory.settings(problem),
        ]

    def reset(self) -> None:
        self._warm[0] = False

    def step(self) -> int:
        """Solve for `z`, and leave in `u` a command that is finite and within its limits."""
        qp, trajectory, scale, nx = self.qp, self.trajectory, self.scale, self.stage.nx
        for i in range(nx):
            trajectory.measured[i] = self._x[i] / scale[i]
        for i in range(len(self.u)):
            trajectory.measured[nx + i] = self._u_prev[i] / scale[nx + i]
        for k in range(len(trajectory.exogenous)):
            for j in range(trajectory.exogenous.shape[1]):
                trajectory.exogenous[k, j] = self.z[self.layout.exogenous[k, j]]

        self.iterations[0] = 0
        trajectory.start(self._warm[0])
        code = self._iterate() if isfinite(trajectory.defect[0]) else FAILED
        exhausted = code == OUT_OF_ITERATIONS and self.iterations[0] >= PATIENCE
        self._warm[0] = code != FAILED and not exhausted

        for i in range(len(self.u)):
            u = qp.w[1, nx + i] + (qp.dw[1, nx + i] if code == SOLVED else 0.0)
            u = u * scale[nx + i] if code != FAILED else self._u_prev[i]
            change, low, high = self._input_limits[i]
            self.u[i] = clip_command(u, self._u_prev[i], change, low, high)
        return self._check_limits() if code == SOLVED else code

    def _iterate(self) -> int:
        """Improve the plan. The last, small step stays in dw, so the models stay true to w."""
        damping = self.qp.damping
        damping[0] = LEAST_DAMPING
        last, shortest, searched, restarts = inf, inf, False, 0
        while self.iterations[0] < self.max_iterations[0]:
            self.iterations[0] += 1
            size = self._find_step()
            if size > TRUST_RADIUS and restarts < MAX_RESTARTS:
                self.trajectory.simulate()
                damping[0] = LEAST_DAMPING
                last, shortest, searched, restarts = inf, inf, False, restarts + 1
                size = self._find_step()
            if size == inf:
                return FAILED
            contraction = 1.0 if last == inf else min(max(size / last, 0.1), 1.0)
            if size * contraction * (1 + 1e3 * damping[0]) < self.tolerance[0]:
                return SOLVED

            slow = size > SLOW_CONTRACTION * last and self.iterations[0] > 2
            trusted = size < shortest / 2  # steps that keep halving converge, whatever the merit
            if slow or not trusted:
                self.merit.update_costates()
            if not trusted:
                self.merit.update_penalties(searched)
                searched = True
            α = self._search_line(size, trusted)
            if α == 0:
                return FAILED
            if slow:
                self.trajectory.update_curvature(self.merit.λ)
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
        defect = self.trajectory.defect
        limit = defect[0] + min(size, 1.0) if trusted else self.merit.value()
        limit += 1e-12 * abs(limit)
        self._origin[:] = self.qp.w
        α = min(1.0, TRUST_RADIUS / size)
        for halvings in range(MAX_HALVINGS + 1):
            self.trajectory.move(self._origin, α)
            good = (defect[0] if trusted else self.merit.value()) <= limit
            if isfinite(defect[0]) and (good or halvings == MAX_HALVINGS):
                return α
            α /= 2
        return 0.0

    def _check_limits(self) -> int:
        """Mark the hard limits that the solved plan breaks, and return its code."""
        qp, entry = self.qp, self.stage.structure.row_entry
        code = SOLVED
        self.unmet[:] = False
        for j in range(qp.rows):
            if qp.penalty[j] == PENALTY:
                for k in range(qp.N):
                    if qp.μ[k, j] >= PENALTY and qp.c_new[k, j] > LIMIT_TOLERANCE:
                        self.unmet[entry[j]] = True
                        code = INFEASIBLE
        return code
