"""The model predictive controller."""

from functools import cached_property
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from vdp_control.arrays import Array
from vdp_control.control.controller import KernelController, Outcome, Status, check_rows
from vdp_control.errors import InputError
from vdp_control.native.program import Program
from vdp_control.problem.problem import Problem
from vdp_control.solver import sqp

MAX_ITERATIONS = 200
TOLERANCE = 1e-6

_OUTCOMES = {
    sqp.SOLVED: Outcome.SOLVED,
    sqp.INFEASIBLE: Outcome.INFEASIBLE,
    sqp.OUT_OF_ITERATIONS: Outcome.OUT_OF_ITERATIONS,
    sqp.FAILED: Outcome.FAILED,
}


class MPC(KernelController):
    """The problem's MPC: `u = mpc(x, ref, u_prev)`, then `mpc.status`.

    Args:
        problem: The plant, cost and limits.
        max_iterations: Bounds the work of a call. With 1, each call improves the last call's plan
            by one iteration, which is known as real-time iteration.
        tolerance: A solve ends when no planned state or input moves by this share of its range.
    """

    kernel: sqp.SQP

    def __init__(
        self,
        problem: Problem,
        *,
        max_iterations: int = MAX_ITERATIONS,
        tolerance: float = TOLERANCE,
    ) -> None:
        super().__init__(problem, mpc_kernel(problem, max_iterations, tolerance))

    @property
    def iterations(self) -> int:
        """How many iterations the last call took."""
        return int(self.program.view(self.kernel.iterations)[0])

    def describe(self, code: int) -> Status:
        return describe_solve(self.problem, code)

    def solve_batch(self, z: ArrayLike) -> tuple[Array, Array]:
        """Solve for each row of z = (x, ref, u_prev), shape (n, nz), cold and on all cores.

        Returns:
            The commands, shape (n, nu), and for each whether its status is `ok`, shape (n,).
            A row's result depends on no other row.
        """
        z = check_rows(self.problem, z)
        u, ok = np.empty((len(z), self.problem.nu)), np.empty(len(z), bool)
        self._batch.map_rows(z, u, ok)
        return u, ok

    @cached_property
    def _batch(self) -> Program:
        kernel, p = self.kernel, self.problem

        def solve_rows(z: Array, u: Array, ok: Array) -> None:
            for k in range(len(z)):
                kernel.z[:] = z[k]
                kernel.reset()
                outcome = kernel.step() % 4
                ok[k] = outcome == sqp.SOLVED or outcome == sqp.INFEASIBLE
                u[k] = kernel.u

        return Program(solve_rows, np.empty((0, p.nz)), np.empty((0, p.nu)), np.empty(0, bool))


def mpc_kernel(
    problem: Problem, max_iterations: int = MAX_ITERATIONS, tolerance: float = TOLERANCE
) -> sqp.SQP:
    """Check the settings and return the solver, not yet compiled."""
    if not isinstance(problem, Problem):
        raise InputError(f"expected a Problem, as load_problem returns, not {problem!r}")
    if not (isinstance(max_iterations, Integral) and 1 <= max_iterations <= 10**6):
        raise InputError(f"max_iterations must be from 1 to 1000000, not {max_iterations!r}")
    if not 0 < tolerance < 1:
        raise InputError(f"tolerance must lie between 0 and 1, not {tolerance!r}")
    return sqp.SQP(problem, max_iterations, tolerance)


def describe_solve(problem: Problem, code: int) -> Status:
    """Translate the code of the solver's step."""
    states, outcome = divmod(code, 4)
    limits = tuple(name for i, name in enumerate(problem.state_names) if states >> i & 1)
    return Status(_OUTCOMES[outcome], limits)
