"""The plant's equations as kernels."""

from collections.abc import Callable, Sequence

import casadi as ca

from vdp_control.arrays import Array
from vdp_control.native.symbolic import Traced, trace
from vdp_control.problem.maths import Maths
from vdp_control.problem.problem import Problem


def step_kernel(
    problem: Problem, *, varied: Sequence[str] = ()
) -> Callable[[Array, Array, Array], None]:
    """Return the kernel `advance(x, held, x_next)`: one command step. `x_next` may be `x`.

    `held` is the command, then the signals, then the values of the parameters that are named in
    `varied`, which can so change without compiling again.
    """
    substeps, nu, ns = problem.substeps, problem.nu, problem.ns

    def equations(x: ca.SX, held: ca.SX) -> ca.SX:
        u, s, values = ca.vertsplit(held, [0, nu, nu + ns, held.numel()])
        given = dict(zip(varied, ca.vertsplit(values), strict=False))
        parameters = ca.vertcat(*(problem.parameters | given).values())
        maths = Maths.with_parameters(problem, parameters)
        return maths.substep(x, u, s, problem.step / substeps)

    substep = trace(equations, problem.nx, nu + ns + len(varied))

    def advance(x: Array, held: Array, x_next: Array) -> None:
        substep(x, held, x_next)
        for _ in range(1, substeps):
            substep(x_next, held, x_next)

    return advance


def violation_kernel(problem: Problem) -> Traced:
    """Return the kernel `violation(x, held, x_next, s_next, out)`, with `held` as above.

    It writes to `out`, (ny,), the `Maths.violation` for which the command of a step answers.
    """
    maths, nu, ns = Maths(problem), problem.nu, problem.ns

    def violation(x: ca.SX, held: ca.SX, x_next: ca.SX, s_next: ca.SX) -> ca.SX:
        u, s = ca.vertsplit(held, [0, nu, nu + ns])
        return maths.violation(maths.outputs_of_step(x, u, s, x_next, s_next))

    return trace(violation, problem.nx, nu + ns, problem.nx, ns)
