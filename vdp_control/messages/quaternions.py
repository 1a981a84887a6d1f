"""Quaternions: where a message has them, and their arithmetic. The order is always w, x, y, z."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from vdp_control.messages.cdr import Field
from vdp_control.messages.definitions import Leaf

AXES = ("w", "x", "y", "z")
ANGLES = ("roll", "pitch", "yaw")
_USUAL_NAME = re.compile(r"(^|_)(q|quat|quaternion|orientation|attitude)(_d|_des|_ref|_sp)?$")

Quaternion: TypeAlias = tuple[Field, ...]
"""The fields of the four components."""


def group_at(leaves: Mapping[str, Leaf], name: str, axes: Sequence[str] = AXES) -> Quaternion:
    """Return the fields of the member `name` if it has these axes, or is an array of as many."""
    if name in leaves and leaves[name].length == len(axes):
        fields = tuple(Field(name, i) for i in range(len(axes)))
    else:
        fields = tuple(Field(f"{name}.{axis}".lstrip(".")) for axis in axes)
    found = [(leaves.get(path), element) for path, element in fields]
    fits = all(
        leaf and leaf.kind.startswith("float") and (leaf.length is None) == (element is None)
        for leaf, element in found
    )
    return fields if fits else ()


def find(leaves: Mapping[str, Leaf]) -> list[Quaternion]:
    """Return a type's quaternions: members with w, x, y and z, and arrays with a name like `q`."""
    found = []
    for path in leaves:
        parent, _, last = path.rpartition(".")
        if last == "w" or _USUAL_NAME.search(last):
            found.append(group_at(leaves, parent if last == "w" else path))
    return [quaternion for quaternion in found if quaternion]


def is_rotation(q: Sequence[float]) -> bool:
    """Say whether a quaternion is finite, and is not all zeros."""
    w, x, y, z = q
    return 0 < w * w + x * x + y * y + z * z < math.inf


def on_side_of(other: Sequence[float], q: Sequence[float]) -> Sequence[float]:
    """Return q or -q, which are one rotation: whichever is nearer to `other`."""
    w, x, y, z = q
    return q if w * other[0] + x * other[1] + y * other[2] + z * other[3] >= 0 else (-w, -x, -y, -z)


def to_angles(q: Sequence[float]) -> tuple[float, ...]:
    """Return roll, pitch and yaw. The quaternion need not have unit length."""
    return tuple(math.atan2(*pair) for pair in angle_tangents(q))


def angle_tangents(q: Any) -> tuple[tuple[Any, Any], ...]:
    """Return the two arguments of atan2 for each of ANGLES. The components can be arrays."""
    w, x, y, z = q
    norm = w * w + x * x + y * y + z * z
    sine, cosine = 2 * (w * x + y * z), norm - 2 * (x * x + y * y)
    return (
        (sine, cosine),
        (2 * (w * y - z * x), (sine * sine + cosine * cosine) ** 0.5),
        (2 * (w * z + x * y), norm - 2 * (y * y + z * z)),
    )


def rotate(q: Sequence[float], vector: Sequence[float]) -> tuple[float, float, float]:
    """Return a vector of the body's frame in the world's, where q is the body's orientation."""
    (w, x, y, z), (a, b, c) = q, vector
    twice = 2 / (w * w + x * x + y * y + z * z)
    d, e, f = twice * (y * c - z * b), twice * (z * a - x * c), twice * (x * b - y * a)
    return a + w * d + y * f - z * e, b + w * e + z * d - x * f, c + w * f + x * e - y * d


def from_parts(parts: Mapping[str, float]) -> tuple[float, ...]:
    """Return the unit quaternion that has some ANGLES, or some AXES. Those left out are 0."""
    if parts.keys() & ANGLES:
        halves = [parts.get(name, 0.0) / 2 for name in ANGLES]
        (cr, cp, cy), (sr, sp, sy) = map(math.cos, halves), map(math.sin, halves)
        return (
            cr * cp * cy + sr * sp * sy,
            sr * cp * cy - cr * sp * sy,
            cr * sp * cy + sr * cp * sy,
            cr * cp * sy - sr * sp * cy,
        )
    q = [parts.get(axis, 0.0) for axis in AXES]
    return tuple(value / math.hypot(*q) for value in q) if is_rotation(q) else (1.0, 0.0, 0.0, 0.0)
