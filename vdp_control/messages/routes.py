"""Reading a Path or a JointTrajectory as the waypoints of a port's references."""

import math

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.feeds import FIRST_DATE
from vdp_control.control.polyline import SAME_POINT
from vdp_control.control.waypoints import Column, Waypoints
from vdp_control.messages.cdr import FRAME, NANO, STAMP, BadMessage, Field, nanoseconds
from vdp_control.messages.leads import DIRECTION, PATH, POSITIONS, Lead
from vdp_control.messages.quaternions import ANGLES, AXES, angle_tangents
from vdp_control.messages.repeated import Repeated
from vdp_control.messages.wiring import Port

SHORTEST_INTERVAL = 500_000
"""Nanoseconds. Stamps that are mostly closer than this only say when a planner wrote each pose."""
_RATE_OF = {"positions": "velocities", "velocities": "accelerations"}


class RouteReader:
    """Reads the messages of a port that `has_waypoints`.

    Attributes:
        columns: what each of its leads is.
    """

    def __init__(self, port: Port) -> None:
        self.port, self.columns = port, [_column(lead) for lead in port.leads]
        self._scales, self._offsets = np.array([(s.scale, s.offset) for s in port.leads]).T

    def read(self, raw: bytes) -> tuple[str, Waypoints]:
        """Return the frame, or "" if none is named, and the waypoints. Raise BadMessage if bad."""
        port = self.port
        member = "poses" if port.msgtype == PATH else "points"
        points = Repeated(port.msgtype, member, raw, port.definitions)
        if not points.count:
            return "", Waypoints(np.empty((0, len(port.leads))))
        seconds, nanos = map(points.head.value, STAMP)
        with np.errstate(all="ignore"):
            if port.msgtype != PATH:  # joints have no frame, whatever the header says
                return "", self._read_trajectory(points, seconds * NANO + nanos)
            return port.frame or _frame(points), self._read_path(points, seconds * NANO + nanos)

    def _read_path(self, poses: Repeated, stamp: int) -> Waypoints:
        fields = _pose_fields(poses, {lead.field.path for lead in self.port.leads})
        values = np.column_stack([fields[lead.field.path] for lead in self.port.leads])
        values = values * self._scales + self._offsets
        stamps = nanoseconds(*map(poses.column, STAMP))
        intervals = np.diff(stamps)
        if 2 * np.count_nonzero(intervals >= SHORTEST_INTERVAL) <= len(intervals):
            return Waypoints(values, identity=values.tobytes())
        if (intervals < 0).any():
            raise BadMessage(f"expected rising stamps, but pose {intervals.argmin() + 1} goes back")
        last = np.append(intervals > 0, True)  # of poses with the same stamp
        values, stamps = values[last], stamps[last]
        identity, first = values.tobytes() + stamps.tobytes(), int(stamps[0])
        from_zero = first == 0 and not 0 < stamp <= stamps[-1]
        if from_zero or stamps[-1] < FIRST_DATE <= stamp:  # they count from the path's own stamp
            return Waypoints(values, stamps * 1e-9, stamp, identity=identity)
        return Waypoints(values, (stamps - first) * 1e-9, first or 1, identity=identity)

    def _read_trajectory(self, points: Repeated, stamp: int) -> Waypoints:
        leads, joints = self.port.leads, len(points.head.names)
        sent = {}
        for name in ("positions", "velocities", "accelerations", "effort"):
            counts = {layout.numbers[name][2] for layout in points.layouts()}
            if counts - {0, joints}:
                wrong = max(counts - {0, joints})
                raise BadMessage(f"expected {joints} `{name}` in a point, got {wrong}")
            sent[name] = counts == {joints}
        values = np.zeros((points.count, len(leads)))
        slopes, derived = np.full(values.shape, np.nan), []
        for i, (path, joint) in enumerate(fields := [lead.field for lead in leads]):
            place = points.head.place(str(joint))
            if sent[path]:
                values[:, i] = points.column(Field(path, place))
                if path in _RATE_OF and sent[_RATE_OF[path]]:
                    slopes[:, i] = points.column(Field(_RATE_OF[path], place))
                    if not (abs(slopes[:, i]) < 1e100).all():
                        raise BadMessage(f"expected finite `{_RATE_OF[path]}` at every point")
            elif path == "velocities" and Field("positions", joint) in fields:
                source = fields.index(Field("positions", joint))
                derived.append((i, source, leads[i].scale / leads[source].scale))
            else:
                raise BadMessage(f"expected `{path}` in every point")
        parts = (points.column(Field(f"time_from_start.{part}")) for part in ("sec", "nanosec"))
        times = nanoseconds(*parts) * 1e-9
        if (np.diff(times) <= 0).any():
            raise BadMessage("expected `time_from_start` to rise from each point to the next")
        values, slopes = values * self._scales + self._offsets, slopes * self._scales
        # With a stamp of 0, the same trajectory again is an order to start it again.
        identity = b"%d " % stamp + np.column_stack([times, values, slopes]).tobytes()
        return Waypoints(values, times, stamp, slopes, tuple(derived), identity if stamp else None)


def _column(lead: Lead) -> Column:
    path = lead.field.path
    return Column(
        lead.slot,
        is_position=path in POSITIONS,
        turn=math.tau * abs(lead.scale) if path in (*ANGLES, DIRECTION) else 0.0,
        stepwise=path == DIRECTION,
        at_rest=lead.offset if path in _RATE_OF.values() else None,
    )


def _frame(poses: Repeated) -> str:
    """Return the frame that a Path or its poses name."""
    layouts = poses.head, *poses.layouts()
    frames = {each.value(FRAME).decode(errors="replace").lstrip("/") for each in layouts} - {""}
    if len(frames) > 1:
        raise BadMessage(f"expected all poses in one frame, got {sorted(frames)[:4]}")
    return next(iter(frames), "")


def _pose_fields(poses: Repeated, wanted: set[str]) -> dict[str, Array]:
    """Return at least the wanted fields of a Path's poses. A quaternion of zeros faces ahead."""
    fields = {path: poses.column(Field(path)) for path in POSITIONS}
    if wanted <= fields.keys():
        return fields
    paths = [f"pose.orientation.{axis}" for axis in AXES]
    q = np.array([poses.column(Field(path)) for path in paths])
    is_blank = ~q.any(axis=0)
    dx, dy = (np.diff(fields[path]) for path in POSITIONS[:2])
    if len(moves := np.flatnonzero(np.hypot(dx, dy) > SAME_POINT)):
        following = moves[moves[:-1].searchsorted(np.arange(poses.count))]
        direction = np.arctan2(dy, dx)[following]
    else:
        direction = np.arctan2(*angle_tangents(q)[2])
    q[[0, 3]] += is_blank * np.array([np.cos(direction / 2), np.sin(direction / 2)])
    turned = np.append(q[0, 0], (q[:, 1:] * q[:, :-1]).sum(axis=0)) < 0
    q *= np.cumprod(np.where(turned, -1, 1))
    angles = [np.arctan2(*pair) for pair in angle_tangents(q)]
    fields |= zip([*paths, *ANGLES, DIRECTION], [*q, *angles, direction], strict=True)
    return fields
