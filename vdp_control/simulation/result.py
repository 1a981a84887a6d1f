"""The record of one closed-loop run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.controller import Status
from vdp_control.problem.problem import Problem


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """n steps, one a row. Each state is the one that the row's command answers."""

    problem: Problem
    x: Array
    """(n, nx): the states as measured, so with the sensor noise."""
    ref: Array
    """(n, nr)."""
    u_prev: Array
    """(n, nu)."""
    u: Array
    """(n, nu): the commands as sent."""
    source: Sequence[str]
    """Who produced each command, such as "mpc", "network" or "safe"."""
    compute_time: Array
    """(n,) seconds."""
    status: Sequence[Status] = ()
    """The controller's account of each command. A recording does not hold it."""
    warnings: Sequence[str] = ()
    """What the loop found amiss, each once."""

    @property
    def t(self) -> Array:
        """(n,) seconds since the start."""
        return self.problem.step * np.arange(len(self.x))

    @property
    def error(self) -> Array:
        """(n, nr): each state that follows a reference, less that reference."""
        return np.asarray(self.x[:, self.problem.r_index] - self.ref)

    @property
    def cost(self) -> float:
        """The problem's track, move and effort costs, summed over the run."""
        problem, offset = self.problem, self.x.copy()
        offset[:, problem.r_index] = self.error
        terms = [
            (offset, problem.w_track),
            (self.u - self.u_prev, problem.w_move),
            (self.u - problem.u_trim, problem.w_effort),
        ]
        return float(sum(np.sum(weight * value**2) for value, weight in terms))

    def summary(self) -> dict[str, Any]:
        """Return the run's figures, ready for JSON, in the units of each state."""
        problem = self.problem
        low, high = problem.x_limits.T
        excess = np.maximum(low - self.x, self.x - high).max(axis=0)
        excess[excess < 1e-12 * np.ptp(problem.x_range, axis=1)] = 0  # rounding, when on a limit
        microseconds = 1e6 * np.percentile(self.compute_time, [50, 99, 100])
        with np.errstate(all="ignore"):  # a run that is diverging can overflow
            cost, rmse = self.cost, np.sqrt(np.mean(self.error**2, axis=0))
        return {
            "problem": problem.name,
            "steps": len(self.x),
            "duration": len(self.x) * problem.step,
            "cost": cost,
            "tracking_rmse": _named(problem.reference_names, rmse),
            "final_error": _named(problem.reference_names, self.error[-1]),
            "final_state": _named(problem.state_names, self.x[-1]),
            "limits_exceeded_by": {
                name: by for name, by in _named(problem.state_names, excess).items() if by > 0
            },
            "sources": dict(Counter(self.source)),
            "statuses": {str(status): n for status, n in Counter(self.status).items()},
            "warnings": list(self.warnings),
            "compute_time": _named(["p50_us", "p99_us", "max_us"], microseconds),
        }

    def __repr__(self) -> str:
        return f"<Run of {self.problem.name}: {len(self.x)} steps>"


def _named(names: Sequence[str], values: Array) -> dict[str, float]:
    return dict(zip(names, values.tolist(), strict=True))
