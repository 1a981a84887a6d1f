"""A path or a trajectory as it arrives, before anybody follows it."""

from typing import NamedTuple

import numpy as np

from vdp_control.arrays import Array


class Column(NamedTuple):
    """One of the values that each waypoint has, in the problem's units."""

    slot: int
    """Its position among the references, or the signals."""
    is_position: bool = False
    """Whether it is a coordinate, by which distance along a path is measured."""
    turn: float = 0.0
    """A whole turn if it is an angle, and otherwise 0."""
    stepwise: bool = False
    """Whether it holds until the next waypoint, as the direction of a straight segment does."""
    at_rest: float | None = None
    """For a velocity or an acceleration, its value at a standstill."""


class Waypoints(NamedTuple):
    """The points of one message. None at all is an order to stop."""

    values: Array
    """(n, columns)."""
    times: Array | None = None
    """(n,), rising, in seconds after `start`. None if they are to be passed at a stated speed."""
    start: int = 0
    """A stamp in nanoseconds, or 0 for the first step that follows them."""
    slopes: Array | None = None
    """(n, columns), the change of each value a second, or NaN in a column that has none."""
    derived: tuple[tuple[int, int, float], ...] = ()
    """Velocities that were not sent: a column, and the column and factor whose slope it gains."""
    identity: bytes | None = None
    """Equal in two messages if the second only repeats the first."""


def unwrapped(values: Array, turns: Array, near: Array) -> Array:
    """Return rows in which each angle goes the short way round, starting from the row `near`."""
    values = values.copy()
    for j in np.flatnonzero(turns):
        values[:, j] = np.unwrap(np.append(near[j], values[:, j]), period=turns[j])[1:]
    return values


def segments(knots: Array, at: Array) -> tuple[Array, Array]:
    """Return the segment of each of `at` among two or more rising knots, and how far along it is.

    The share is from 0 to 1, also beyond the ends.
    """
    index = knots[1:-1].searchsorted(at, "right")
    low = knots[index]
    return index, ((at - low) / (knots[index + 1] - low)).clip(0, 1)
