"""Between a port's serialised messages and the problem's values, for live topics and bags alike."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.messages import quaternions
from vdp_control.messages.cdr import (
    FRAME,
    NANO,
    STAMP,
    Decoder,
    Encoder,
    Fault,
    Field,
    NameAbsent,
    nanoseconds,
)
from vdp_control.messages.definitions import INDEX, Definitions
from vdp_control.messages.leads import Lead, number_range
from vdp_control.messages.quaternions import ANGLES, AXES, Quaternion
from vdp_control.messages.wiring import Port

IMU = "sensor_msgs/msg/Imu"
BODY_FRAME = "base_link"
_BODY_TYPES = ("Twist", "Accel", "Wrench", "Vector3", "Ackermann")


_MICROSECONDS = Field("timestamp")
_LATEST = 2**63 // 1000 - 2  # microseconds that fit a stamp


def _validity(msgtype: str, lead: Lead) -> tuple[Field, str] | None:
    """Return the field that is negative when a sensor does not have a value, and what it lacks."""
    path = lead.field.path
    if msgtype == IMU and not path.endswith("_covariance"):
        part = "orientation" if lead.quaternion else path.partition(".")[0]
        return Field(f"{part}_covariance", 0), part
    if msgtype == "sensor_msgs/msg/NavSatFix" and path in ("latitude", "longitude", "altitude"):
        return Field("status.status"), "fix"
    return None


def _stamp_fields(port: Port) -> tuple[Field, ...]:
    """Return a header's seconds and nanoseconds, or the microseconds that PX4 has, or nothing."""
    leaves = port.definitions.leaves(port.msgtype)
    if STAMP[0].path in leaves:
        return STAMP
    is_wired = any(lead.field == _MICROSECONDS for lead in port.leads)
    is_stamp = leaves.get(_MICROSECONDS.path, ())[:2] == ("uint64", None)
    return (_MICROSECONDS,) if is_stamp and not (is_wired and port.section == "inputs") else ()


def frame_of(port: Port, raw: bytes, path: str = "") -> str:
    """Return the frame that a message's field at `path` is in, or "" if it names none."""
    msgtype, members = port.msgtype, port.definitions.leaves(port.msgtype)
    is_turned = any(lead.vector and lead.field.path == path for lead in port.leads)
    is_attitude = is_turned or path in ANGLES or path.startswith("orientation.")
    if port.frame or FRAME.path not in members or (msgtype == IMU and is_attitude):
        return port.frame  # an Imu's header names the sensor, not what it is turned from
    in_child = path.startswith("twist.") and "child_frame_id" in members and not is_turned
    member = "child_frame_id" if in_child else FRAME.path
    [name] = _frame_decoder(msgtype, member, port.definitions).decode(raw)
    return str(name.decode(errors="replace").lstrip("/"))


class PortReader:
    """Reads the messages of one port. It must be given them in order.

    Angles are unwrapped, and a quaternion keeps the sign that is nearer to the one before.
    A value that the sensor marks as absent reads as NaN.

    Attributes:
        lacks: what the last message was marked as lacking, such as "orientation", or "".
    """

    def __init__(self, port: Port) -> None:
        port.check_usable()
        if port.has_waypoints:
            raise InputError(
                f"the paths or trajectories on {port.topic} do not show what a controller made of "
                "them: record the `sample` topic of our own controller"
            )
        self.port = port
        leads = port.leads
        fields = [s.quaternion[0] if s.part in ANGLES else s.field for s in leads]
        places: dict[tuple[Field, ...], slice] = {}  # of each quaternion and vector, in the cells
        for group in (group for lead in leads for group in (lead.quaternion, lead.vector)):
            if group not in places:
                places[group] = slice(len(fields), len(fields) + len(group))
                fields += group
        self._rotations = [
            (places[group], _first_side(group, leads), _users(group, leads, places))
            for group in dict.fromkeys(lead.quaternion for lead in leads if lead.quaternion)
        ]
        self._flags: list[tuple[int, int, str]] = []
        for i, lead in enumerate(leads):
            if validity := _validity(port.msgtype, lead):
                self._flags.append((i, len(fields), validity[1]))
                fields.append(validity[0])
        stamp = _stamp_fields(port)
        self._decoder = Decoder(
            port.msgtype, [*fields, *stamp], port.definitions, partial=port.partial
        )
        self._by_row, self.lacks = bool(self._rotations or self._flags), ""
        self._size, self._stamp_size = len(leads), len(stamp)
        self._sides: dict[int, Sequence[float]] = {}
        self._maps = [(s.scale, s.offset) for s in leads]
        self._plain = not self._by_row and all(pair == (1, 0) for pair in self._maps)
        self._last: dict[int, float] = {}
        self._last_stamp = 0

    def read(self, raw: bytes) -> tuple[int, Sequence[float]] | None:
        """Return the stamp in nanoseconds (0 if there is none) and the values of the leads.

        Return None for another publisher's message on a shared topic. Raise BadMessage otherwise.
        """
        try:
            cells = self._decoder.decode(raw)
        except NameAbsent:
            if self.port.shared:
                return None
            raise
        if self._stamp_size == 2:
            stamp = cells[-2] * NANO + cells[-1]
        else:
            stamp = cells[-1] * 1000 if self._stamp_size and cells[-1] < _LATEST else 0
        return stamp, cells[: self._size] if self._plain else self._values(cells)

    def read_all(self, raws: Sequence[bytes]) -> tuple[Array, Array, list[Fault]]:
        """Return the stamps (n,), the values (n, leads) and the faults of recorded messages.

        A stamp that goes back by over a second is a restart, after which rotations begin anew.
        """
        columns, faults = self._decoder.decode_all(raws)
        stamps = np.zeros(len(raws), np.int64)
        if self._stamp_size == 2:
            stamps = nanoseconds(*columns[-2:])
        elif self._stamp_size:
            stamps = np.where(columns[-1] < _LATEST, columns[-1], 0).astype(np.int64) * 1000
        if not self._by_row:
            return stamps, np.column_stack(self._values(columns)), faults
        values = []
        for stamp, cells in zip(stamps.tolist(), np.column_stack(columns).tolist(), strict=True):
            if 0 < stamp < self._last_stamp - NANO:
                self._last.clear()
                self._sides.clear()
            self._last_stamp = stamp or self._last_stamp
            values.append(self._values(cells))
        return stamps, np.array(values), faults

    def frame(self, raw: bytes, path: str = "") -> str:
        """Return the frame that a message's field at `path` is in, or "" if it names none."""
        return frame_of(self.port, raw, path)

    def _values(self, cells: Sequence[Any]) -> list[Any]:
        values, self.lacks = list(cells[: self._size]), ""
        absent = set()
        for i, flag, part in self._flags:
            if cells[flag] < 0:
                values[i], self.lacks = math.nan, part
                absent.add(i)
        for place, first_side, users in self._rotations:
            q = cells[place]
            if users[0][0] in absent or not quaternions.is_rotation(q):
                for i, *_ in users:
                    values[i] = math.nan
                continue
            side = self._sides.get(place.start, first_side)
            q = self._sides[place.start] = quaternions.on_side_of(side, q)
            for i, kind, axis, vector in users:
                if kind == "component":
                    values[i] = q[axis]
                elif kind == "vector":
                    values[i] = quaternions.rotate(q, cells[vector])[axis]
                else:
                    angle = quaternions.to_angles(q)[axis]
                    last = self._last.get(i, angle)
                    values[i] = self._last[i] = angle + math.tau * round((last - angle) / math.tau)
        return [a * value + b for value, (a, b) in zip(values, self._maps, strict=True)]


def _users(
    quaternion: Quaternion, leads: Sequence[Lead], places: dict[tuple[Field, ...], slice]
) -> list[tuple[int, str, int, slice]]:
    """List the leads that need a quaternion: position, kind, axis, and the cells of a vector."""
    users = []
    for i, lead in enumerate(leads):
        if lead.quaternion == quaternion:
            kind = "vector" if lead.vector else "angle" if lead.part in ANGLES else "component"
            axes = {"vector": AXES[1:], "angle": ANGLES, "component": AXES}[kind]
            users.append((i, kind, axes.index(lead.part), places[lead.vector]))
    return users


def _first_side(quaternion: Quaternion, leads: Sequence[Lead]) -> list[float]:
    """Return the middle of the ranges of a quaternion's values, with ties going to w >= 0."""
    side = [1e-9, 0.0, 0.0, 0.0]
    for lead in leads:
        if lead.field in quaternion and lead.field_range:
            side[quaternion.index(lead.field)] += sum(lead.field_range) / 2
    return side


@cache
def _frame_decoder(msgtype: str, path: str, definitions: Definitions) -> Decoder:
    return Decoder(msgtype, [Field(path)], definitions)


class PortWriter:
    """Builds the messages of one port. Fields that are not wired are zero, or no rotation.

    Unless the wiring states a frame, a velocity or a force is in the `body` frame, and a pose or a
    point in the `world` frame. An integer is rounded, and a quaternion is given unit length.
    """

    def __init__(self, port: Port, world: str = "", body: str = "") -> None:
        port.check_usable()
        self.port = port
        leads, definitions = port.leads, port.definitions
        frame, kind = port.frame, port.msgtype.rpartition("/")[2]
        if not frame and kind != "JointState":
            frame = (body or BODY_FRAME) if kind.startswith(_BODY_TYPES) else world
        try:
            self._rotations = _rotations(port)
            # The values of the leads are followed by those of the quaternions that they make.
            made = [field for quaternion in self._rotations for field in quaternion]
            self._direct = [i for i, s in enumerate(leads) if s.quaternion not in self._rotations]
            fields = [*(leads[i].field for i in self._direct), *made]
            _check_gaps(port, fields)
        except InputError as error:
            raise InputError(f"wiring of {port.topic}: {error}") from None
        self._integers = [
            (i, *limits)
            for i, field in enumerate(fields)
            if (limits := number_range(definitions.leaf(port.msgtype, field.path).kind))
        ]
        members = _members(port, fields) | {FRAME.path: frame}
        stamp = _stamp_fields(port)
        self._encode = Encoder(port.msgtype, [*fields, *stamp], members, definitions).encode
        self.stamped, self._split = bool(stamp), _STAMP_CELLS[len(stamp)]
        self._maps = [(s.slot, s.scale, s.offset) for s in leads]

    def encode(self, stamp: int, vector: Sequence[float] | Array) -> bytes:
        """Serialise this port's share of the whole of x, ref or u. `stamp` is in nanoseconds."""
        values = [(vector[slot] - offset) / scale for slot, scale, offset in self._maps]
        if self._rotations:
            made = [
                quaternions.from_parts({part: values[i] for part, i in parts.items()})
                for parts in self._rotations.values()
            ]
            values = [*(values[i] for i in self._direct), *(value for q in made for value in q)]
        for i, low, high in self._integers:
            values[i] = min(max(round(values[i]), low), high)
        return self._encode(*values, *self._split(stamp))


_STAMP_CELLS: list[Callable[[int], tuple[int, ...]]] = [
    lambda stamp: (),
    lambda stamp: (stamp // 1000,),
    lambda stamp: divmod(stamp, NANO),
]
"""By the number of fields that a stamp has."""


def _rotations(port: Port) -> dict[Quaternion, dict[str, int]]:
    """Return each quaternion that a port commands, with the lead of each of its parts."""
    found: dict[Quaternion, dict[str, int]] = {}
    for i, lead in enumerate(port.leads):
        if lead.quaternion:
            found.setdefault(lead.quaternion, {})[lead.part] = i
    for (w, *_), parts in found.items():
        name = w.path if w.element is None else f"{w.path}.w"
        if parts.keys() & AXES and parts.keys() & ANGLES:
            raise InputError("wire a quaternion's angles or its components, not both")
        if parts.keys() & AXES and "w" not in parts:
            raise InputError(f"part of a quaternion is no rotation; wire `{name}` too")
    return found


def _check_gaps(port: Port, fields: Sequence[Field]) -> None:
    """An actuator would obey the zero in an array's unwired place."""
    named = {name for _, name in fields if isinstance(name, str)}
    places: dict[str, set[int | str]] = {}
    for path, element in [*fields, *port.fixed]:
        for index in INDEX.finditer(path):
            places.setdefault(path[: index.start()], set()).add(int(index[1]))
        if element is not None:
            places.setdefault(path, set()).add(element)
    for path, taken in places.items():
        length = port.definitions.leaf(port.msgtype, path).length or len(taken)
        gaps = (named if taken & named else {*range(length)}) - taken
        if gaps and Field(path) not in port.fixed:
            raise InputError(
                f"nothing goes to {min(gaps, key=str)!r} in `{path}`, which would be commanded to "
                "0; wire every place of the array, or give the others a value under `fixed`"
            )


def _members(port: Port, fields: Sequence[Field]) -> dict[str, Any]:
    """Return what a command holds beside its wired fields: no rotation, and what is `fixed`."""
    values: dict[Field, Any] = {}
    paths = [path for path, _ in [*fields, *port.fixed]]
    elements = {path[: index.end()] for path in paths for index in INDEX.finditer(path)}
    for element in ["", *elements]:
        array = element.rpartition("[")[0]
        msgtype = port.definitions.leaf(port.msgtype, array).kind if array else port.msgtype
        for w, *_ in quaternions.find(port.definitions.leaves(msgtype)):
            if Field(path := f"{element}.{w.path}".lstrip(".")) not in port.fixed:
                values[Field(path, w.element)] = 1.0
    members: dict[str, Any] = {}
    values |= port.fixed
    for path in {path for path, _ in values}:
        length = port.definitions.leaf(port.msgtype, path).length
        if length is None:
            members[path] = values[Field(path)]
            continue
        indexes = [i for other, i in [*fields, *values] if other == path and isinstance(i, int)]
        names = {name for _, name in fields if isinstance(name, str)}
        size = length or max(indexes, default=len(names) - 1) + 1
        members[path] = [
            values.get(Field(path, i), values.get(Field(path), 0)) for i in range(size)
        ]
    return members
