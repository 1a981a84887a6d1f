"""References, or signals, that come as whole paths and trajectories."""

from collections.abc import Sequence

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.feeds import SILENT_STEPS
from vdp_control.control.path import Pace, PathFollower
from vdp_control.control.timeline import Timeline
from vdp_control.control.trajectory import Trajectory
from vdp_control.control.waypoints import Column, Waypoints
from vdp_control.errors import InputError
from vdp_control.problem.problem import Problem

LEAD_TIME, LEAD_SHARE = 1.0, 0.1
"""Unless it is stated, the reference may lead by the distance of this many seconds or, for a slow
one, by up to five times that but at most this share of the positions' range."""
MISSED = 1.0
"""Seconds. A trajectory that ended this long before it could be begun is an order to stop."""


class Guide:
    """Turns the waypoints of one topic into the rows of the controller's input, step by step.

    A message is taken up at the next step that is answered, when the robot's state is known.

    Args:
        timeline: holds the present values of the `columns`, among others.
        speed, max_lead: for waypoints that have no times.

    Attributes:
        start: the stamp at which the newest trajectory begins, or 0.
    """

    def __init__(
        self,
        problem: Problem,
        timeline: Timeline,
        columns: Sequence[Column],
        speed: float | None = None,
        max_lead: float | None = None,
    ) -> None:
        self.problem, self._timeline = problem, timeline
        self._slots = slots = [column.slot for column in columns]
        self._is_reference = timeline.name == "reference"
        entries = [*(problem.quantities if self._is_reference else problem.signals).values()]
        self._entries = problem.r_index[slots] if self._is_reference else np.array(slots)
        self._columns = [
            column._replace(turn=column.turn or 2 * np.pi * entries[i].angle)
            for column, i in zip(columns, self._entries, strict=True)
        ]
        self._axes = np.flatnonzero([column.is_position for column in columns])
        self._uses_outputs = self._is_reference and bool((self._entries >= problem.nx).any())
        self._pace = None
        if speed and self._is_reference and len(self._axes):
            span = np.ptp(problem.y_range[self._entries[self._axes]], axis=1).min()
            usual = np.clip(LEAD_SHARE * span, speed * LEAD_TIME, 5 * speed * LEAD_TIME)
            self._pace = Pace(speed, max_lead or float(usual))

        layout = problem.layout
        block, first = (layout.ref, 0) if self._is_reference else (layout.signals, problem.nr)
        self._places = block.span.start + len(block.names) * np.arange(block.rows)[:, None] + slots
        self._unpreviewed = np.flatnonzero(~layout.previewed[first:][slots] & (block.rows > 1))
        self._ahead = problem.step * np.arange(block.rows)
        self._stop = Waypoints(np.empty((0, len(columns))), identity=b"")
        self._given: Waypoints | None = None
        self._route: PathFollower | Trajectory | Array | None = None  # an array is held
        self._is_new, self._stamp, self.start = False, 0, 0

    def give(self, waypoints: Waypoints, present: int) -> None:
        """Take a message, when the newest state has the stamp `present`, or raise InputError."""
        values, times = waypoints.values, waypoints.times
        waypoints = waypoints if len(values) else self._stop
        if self._given and waypoints.identity == self._given.identity is not None:
            return
        if not (abs(values) < 1e100).all():
            raise InputError("expected finite values at every point")
        if len(values) > 1 and times is None and not self._pace:
            raise InputError(
                "the path has no times: to follow it, wire references to its positions and give "
                "one of them a `speed`"
            )
        if (late := _time_since_end(waypoints, present)) > 0:
            raise InputError(
                f"the trajectory ended {late:.3g} s before the newest state: stamp it by the "
                "state's clock, or with 0 for now"
            )
        if self._given is None:  # any numbers will do until the first step
            if not (len(values) or self._is_reference):
                return
            self._timeline.put(self._slots, values[0] if len(values) else [0.0] * len(self._slots))
        self._given, self._is_new, self.start = waypoints, True, waypoints.start

    def interrupt(self, *, restarted: bool) -> None:
        """Let go: the robot may be moved, and if the clock has `restarted`, everything has.

        A trajectory that has begun is dropped. On a path, the robot will be looked for anew.
        """
        if self._given is None or not (self._is_reference or restarted):
            return
        if self._given.times is not None and (not self._is_new or (restarted and self.start)):
            self._given, self.start = self._stop, 0
        if restarted or not isinstance(self._route, PathFollower):
            self._route = None
        elif self._route:
            self._route.station = self._route.reached
        self._is_new = True

    def write(self, z: Array, stamp: int, delay: int) -> None:
        """Fill in the rows of `z`, whose state is that of `delay` nanoseconds after `stamp`."""
        if self._given is None:
            return
        route, step = self._route, self.problem.step
        if self._is_new:
            route = self._route = self._begin(self._given, self._measure(z), stamp, delay)
            self._is_new = False
        if isinstance(route, PathFollower):
            seconds = (stamp - self._stamp) * 1e-9 if self._stamp else 0.0
            seconds = seconds if 0 <= seconds <= SILENT_STEPS * step else 0.0
            route.advance(self._measure(z), seconds, lambda row: self._is_barred(z, row))
            rows = route.rows(self._ahead)
        elif isinstance(route, Trajectory):
            rows = route.rows(stamp + delay, self._ahead)
        else:
            rows = np.tile(route, (len(self._ahead), 1))  # type: ignore[arg-type]
        if len(self._unpreviewed):
            rows[1:, self._unpreviewed] = rows[0, self._unpreviewed]
        z[self._places], self._stamp = rows, stamp
        self._timeline.put(self._slots, rows[0].tolist())

    def _begin(
        self, given: Waypoints, robot: Array, stamp: int, delay: int
    ) -> PathFollower | Trajectory | Array:
        old, columns = self._route, self._columns
        if not len(given.values) or _time_since_end(given, stamp) > MISSED:
            rest = [column.at_rest for column in columns]
            return np.array([a if b is None else b for a, b in zip(robot, rest, strict=True)])
        if given.times is None and self._pace:
            follower = PathFollower(given.values, columns, self._pace)
            follower.begin(robot, old if isinstance(old, PathFollower) else None)
            self._stamp *= isinstance(old, PathFollower)
            return follower
        if given.times is None:  # a single pose
            given = given._replace(times=np.zeros(1), start=0)
        now, moving = np.zeros(1), np.zeros(len(columns))
        if isinstance(old, Trajectory):
            robot, moving = old.rows(stamp + delay, now)[0], old.slopes(stamp + delay, now)[0]
        return Trajectory(given, columns, given.start or stamp, stamp + delay, robot, moving)

    def _measure(self, z: Array) -> Array:
        """Return the present value of what each column is for."""
        if not self._is_reference:
            return np.array(self._timeline.values)[self._slots]
        return np.asarray((self._outputs(z) if self._uses_outputs else z)[self._entries])

    def _outputs(self, z: Array) -> Array:
        """Return y: the states, then the outputs."""
        layout = self.problem.layout
        x, u, signals = layout.x.of(z), layout.u_prev.of(z), layout.signals.now(z)
        with np.errstate(all="ignore"):
            return np.append(x, self.problem.output_values(x, u, signals=signals))

    def _is_barred(self, z: Array, row: Array) -> bool:
        """Say whether moving the robot to a row's position would break one of its limits."""
        entries, (low, high) = self._entries[self._axes], self.problem.y_bounds.T
        here, moved = self._outputs(z), z.copy()
        is_state = entries < self.problem.nx
        moved[entries[is_state]] = row[self._axes][is_state]
        there = self._outputs(moved)
        there[entries] = row[self._axes]
        return bool((((there < low) | (there > high)) & (there != here)).any())


def _time_since_end(waypoints: Waypoints, stamp: int) -> float:
    """Return the seconds from the last waypoint to a stamp, or 0 if they have no time to keep."""
    if waypoints.times is None or not waypoints.start or not waypoints.times.any():
        return 0.0
    return float((stamp - waypoints.start) * 1e-9 - waypoints.times[-1])
