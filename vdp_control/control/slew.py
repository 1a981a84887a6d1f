"""The inputs' rates, kept by the clock.

A controller keeps a rate from one answer to the next. When states come faster than their stamps
say, as from a backlog or a second publisher, that alone would let the command move too fast.
"""

import math

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.slots import EARLY
from vdp_control.problem.limits import clip_command
from vdp_control.problem.problem import Problem


class SlewLimiter:
    """Lets commands move by one step's change for each step of time, with room for jitter."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._last, self._saved = -math.inf, 0.0

    def limit(self, command: list[float], u_prev: Array, now: float) -> list[float]:
        """Return `command` or, if it has come too soon, one that is nearer to `u_prev`."""
        steps, self._last = (now - self._last) / self.problem.step, now
        earned = min(self._saved + steps, 1 + EARLY)
        share = min(earned, steps / (1 - EARLY), 1.0)
        self._saved = earned - share
        if share > 1 - 1e-6:
            return command
        change = max(share, 1e-12) * self.problem.u_max_change  # since 0 * inf is not a number
        low, high = self.problem.u_limits.T
        limited = clip_command(command, u_prev, change, low, high, np.minimum, np.maximum)
        return limited.tolist()  # type: ignore[no-any-return]
