"""Reading and writing a few fields of serialised ROS messages, without building the messages.

The messages of a topic nearly always share one layout: the same names and the same lengths.
So a layout is worked out once, and each message then costs a single `struct` call.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.messages.definitions import CODES, INDEX, INSTALLED, Definitions
from vdp_control.messages.definitions import typestore as typestore

JOINT_STATE = "sensor_msgs/msg/JointState"
STRING = "std_msgs/msg/String"
CLOCK = "rosgraph_msgs/msg/Clock"
NANO = 1_000_000_000
NAME_LISTS = ("name", "joint_names")
"""The members that name the places of a message's arrays."""
_PREAMBLE = 4  # bytes that give the byte order; alignment is counted from their end
_LAYOUTS_KEPT = 8


class BadMessage(InputError):
    """A message is malformed, or lacks a field that is needed."""


class NameAbsent(BadMessage):
    """A message's `name` does not list one that is needed."""


class Field(NamedTuple):
    """A dotted path in a message and, for an array, an index or one of the message's names.

    The path can lead through arrays of messages, as poses[2].position.x does.
    """

    path: str
    element: int | str | None = None


class Fault(NamedTuple):
    """The positions of some bad messages in a batch, and what is wrong with them."""

    rows: Array
    error: BadMessage


STAMP = (Field("header.stamp.sec"), Field("header.stamp.nanosec"))
FRAME = Field("header.frame_id")
CLOCK_FIELDS = (Field("clock.sec"), Field("clock.nanosec"))


class Layout:
    """Where everything lies in one message. A cell is an offset and a `struct` code.

    With `start`, it is of a message that begins at that byte of a larger one. With `until`, it
    ends after the length of that array, which is then `count`.
    """

    def __init__(
        self,
        msgtype: str,
        raw: bytes,
        definitions: Definitions = INSTALLED,
        *,
        start: int = _PREAMBLE,
        until: str = "",
    ) -> None:
        if raw[:2] not in (b"\0\0", b"\0\1"):
            raise BadMessage(f"expected a {msgtype} in CDR, got other bytes")
        self.raw, self.end, self.count = raw, start, 0
        self.order = "<" if raw[1] else ">"
        self.shape = {0: 2}  # start and end of the bytes on which the layout depends
        self.numbers: dict[str, tuple[int, str, int]] = {}
        self.strings: dict[str, tuple[int, str]] = {}
        self.names: list[str] = []
        self._places: dict[str, list[int]] = {}
        self._leaves, self._until = definitions.leaves, until
        self._name_list = name_list(msgtype, definitions)
        self._walk(msgtype, "")

    def value(self, field: Field) -> Any:
        """Read a field. A string comes as bytes."""
        offset, code = self.cell(field)
        return struct.unpack_from(self.order + code, self.raw, offset)[0]

    def place(self, name: str) -> int:
        """Return the position of a name among the message's."""
        if len(places := self._places.get(name, [])) != 1:
            error = BadMessage if places else NameAbsent
            raise error(f"expected {name!r} once in `{self._name_list}`, got {self.names[:64]}")
        return places[0]

    def cell(self, field: Field) -> tuple[int, str]:
        """Locate a field."""
        path, element = field
        if path in self.strings:
            return self.strings[path]
        if path not in self.numbers:
            raise BadMessage(f"expected `{path}`, but its array is shorter")
        offset, code, count = self.numbers[path]
        if isinstance(element, str):
            element = self.place(element)
            if count != len(self.names):
                raise BadMessage(f"expected {len(self.names)} values in `{path}`, got {count}")
        index = element or 0
        if index >= count:
            raise BadMessage(f"expected at least {index + 1} values in `{path}`, got {count}")
        return offset + index * struct.calcsize(code), code

    def _walk(self, msgtype: str, prefix: str) -> None:
        for name, (kind, length, _) in self._leaves(msgtype).items():
            path = prefix + name
            count = 1 if length is None else length or self._length()
            if path == self._until:
                self.count = count
                return
            if kind in CODES:
                size = struct.calcsize(CODES[kind])
                self.numbers[path] = self._take(size * count, size), CODES[kind], count
                continue
            for i in range(count):
                if kind == "string":
                    self._string(path)
                else:
                    self._walk(kind, f"{path}[{i}].")

    def _string(self, path: str) -> None:
        size = self._length()
        start = self._take(size, 1)
        self.strings[path] = start, f"{max(size - 1, 0)}s"
        if path == self._name_list:
            self.shape[start - 4] = self.end
            self.names.append(self.raw[start : self.end - 1].decode(errors="replace"))
            self._places.setdefault(self.names[-1], []).append(len(self.names) - 1)

    def _length(self) -> int:
        start = self._take(4, 4)
        self.shape[start] = self.end
        return int(struct.unpack_from(f"{self.order}I", self.raw, start)[0])

    def _take(self, size: int, alignment: int) -> int:
        start = self.end + (-(self.end - _PREAMBLE) % alignment if size else 0)
        self.end = start + size
        if self.end > len(self.raw):
            raise BadMessage(f"expected at least {self.end} bytes, got {len(self.raw)}")
        return start


def name_list(msgtype: str, definitions: Definitions = INSTALLED) -> str:
    """Return the member that names the places of a type's arrays, or "" if it has none."""
    leaves = definitions.leaves(msgtype)
    return next((n for n in NAME_LISTS if n in leaves and leaves[n][:2] == ("string", 0)), "")


def nanoseconds(sec: Array, nanosec: Array) -> Array:
    """Join the two columns of STAMP. A bad message gets 0."""
    return np.nan_to_num(sec).astype(np.int64) * NANO + np.nan_to_num(nanosec).astype(np.int64)


def _picker(indexes: Sequence[int]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    if len(indexes) == 1:
        return itemgetter(slice(indexes[0], indexes[0] + 1))
    return itemgetter(*indexes)


class Decoder:
    """Reads some fields from the messages of one type. Strings come as bytes.

    If `partial`, a message need list only one of the names that are wanted. The rest read as NaN.
    """

    def __init__(
        self,
        msgtype: str,
        fields: Sequence[Field],
        definitions: Definitions = INSTALLED,
        *,
        partial: bool = False,
    ) -> None:
        self._msgtype, self._fields, self._partial = msgtype, fields, partial
        self._known: list[tuple[Any, ...]] = []
        self._definitions = definitions
        definitions.leaves(msgtype)  # load them now, not while the first message waits

    def decode(self, raw: bytes) -> tuple[Any, ...]:
        """Return the value of each field, or raise BadMessage."""
        for size, unpack, shape_of, shape, values_of in self._known:
            if len(raw) == size and shape_of(cells := unpack(raw)) == shape:
                return values_of(cells)  # type: ignore[no-any-return]
        self._known = [self._compile(raw), *self._known[: _LAYOUTS_KEPT - 1]]
        return self.decode(raw)

    def decode_all(self, raws: Sequence[bytes]) -> tuple[list[Array], list[Fault]]:
        """Decode many messages, a layout at a time. Return a column for each field, and the faults.

        Numbers come as float64, with NaN for a bad message.
        """
        kinds = [self._definitions.leaf(self._msgtype, path).kind for path, _ in self._fields]
        columns = [np.full(len(raws), np.nan, float if k in CODES else object) for k in kinds]
        sizes, faults = np.fromiter(map(len, raws), int), []
        for size in np.unique(sizes).tolist():
            rows = np.flatnonzero(sizes == size)
            joined = b"".join(compress(raws, (sizes == size).tolist()))
            block = np.frombuffer(joined, np.uint8).reshape(len(rows), size)
            while len(rows):
                alike = np.arange(len(rows)) == 0
                try:
                    layout = Layout(self._msgtype, block[0].tobytes(), self._definitions)
                    shape = np.concatenate([np.arange(*span) for span in layout.shape.items()])
                    alike = (block[:, shape] == block[0, shape]).all(axis=1)
                    cells, same = self._cells(layout), block[alike]
                    for i, (offset, code) in cells.items():
                        kind = np.dtype(f"S{code[:-1]}" if code[-1] == "s" else layout.order + code)
                        columns[i][rows[alike]] = np.ndarray(len(same), kind, same, offset, size)
                except BadMessage as error:
                    faults.append(Fault(rows[alike], error))
                rest = ~alike if alike[1:].any() else slice(1, None)  # a slice copies nothing
                rows, block = rows[rest], block[rest]
        return columns, faults

    def _cells(self, layout: Layout) -> dict[int, tuple[int, str]]:
        """Locate the fields that the message has, by their position."""
        named = {name for _, name in self._fields if isinstance(name, str)}
        absent = named - {*layout.names} if self._partial else set()
        absent = set() if absent == named else absent
        return {i: layout.cell(f) for i, f in enumerate(self._fields) if f.element not in absent}

    def _compile(self, raw: bytes) -> tuple[Any, ...]:
        layout = Layout(self._msgtype, raw, self._definitions)
        found = self._cells(layout)
        wanted = [*found.values()]
        shape = [(start, f"{end - start}s") for start, end in layout.shape.items()]
        cells = sorted({*wanted, *shape})
        form, end = layout.order, 0
        for offset, code in cells:
            form += f"{offset - end}x{code}"
            end = offset + struct.calcsize(code)
        unpack = struct.Struct(form).unpack_from
        index = {cell: i for i, cell in enumerate(cells)}
        shape_of, values_of = (_picker([index[cell] for cell in part]) for part in (shape, wanted))
        if len(found) < len(self._fields):
            pick = _picker(
                [index[found[i]] if i in found else -1 for i in range(len(self._fields))]
            )
            values_of = lambda cells: pick((*cells, np.nan))  # noqa: E731
        return len(raw), unpack, shape_of, shape_of(unpack(raw)), values_of


def serialise(
    msgtype: str, members: Mapping[str, Any], definitions: Definitions = INSTALLED
) -> bytes:
    """Serialise a message from some of its members by dotted path. The rest are zero or empty."""
    raw, counts = bytearray(b"\0\1\0\0"), dict[str, int]()  # of the arrays of messages
    for path in members:
        for index in INDEX.finditer(path):
            array = path[: index.start()]
            counts[array] = max(counts.get(array, 0), int(index[1]) + 1)

    def put(code: str, values: Sequence[Any]) -> None:
        if len(values):
            padding = -(len(raw) - _PREAMBLE) % struct.calcsize(code)
            raw.extend(struct.pack(f"<{padding}x{len(values)}{code}", *values))

    def put_message(msgtype: str, prefix: str) -> None:
        for name, (kind, length, _) in definitions.leaves(msgtype).items():
            path, blank = prefix + name, "" if kind == "string" else 0
            values = [members.get(path, blank)] if length is None else members.get(path, ())
            values = [*values, *[blank] * ((length or counts.get(path, 0)) - len(values))]
            if length == 0:
                put("I", [len(values)])
            if kind in CODES:
                put(CODES[kind], values)
            elif kind == "string":
                for text in values:
                    put("I", [len(text.encode()) + 1])
                    raw.extend(text.encode() + b"\0")
            else:
                for i in range(len(values)):
                    put_message(kind, f"{path}[{i}].")

    put_message(msgtype, "")
    return bytes(raw)


class Encoder:
    """Writes messages that differ only in some numeric fields. `members` gives the rest.

    Arrays are made as long as the fields need, and the message lists the names that they use.
    """

    def __init__(
        self,
        msgtype: str,
        fields: Sequence[Field],
        members: Mapping[str, Any] | None = None,
        definitions: Definitions = INSTALLED,
    ) -> None:
        members = dict(members or {})
        if names := list(dict.fromkeys(name for _, name in fields if isinstance(name, str))):
            members.setdefault(name_list(msgtype, definitions), names)
        for path, element in fields:
            if element is None:
                members.setdefault(path, 0)
            else:
                size = len(names) if isinstance(element, str) else element + 1
                given = members.get(path, ())
                members[path] = [*given, *[0] * (size - len(given))]
        raw = serialise(msgtype, members, definitions)
        layout = Layout(msgtype, raw, definitions)
        cells = sorted((*layout.cell(field), i) for i, field in enumerate(fields))
        form, end, order, between = "<", 0, [], list[bytes]()
        for offset, code, i in cells:
            if offset > end:
                form += f"{offset - end}s"
                order.append(len(fields) + len(between))
                between.append(raw[end:offset])
            form += code
            order.append(i)
            end = offset + struct.calcsize(code)
        self._pack = struct.Struct(f"{form}{len(raw) - end}s").pack
        self._order = _picker([*order, len(fields) + len(between)])
        self._between = (*between, raw[end:])

    def encode(self, *values: float) -> bytes:
        """Return the message that holds one value for each field."""
        return self._pack(*self._order(values + self._between))
