"""The plant's equations as kernels."""

from collections.abc import Callable, Sequence

import casadi as ca

from vdp_control.arrays import Array
from vdp_control.native.symbolic import SYMBOLIC_FUNCTIONS, trace
from vdp_control.problem.discretisation import rk4
from vdp_control.problem.problem import Problem


def slope(problem: Problem, x: ca.SX, u: ca.SX, varied: Sequence[str] = ()) -> ca.SX:
    """Return x' as a symbolic column. The values of the `varied` parameters follow the inputs."""
    parameters = {name: u[problem.nu + i] for i, name in enumerate(varied)}
    return ca.SX(ca.vertcat(*problem.derivative(x, u, SYMBOLIC_FUNCTIONS, parameters)))


def step_kernel(
    problem: Problem, *, varied: Sequence[str] = ()
) -> Callable[[Array, Array, Array], None]:
    """Return the kernel `advance(x, u, x_next)`: one command step. `x_next` may be `x`.

    To vary parameters without compiling again, name them in `varied` and append their values to u.
    """
    substeps, h = problem.substeps, problem.step / problem.substeps
    substep = trace(
        lambda x, u: rk4(lambda x: slope(problem, x, u, varied), x, h),
        problem.nx,
        problem.nu + len(varied),
    )

    def advance(x: Array, u: Array, x_next: Array) -> None:
        substep(x, u, x_next)
        for _ in range(1, substeps):
            substep(x_next, u, x_next)

    return advance
