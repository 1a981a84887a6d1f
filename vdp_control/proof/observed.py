"""The states and outputs y of a closed loop, and their errors, from its z and commands."""

from vdp_control.arrays import Array
from vdp_control.problem.maths import Maths, over_rows
from vdp_control.problem.problem import Problem


def outputs_at(problem: Problem, z: Array, u: Array) -> Array:
    """Return y (..., ny) at z (..., nz) and u (..., nu), each angle in its limits' turn."""
    maths, layout = Maths(problem), problem.layout
    arguments = layout.x.now(z), u, layout.signals.now(z)
    return over_rows(lambda x, u, s: maths.as_limited(maths.outputs(x, u, s)), *arguments)


def errors_at(problem: Problem, z: Array, u: Array) -> Array:
    """Return y less its target, (..., ny), at z (..., nz) and u (..., nu). An angle's is in ±π."""
    maths, layout = Maths(problem), problem.layout
    return over_rows(
        lambda x, u, s, ref: maths.difference(maths.outputs(x, u, s), maths.target(ref)),
        layout.x.now(z),
        u,
        layout.signals.now(z),
        layout.ref.now(z),
    )


def outputs_of_steps(problem: Problem, *step: Array) -> Array:
    """Return the y (..., ny) that limits apply to, for the arguments x, u, s, x_next and s_next."""
    maths = Maths(problem)
    return over_rows(lambda *symbols: maths.as_limited(maths.outputs_of_step(*symbols)), *step)
