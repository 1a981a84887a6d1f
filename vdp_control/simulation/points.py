"""Where the MPC is asked for commands, and which of its answers count."""

from collections.abc import Callable

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.controller import Status
from vdp_control.control.mpc import describe_solve
from vdp_control.problem.problem import Problem


def nominal_box(problem: Problem) -> Array:
    """Return the box of z, (nz, 2): the ranges of states and references, and the input limits."""
    return np.vstack([problem.x_range, problem.r_range, problem.u_limits])


def finished(problem: Problem, codes: Array) -> Array:
    """Tell which of the MPC's step codes belong to commands that are fit to be labels."""
    return _having(problem, codes, lambda status: status.ok)


def infeasible(problem: Problem, codes: Array) -> Array:
    """Tell at which of them the state limits could not be met."""
    return _having(problem, codes, lambda status: bool(status.limits))


def _having(problem: Problem, codes: Array, wanted: Callable[[Status], bool]) -> Array:
    seen = np.unique(codes[codes >= 0]).tolist()
    return np.isin(codes, [code for code in seen if wanted(describe_solve(problem, code))])
