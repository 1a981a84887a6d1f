"""Columns of numbers against time, from a CSV file as people and spreadsheets save it."""

import csv
import io
import json
import math
import os
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError, unknown_name

MAX_BYTES, MAX_LOG_BYTES = 50_000_000, 250_000_000
SUFFIXES = (".csv", ".tsv", ".txt")
FIRST_DATE = 1e9
"""Times from here on are seconds since 1970, and are counted from the first row instead."""
_LAST_DATE = 1e11
"""Times from here on are dates in a smaller unit than seconds."""
_OPENING_ROWS = 1000
"""The header and the first numbers must be within these."""
_ROWS_A_RESTART = 20
"""A log whose time goes back more often than once in so many rows is out of order."""
_TIME_NAMES = ("t", "time", "seconds", "__time", "timestamp")
_OTHER_TIME_UNIT = re.compile(r"(m|u|µ|μ|n|milli|micro|nano)s(ec(ond)?s?)?|min(ute)?s?|h(r|our)?s?")
_DEGREES = ("deg", "degree", "degrees", "°")
_HEADING = re.compile(r"[#%\s]*(ref[./])?(.*?)\s*(?:[(\[](.*)[)\]])?", re.DOTALL | re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")

_Row = tuple[int, list[str]]
"""A line number, and the cells up to the last that is not empty."""


class Heading(NamedTuple):
    """The heading of one column, such as `ref.x (m)`."""

    name: str
    unit: str = ""
    is_reference: bool = False
    """Whether `ref.` stands before the name."""


class Header:
    """The headings of a table, in a file that may hold `names` and `others`.

    Attributes:
        time: the column of the times.
        values: the headings of the other columns, by column.
    """

    def __init__(
        self,
        headings: Sequence[Heading],
        names: Sequence[str],
        others: Collection[str],
        time: int | None = None,
    ) -> None:
        self._known, self.values = {*names, *others}, dict(enumerate(headings))
        times = (self.find(name) for name in _TIME_NAMES if name not in names)
        if time is None and (time := next((i for i in times if i is not None), None)) is None:
            found = ", ".join(heading.name for heading in headings)
            raise InputError(f"no column is headed t or time; it has {found:.200}")
        self.time = time
        if _OTHER_TIME_UNIT.fullmatch(unit := self.values.pop(time).unit):
            raise InputError(f"its times are in {unit}; give them in seconds")

    def find(self, name: str, *, is_reference: bool | None = None) -> int | None:
        """Return the column headed `ref.NAME`, or else `NAME`. `is_reference` allows only one.

        Case matters only where it tells two known names, or two columns, apart.
        """
        for marked in (True, False) if is_reference is None else (is_reference,):
            folded = {
                i: heading.name
                for i, heading in self.values.items()
                if heading.is_reference == marked and heading.name.casefold() == name.casefold()
            }
            exact = [i for i, written in folded.items() if written == name]
            found = exact or [i for i, written in folded.items() if written not in self._known]
            if len(found) > 1:
                raise InputError(f"has two columns for {name}; keep one")
            if found:
                return found[0]
        return None

    def only_column(self) -> int | None:
        """Return the column of values, if there is just one and it has no known name."""
        (i, heading), *rest = self.values.items()
        return None if rest or heading.name in self._known else i

    def lacks(self, name: str) -> str:
        """Word the complaint that no column has this name."""
        written = [heading.name for heading in self.values.values() if heading.name]
        garbled = "\N{REPLACEMENT CHARACTER}" in "".join(written)
        return unknown_name("column", name, written) + "; save it in UTF-8" * garbled


def read_columns(
    path: str | os.PathLike[str],
    names: Sequence[str],
    others: Collection[str] = (),
    angles: Collection[str] = (),
) -> dict[str, tuple[Array, Array]]:
    """Return the times in seconds and the values of each named column. Empty cells are skipped.

    Without a header the columns are the time, then `names` in order. A file's only column of
    values serves for a single name, unless it is headed as one of the `others`. The `angles` may
    not be headed as degrees.
    """

    def column(header: Header, name: str) -> int:
        found = header.find(name)
        if found is None and len(names) == 1:
            found = header.only_column()
        if found is None:
            raise InputError(header.lacks(name))
        return found

    return read_chosen_columns(
        path, lambda header: {name: column(header, name) for name in names}, names, others, angles
    )


def read_chosen_columns(
    path: str | os.PathLike[str],
    choose: Callable[[Header], dict[str, int]],
    names: Sequence[str],
    others: Collection[str] = (),
    angles: Collection[str] = (),
) -> dict[str, tuple[Array, Array]]:
    """Like `read_columns`, for the columns that `choose` picks from the header and labels.

    The result and the `angles` go by those labels.
    """
    t, columns = read_rows(path, choose, names, others, angles)
    found = {}
    for label, values in columns.items():
        if not (given := ~np.isnan(values)).any():
            raise InputError(f"{path}: the column for {label} is empty")
        found[label] = t[given], values[given]
    return found


def read_rows(
    path: str | os.PathLike[str],
    choose: Callable[[Header], dict[str, int]],
    names: Sequence[str],
    others: Collection[str] = (),
    angles: Collection[str] = (),
    *,
    is_log: bool = False,
) -> tuple[Array, dict[str, Array]]:
    """Like `read_chosen_columns`, but return every row's time, and NaN for an empty cell.

    A log must have a header. It may be larger, and its time may go back where it restarts.
    """
    try:
        text = _text(Path(path), MAX_LOG_BYTES if is_log else MAX_BYTES)
        delimiter = _delimiter(text)
        rows = _rows(text, delimiter)
        opening = [*islice(rows, _OPENING_ROWS)]
        headings, first = _find_header(opening, names)
        width = len(headings) or max(len(cells) for _, cells in opening[first:])
        if headings:
            header = Header(headings, names, others)
        elif width == 1 + len(names) and not is_log:
            header = Header([*map(Heading, ("t", *names))], names, others, time=0)
        else:
            raise InputError(f"has {width} columns and no header; head them t, {', '.join(names)}")
        columns = choose(header)
        for label, i in columns.items():
            if label in angles and header.values[i].unit in _DEGREES:
                raise InputError(f"{label} is in degrees; give it in radians")
        data = (row for row in chain(opening[first:], rows) if not _is_comment(row[1]))
        lines, (t, *table) = _numbers(data, [header.time, *columns.values()], width, delimiter)
        restarts = len(t) // _ROWS_A_RESTART if is_log else 0
        return _seconds(t, lines, restarts), dict(zip(columns, table, strict=True))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error


def _text(path: Path, limit: int) -> str:
    with path.open("rb") as file:
        content = b"" if (size := path.stat().st_size) > limit else file.read(limit + 1)
    if max(size, len(content)) > limit:
        raise InputError(f"larger than the limit of {limit // 10**6} MB")
    text = content.decode(json.detect_encoding(content), errors="replace")
    if "\0" in text:
        raise InputError("is not text; save it as CSV in UTF-8")
    return unicodedata.normalize("NFC", text).replace("\N{MINUS SIGN}", "-")


def _delimiter(text: str) -> str:
    """Return the mark that parts most of the first lines that hold two numbers."""
    lines = [line.strip() for line in text[:100_000].splitlines()]
    numeric = [line for line in lines if re.search(r"\d[\"\s]*[\t;|, ][\"\s]*[-+.,]*\d", line)]
    marks = [next((mark for mark in "\t;|," if mark in line), " ") for line in numeric or lines]
    return max(reversed(marks), key=Counter(marks).__getitem__, default=",")


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    """Yield the rows that are not empty."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [*map(str.strip, row)]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _is_comment(cells: list[str]) -> bool:
    """Tell a comment from a spreadsheet's error, such as #REF!, which stands for a number."""
    return cells[0].startswith("#") and not re.fullmatch(r"#[A-Z/0]+[!?]?|##+", cells[0])


def _is_data(cells: list[str]) -> bool:
    """Tell a row of numbers, which may hold a label or a mistake too, from a title or a header."""
    numbers = [bool(_NUMBER.fullmatch(cell)) for cell in cells]
    return len(cells) > 1 and (numbers[0] or sum(numbers) > 1) and not _is_comment(cells)


def _find_header(opening: list[_Row], names: Sequence[str]) -> tuple[list[Heading], int]:
    """Return the columns' headings, if any, and the index of the first row of data."""
    rows = [cells for _, cells in opening]
    first = next((i for i, cells in enumerate(rows) if _is_data(cells)), len(rows))
    known = {name.casefold() for name in (*names, *_TIME_NAMES)}
    parsed = {
        i: [_HEADING.fullmatch(cell).groups("") for cell in cells]  # type: ignore[union-attr]
        for i, cells in enumerate(rows[:first])
        if len([*filter(None, cells)]) > 1
    }
    matches = {i: sum(name.casefold() in known for _, name, _ in row) for i, row in parsed.items()}
    candidates = [i for i in reversed(parsed) if matches[i] or not _is_comment(rows[i])]
    at = max(candidates, key=matches.__getitem__, default=None)
    if at is not None:  # below a header, a row with any number in it is data, even if spoilt
        numeric = (i for i in range(at + 1, first) if any(map(_NUMBER.fullmatch, rows[i])))
        first = next(numeric, first)
    if first == len(rows):
        raise InputError("has no rows of numbers; write a time and values on each line")
    if at is None:
        return [], first
    below = dict(enumerate(rows[at + 1] if at + 1 < first else []))
    return [
        Heading(name, (unit or below.get(i, "").strip("()[]")).strip().lower(), bool(prefix))
        for i, (prefix, name, unit) in enumerate(parsed[at])
    ], first


def _numbers(
    rows: Iterable[_Row], columns: list[int], width: int, delimiter: str
) -> tuple[Sequence[int], Array]:
    """Return each row's line, and the `columns`, (len(columns), rows), with NaN where empty."""
    lines, values, point, comma = array("q"), array("d"), False, False
    for line, cells in rows:
        if len(cells) > width:
            raise InputError(
                f"line {line}: has {len(cells)} cells, for {width} columns; head every column, "
                "and where commas part the cells, write 0.5 and not 0,5"
            )
        lines.append(line)
        if delimiter == ",":  # there is one decimal mark, so a full row needs no closer look
            try:
                row = [float(cells[i]) for i in columns]
            except (ValueError, IndexError):
                pass
            else:
                if math.isfinite(sum(row)):
                    values.fromlist(row)
                    continue
        for i in columns:
            cell = number = cells[i] if i < len(cells) else ""
            point = point or "." in cell
            if delimiter != "," and "," in cell:
                comma, number = True, cell.replace(",", ".")
            try:
                value = float(number) if number else math.nan
            except ValueError:
                value = math.inf
            if math.isinf(value) or (point and comma):
                raise InputError(
                    f"line {line}: {cell!r:.40} is not a plain number; write such as 1234.5, with "
                    "one decimal mark throughout and no units or thousands separators"
                )
            values.append(value)
    return lines, np.array(values).reshape(-1, len(columns)).T


def _seconds(t: Array, lines: Sequence[int], restarts: int) -> Array:
    """Check the times, which may go back `restarts` times, and count them from the run's start."""
    back = np.diff(t, prepend=-np.inf) < 0
    for wrong, complaint in [
        (np.isnan(t), "the time is missing"),
        (back & (back.sum() > restarts), "the time goes back; sort the rows by time"),
        (t >= _LAST_DATE, "the time is too large; give it in seconds, not ms or ns"),
    ]:
        if wrong.any():
            raise InputError(f"line {lines[int(wrong.argmax())]}: {complaint}")
    return t - t[0] if t[0] >= FIRST_DATE else t
