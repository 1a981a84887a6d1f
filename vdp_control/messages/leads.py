"""Finding the field of a message type that an entry of a wiring file names."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vdp_control.errors import InputError, unknown_name
from vdp_control.messages import quaternions
from vdp_control.messages.cdr import JOINT_STATE, Field, name_list
from vdp_control.messages.definitions import CODES, INDEX, Definitions, Leaf
from vdp_control.messages.quaternions import ANGLES, AXES, Quaternion
from vdp_control.messages.wire import MAX_INDEX, Wire

PATH = "nav_msgs/msg/Path"
JOINT_TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
POSITIONS = ("pose.position.x", "pose.position.y", "pose.position.z")
DIRECTION = "direction"
_WAYPOINT_FIELDS = {
    PATH: (*POSITIONS, *ANGLES, DIRECTION, *(f"pose.orientation.{axis}" for axis in AXES)),
    JOINT_TRAJECTORY: ("positions", "velocities", "accelerations", "effort"),
}


@dataclass(frozen=True)
class Lead:
    """One value of the problem, which is `scale` times a message's field, plus `offset`."""

    name: str
    slot: int  # its position in x, ref, u, the signals or the sensors
    wire: Wire
    box: tuple[float, float] | None = None  # its range or, for an input, its limits
    field: Field = Field("")  # noqa: RUF009 (a tuple). The path can end in one of ANGLES
    quaternion: Quaternion = ()  # that it is a part of, or that turns it
    vector: tuple[Field, ...] = ()  # that it is a part of, if it is turned into the world's frame
    part: str = ""  # of that vector or else that quaternion: one of AXES or ANGLES

    @property
    def scale(self) -> float:
        return self.wire.scale

    @property
    def offset(self) -> float:
        return self.wire.offset

    @property
    def position_axis(self) -> int | None:
        """0, 1 or 2 if its field is the x, y or z of a position."""
        path, element = self.field
        if path.rpartition(".")[2] == "position" and element in (0, 1, 2):  # as PX4 has it
            return int(element)
        found = re.search(r"(?:^|\.)(?:position|point|translation)\.([xyz])$", path)
        return "xyz".index(found[1]) if found else None

    @property
    def field_range(self) -> list[float]:
        """`box` in the units of the field, or nothing."""
        return sorted((value - self.offset) / self.scale for value in self.box or ())


def is_waypoint(wire: Wire, msgtype: str, section: str) -> bool:
    """Say whether an entry takes its value from every point of a path or a trajectory."""
    is_single = wire.index is not None or "[" in wire.field
    return msgtype in _WAYPOINT_FIELDS and section in ("references", "signals") and not is_single


def number_range(kind: str) -> tuple[int, int] | None:
    """Return the least and the greatest value of a kind of integer, or None for any other kind."""
    if kind not in CODES or kind.startswith("float"):
        return None
    return (0, 1) if kind == "bool" else (np.iinfo(CODES[kind]).min, np.iinfo(CODES[kind]).max)


def attach(lead: Lead, msgtype: str, section: str, definitions: Definitions) -> Lead:
    """Return the lead with its field, or raise InputError and say which there are."""
    wire, is_input = lead.wire, section == "inputs"
    is_followed = is_waypoint(wire, msgtype, section)
    if (wire.speed or wire.max_lead) and not (is_followed and msgtype == PATH):
        raise InputError("`speed` and `max_lead` are for a Path that is followed")
    if is_followed:
        return replace(lead, field=_waypoint_field(lead, msgtype))
    named = name_list(msgtype, definitions)
    if not named and (wire.joint or wire.shared):
        raise InputError("`joint` and `shared` are for a JointState only, or a type that has names")
    usual = ("effort" if is_input else "position") if msgtype == JOINT_STATE else "data"
    prefix, leaves, path, index = _descend(wire.field or usual, wire.index, msgtype, definitions)
    known = quaternions.find(leaves)
    parent, _, part = path.rpartition(".")

    if path in leaves and leaves[path].kind in CODES and not path.startswith(_BOOKKEEPING):
        by_name = msgtype == JOINT_STATE or (named and (wire.joint or index is None))
        joint = (wire.joint or lead.name) if by_name else ""
        field = Field(path, _element(path, leaves[path], index, joint))
        quaternion = next((q for q in known if field in q), ())
        part = AXES[quaternion.index(field)] if quaternion else ""
        if is_input:
            _check_fits(lead, leaves[path].kind)
            if path in AXES and max(map(abs, lead.field_range), default=0) > 1:
                quaternion, part = (), ""  # a bare Quaternion, used as any four numbers
    else:
        is_first = path in ANGLES and known and not is_input
        quaternion = known[0] if is_first else quaternions.group_at(leaves, parent)
        if not quaternion or part not in (*AXES, *ANGLES):
            choices = _choices(leaves, definitions, is_input=is_input)
            if not wire.field:
                raise InputError(f"give `field`, one of: {', '.join(choices) or 'none'}")
            raise InputError(unknown_name("field", path, choices))
        _element(path, Leaf("float64", None), index, "")
        field = quaternion[AXES.index(part)] if part in AXES else Field(path)

    vector: tuple[Field, ...] = ()
    if wire.world:
        vector = quaternions.group_at(leaves, parent if field.element is None else path, AXES[1:])
        if quaternion or not known or field not in vector:
            raise InputError("`world` needs a part of a vector, in a message with an orientation")
        quaternion, part = known[0], AXES[1 + vector.index(field)]

    def within(*fields: Field) -> tuple[Field, ...]:
        return tuple(Field(prefix + path, element) for path, element in fields)

    [field], quaternion, vector = within(field), within(*quaternion), within(*vector)
    return replace(lead, field=field, quaternion=quaternion, vector=vector, part=part)


def fixed_members(wire: Wire, msgtype: str, definitions: Definitions) -> dict[Field, Any]:
    """Return the values under `fixed`. A field with no element stands for a whole array."""
    members = {}
    for text, value in wire.fixed.items():
        prefix, leaves, path, index = _descend(text, None, msgtype, definitions)
        if path not in leaves or leaves[path].holds_messages:
            raise InputError(f"fixed: {unknown_name('field', path, leaves)}")
        leaf = leaves[path]
        element = None if index is None else _element(path, leaf, index, "")
        if leaf.kind != "string" and isinstance(value, str):
            constants = definitions.constants(msgtype) | _WORDS
            try:
                value = constants[value] if value in constants else float(value)
            except ValueError:
                raise InputError(f"fixed: {unknown_name('constant', value, constants)}") from None
        low, high = number_range(leaf.kind) or (-_LARGEST, _LARGEST)
        if leaf.kind == "string" or not isinstance(value, int | float):
            fits = leaf.kind == "string" and isinstance(value, str) and leaf.length is None
        elif number_range(leaf.kind):
            fits = low <= value <= high and value == int(value)
            value = int(value) if fits else value
        else:
            fits = not abs(value) > high
        if not fits:
            raise InputError(f"fixed: `{text}` is a {leaf.kind}, and cannot be {value!r}")
        members[Field(prefix + path, element)] = value
    return members


_BOOKKEEPING = ("header.", "layout.")
_WORDS = {".nan": math.nan, "true": 1, "false": 0, "True": 1, "False": 0}
_LARGEST = float(np.finfo(np.float32).max)


def _descend(
    path: str, index: int | None, msgtype: str, definitions: Definitions
) -> tuple[str, dict[str, Leaf], str, int | None]:
    """Follow a path through arrays of messages, of which one without brackets takes `index`.

    Return the path up to the last of them, that one's members, the rest, and the index left over.
    """
    prefix, leaves = "", definitions.leaves(msgtype)
    while True:
        arrays = (name for name, leaf in leaves.items() if leaf.holds_messages)
        steps = (re.match(rf"({re.escape(name)})(?:{INDEX.pattern})?\.", path) for name in arrays)
        if not (step := next(filter(None, steps), None)):
            break
        name, place = step[1], int(step[2]) if step[2] else index
        index = index if step[2] else None
        prefix += f"{name}[{_element(name, leaves[name], place, '')}]."
        leaves, path = definitions.leaves(leaves[name].kind), path[step.end() :]
    if index is None and (last := re.fullmatch(rf"(.+){INDEX.pattern}", path)):
        path, index = last[1], int(last[2])
    return prefix, leaves, path, index


def _element(path: str, leaf: Leaf, index: int | None, joint: str) -> int | str | None:
    """Check the place in a member, which is `joint` if there is one and the member is a list."""
    joint = joint if leaf.length == 0 else ""
    if joint or leaf.length is None:
        if index is not None:
            raise InputError(f"remove `index`: {'use `joint`' if joint else 'this is no array'}")
        return joint or None
    last = min(leaf.bound - 1, MAX_INDEX) if leaf.bound else MAX_INDEX
    if index is None or index > last:
        raise InputError(f"{path!r} is an array: give `index`, from 0 to {last}")
    return index


def _check_fits(lead: Lead, kind: str) -> None:
    """Refuse an input that its field could not carry all of."""
    low, high = number_range(kind) or (-_LARGEST, _LARGEST)
    if kind != "float64" and not all(low - 0.5 < v < high + 0.5 for v in lead.field_range):
        first, last = lead.field_range
        raise InputError(
            f"its limits are {first:g} to {last:g} in the field's units, which a {kind} cannot "
            "hold: change `scale` or `offset`"
        )


def _choices(leaves: dict[str, Leaf], definitions: Definitions, *, is_input: bool) -> list[str]:
    """List the fields that could have been named."""
    choices = []
    for path, leaf in leaves.items():
        if leaf.holds_messages and not path.startswith(_BOOKKEEPING):
            inner = definitions.leaves(leaf.kind).items()
            choices += [f"{path}[0].{name}" for name, each in inner if each.kind in CODES]
        elif leaf.kind in CODES and not path.startswith(_BOOKKEEPING):
            choices.append(path)
    for path, element in [w for w, *_ in quaternions.find(leaves)][:1]:
        name = path.removesuffix("w") if element is None else f"{path}."
        choices += [name * is_input + angle for angle in ANGLES]
    return choices[:200]


def _waypoint_field(lead: Lead, msgtype: str) -> Field:
    """Return the field within one pose of a Path, or one point of a JointTrajectory."""
    wire, choices = lead.wire, _WAYPOINT_FIELDS[msgtype]
    if wire.world or wire.shared or (wire.joint and msgtype == PATH):
        raise InputError(f"a {wire.type} that is followed takes no `world`, `shared` or `joint`")
    if msgtype == PATH and not wire.field:
        raise InputError(f"give `field`, one of: {', '.join(choices)}")
    text = (wire.field or choices[0]).removeprefix("poses.").removeprefix("points.")
    path = next((c for c in choices if f".{c}".endswith(f".{text}")), None)
    if path is None:
        raise InputError(unknown_name("field", text, choices))
    return Field(path, None if msgtype == PATH else wire.joint or lead.name)
