"""Reading and writing a few fields of serialised ROS messages, without building the messages.

The messages of a topic nearly always share one layout: the same names and the same lengths.
So a layout is worked out once, and each message then costs a single `struct` call.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import compress
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError

if TYPE_CHECKING:
    from rosbags.typesys.store import Typestore

JOINT_STATE = "sensor_msgs/msg/JointState"
STRING = "std_msgs/msg/String"
CLOCK = "rosgraph_msgs/msg/Clock"
NANO = 1_000_000_000
CODES = {"bool": "?", "byte": "B", "char": "B", "float32": "f", "float64": "d"}
CODES |= {"int8": "b", "int16": "h", "int32": "i", "int64": "q"}
CODES |= {"uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q"}
_PREAMBLE = 4  # bytes that give the byte order; alignment is counted from their end
_LAYOUTS_KEPT = 8


class BadMessage(InputError):
    """A message is malformed, or lacks a field that is needed."""


class NameAbsent(BadMessage):
    """A message's `name` does not list one that is needed."""


class Field(NamedTuple):
    """A dotted path in a message and, for an array, an index or an entry of its `name`."""

    path: str
    element: int | str | None = None


class Fault(NamedTuple):
    """The positions of some bad messages in a batch, and what is wrong with them."""

    rows: Array
    error: BadMessage


STAMP = (Field("header.stamp.sec"), Field("header.stamp.nanosec"))
FRAME = Field("header.frame_id")
CLOCK_FIELDS = (Field("clock.sec"), Field("clock.nanosec"))


class Leaf(NamedTuple):
    """A member of a message type that is not opened further."""

    kind: str  # a key of CODES, "string", or the message type of an array's elements
    length: int | None  # None for a single value, 0 for an array of any length


@cache
def typestore() -> "Typestore":
    """Return the standard message definitions. Those stored in a bag are never used."""
    from rosbags.typesys import Stores, get_typestore

    return get_typestore(Stores.ROS2_JAZZY)


@cache
def leaves(msgtype: str) -> dict[str, Leaf]:
    """Return a type's members by dotted path, in the order in which they are serialised."""
    found: dict[str, Leaf] = {}
    members: Any = typestore().fielddefs[msgtype][1]
    for name, (node, detail) in members:
        length = None
        if node.name in {"ARRAY", "SEQUENCE"}:
            (element, detail), size = detail
            node, length = element, size if node.name == "ARRAY" else 0
        if node.name == "NAME" and length is None:
            found |= {f"{name}.{path}": leaf for path, leaf in leaves(detail).items()}
        else:
            found[name] = Leaf(detail if node.name == "NAME" else detail[0], length)
    return found


class _Layout:
    """Where everything lies in one message. A cell is an offset and a `struct` code."""

    def __init__(self, msgtype: str, raw: bytes) -> None:
        if raw[:2] not in (b"\0\0", b"\0\1"):
            raise BadMessage(f"expected a {msgtype} in CDR, got other bytes")
        self.raw, self.end = raw, _PREAMBLE
        self.order = "<" if raw[1] else ">"
        self.shape = {0: 2}  # start and end of the bytes on which the layout depends
        self.numbers: dict[str, tuple[int, str, int]] = {}
        self.strings: dict[str, tuple[int, str]] = {}
        self.names: list[str] = []
        self._places: dict[str, list[int]] = {}
        self._walk(msgtype, "")

    def cell(self, field: Field) -> tuple[int, str]:
        """Locate a field."""
        path, element = field
        if path in self.strings:
            return self.strings[path]
        offset, code, count = self.numbers[path]
        if isinstance(element, str):
            if len(places := self._places.get(element, [])) != 1:
                error = BadMessage if places else NameAbsent
                raise error(f"expected {element!r} once in `name`, got {self.names[:64]}")
            if count != len(self.names):
                raise BadMessage(f"expected {len(self.names)} values in `{path}`, got {count}")
            element = places[0]
        index = element or 0
        if index >= count:
            raise BadMessage(f"expected at least {index + 1} values in `{path}`, got {count}")
        return offset + index * struct.calcsize(code), code

    def _walk(self, msgtype: str, prefix: str) -> None:
        for name, (kind, length) in leaves(msgtype).items():
            path = prefix + name
            count = 1 if length is None else length or self._length()
            if kind in CODES:
                size = struct.calcsize(CODES[kind])
                self.numbers[path] = self._take(size * count, size), CODES[kind], count
                continue
            for _ in range(count):
                if kind == "string":
                    self._string(path)
                else:
                    self._walk(kind, f"{path}[].")

    def _string(self, path: str) -> None:
        size = self._length()
        start = self._take(size, 1)
        self.strings[path] = start, f"{max(size - 1, 0)}s"
        if path == "name":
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

    def __init__(self, msgtype: str, fields: Sequence[Field], *, partial: bool = False) -> None:
        self._msgtype, self._fields, self._partial = msgtype, fields, partial
        self._known: list[tuple[Any, ...]] = []
        leaves(msgtype)  # load the definitions now, not while the first message waits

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
        kinds = [leaves(self._msgtype)[field.path].kind for field in self._fields]
        columns = [np.full(len(raws), np.nan, float if k in CODES else object) for k in kinds]
        sizes, faults = np.fromiter(map(len, raws), int), []
        for size in np.unique(sizes).tolist():
            rows = np.flatnonzero(sizes == size)
            joined = b"".join(compress(raws, (sizes == size).tolist()))
            block = np.frombuffer(joined, np.uint8).reshape(len(rows), size)
            while len(rows):
                alike = np.arange(len(rows)) == 0
                try:
                    layout = _Layout(self._msgtype, block[0].tobytes())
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

    def _cells(self, layout: _Layout) -> dict[int, tuple[int, str]]:
        """Locate the fields that the message has, by their position."""
        named = {name for _, name in self._fields if isinstance(name, str)}
        absent = named - {*layout.names} if self._partial else set()
        absent = set() if absent == named else absent
        return {i: layout.cell(f) for i, f in enumerate(self._fields) if f.element not in absent}

    def _compile(self, raw: bytes) -> tuple[Any, ...]:
        layout = _Layout(self._msgtype, raw)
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


def serialise(msgtype: str, members: Mapping[str, Any]) -> bytes:
    """Serialise a message from some of its members by dotted path. The rest are zero or empty."""
    raw = bytearray(b"\0\1\0\0")

    def put(code: str, values: Sequence[Any]) -> None:
        if len(values):
            padding = -(len(raw) - _PREAMBLE) % struct.calcsize(code)
            raw.extend(struct.pack(f"<{padding}x{len(values)}{code}", *values))

    for path, (kind, length) in leaves(msgtype).items():
        blank = "" if kind == "string" else 0
        values = [members.get(path, blank)] if length is None else members.get(path, ())
        values = [*values, *[blank] * ((length or 0) - len(values))]
        if length == 0:
            put("I", [len(values)])
        if kind in CODES:
            put(CODES[kind], values)
            continue
        for text in values:
            put("I", [len(text.encode()) + 1])
            raw.extend(text.encode() + b"\0")
    return bytes(raw)


class Encoder:
    """Writes messages that differ only in some numeric fields. `members` gives the rest.

    Arrays are made as long as the fields need, and `name` lists the names that they use.
    """

    def __init__(
        self, msgtype: str, fields: Sequence[Field], members: Mapping[str, Any] | None = None
    ) -> None:
        names = list(dict.fromkeys(name for _, name in fields if isinstance(name, str)))
        members = {"name": names, **(members or {})} if names else dict(members or {})
        for path, element in fields:
            size = len(names) if isinstance(element, str) else 0 if element is None else element + 1
            if size > len(members.get(path, ()) if size else ()):
                members[path] = [0] * size
        raw = serialise(msgtype, members)
        layout = _Layout(msgtype, raw)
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
