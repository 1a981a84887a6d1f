"""Following a path that has no times: a reference that moves along it, and waits for the robot."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.polyline import Polyline
from vdp_control.control.waypoints import Column, segments, unwrapped

_NEARBY = np.array([-2.0, -1.0, 0.0, 1.0, 2.0, 4.0])
"""In leads from the robot: where two paths are compared, to tell which pass it is on."""
_TIE = 0.1
"""In leads: passes whose distances from the robot differ by less are equally near."""


class Pace(NamedTuple):
    """How a path is followed."""

    speed: float
    max_lead: float
    """The reference waits when it is this far along the path from the robot."""


class PathFollower:
    """Moves the reference along a path. Neither it nor the robot's place on the path goes back.

    The robot is looked for only between its last place and the reference, so another part of the
    path that comes close does not matter.

    Attributes:
        reached: the robot's station, or distance along the path.
        station: the reference's.
    """

    def __init__(self, values: Array, columns: Sequence[Column], pace: Pace) -> None:
        self._axes = np.flatnonzero([column.is_position for column in columns])
        self.line, self._pace = Polyline(values[:, self._axes]), pace
        self._values = values[self.line.kept]
        self._turns = np.array([column.turn for column in columns])
        self._blends = np.array([not column.stepwise for column in columns], float)
        self.reached = self.station = 0.0

    def begin(self, robot: Array, previous: "PathFollower | None" = None) -> None:
        """Find the robot, given its value of each column, and carry on from an earlier path."""
        line, lead, point = self.line, self._pace.max_lead, robot[self._axes]
        stations, distances = line.passes(point)
        least = distances.min()
        same = None
        if previous:
            previous.reached = previous.line.nearest(point, previous.reached, previous.station)[0]
            same = self._same_pass(previous, stations[distances <= least + lead])
        if same is not None:
            self.reached = same
        elif np.linalg.norm(line.at(np.zeros(())) - point) <= least + lead:  # as on a closed loop
            self.reached = line.nearest(point, 0.0, stations[0] + lead)[0]
        else:
            self.reached = float(stations[(distances <= least + _TIE * lead).argmax()])
        self.station = self.reached
        if previous:
            self._keep_reference(previous, self.reached - (0 if same is None else lead))
        if self._turns.any():
            self._values = unwrapped(self._values, self._turns, self._values[0])
            turns = (robot - self.rows(np.zeros(1))[0]) / np.where(self._turns, self._turns, np.inf)
            self._values += self._turns * np.round(turns)

    def advance(self, robot: Array, seconds: float, is_barred: Callable[[Array], bool]) -> None:
        """Move on. `is_barred` says whether the robot may not be at a row of values.

        The reference never waits at such a place, or the robot would have no reason to go round.
        """
        line, (speed, lead), point = self.line, self._pace, robot[self._axes]
        self.reached, distance = line.nearest(point, self.reached, self.station)
        if distance > lead and self.reached >= self.station:  # it may have got far ahead
            self.reached = self.station = line.nearest(point, self.station, self.station + lead)[0]
        wanted = min(self.station + speed * seconds, line.length)
        if wanted > self.reached + lead and not is_barred(self.rows(np.zeros(1))[0]):
            wanted = max(self.station, self.reached + lead)
        self.station = wanted

    def rows(self, ahead: Array) -> Array:
        """Return the reference (len(ahead), columns) at some seconds from now."""
        index, share = segments(self.line.stations, self.station + self._pace.speed * ahead)
        first = self._values[index]
        return np.asarray(first + share[:, None] * self._blends * (self._values[index + 1] - first))

    def _keep_reference(self, previous: "PathFollower", first: float) -> None:
        """Leave the reference where it was, if this path goes by there after `first`."""
        lead, expected = self._pace.max_lead, self.reached + previous.station - previous.reached
        reference = previous.line.at(np.array(previous.station))
        stations, distances = self.line.project(reference, first, expected + lead)
        best = (distances + _TIE * abs(stations - expected)).argmin()
        if distances[best] <= lead:
            self.station = float(stations[best])
            self.reached = min(self.reached, self.station)

    def _same_pass(self, previous: "PathFollower", stations: Array) -> float | None:
        """Return the one of some stations at which this path goes as the last did at the robot."""
        new, old, lead = self.line, previous.line, self._pace.max_lead
        if previous.station >= old.length and new.length > old.length - previous.reached + 2 * lead:
            shares = np.linspace(0, 1, 33)  # the last was done: is this one another, or a repeat?
            if abs(new.at(shares * new.length) - old.at(shares * old.length)).max() > lead / 2:
                return None
        here, there = stations[:, None] + lead * _NEARBY, previous.reached + lead * _NEARBY
        gaps = np.linalg.norm(new.at(here) - old.at(there), axis=-1)
        mismatch = np.where((here >= 0) & (there >= 0), gaps, 0).max(axis=1)
        # Of laps that are alike, take the one that is as far from the start, or from the end.
        shift = stations - previous.reached
        shift = np.minimum(abs(shift), abs(shift - new.length + old.length))
        best = (mismatch + _TIE * np.minimum(shift, 10 * lead)).argmin()
        return float(stations[best]) if mismatch[best] <= 2 * lead else None
