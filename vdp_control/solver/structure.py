"""What of a problem is compiled into the solver, and what stays a number that can be changed."""

from typing import Any, NamedTuple

import numpy as np

from vdp_control.arrays import Array, constant
from vdp_control.problem.problem import Problem

SOFT_SHARE = 1e-3
"""Of a soft limit's weight, when the largest weight is chosen by which the cost is divided."""


class Numbers(NamedTuple):
    """The solver's settings: arrays, or CasADi symbols of the same sizes.

    The weights are divided by the largest, each taken over its variable's range.
    """

    parameters: Any
    y_scale: Any
    u_scale: Any
    per_y_scale: Any
    """1 / y_scale. Given the scale, CasADi would divide, which is far slower."""
    track: Any
    move: Any
    effort: Any
    trim: Any
    bounds: Any
    """Of each limit row, in ranges. It is infinite if the limit has been lifted."""
    stiffness: Any
    """Of each limit row: the weight of a soft limit, and 0 for a hard one."""


class Structure:
    """Which costs and limits exist.

    A *limit row* is one side of one limit, written as c ≤ 0. The possible rows are the lower limits
    of y and u, their upper limits, and then the inputs' rates downward and upward.

    Attributes:
        tracked: (ny,) bool, the entries of y that may have a weight. All states may.
        remembers: (nu,) bool, the inputs whose moves may have one.
        outputs: the positions in y of the outputs that have a weight or a limit.
        rows: which of the possible rows exist.
        row_entry: for each of them, the entry of y that it limits, or -1 for an input.
        row_is_soft: for each of them, bool.
        row_is_elastic: likewise, whether it is a hard limit on y, which may be impossible to meet.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, p = problem, problem
        weighted = [name in p.cost.track or name in p.cost.terminal for name in p.y_names]
        limited = np.isfinite(p.y_bounds).any(axis=1)
        self.tracked = constant((np.arange(p.ny) < p.nx) | weighted | limited, bool)
        moved = [name in p.cost.move for name in p.inputs]
        self.remembers = constant(moved | np.isfinite(p.u_max_change), bool)
        self.outputs = [i for i in range(p.nx, p.ny) if self.tracked[i]]
        self.rows = np.flatnonzero(np.isfinite(_bounds(p))).tolist()
        entries = _by_row(np.arange(p.ny), np.full(p.nu, -1))
        self.row_entry = constant(entries[self.rows], np.int64)
        self.row_is_soft = constant(_by_row(p.w_soft, np.zeros(p.nu))[self.rows] > 0, bool)
        self.row_is_elastic = constant((self.row_entry >= 0) & ~self.row_is_soft, bool)

    def holds(self, other: Problem) -> bool:
        """Say whether another problem differs from this one in `Numbers` alone."""
        theirs = Structure(other)
        if _equations(other) != _equations(self._problem):
            return False
        soft = dict(zip(self.rows, self.row_is_soft, strict=True))
        return bool(
            (self.tracked >= theirs.tracked).all()
            and (self.remembers >= (other.w_move > 0)).all()
            and dict(zip(theirs.rows, theirs.row_is_soft, strict=True)).items() <= soft.items()
        )

    def numbers(self, p: Problem, *, terminal: bool = False) -> Numbers:
        """Return the settings of a problem that this `holds`, for a running or the last stage."""
        y_scale, u_scale = np.ptp(p.y_range, axis=1), np.ptp(p.u_limits, axis=1)
        of_y = np.max([p.w_track, p.w_terminal, SOFT_SHARE * p.w_soft], axis=0) * y_scale**2
        largest = max(of_y.max(), (np.maximum(p.w_move, p.w_effort) * u_scale**2).max()) or 1.0
        track = np.where(terminal & ~p.y_uses_input, p.w_terminal, p.w_track)
        bounds = _bounds(p) / _by_row(y_scale, u_scale)
        soft = _by_row(p.w_soft * y_scale**2, np.zeros(p.nu))[self.rows] / largest
        return Numbers(
            np.array([*p.parameters.values()]),
            y_scale,
            u_scale,
            1 / y_scale,
            track / largest,
            p.w_move / largest,
            p.w_effort / largest,
            p.u_trim,
            bounds[self.rows],
            np.where(self.row_is_soft & (soft == 0), 1.0, soft),  # a lifted limit is never reached
        )


def _bounds(p: Problem) -> Array:
    """Return b of every possible row ±value ≤ b, in physical units."""
    low, high = np.vstack([p.y_bounds, p.u_limits]).T
    return np.concatenate([-low, high, p.u_max_change, p.u_max_change])


def _by_row(of_y: Array, of_u: Array) -> Array:
    return np.concatenate([of_y, of_u, of_y, of_u, of_u, of_u])


def _equations(p: Problem) -> object:
    """Return all that the compiled code takes from a problem, besides its structure."""
    names = p.z_names, p.y_names, p.input_names, tuple(p.parameters)
    turns = p.y_bounds[p.nx :][p.y_limits_repeat[p.nx :]]  # an output is wrapped about these
    arrays = p.y_angle, p.x_periodic, p.layout.exogenous, turns
    return names, p.step, p.horizon, p.substeps, p.formulas, [a.tolist() for a in arrays]
