"""The kernel of the MPC: from a controller's input to its command."""

from math import isfinite

import numpy as np

from vdp_control.arrays import Array, constant
from vdp_control.problem.limits import LIMIT_TOLERANCE, clip_command
from vdp_control.problem.problem import Problem
from vdp_control.solver.codes import FAILED, INFEASIBLE, OUT_OF_ITERATIONS, SOLVED
from vdp_control.solver.incumbent import Incumbent
from vdp_control.solver.iteration import Iteration
from vdp_control.solver.qp import PENALTY, QP
from vdp_control.solver.restarts import Restarts
from vdp_control.solver.stage import Stage
from vdp_control.solver.trajectory import Trajectory

PATIENCE = 20
"""A plan still unfinished after this many iterations of one call is not reused."""
FURTHEST = 100.0
"""In ranges: a reference that is further from the present value counts as this far."""


class SQP:
    """The kernel of `MPC`. Its numbers are memory, so changing them compiles nothing.

    Attributes:
        unmet: (ny,) bool. After a step that is INFEASIBLE, the limits that cannot be met.
        scale: what a node's entries are divided by.
    """

    def __init__(self, problem: Problem, max_iterations: int, tolerance: float) -> None:
        self.layout, self.stage = problem.layout, Stage(problem)
        self.qp = QP(self.stage, problem.horizon)
        self.trajectory = Trajectory(self.qp)
        self.iteration = Iteration(self.qp, self.trajectory, tolerance)
        self.restarts, self.incumbent = Restarts(self.iteration), Incumbent(self.iteration)
        self.z, self.u = np.zeros(problem.nz), np.zeros(problem.nu)
        self._x, self._u_prev = self.layout.x.of(self.z), self.layout.u_prev.of(self.z)
        self.max_iterations, self.tolerance = np.array([max_iterations]), self.iteration.tolerance
        self.iterations, self.unmet = self.iteration.count, np.zeros(problem.ny, bool)
        self.scale, self._input_limits = np.zeros(self.stage.n), np.zeros((problem.nu, 3))
        self._warm = np.zeros(1, bool)
        self._unwrapped = constant(np.flatnonzero(~problem.y_angle[problem.r_index]), np.int64)
        self._present, self._widths = np.zeros(problem.nr), np.zeros(problem.nr)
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
            (
                self._widths,
                np.maximum(np.ptp(problem.r_range, 1), numbers.y_scale[problem.r_index]),
            ),
            *self.trajectory.settings(problem),
        ]

    def reset(self) -> None:
        self._warm[0] = False
        self.restarts.reset()
        self.incumbent.reset()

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

        self._rank_limits_first()

        iteration = self.iteration
        iteration.count[0], iteration.limit[0] = 0, self.max_iterations[0]
        if trajectory.outdated[0] or not self._warm[0] or self.stage.problem.ns:
            iteration.can_reuse[0] = False
        trajectory.start(self._warm[0])
        code = FAILED
        if isfinite(trajectory.defect[0]):
            code = self.restarts.improve(iteration.run(), self.max_iterations[0], self._warm[0])
        exhausted = code == OUT_OF_ITERATIONS and self.iterations[0] >= PATIENCE
        self._warm[0] = code != FAILED and not exhausted
        if exhausted:
            self.incumbent.challenge()
        if code != FAILED:
            self.incumbent.remember()

        for i in range(len(self.u)):
            u = qp.w[1, nx + i] + (qp.dw[1, nx + i] if code == SOLVED else 0.0)
            u = u * scale[nx + i] if code != FAILED else self._u_prev[i]
            change, low, high = self._input_limits[i]
            self.u[i] = clip_command(u, self._u_prev[i], change, low, high)
        return self._check_limits() if code == SOLVED else code

    def _rank_limits_first(self) -> None:
        """Raise the penalty of the hard limits with the distance of the furthest reference."""
        qp, exogenous, distance = self.qp, self.trajectory.exogenous, 1.0
        self.stage.referenced(
            qp.coefficients[0], self.trajectory.measured, exogenous[0], self._present
        )
        for n in range(len(self._unwrapped)):
            j = self._unwrapped[n]
            present, width = self._present[j], self._widths[j]
            for k in range(len(exogenous)):
                if abs(exogenous[k, j] - present) > width:
                    offset = min(max((exogenous[k, j] - present) / width, -FURTHEST), FURTHEST)
                    if abs(offset) == FURTHEST:
                        exogenous[k, j] = present + offset * width
                    distance = max(distance, abs(offset))
        for row in range(qp.rows):
            if qp.is_elastic[row]:
                qp.penalty[row] = PENALTY * distance

    def _check_limits(self) -> int:
        """Mark the hard limits that the solved plan breaks, and return its code."""
        qp, entry = self.qp, self.stage.structure.row_entry
        code = SOLVED
        self.unmet[:] = False
        for j in range(qp.rows):
            if qp.is_elastic[j]:
                for k in range(qp.N):
                    if qp.μ[k, j] >= qp.penalty[j] and qp.c_new[k, j] > LIMIT_TOLERANCE:
                        self.unmet[entry[j]] = True
                        code = INFEASIBLE
        return code
