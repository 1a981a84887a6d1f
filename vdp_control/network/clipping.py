"""The last word on a network's command, whatever its graph does."""

from math import isfinite

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.limits import clip_command
from vdp_control.problem.problem import Problem

LARGEST = float(np.finfo(np.float32).max)


def inner_limits(problem: Problem, dtype: type) -> tuple[Array, Array]:
    """Return the widest bounds (nu,), (nu,) of this type that lie inside the inputs' limits."""
    limits = problem.u_limits
    low, high = limits.T.astype(dtype)
    return (
        np.where(low < limits[:, 0], np.nextafter(low, high), low),
        np.where(high > limits[:, 1], np.nextafter(high, low), high),
    )


class CommandLimits:
    """A kernel that makes a command finite, then keeps it to the rates, and last to the limits."""

    def __init__(self, problem: Problem, dtype: type) -> None:
        substitute = problem.u_trim if problem.u_safe is None else problem.u_safe
        table: Array = np.array(
            [*inner_limits(problem, dtype), problem.u_max_change, substitute], dtype
        )
        table.flags.writeable = False
        self.low, self.high, self.max_change, self.substitute = table

    def apply(self, z: Array, command: Array, u_prev: Array, u: Array) -> bool:
        """Write `command` into `u`. Unless it and z are finite, substitute it and return False."""
        finite = _finite(z) and _finite(command)
        for i in range(len(u)):
            y = command[i] if finite else self.substitute[i]
            last = u_prev[i] if isfinite(u_prev[i]) else y
            u[i] = clip_command(y, last, self.max_change[i], self.low[i], self.high[i])
        return finite


def _finite(a: Array) -> bool:
    """Tell whether every entry is finite in float32."""
    finite = True
    for i in range(len(a)):
        finite &= abs(a[i]) <= LARGEST
    return finite
