"""Following waypoints by their times, as ros2_control's joint_trajectory_controller does."""

from collections.abc import Sequence

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.waypoints import Column, Waypoints, segments, unwrapped

_INSTANT = 1e-9  # seconds


class Trajectory:
    """Straight lines between the waypoints, or cubics where they have slopes. The last is held.

    Until the first one's time it leads there from `present`, the values at `stamp`, with the
    slopes `moving`. Stamps are in nanoseconds, and `start` is that of the waypoints' time 0.
    """

    def __init__(
        self,
        waypoints: Waypoints,
        columns: Sequence[Column],
        start: int,
        stamp: int,
        present: Array,
        moving: Array,
    ) -> None:
        assert waypoints.times is not None
        self._start, self._derived = start, waypoints.derived
        times, values, slopes = waypoints.times, waypoints.values, waypoints.slopes
        present = present.copy()
        for column, *_ in self._derived:
            present[column] = values[0, column]
        turns = np.array([column.turn for column in columns])
        values = unwrapped(values, turns, present)
        slopes = np.full(values.shape, np.nan) if slopes is None else slopes
        now = (stamp - start) * 1e-9
        if now < times[0] - _INSTANT:
            times, values = np.append(now, times), np.vstack([present, values])
            slopes = np.vstack([moving + 0 * slopes[0], slopes])

        # Each segment is a polynomial of the share of it that has passed. A last one stands still.
        spans, rises = np.diff(times)[:, None], np.diff(values, axis=0)
        rises *= [not column.stepwise for column in columns]
        first, last = (np.where(np.isnan(s), rises, s * spans) for s in (slopes[:-1], slopes[1:]))
        terms = [values[:-1], first, 3 * rises - 2 * first - last, first + last - 2 * rises]
        self._terms = np.zeros((4, *values.shape))
        self._terms[:, :-1] = terms
        self._terms[0, -1] = [
            value if column.at_rest is None else column.at_rest
            for value, column in zip(values[-1], columns, strict=True)
        ]
        self._times, self._spans = np.append(times, times[-1] + 1), np.vstack([spans, [1.0]])
        if turns.any():  # the present may be laps after the first waypoint
            laps = (present - self.rows(stamp, np.zeros(1))[0]) / np.where(turns, turns, np.inf)
            self._terms[0] += turns * np.round(laps)

    def rows(self, stamp: int, ahead: Array) -> Array:
        """Return the values (len(ahead), columns) at some seconds after a stamp."""
        (a, b, c, d), share, _ = self._locate(stamp, ahead)
        rows: Array = a + share * (b + share * (c + share * d))
        if self._derived:
            slopes = self.slopes(stamp, ahead)
            for column, source, factor in self._derived:
                rows[:, column] += factor * slopes[:, source]
        return rows

    def slopes(self, stamp: int, ahead: Array) -> Array:
        """Return the change a second of what `rows` returns."""
        (_, b, c, d), share, index = self._locate(stamp, ahead)
        return np.asarray((b + share * (2 * c + 3 * share * d)) / self._spans[index])

    def _locate(self, stamp: int, ahead: Array) -> tuple[Array, Array, Array]:
        index, share = segments(self._times, (stamp - self._start) * 1e-9 + ahead)
        return self._terms[:, index], share[:, None], index
