"""Columns of numbers against time, from a CSV file as people and spreadsheets save it."""

import csv
import io
import math
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import charset_normalizer
import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError, unknown_name

MAX_BYTES = 50_000_000
SUFFIXES = (".csv", ".tsv", ".txt")
FIRST_DATE = 1e9
"""Times from here on are seconds since 1970, and are counted from the first row instead."""
_TIME_NAMES = ("t", "time", "seconds", "__time", "timestamp")
_HEADING = re.compile(r"[#%\s]*(?:ref[./])?(.*?)\s*(?:[(\[](.*)[)\]])?", re.DOTALL)

_Row = tuple[int, list[str]]


def read_columns(
    path: str | os.PathLike[str], names: Sequence[str], others: Sequence[str] = ()
) -> dict[str, tuple[Array, Array]]:
    """Return the times in seconds and the values of each named column. Empty cells are skipped.

    Without a header the columns are the time, then `names` in order. A file's only column of
    values serves for a single name, unless it is headed as one of the `others`.
    """
    try:
        rows, decimal_comma = _rows(Path(path))
        first = next((i for i, (_, cells) in enumerate(rows) if _is_data(cells)), None)
        if first is None:
            raise InputError("has no rows of numbers; write a time and values on each line")
        width = max(len(cells) for _, cells in rows[first:])
        time, *columns = _find_columns(rows[:first], names, others, width)
        table = np.array(list(_numbers(rows[first:], [time, *columns], decimal_comma)))
        lines, t = [line for line, _ in rows[first:]], table[:, 0]
        if (wrong := np.isnan(t) | (np.diff(t, prepend=-np.inf) < 0)).any():
            raise InputError(f"line {lines[wrong.argmax()]}: the time is missing or goes back")
        t = t - t[0] * (t[0] >= FIRST_DATE)
        found = {}
        for name, values in zip(names, table.T[1:], strict=True):
            if not (given := ~np.isnan(values)).any():
                raise InputError(f"the column for {name} is empty")
            found[name] = t[given], values[given]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error
    return found


def _rows(path: Path) -> tuple[list[_Row], bool]:
    """Return the rows that are not empty, with their lines, and whether 0,5 can be a number."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"larger than the limit of {MAX_BYTES // 10**6} MB")
    if (decoded := charset_normalizer.from_bytes(content).best()) is None:
        raise InputError("is not text; save it as CSV")
    text = unicodedata.normalize("NFC", str(decoded)).replace("\N{MINUS SIGN}", "-")
    numeric = re.search(r'^[\s"+\-.,;]*\d.*', text.replace("\r", "\n"), re.MULTILINE)
    delimiter = next((mark for mark in "\t;|," if numeric and mark in numeric[0].strip()), " ")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows: list[_Row] = []
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not (rows and cells[0].startswith("#") and _is_data(rows[-1][1])):
            rows.append((reader.line_num, cells))
    return rows, delimiter != ","


def _is_data(cells: list[str]) -> bool:
    """Tell a row of numbers, which may hold a label too, from a title or header."""
    return sum(bool(re.match(r"[-+]?[.,]?\d", cell)) for cell in cells) >= 2


def _find_columns(
    above: list[_Row], names: Sequence[str], others: Sequence[str], width: int
) -> list[int]:
    """Return the column of the time, then that of each name."""
    headers = [cells for _, cells in above if len([*filter(None, cells)]) > 1]
    if not headers:
        if width != 1 + len(names):
            raise InputError(f"has {width} columns and no header; head them t, {', '.join(names)}")
        return list(range(width))
    parsed = [[_HEADING.fullmatch(cell).groups("") for cell in row] for row in headers]  # type: ignore[union-attr]
    known = {name.casefold() for name in (*names, *_TIME_NAMES)}
    header = max(reversed(parsed), key=lambda row: sum(n.casefold() in known for n, _ in row))
    headings = [name for name, _ in header]

    def column(name: str) -> int | None:
        folded = [i for i, heading in enumerate(headings) if heading.casefold() == name.casefold()]
        exact = [i for i in folded if headings[i] == name]
        found = exact or [i for i in folded if headings[i] not in (*names, *others)]
        if len(found) > 1:
            raise InputError(f"has two columns for {name}; keep one")
        return found[0] if found else None

    times = (column(name) for name in _TIME_NAMES if name not in names)
    if (time := next((i for i in times if i is not None), None)) is None:
        raise InputError(f"no column is headed t or time; it has {', '.join(headings)}")
    if (unit := header[time][1].strip()) not in ("", "s", "sec", "seconds"):
        raise InputError(f"its times are in {unit}; give them in seconds")
    columns = [time]
    for name in names:
        found = column(name)
        if found is None and len(names) == 1 == len(headings) - 1:
            found = None if headings[1 - time] in others else 1 - time
        if found is None:
            raise InputError(unknown_name("column", name, filter(None, headings)))
        columns.append(found)
    return columns


def _numbers(rows: list[_Row], columns: list[int], decimal_comma: bool) -> Iterator[list[float]]:
    marks: set[str] = set()
    for line, cells in rows:
        values = []
        for cell in (cells[i] if i < len(cells) else "" for i in columns):
            marks.update(mark for mark in ".," if mark in cell)
            try:
                value = (
                    float(cell.replace(",", ".") if decimal_comma else cell) if cell else math.nan
                )
            except ValueError:
                value = math.inf
            if math.isinf(value) or len(marks) > 1:
                raise InputError(
                    f"line {line}: {cell!r:.40} is not a plain number; write such as 1234.5, with "
                    "one decimal mark throughout and no units or thousands separators"
                )
            values.append(value)
        yield values
