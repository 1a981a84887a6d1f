"""What a message type is made of: as a bag says, as its installed package says, or the standard.

Nothing here needs ROS. A package's definitions are the .msg or .idl files that it installs.
"""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from vdp_control.errors import InputError

if TYPE_CHECKING:
    from rosbags.typesys.store import Typestore

CODES = {"bool": "?", "byte": "B", "char": "B", "float32": "f", "float64": "d"}
CODES |= {"int8": "b", "int16": "h", "int32": "i", "int64": "q"}
CODES |= {"uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q"}
"""The `struct` code of each kind of number."""
MAX_TEXT, MAX_LINES, MAX_MEMBERS, MAX_DEPTH = 2**18, 3000, 100_000, 32
"""Of one type with those that it uses: characters, lines that are not comments, members with its
fixed arrays written out, and levels of nesting."""
INDEX = re.compile(r"\[(\d{1,9})\]")


class UndefinedType(InputError):
    """No definition of a message type can be found."""


class Leaf(NamedTuple):
    """A member of a message type that is not opened further."""

    kind: str  # a key of CODES, "string", or the message type of an array's elements
    length: int | None  # None for a single value, 0 for an array of any length
    bound: int = 0  # the most elements that an array can have, or 0 for no limit

    @property
    def holds_messages(self) -> bool:
        return "/" in self.kind


@cache
def typestore(release: str = "jazzy") -> "Typestore":
    """Return the standard message definitions of a ROS 2 release."""
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores[f"ROS2_{release.upper()}"])


class Definitions:
    """Looks a type up among the `preferred` ones, then the installed, then the standard ones.

    `preferred` maps a type to its constants and members, as rosbags parses them.
    """

    def __init__(self, preferred: Mapping[str, Any] | None = None) -> None:
        self._parsed = dict(preferred or {})
        self._leaves: dict[str, dict[str, Leaf]] = {}
        self._extents: dict[str, tuple[int, int]] = {}  # members, and levels of nesting

    def leaves(self, msgtype: str) -> dict[str, Leaf]:
        """Return a type's members by dotted path, in the order in which they are serialised."""
        if msgtype not in self._leaves:
            self._open(msgtype, ())
        return self._leaves[msgtype]

    def leaf(self, msgtype: str, path: str) -> Leaf:
        """Return the member at a path that can lead through arrays, as in poses[2].position.x."""
        *arrays, last = re.split(r"\[\d+\]\.", path)
        for array in arrays:
            msgtype = self.leaves(msgtype)[array].kind
        return self.leaves(msgtype)[last]

    def constants(self, msgtype: str) -> dict[str, Any]:
        """Return the values of a type's constants, by name."""
        return {name: value for name, _, value in self._find(msgtype)[0]}

    def _open(self, msgtype: str, within: tuple[str, ...]) -> None:
        too_deep = InputError(f"{msgtype} contains itself, or is nested over {MAX_DEPTH} deep")
        if len(within) > MAX_DEPTH:
            raise too_deep
        found: dict[str, Leaf] = {}
        size = depth = 0
        for name, (node, detail) in self._find(msgtype)[1]:
            length, bound = None, 0
            if node.name in {"ARRAY", "SEQUENCE"}:
                (element, detail), bound = detail
                node, length = element, bound if node.name == "ARRAY" else 0
            kind = detail if node.name == "NAME" else detail[0]
            if node.name == "NAME" and kind not in self._leaves:
                self._open(kind, (*within, msgtype))
            elif node.name != "NAME" and kind not in (*CODES, "string"):
                raise InputError(f"{msgtype}: `{name}` is a {kind}, which is not supported")
            members, levels = self._extents.get(kind, (1, 0))
            size, depth = size + members * (length or 1), max(depth, levels + 1)
            if depth > MAX_DEPTH:
                raise too_deep
            if size > MAX_MEMBERS:
                raise InputError(f"{msgtype} has over {MAX_MEMBERS} members")
            if node.name == "NAME" and length is None:
                found |= {f"{name}.{path}": leaf for path, leaf in self._leaves[kind].items()}
            else:
                found[name] = Leaf(kind, length, bound)
        found = found or {"structure_needs_at_least_one_member": Leaf("uint8", None)}
        self._leaves[msgtype], self._extents[msgtype] = found, (max(size, 1), depth)

    def _find(self, msgtype: str) -> Any:
        if msgtype not in self._parsed:
            package, _, name = msgtype.replace("/msg/", "/").partition("/")
            if name == "wstring":  # rosbags takes it for a message of the same package
                raise InputError(f"a message of {package} has a wstring, which is not supported")
            if file := next(_installed_files(package, name), None):
                self._parsed[msgtype] = _read(file, msgtype)
            elif msgtype in typestore().fielddefs:
                self._parsed[msgtype] = typestore().fielddefs[msgtype]
            else:
                raise UndefinedType(f"{msgtype} is not installed")
        return self._parsed[msgtype]


INSTALLED = Definitions()
"""The definitions of this computer, which live topics follow."""


def installed_types(package: str = "*", name: str = "*") -> set[str]:
    """Return the installed and standard types of a package, or of a name."""
    found = {f"{file.parts[-3]}/msg/{file.stem}" for file in _installed_files(package, name)}
    return found | {t for t in typestore().fielddefs if Path(t).match(f"{package}/msg/{name}")}


def carried(msgtype: str, encoding: str, text: str) -> Definitions:
    """Return the definitions for a bag's topic, given the one that the bag has for it, if any."""
    if not text.strip():  # Humble and the releases before it stored none
        older = typestore("humble").fielddefs
        return Definitions(older) if msgtype in older else INSTALLED
    definitions = Definitions(_parse(msgtype, encoding, text))
    definitions.leaves(msgtype)
    return definitions


def _installed_files(package: str, name: str) -> Iterator[Path]:
    """Yield the files that define a type. Either part of its name can be `*`."""
    prefixes = [*os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep), sys.prefix]
    if re.fullmatch(r"(\w+|\*)/(\w+|\*)", f"{package}/{name}"):
        module = PathFinder.find_spec(package) if package != "*" else None
        if module and module.origin:  # PREFIX/lib/python3.N/site-packages/PACKAGE/__init__.py
            prefixes += map(str, Path(module.origin).parents[4:5])
        for prefix in filter(None, prefixes):
            for suffix in ("msg", "idl"):
                yield from Path(prefix, "share").glob(f"{package}/msg/{name}.{suffix}")


def _read(file: Path, msgtype: str) -> Any:
    try:
        with file.open(encoding="utf-8", errors="replace") as stream:
            return _parse(msgtype, f"ros2{file.suffix[1:]}", stream.read(MAX_TEXT + 1))[msgtype]
    except (OSError, InputError) as error:
        raise InputError(f"{file}: {error}") from error


def _parse(msgtype: str, encoding: str, text: str) -> dict[str, Any]:
    """Parse a definition, and those that follow it in the same text."""
    from rosbags.typesys import TypesysError, get_types_from_idl, get_types_from_msg

    subject = f"the definition of {msgtype}"
    if encoding not in ("ros2msg", "ros2idl"):
        raise InputError(f"{subject} is in {encoding[:40]!r}, not in ros2msg or ros2idl")
    lines = [line for line in text[:MAX_TEXT].splitlines() if line.strip()[:1] not in ("", "#")]
    if len(text) > MAX_TEXT or len(lines) > MAX_LINES:
        raise InputError(f"{subject} is too long: over {MAX_TEXT} characters or {MAX_LINES} lines")
    text, parsed = "\n".join([*lines, ""]), dict[str, Any]()
    try:
        if encoding == "ros2msg":
            parsed |= get_types_from_msg(text, msgtype)
        else:
            for part in filter(str.strip, re.split(r"(?m)^={80}\nIDL: .*\n", text)):
                parsed |= get_types_from_idl(part)
    except (TypesysError, ValueError, LookupError, AssertionError, RecursionError) as error:
        raise InputError(f"{subject} is damaged: it cannot be parsed as {encoding}") from error
    if msgtype not in parsed:
        raise InputError(f"{subject} is damaged: it defines other types only")
    return parsed
