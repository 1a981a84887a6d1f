"""Reading a long array of messages, such as a Path's poses, with no Python call for each field."""

import struct
from collections.abc import Iterator

import numpy as np

from vdp_control.arrays import Array
from vdp_control.messages.cdr import BadMessage, Field, Layout
from vdp_control.messages.definitions import Definitions

MAX_ELEMENTS, MAX_LAYOUTS = 100_000, 32
_ALIGNMENT = 8
_LONG_RUNS = 8  # how often to try for a whole run of elements that are alike


class _Kind:
    """The elements that share the layout and the strings of the one at `origin`."""

    def __init__(self, layout: Layout, origin: int) -> None:
        self.layout, self.origin, self.size = layout, origin, layout.end - origin
        texts = [(at, at + struct.calcsize(code)) for at, code in layout.strings.values()]
        spans = sorted([*layout.shape.items(), *texts])[1:]  # the first is the byte order
        self._shape = np.array([i - origin for span in spans for i in range(*span)], int)
        form, end = "<", origin
        for first, last in spans:
            form, end = f"{form}{first - end}x{last - first}s", last
        self._unpack = struct.Struct(f"{form}{layout.end - end}x").unpack_from
        self._expected = self._unpack(layout.raw, origin)
        self.rows: list[int] = []
        self.starts: list[int] = []

    def fits(self, start: int) -> bool:
        raw, is_aligned = self.layout.raw, (start - self.origin) % _ALIGNMENT == 0
        is_whole = start + self.size <= len(raw)
        return is_aligned and is_whole and self._unpack(raw, start) == self._expected

    def run(self, start: int, most: int) -> int:
        """Count the elements of this kind that follow one another, given that one is at `start`."""
        raw = self.layout.raw
        most = 1 if self.size % _ALIGNMENT else min(most, (len(raw) - start) // self.size)
        shapes = np.ndarray((most, self.size), np.uint8, raw, start)[:, self._shape]
        return int(np.append((shapes != shapes[0]).any(axis=1), True).argmax())


class Repeated:
    """The array `member` of a message, which must be its last.

    Attributes:
        head: the layout of what comes before it.
        count: of its elements.
    """

    def __init__(self, msgtype: str, member: str, raw: bytes, definitions: Definitions) -> None:
        self.head = Layout(msgtype, raw, definitions, until=member)
        self.count, start = self.head.count, self.head.end
        if self.count > MAX_ELEMENTS:
            raise BadMessage(f"expected at most {MAX_ELEMENTS} {member}, got {self.count}")
        element = definitions.leaves(msgtype)[member].kind
        kinds, row, tries = list[_Kind](), 0, 0
        while row < self.count:
            for kind in kinds:
                if kind.fits(start):
                    break
            else:
                if len(kinds) == MAX_LAYOUTS:
                    raise BadMessage(f"expected {member} with the same frame and the same fields")
                kind = _Kind(Layout(element, raw, definitions, start=start), start)
                kinds.append(kind)
            tries += 1
            count = kind.run(start, self.count - row) if tries <= _LONG_RUNS else 1
            kind.rows += range(row, row + count)
            kind.starts += range(start, start + count * kind.size, kind.size)
            row, start = row + count, start + count * kind.size
        self._kinds = [(k, np.array(k.rows), np.array(k.starts) - k.origin) for k in kinds]

    def layouts(self) -> Iterator[Layout]:
        """Yield the layout of one element of each kind."""
        return (kind.layout for kind, *_ in self._kinds)

    def column(self, field: Field) -> Array:
        """Return a number from each element, as float64."""
        values = np.empty(self.count)
        for kind, rows, shifts in self._kinds:
            (offset, code), raw = kind.layout.cell(field), kind.layout.raw
            dtype = np.dtype(kind.layout.order + code)
            at_any_byte = np.ndarray(len(raw) - dtype.itemsize + 1, dtype, raw, 0, 1)
            values[rows] = at_any_byte[shifts + offset]
        return values
