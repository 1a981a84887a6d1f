"""Between a port's serialised messages and the problem's values, for live topics and bags alike."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.messages.cdr import (
    FRAME,
    NANO,
    STAMP,
    Decoder,
    Encoder,
    Fault,
    Field,
    NameAbsent,
    leaves,
    nanoseconds,
)
from vdp_control.messages.wiring import ANGLES, Port, orientation_of

IMU = "sensor_msgs/msg/Imu"
BODY_FRAME = "base_link"
_BODY_TYPES = ("Twist", "Accel", "Wrench", "Vector3")


def _validity(msgtype: str, path: str) -> tuple[Field, str] | None:
    """Return the field that is negative when a sensor does not have a value, and what it lacks."""
    if msgtype == IMU and not path.endswith("_covariance"):
        part = "orientation" if path in ANGLES else path.partition(".")[0]
        return Field(f"{part}_covariance", 0), part
    if msgtype == "sensor_msgs/msg/NavSatFix" and path in ("latitude", "longitude", "altitude"):
        return Field("status.status"), "fix"
    return None


def _stamp_fields(port: Port) -> tuple[Field, ...]:
    return STAMP if STAMP[0].path in leaves(port.msgtype) else ()


class PortReader:
    """Reads the messages of one port. Angles are unwrapped, so it must be given them in order.

    A value that the sensor marks as absent reads as NaN.

    Attributes:
        lacks: what the last message was marked as lacking, such as "orientation", or "".
    """

    def __init__(self, port: Port) -> None:
        self.port = port
        leads = port.leads
        self._angles = {
            i: ANGLES.index(s.field.path) for i, s in enumerate(leads) if s.field.path in ANGLES
        }
        quaternion = [Field(f"{orientation_of(port.msgtype)}{axis}") for axis in "xyzw"]
        fields = [quaternion[0] if i in self._angles else s.field for i, s in enumerate(leads)]
        fields += quaternion if self._angles else ()
        self._flags: list[tuple[int, int, str]] = []
        for i, lead in enumerate(leads):
            if validity := _validity(port.msgtype, lead.field.path):
                self._flags.append((i, len(fields), validity[1]))
                fields.append(validity[0])
        self._decoder = Decoder(port.msgtype, [*fields, *_stamp_fields(port)], partial=port.partial)
        self._by_row, self.lacks = bool(self._angles or self._flags), ""
        self._size, self._stamped = len(leads), bool(_stamp_fields(port))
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
        stamp = cells[-2] * NANO + cells[-1] if self._stamped else 0
        return stamp, cells[: self._size] if self._plain else self._values(cells)

    def read_all(self, raws: Sequence[bytes]) -> tuple[Array, Array, list[Fault]]:
        """Return the stamps (n,), the values (n, leads) and the faults of recorded messages.

        A stamp that goes back by over a second is a restart, after which angles unwrap anew.
        """
        columns, faults = self._decoder.decode_all(raws)
        stamps = nanoseconds(*columns[-2:]) if self._stamped else np.zeros(len(raws), np.int64)
        if not self._by_row:
            return stamps, np.column_stack(self._values(columns)), faults
        values = []
        for stamp, cells in zip(stamps.tolist(), np.column_stack(columns).tolist(), strict=True):
            if 0 < stamp < self._last_stamp - NANO:
                self._last.clear()
            self._last_stamp = stamp or self._last_stamp
            values.append(self._values(cells))
        return stamps, np.array(values), faults

    def frame(self, raw: bytes, path: str = "") -> str:
        """Return the frame that a message's field at `path` is in, or "" if it names none."""
        msgtype, members = self.port.msgtype, leaves(self.port.msgtype)
        is_attitude = path in ANGLES or path.startswith("orientation.")
        if self.port.frame or FRAME.path not in members or (msgtype == IMU and is_attitude):
            return self.port.frame  # an Imu's header names the sensor, not what it is turned from
        in_child = path.startswith("twist.") and "child_frame_id" in members
        [name] = _frame_decoder(msgtype, "child_frame_id" if in_child else FRAME.path).decode(raw)
        return str(name.decode(errors="replace").lstrip("/"))

    def _values(self, cells: Sequence[Any]) -> list[Any]:
        values, self.lacks = list(cells[: self._size]), ""
        absent = set()
        for i, flag, part in self._flags:
            if cells[flag] < 0:
                values[i], self.lacks = math.nan, part
                absent.add(i)
        for i, axis in self._angles.items():
            angle = math.nan if i in absent else _euler(*cells[self._size : self._size + 4])[axis]
            if math.isfinite(angle):
                last = self._last.get(i, angle)
                angle = self._last[i] = angle + math.tau * round((last - angle) / math.tau)
            values[i] = angle
        return [a * value + b for value, (a, b) in zip(values, self._maps, strict=True)]


@cache
def _frame_decoder(msgtype: str, path: str) -> Decoder:
    return Decoder(msgtype, [Field(path)])


def _euler(x: float, y: float, z: float, w: float) -> tuple[float, float, float]:
    """Return roll, pitch and yaw. A quaternion of zeros, which is no orientation, gives NaN."""
    norm = x * x + y * y + z * z + w * w
    if not 0 < norm < math.inf:
        return math.nan, math.nan, math.nan
    return (
        math.atan2(2 * (w * x + y * z), norm - 2 * (x * x + y * y)),
        math.asin(min(1, max(-1, 2 * (w * y - z * x) / norm))),
        math.atan2(2 * (w * z + x * y), norm - 2 * (y * y + z * z)),
    )


class PortWriter:
    """Builds the messages of one port. Fields that are not wired are zero, or no rotation.

    Unless the wiring states a frame, a velocity or a force is in the `body` frame, and a pose or a
    point in the `world` frame.
    """

    def __init__(self, port: Port, world: str = "", body: str = "") -> None:
        self.port = port
        fields = [lead.field for lead in port.leads]
        # An actuator would obey the zero in an array's unwired place.
        named = {name for _, name in fields if isinstance(name, str)}
        for path in {field.path for field in fields if field.element is not None}:
            places = {element for other, element in fields if other == path}
            if gaps := {*(named or range(len(places)))} - places:
                raise InputError(
                    f"wiring of {port.topic}: nothing goes to {min(gaps, key=str)!r} in `{path}`, "
                    "which would be commanded to 0; wire every place of the array"
                )
        members: dict[str, Any] = {FRAME.path: port.frame}
        kind = port.msgtype.rpartition("/")[2]
        if not port.frame and kind != "JointState":
            members[FRAME.path] = (body or BODY_FRAME) if kind.startswith(_BODY_TYPES) else world
        if (quaternion := orientation_of(port.msgtype)) is not None:
            members[f"{quaternion}w"] = 1.0
            wired = {path for path, _ in fields}
            if f"{quaternion}w" not in wired and wired & {quaternion + axis for axis in "xyz"}:
                raise InputError(
                    f"wiring of {port.topic}: part of a quaternion is no rotation; "
                    f"wire `{quaternion}w` too"
                )
        self._encode = Encoder(port.msgtype, [*fields, *_stamp_fields(port)], members).encode
        self.stamped = bool(_stamp_fields(port))
        self._maps = [(s.slot, s.scale, s.offset) for s in port.leads]

    def encode(self, stamp: int, vector: Sequence[float] | Array) -> bytes:
        """Serialise this port's share of the whole of x, ref or u. `stamp` is in nanoseconds."""
        values = [(vector[slot] - offset) / scale for slot, scale, offset in self._maps]
        return self._encode(*values, *(divmod(stamp, NANO) if self.stamped else ()))
