"""The wiring file: the topic and field of each of a problem's values on a robot."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from vdp_control.errors import InputError, unknown_name
from vdp_control.messages.cdr import CODES, FRAME, JOINT_STATE, Field, leaves, typestore
from vdp_control.problem.problem import Problem
from vdp_control.reading.documents import read_yaml, validate
from vdp_control.reading.fields import Finite, Section, Whole
from vdp_control.reading.files import bundled

ANGLES = ("roll", "pitch", "yaw")
MAX_INDEX = 9999
_PACKAGES = ("std_msgs", "geometry_msgs", "sensor_msgs", "nav_msgs")
_USUAL_TYPES = "JointState, Odometry, Imu, Twist, TwistStamped, Float64, Float64MultiArray"
_STANDARD = {
    "states": "state",
    "references": "reference",
    "inputs": "command",
    "signals": "signals",
    "sensors": "sensors",
}


@dataclass(frozen=True)
class Lead:
    """One value of the problem, which is `scale` times a message's field, plus `offset`."""

    name: str
    slot: int  # its position in x, ref, u, the signals or the sensors
    field: Field  # the path can be one of ANGLES
    scale: float
    offset: float


@dataclass(frozen=True)
class Port:
    """The leads that travel in one message. A `shared` topic carries other messages too."""

    topic: str
    msgtype: str
    leads: tuple[Lead, ...]
    shared: bool = False
    frame: str = ""
    """The `frame_id` that the wiring file states, if it does."""
    standard: bool = False
    """Whether it is one of our own topics, rather than a driver's."""
    partial: bool = False
    """Whether a message may leave some of the names out, as one of sensors may."""

    @property
    def names(self) -> list[str]:
        return [lead.name for lead in self.leads]

    @property
    def slots(self) -> list[int]:
        return [lead.slot for lead in self.leads]


@dataclass(frozen=True)
class Wiring:
    """The ports of a problem. The constants are the values that no topic sends, by slot."""

    states: tuple[Port, ...]
    references: tuple[Port, ...]
    inputs: tuple[Port, ...]
    signals: tuple[Port, ...]
    sensors: tuple[Port, ...]
    constants: dict[int, float]
    constant_signals: dict[int, float]

    @property
    def readings(self) -> tuple[Port, ...]:
        """What a controller listens to: the sensors or, if there are none, the states."""
        return self.sensors or self.states


class Wire(Section):
    """One entry of a wiring file."""

    never_blank = ("scale", "offset", "joint", "field", "frame")

    topic: str = ""
    type: str = ""
    field: str = ""
    joint: str = ""
    index: Annotated[Whole, pydantic.Field(ge=0, le=MAX_INDEX)] | None = None
    scale: Finite = 1.0
    offset: Finite = 0.0
    shared: bool = False
    frame: Annotated[str, pydantic.Field(max_length=255)] = ""
    constant: Finite | None = None

    @pydantic.model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.constant is not None:
            if self.model_fields_set != {"constant"}:
                raise InputError("a constant takes no other key")
        elif not self.topic or not self.type:
            raise InputError("give `topic` and `type`, as in {topic: /speed, type: Float64}")
        elif not re.fullmatch(r"(~?/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", self.topic, re.ASCII):
            raise InputError(f"topic: {self.topic!r} is not a ROS name such as /robot/odom")
        if not self.scale:
            raise InputError("scale: must not be 0")
        return self


class WiringFile(Section):
    """A section that is left out uses the standard topic."""

    states: dict[str, Wire] = pydantic.Field(default_factory=dict)
    references: dict[str, Wire] = pydantic.Field(default_factory=dict)
    inputs: dict[str, Wire] = pydantic.Field(default_factory=dict)
    signals: dict[str, Wire] = pydantic.Field(default_factory=dict)
    sensors: dict[str, Wire] = pydantic.Field(default_factory=dict)


def load_wiring(wiring: str | os.PathLike[str] | Wiring | None, problem: Problem) -> Wiring:
    """Read a wiring file, or the bundled example of that name. None gives the standard topics."""
    if isinstance(wiring, Wiring):
        return wiring
    file = WiringFile()
    if wiring is not None:
        example = bundled("config", "wiring", f"{Path(wiring).name}.yaml")
        bare = os.fspath(wiring) == Path(wiring).name and not Path(wiring).is_file()
        wiring = example if bare and example.is_file() else wiring
        file = validate(WiringFile, read_yaml(wiring), str(wiring))
    return _connect(file, wiring, problem)


def is_wiring(content: dict[str, Any]) -> bool:
    """Tell a wiring file's content from a problem's, even where it has mistakes."""
    sections = [section for section in content.values() if isinstance(section, dict)]
    entries = [entry for section in sections for entry in section.values()]
    keys = {key for entry in entries if isinstance(entry, dict) for key in entry}
    blank = content.keys() <= _STANDARD.keys() and not any(content.values())
    return blank or ("dynamics" not in content and bool(keys & {"topic", "type", "constant"}))


def check_wiring(content: dict[str, Any], source: str) -> WiringFile:
    """Check all of a wiring file but that its names are a problem's."""
    file = validate(WiringFile, content, source)
    _connect(file, source, file)
    return file


def _connect(file: WiringFile, source: object, named: Problem | WiringFile) -> Wiring:
    """Make the ports for the names that `named` has in each section."""
    names = {section: tuple(getattr(named, section)) for section in _STANDARD}
    estimated = named.sensing.estimated_names if isinstance(named, Problem) else ()
    try:
        if names["sensors"] and file.states and not file.sensors:
            raise InputError(
                "the problem has `sensors`, which are all that is measured: wire "
                f"{', '.join(names['sensors'])} under `sensors:`, in place of the states"
            )
        ports = [
            _ports(section, getattr(file, section), names[section], estimated)
            for section in _STANDARD
        ]
        types: dict[str, str] = {}
        for port in (port for section in ports for port in section):
            if types.setdefault(port.topic, port.msgtype) != port.msgtype:
                raise InputError(f"{port.topic} is both {types[port.topic]} and {port.msgtype}")
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    constants = (
        {names[section].index(n): w.constant for n, w in wires.items() if w.constant is not None}
        for section, wires in [("references", file.references), ("signals", file.signals)]
    )
    return Wiring(*ports, *constants)  # type: ignore[arg-type]


def orientation_of(msgtype: str) -> str | None:
    """Return the path, with its last dot, of the quaternion in a type, if it has one."""
    paths = (path for path in leaves(msgtype) if path.rpartition(".")[2] == "w")
    return next((path.removesuffix("w") for path in paths), None)


def _ports(
    section: str, wires: dict[str, Wire], names: tuple[str, ...], estimated: tuple[str, ...]
) -> tuple[Port, ...]:
    standard = not wires
    slots = {n: i for i, n in enumerate(names) if section != "signals" or n not in estimated}
    wires = wires or dict.fromkeys(slots, Wire(topic=_STANDARD[section], type=JOINT_STATE))
    for name in wires:
        if name in names and name not in slots:
            raise InputError(f"signals: {name!r} is estimated, so no topic supplies it; remove it")
        if name not in names:
            raise InputError(f"{section}: {unknown_name(section[:-1], name, names)}")
    groups: dict[tuple[str, str, str], list[Lead]] = {}
    frames: dict[str, str] = {}
    taken: dict[tuple[str, Field], str] = {}
    for name, slot in slots.items():
        if name not in wires:
            raise InputError(f"{section}: {name!r} is missing; add its topic and type")
        wire = wires[name]
        try:
            if wire.constant is not None:
                if section not in ("references", "signals"):
                    raise InputError("only a reference or a signal can be a constant")
                continue
            msgtype = _message_type(wire.type)
            field = _field(wire, msgtype, name, is_input=section == "inputs")
            if section == "inputs" and taken.setdefault((wire.topic, field), name) != name:
                raise InputError(f"{taken[wire.topic, field]!r} already goes to this field")
            if wire.frame and FRAME.path not in leaves(msgtype):
                raise InputError(f"remove `frame`: a {wire.type} has no header")
            if wire.frame and frames.setdefault(wire.topic, wire.frame) != wire.frame:
                raise InputError(f"frame: {wire.topic} is already in {frames[wire.topic]!r}")
        except InputError as error:
            raise InputError(f"{section}.{name}: {error}") from None
        key = wire.topic, msgtype, str(field.element) if wire.shared else ""
        groups.setdefault(key, []).append(Lead(name, slot, field, wire.scale, wire.offset))
    partial = standard and section == "sensors"
    return tuple(
        Port(topic, msgtype, tuple(leads), bool(joint), frames.get(topic, ""), standard, partial)
        for (topic, msgtype, joint), leads in groups.items()
    )


def _message_type(text: str) -> str:
    """Accept Twist, geometry_msgs/Twist and geometry_msgs/msg/Twist."""
    known = [name for name in typestore().fielddefs if name.startswith(_PACKAGES)]
    short = {name.rpartition("/")[2]: name for name in known}
    name = short.get(text.rpartition("/")[2], "")
    if name and text in (name, name.replace("/msg/", "/"), name.rpartition("/")[2]):
        return name
    complaint = unknown_name("type", text, [name] if name else short).partition(";")[0]
    raise InputError(f"{complaint}; use {_USUAL_TYPES} or another of {', '.join(_PACKAGES)}")


def _field(wire: Wire, msgtype: str, name: str, *, is_input: bool) -> Field:
    kinds = ("float32", "float64") if is_input else CODES
    lengths = {
        path: leaf.length
        for path, leaf in leaves(msgtype).items()
        if leaf.kind in kinds and not path.startswith(("header.", "layout."))
    }
    if orientation_of(msgtype) is not None and not is_input:
        lengths |= dict.fromkeys(ANGLES)
    by_joint = msgtype == JOINT_STATE
    usual = ("effort" if is_input else "position") if by_joint else "data"
    path = wire.field or usual
    if path not in lengths:
        if not wire.field:
            raise InputError(f"give `field`, one of: {', '.join(lengths) or 'none'}")
        raise InputError(unknown_name("field", path, lengths))
    if not by_joint and (wire.joint or wire.shared):
        raise InputError("`joint` and `shared` are for a JointState only")
    length = lengths[path]
    if by_joint or length is None:
        if wire.index is not None:
            raise InputError(f"remove `index`: {'use `joint`' if by_joint else 'this is no array'}")
        return Field(path, (wire.joint or name) if by_joint else None)
    last = length - 1 if length else MAX_INDEX
    if wire.index is None or wire.index > last:
        raise InputError(f"{path!r} is an array: give `index`, from 0 to {last}")
    return Field(path, wire.index)
