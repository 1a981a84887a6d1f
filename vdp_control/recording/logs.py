"""What a plant was given and what was measured, from CSV files and bags, as one table."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.problem.problem import Problem
from vdp_control.recording.bag import is_bag
from vdp_control.recording.log_bag import read_log_bag
from vdp_control.recording.log_table import read_log_table
from vdp_control.recording.log_wiring import HELD, READINGS, Columns, load_log_wiring
from vdp_control.recording.stretch import check_length

MAX_ROWS, MAX_STEPS_A_ROW = 2_000_000, 200
ROW_GAP, READING_GAP = 1.75, 5
"""A wait of so many usual ones, between rows or between readings, is a gap."""


@dataclass(frozen=True)
class Log:
    """Rows at any spacing, in segments. Nothing is known of the plant between two segments."""

    t: Array
    """(rows,): seconds, which rise within a segment."""
    held: Array
    """(rows, nu + ns): the inputs and signals, each held until the next row."""
    readings: Array
    """(rows, len(labels)): NaN where there is none."""
    first: Array
    """(rows,) bool: whether a segment starts here."""
    labels: tuple[str, ...]
    """Of the readings, such as "sensors.hinge" or "states.x1"."""
    unlogged: tuple[str, ...]
    """The signals that the plant depends on and a log lacks. Their columns mean nothing."""

    def __len__(self) -> int:
        return len(self.t)

    @property
    def names(self) -> list[str]:
        """The name of the sensor or state behind each column of readings."""
        return [label.partition(".")[2] for label in self.labels]

    @cached_property
    def waits(self) -> Array:
        """(rows,): the seconds since the row before, or -1 where a segment starts."""
        return np.where(self.first, -1.0, np.diff(self.t, prepend=0))

    @cached_property
    def given(self) -> Array:
        """Whether each cell of `readings` has one."""
        return np.asarray(~np.isnan(self.readings))

    @cached_property
    def count(self) -> int:
        """How many readings there are."""
        return int(self.given.sum())

    def spread_out(self, values: Array) -> Array:
        """Put a value for each reading, row by row, in a table like `readings`."""
        if self.count == self.readings.size:
            return values.reshape(self.readings.shape).astype(float)
        table = np.full(self.readings.shape, np.nan)
        table[self.given] = values
        return table

    def part(self, rows: Array) -> Self:
        """Return the rows with these rising indices. A segment starts after any left out."""
        first = self.first[rows] | (np.diff(rows, prepend=-2) > 1)
        t, held, readings = self.t[rows], self.held[rows], self.readings[rows]
        return replace(self, t=t, held=held, readings=readings, first=first)


def read_logs(
    problem: Problem,
    sources: Sequence[str | os.PathLike[str]],
    wiring: str | os.PathLike[str] | None = None,
) -> tuple[Log, list[str]]:
    """Read CSV files and bags, and return them with notes on what was left out or assumed."""
    if not sources:
        raise InputError("give at least one log: a CSV file or a bag")
    wired, notes, stretches = load_log_wiring(wiring, problem), list[str](), list[Columns]()
    unlogged: dict[str, None] = {}
    for path in dict.fromkeys(Path(source).expanduser() for source in sources):
        said = len(notes)
        if is_bag(path):
            parts = [*read_log_bag(path, wired, notes)]
        else:
            columns = read_log_table(path, problem, wired, notes)
            restarts = np.flatnonzero(np.diff(columns["t"]) < 0) + 1
            pieces = zip(*(np.split(c, restarts) for c in columns.values()), strict=True)
            parts = [dict(zip(columns, piece, strict=True)) for piece in pieces]
        for part in parts:
            for label in (label for label in part if label.startswith(READINGS)):
                if _drop_repeats(part["t"], part[label]):
                    name = label.partition(".")[2]
                    notes.append(f"{path}: {name} repeats each reading; only the first is used")
            part |= {k: np.full(len(part["t"]), value) for k, value in wired.constants.items()}
        parts = [{k: c for k, c in part.items() if not np.isnan(c).all()} for part in parts]
        try:
            unlogged |= dict.fromkeys(_lacking(problem, {k for part in parts for k in part}))
        except InputError as error:
            raise InputError("\n".join([f"{path}: {error}", *notes[said:]])) from None
        stretches += [part for part in parts if "t" in part]
    if (rows := sum(len(part["t"]) for part in stretches)) > MAX_ROWS:
        raise InputError(f"the logs have {rows:,} rows; the limit is {MAX_ROWS:,}")
    for name, signal in problem.signals.items():
        if name in unlogged and not signal.estimate:
            notes.append(f"the signal {name} is not in every log, so it is estimated as an unknown")
    log = _joined(problem, stretches, tuple(unlogged))
    seconds = log.waits[~log.first].sum()
    check_length(seconds / problem.step, problem, ", ".join(map(str, sources)))
    if seconds > MAX_STEPS_A_ROW * problem.step * len(log):
        raise InputError(
            f"the rows are {seconds / len(log):.3g} s apart, past the limit of {MAX_STEPS_A_ROW} "
            f"steps of {problem.step:g} s; give the times in seconds, or lengthen `step`"
        )
    return log, list(dict.fromkeys(notes))


def _drop_repeats(t: Array, values: Array) -> bool:
    """Blank what is no new reading. Return whether a slow sensor's had been copied down the rows.

    That shows in runs of equal values that are all about as long, as a coarse sensor's are not.
    """
    rows = np.flatnonzero(~np.isnan(values))
    same = np.diff(values[rows], prepend=np.nan) == 0
    runs = np.diff(np.flatnonzero(~same))
    usual = np.median(runs) if len(runs) >= 10 else 1
    is_copied = bool(usual > 1 and np.mean((abs(runs - usual) <= 1) & (runs > 1)) > 0.9)
    values[rows[same & (is_copied | (np.diff(t[rows], prepend=np.nan) == 0))]] = np.nan
    return is_copied


def _needed(problem: Problem, labels: Sequence[str]) -> set[str]:
    """Return the names on which the dynamics, or some logged sensors, depend."""
    sources = problem.sources.items()
    return set().union(*(s for (k, n), s in sources if k == "dynamics" or f"{k}.{n}" in labels))


def _lacking(problem: Problem, labels: set[str]) -> list[str]:
    """Return the signals that a log lacks. Raise InputError if it lacks an input, or readings."""
    if not any(label.startswith(READINGS) for label in labels):
        names = ", ".join(dict.fromkeys([*problem.sensors, *problem.states]))
        raise InputError(f"has no readings; it needs values for at least one of {names}")
    needed = _needed(problem, [*labels])
    if inputs := [n for n in problem.inputs if n in needed and f"inputs.{n}" not in labels]:
        raise InputError(f"has no values for the input {', '.join(inputs)}; every input is needed")
    return [n for n in problem.signals if n in needed and f"signals.{n}" not in labels]


def _joined(problem: Problem, stretches: list[Columns], unlogged: tuple[str, ...]) -> Log:
    """Stack the stretches, hold inputs and signals, and drop the rows that cannot be used."""
    every = [f"{section}.{name}" for section in READINGS for name in getattr(problem, section)]
    labels = [label for label in every if any(label in part for part in stretches)]
    needed = _needed(problem, labels).difference(unlogged)
    given = [(section, name) for section in HELD for name in getattr(problem, section)]
    defaults = np.r_[problem.u_trim, problem.s_start]
    tables = []
    for part in stretches:
        t = part["t"]
        absent, rows = np.full(len(t), np.nan), np.arange(len(t))
        held = np.tile(defaults, (len(t), 1))
        for column, (section, name) in zip(held.T, given, strict=True):
            if name in needed:
                values = part.get(f"{section}.{name}", absent)
                column[:] = values[np.maximum.accumulate(np.where(np.isnan(values), 0, rows))]
        readings = np.column_stack([part.get(label, absent) for label in labels])
        is_known = ~np.isnan(held).any(axis=1)
        read = np.flatnonzero(is_known & ~np.isnan(readings).all(axis=1))
        first = _after_gap(t, ROW_GAP)
        first[read] |= _after_gap(t[read], READING_GAP)
        segment, kept = np.cumsum(first), np.zeros(len(t), bool)
        for members in np.split(read, np.flatnonzero(np.diff(segment[read])) + 1):
            if len(members) > 1:
                first[members[0]] = kept[members[0] : members[-1] + 1] = True
        tables.append((t[kept], held[kept], readings[kept], first[kept]))
    t, held, readings, first = map(np.concatenate, zip(*tables, strict=True))
    used = ~np.isnan(readings).all(axis=0)
    kept_labels = tuple(label for label, is_used in zip(labels, used, strict=True) if is_used)
    return Log(t, held, np.ascontiguousarray(readings[:, used]), first, kept_labels, unlogged)


def _after_gap(t: Array, factor: float) -> Array:
    """Tell whether each time follows a wait that is long for the log, and for its neighbours."""
    waits = np.diff(t)
    if not (waits > 0).any():
        return np.zeros(len(t), bool)
    usual = np.quantile(waits[waits > 0], 0.95, method="lower")
    beside = np.minimum(np.r_[np.inf, waits[:-1]], np.r_[waits[1:], np.inf])
    return np.append(False, waits > factor * np.maximum(usual, beside))
