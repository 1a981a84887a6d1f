"""The wiring file: the topic and field of each of a problem's values on a robot."""

import dataclasses
import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pydantic

from vdp_control.errors import InputError, unknown_name
from vdp_control.messages.cdr import FRAME, JOINT_STATE, Field
from vdp_control.messages.definitions import (
    INSTALLED,
    Definitions,
    UndefinedType,
    installed_types,
    typestore,
)
from vdp_control.messages.leads import Lead, attach, fixed_members, is_waypoint
from vdp_control.messages.wire import TOPIC_KEYS, Wire
from vdp_control.problem.problem import Problem
from vdp_control.reading.documents import read_yaml, validate
from vdp_control.reading.fields import Section
from vdp_control.reading.files import bundled

_PACKAGES = ("std_msgs", "geometry_msgs", "sensor_msgs", "nav_msgs", "trajectory_msgs")
_USUAL_TYPES = "JointState, Odometry, Imu, Twist, TwistStamped, Float64, Float64MultiArray"
_STANDARD = {
    "states": "state",
    "references": "reference",
    "inputs": "command",
    "signals": "signals",
    "sensors": "sensors",
}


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
    section: str = ""
    timeout: float | None = None
    """Seconds without a message that are a fault."""
    speed: float | None = None
    """At which a Path with no times is followed."""
    max_lead: float | None = None
    """How far along such a Path the reference may be ahead of the robot."""
    fixed: dict[Field, Any] = dataclasses.field(default_factory=dict, compare=False)
    """The members of a command that never change."""
    definitions: Definitions = dataclasses.field(default=INSTALLED, compare=False)
    unusable: InputError | None = dataclasses.field(default=None, compare=False)
    """Why its fields were not found in this computer's definitions. A bag's may yet have them."""

    @property
    def has_waypoints(self) -> bool:
        """Whether each message is a whole path or trajectory."""
        return is_waypoint(self.leads[0].wire, self.msgtype, self.section)

    def defined_by(self, definitions: Definitions) -> "Port":
        """Return the port with its fields looked up in `definitions`, or raise InputError."""
        leads, fixed = [], dict[Field, Any]()
        for lead in self.leads:
            try:
                leads.append(attach(lead, self.msgtype, self.section, definitions))
                fixed |= fixed_members(lead.wire, self.msgtype, definitions)
                if lead.wire.frame and FRAME.path not in definitions.leaves(self.msgtype):
                    raise InputError(f"remove `frame`: a {lead.wire.type} has no header")
                if is_waypoint(lead.wire, self.msgtype, self.section) != self.has_waypoints:
                    raise InputError(f"follow all of {self.topic}, or take single points from it")
            except InputError as error:
                raise type(error)(f"{self.section}.{lead.name}: {error}") from None
        return replace(
            self, leads=tuple(leads), fixed=fixed, definitions=definitions, unusable=None
        )

    def check_usable(self) -> None:
        """Raise InputError unless the port's fields have been found."""
        if self.unusable:
            advice = "; install its package and source the workspace, or use a bag that defines it"
            is_absent = isinstance(self.unusable, UndefinedType)
            raise InputError(f"wiring of {self.topic}: {self.unusable}{advice * is_absent}")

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
    source, file = (None, WiringFile()) if wiring is None else _read(wiring)
    return _connect(file, source, problem)


def load_partial_wiring(wiring: str | os.PathLike[str]) -> tuple[WiringFile, Wiring]:
    """Read a wiring for the names that it has itself, which may be only some of a problem's."""
    source, file = _read(wiring)
    return file, _connect(file, source, file)


def _read(wiring: str | os.PathLike[str]) -> tuple[str | os.PathLike[str], WiringFile]:
    example = bundled("config", "wiring", f"{Path(wiring).name}.yaml")
    bare = os.fspath(wiring) == Path(wiring).name and not Path(wiring).is_file()
    path = example if bare and example.is_file() else wiring
    return path, validate(WiringFile, read_yaml(path), str(path))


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
    wiring = _connect(file, source, file)
    for port in (port for section in _STANDARD for port in getattr(wiring, section)):
        if isinstance(port.unusable, UndefinedType):
            logging.getLogger(__name__).warning(
                "%s: %s, so the fields of %s are not checked", source, port.unusable, port.topic
            )
        elif port.unusable:
            raise InputError(f"{source}: {port.unusable}")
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
            _ports(section, getattr(file, section), _boxes(named, section), estimated)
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


def _boxes(named: Problem | WiringFile, section: str) -> dict[str, tuple[float, float] | None]:
    """Return the range of each name in a section or, for an input, its limits, where known."""
    key = "limits" if section == "inputs" else "range"
    entries = getattr(named, section)
    if section == "sensors" and isinstance(named, Problem):  # that of the state which it measures
        entries = {name: named.states.get(text) for name, text in named.sensing.formulas.items()}
    return {name: getattr(entry, key, None) for name, entry in entries.items()}


def _ports(
    section: str,
    wires: dict[str, Wire],
    names: dict[str, tuple[float, float] | None],
    estimated: tuple[str, ...],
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
    stated: dict[str, dict[str, Any]] = {}
    for name, slot in slots.items():
        if name not in wires:
            raise InputError(f"{section}: {name!r} is missing; add its topic and type")
        wire = wires[name]
        try:
            wire.check_section(section)
            if wire.constant is not None:
                continue
            msgtype = _message_type(wire.type)
            for key in wire.model_fields_set & TOPIC_KEYS:
                value = getattr(wire, key)
                earlier = stated.setdefault(wire.topic, {}).setdefault(key, value)
                if earlier != value:
                    raise InputError(f"{key}: {wire.topic} already has the {key} {earlier!r}")
        except InputError as error:
            raise InputError(f"{section}.{name}: {error}") from None
        group = wire.topic, msgtype, (wire.joint or name) if wire.shared else ""
        groups.setdefault(group, []).append(Lead(name, slot, wire, names[name]))
    ports = []
    for (topic, msgtype, joint), leads in groups.items():
        port = Port(topic, msgtype, tuple(leads), bool(joint), **stated.get(topic, {}))
        partial = standard and section == "sensors"
        ports.append(_defined(replace(port, section=section, standard=standard, partial=partial)))
    taken: dict[tuple[str, Field], str] = {}
    for port in ports if section == "inputs" else ():
        for lead in () if port.unusable else port.leads:
            if (other := taken.setdefault((port.topic, lead.field), lead.name)) != lead.name:
                raise InputError(f"inputs.{lead.name}: {other!r} already goes to this field")
    return tuple(ports)


def _defined(port: Port) -> Port:
    """Look up a port's fields. Outside the standard types, a bag may know better than we do."""
    try:
        return port.defined_by(INSTALLED)
    except InputError as error:
        if port.msgtype in typestore().fielddefs:
            raise
        return replace(port, unusable=error)


def _message_type(text: str) -> str:
    """Accept Twist, geometry_msgs/Twist and geometry_msgs/msg/Twist."""
    package, _, name = text.replace("/msg/", "/").rpartition("/")
    if package.isidentifier() and name.isidentifier() and package not in _PACKAGES:
        return f"{package}/msg/{name}"
    for usual in [package] if package else _PACKAGES:
        if f"{usual}/msg/{name}" in typestore().fielddefs:
            return f"{usual}/msg/{name}"
    found = installed_types(name=name) if name.isidentifier() else set()
    fitting = sorted(found & {f"{package}/msg/{name}"} if package else found)
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise InputError(f"type: {text!r} could be {' or '.join(fitting)}; give its package")
    short = [known.rpartition("/")[2] for each in _PACKAGES for known in installed_types(each)]
    complaint = unknown_name("type", text, sorted(found or short)).partition(";")[0]
    raise InputError(f"{complaint}; use {_USUAL_TYPES}, or any other as package/Type")
