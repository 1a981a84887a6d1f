"""The model predictive controller."""

from collections.abc import Callable
from functools import cached_property
from itertools import compress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vdp_control.arrays import Array
from vdp_control.control.controller import OUTCOMES, KernelController, Outcome, Status, check_rows
from vdp_control.errors import InputError
from vdp_control.native.program import Program
from vdp_control.problem.loading import load_problem
from vdp_control.problem.problem import Problem
from vdp_control.solver import codes, sqp

MAX_ITERATIONS = 200
TOLERANCE = 1e-6


class Plan(NamedTuple):
    """What the MPC expects over its horizon of N steps."""

    x: Array
    """(N + 1, nx), starting with the state that it was given."""
    u: Array
    """(N, nu), starting with its command."""


class MPC(KernelController):
    """The problem's MPC: `u = mpc(x, ref, u_prev[, signals])`, then `mpc.status` and `mpc.plan`.

    Args:
        problem: The plant, cost and limits.
        max_iterations: Bounds the work of a call. With 1, each call improves the last call's plan
            by one iteration, which is known as real-time iteration.
        tolerance: A solve ends when no planned state or input moves by this share of its range.
    """

    kernel: sqp.SQP
    explained = (codes.INFEASIBLE,)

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

    @property
    def plan(self) -> Plan | None:
        """The plan of the last call, or None if there was none or it failed."""
        return last_plan(self, self.kernel)

    def tune(self, **changes: Any) -> None:
        """Change weights, limits or parameters, given as to `load_problem`, and keep the plan.

        This compiles nothing, unless it adds a limit, a rate, or a weight on a move or an output,
        where the problem had none. A mistake raises InputError and changes nothing.
        """
        problem = load_problem(self.problem, **changes)
        try:
            self.problem.check_fits(problem)
        except InputError as error:
            raise InputError(
                "tune cannot change the step, the names or the rows of preview, as a new horizon "
                "would: make a new MPC"
            ) from error
        if change := self.prepare_tuning(problem):
            change()
        else:
            self.__dict__.pop("_batch", None)
            settings = int(self.kernel.max_iterations[0]), float(self.kernel.tolerance[0])
            super().__init__(problem, mpc_kernel(problem, *settings))

    def prepare_tuning(self, problem: Problem) -> Callable[[], None] | None:
        """Do the work of changing to a problem, and return the quick call that makes the change.

        Another thread can go on calling the MPC meanwhile. Return None if it would have to compile.
        """
        kernel, view = self.kernel, self.program.view
        if not kernel.stage.structure.holds(problem):
            return None
        settings = [(array, view(array), values) for array, values in kernel.settings(problem)]
        scale, plan = view(kernel.scale), [view(kernel.qp.w), view(kernel.qp.dw)]
        outdated = view(kernel.trajectory.outdated)

        def change() -> None:
            before = scale.copy()
            for array, live, values in settings:
                array[...] = live[...] = values
            for nodes in plan:
                nodes *= before / scale
            outdated[0], self.problem = True, problem
            self.__dict__.pop("_batch", None)

        return change

    def explain(self, code: int) -> Status:
        return Status(
            OUTCOMES[code], unmet_limits(self.problem, self.program.view(self.kernel.unmet))
        )

    def solve_batch(self, z: ArrayLike) -> tuple[Array, Array]:
        """Solve for each row of z, shape (n, nz), cold and on all cores.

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
                outcome = kernel.step()
                ok[k] = outcome == codes.SOLVED or outcome == codes.INFEASIBLE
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


def last_plan(controller: KernelController, solver: sqp.SQP) -> Plan | None:
    """Return the plan of the solver within a controller, if that gave the last command."""
    problem, view, outcome = controller.problem, controller.program.view, controller.status.outcome
    if outcome not in (Outcome.SOLVED, Outcome.INFEASIBLE, Outcome.OUT_OF_ITERATIONS):
        return None
    nodes = view(solver.qp.w).copy()
    if outcome is not Outcome.OUT_OF_ITERATIONS:  # the last, small step is still pending
        nodes += view(solver.qp.dw)
    x, u = np.hsplit(nodes * view(solver.scale), [problem.nx])
    state = problem.layout.x.of(view(solver.z))
    x += state - x[0]  # the whole turns that the solver took out of an angle
    x[0], u[1] = state, view(solver.u)
    return Plan(x, np.clip(u[1:], *problem.u_limits.T))


def unmet_limits(problem: Problem, unmet: Array) -> tuple[str, ...]:
    """Name the states and outputs that the solver's `unmet` marks."""
    return tuple(compress(problem.y_names, unmet))
