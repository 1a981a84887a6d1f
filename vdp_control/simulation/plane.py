"""The plane in which a plant moves, and the parts of it that the problem's limits forbid."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.maths import Maths, over_rows
from vdp_control.problem.problem import Problem
from vdp_control.simulation.result import Run

_AXES = (("x", "y"), ("east", "north"), ("x", "z"), ("y", "z"), ("e", "n"))
"""What the names of two coordinates differ by, the likeliest first."""
_NOT_POSITION = re.compile(
    r"^([vwqafd]|omega)?_?([vwqafd]|omega)_?\d*$|vel|speed|rate|dot|acc|force|torque|wind|gyro"
)
"""The rest of a name such as vx, qx or x_rate."""
_STILL = 1e-3
"""A coordinate that moves by less than this share of its range stands still."""


class Region(NamedTuple):
    """What the limits of one state or output make of a grid of points in the plane."""

    entry: int
    """Its position in y."""
    excess: Array
    """The grid's shape: above 0 where the limits are broken."""
    step: int | None
    """If the region changes during the run, the step at which it is taken: the nearest miss."""


def find_plane(run: Run) -> tuple[int, int] | None:
    """Return the positions in y of two coordinates, such as x and y, or None if there are none.

    A pair with references is preferred, then one that moves in both directions.
    """
    problem = run.problem

    def merit(pair: tuple[int, int]) -> tuple[int, bool]:
        moves = (np.ptp(run.y[:, i]) > _STILL * np.ptp(problem.y_range[i]) for i in pair)
        return sum(i in problem.r_index for i in pair), all(moves)

    return max(_pairs(problem), key=merit, default=None)


def _pairs(problem: Problem) -> Iterator[tuple[int, int]]:
    rates = {formula.text for formula in problem.dynamics.values()}
    places = {
        name.lower(): i
        for i, name in enumerate(problem.y_names)
        if name not in rates and not problem.y_angle[i]
    }
    for first, second in _AXES:
        for name, i in places.items():
            for found in re.finditer(first, name):
                before, after = name[: found.start()], name[found.end() :]
                j = places.get(before + second + after)
                if j is not None and not _NOT_POSITION.search(before + after):
                    yield i, j


@np.errstate(all="ignore")
def forbidden(run: Run, plane: tuple[int, int], grid: tuple[Array, Array]) -> Iterator[Region]:
    """Yield each state or output whose limits rule out some of the points of `grid`.

    Whatever else it depends on, such as a moving obstacle, is taken where the run came nearest to
    those limits, or went furthest past them.
    """
    problem, maths = run.problem, Maths(run.problem)
    axes = dict(zip((problem.y_names[i] for i in plane), grid, strict=True))
    behind = {name: {name} for name in (*problem.y_names, *problem.inputs, *problem.signals)}
    formulas = {
        name: formula
        for (section, name), formula in problem.formulas.items()
        if section in ("definitions", "outputs") and name not in axes
    }
    for name, formula in formulas.items():
        behind[name] = set().union(*(behind.get(other, ()) for other in formula.names))
    columns = (*run.y.T, *run.u.T, *run.signals.T)
    history = dict(
        zip((*problem.y_names, *problem.inputs, *problem.signals), columns, strict=False)
    )

    for i, name in enumerate(problem.y_names):
        if np.isinf(problem.y_bounds[i]).all() or behind[name].isdisjoint(axes):
            continue

        def excess(values: Array, i: int = i) -> Array:
            unit = np.eye(problem.ny)[i]
            return over_rows(lambda y: maths.excess(y * unit)[i], values[..., None])[..., 0]

        k = int(np.nan_to_num(excess(run.y[:, i]), nan=-np.inf).argmax())
        values = problem.values(run.x[k], run.u[k], signals=run.signals[k] if problem.ns else None)
        values |= axes
        for other, formula in formulas.items():
            values[other] = formula(values)
        if ((found := excess(values[name])) > 0).any():
            changes = any(np.ptp(history[other]) for other in behind[name] - axes.keys())
            yield Region(i, found, k if changes else None)
