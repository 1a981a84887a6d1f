"""The references, or the signals, of a simulated run: a row of values for each step."""

import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import lru_cache
from typing import Any, Self

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError, unknown_name
from vdp_control.problem.problem import Problem
from vdp_control.problem.schema import Quantity, Signal
from vdp_control.reading.assignments import as_text, assigned, split
from vdp_control.reading.tables import SUFFIXES, read_columns
from vdp_control.simulation.motion import EARLY
from vdp_control.simulation.profiles import (
    FORMS,
    Profile,
    RandomProfile,
    held,
    interpolated,
    written_profile,
)

_CHUNK = 256  # rows computed at a time


class Schedule:
    """Values by name, as a function of the step number alone. Step k is at k * step seconds.

    What is `given` is one of `FORMS` for all the names, or `NAME=FORM` for some. From Python it can
    also be an array with a row a step, a function of time that returns a row, or a mapping from
    names to any of these. Make one with `references` or `signals`.
    """

    def __init__(self, problem: Problem, profiles: dict[str, Profile], setting: str) -> None:
        self._problem, self._profiles, self._setting = problem, profiles, setting
        self._chunk = lru_cache(maxsize=2)(
            lambda i: self.rows((i + 1) * _CHUNK, i * _CHUNK).tolist()
        )

    @classmethod
    def references(cls, problem: Problem, given: Any = "", *, seed: int = 0) -> Self:
        """Return the references. Those that are not given are random."""
        random: dict[str, Profile] = {
            name: RandomProfile(motion, problem.step, seed, i)
            for i, (name, motion) in enumerate(problem.references.items())
        }
        return cls(problem, random, "reference")._changed(given, random, "reference")

    @classmethod
    def signals(
        cls, problem: Problem, told: Any = "", actual: Any = "", *, seed: int = 0
    ) -> tuple[Self, Self]:
        """Return the signals that the controller is told, and the plant's, by default the same.

        One that is not given begins at its `start`, and moves at random if it has a `hold`.
        """
        usual: dict[str, Profile] = {}
        random: dict[str, Profile] = {}
        for i, (name, motion) in enumerate(problem.signals.items()):
            start = float(problem.s_start[i])
            first = start if motion.hold else None
            random[name] = RandomProfile(motion, problem.step, seed, problem.nr + i, first)
            usual[name] = random[name] if motion.hold else held(start)
        schedule = cls(problem, usual, "signals")._changed(told, random, "signals")
        return schedule, schedule._changed(actual, random, "plant_signals")

    def __call__(self, k: int) -> list[float]:
        """Return the row of step k."""
        row: list[float] = self._chunk(k // _CHUNK)[k % _CHUNK]
        return row

    def rows(self, stop: int, start: int = 0) -> Array:
        """Return the rows of the steps from `start` up to `stop`."""
        t = np.arange(start, stop) * self._problem.step
        rows = np.empty((len(t), len(self._profiles)))
        for column, (name, profile) in zip(rows.T, self._profiles.items(), strict=True):
            try:
                column[:] = profile(t) if len(t) else 0
            except InputError as error:  # a function's rows are not known until it is called
                raise InputError(f"{self._setting}: {error}") from error
            if not (finite := np.isfinite(column)).all():
                raise InputError(
                    f"{self._setting}: {name} is not finite at {t[finite.argmin()]:g} s"
                )
        return rows

    def _changed(self, given: Any, random: dict[str, Profile], setting: str) -> Self:
        try:
            changes = self._read(given, tuple(self._profiles), random)
        except InputError as error:
            raise InputError(f"{setting}: {str(error).removeprefix(': ')}") from error
        return type(self)(self._problem, self._profiles | changes, setting) if changes else self

    def _read(
        self, given: Any, names: Sequence[str], random: dict[str, Profile]
    ) -> dict[str, Profile]:
        """Return a profile for those of the names that `given` speaks of."""
        if callable(given):
            return self._of_function(given, names)
        if isinstance(given, os.PathLike):
            return self._of_file(os.fspath(given), names)
        if isinstance(given, Mapping) or hasattr(given, "columns"):  # or a data frame
            profiles: dict[str, Profile] = {}
            for name, form in given.items():
                if name not in names:
                    raise InputError(unknown_name("name", str(name), names))
                profiles |= self._read(form, [name], random)
            return profiles
        if _is_sequence(given):
            if _has_steps(given, len(names)):
                return self._of_array(given, names)
            if len(given) == len(names):
                return self._read(dict(zip(names, given, strict=True)), names, random)
            if len(given) > 1:
                raise InputError(
                    f"expected one value each for ({', '.join(names)}), or an array with a row a "
                    f"step, not {len(given)} values"
                )
        text = "" if given is None else as_text(given).strip()
        if text == "random":
            return {name: random[name] for name in names}
        is_single = not {"=", ","} & set(text) or os.path.isfile(text)  # noqa: PTH113
        if text.lower().endswith(SUFFIXES) and is_single:
            return self._of_file(text, names)
        parts = assigned(text, names, "", str)
        if len(names) == 1 and [*parts.values()] == [text]:
            return {names[0]: written_profile(text, self._problem.step)}
        if "" in parts.values():
            raise InputError(f"expected {FORMS} after each =, in {text!r:.60}")
        return self._read(parts, names, random)

    def _of_file(self, path: str, names: Sequence[str]) -> dict[str, Profile]:
        problem = self._problem
        known: dict[str, Quantity | Signal] = {**problem.quantities, **problem.signals}
        angles = [name for name, entry in known.items() if entry.angle]
        if not names:
            raise InputError(f"{problem.name} has none to read from {path}")
        columns = read_columns(os.path.expanduser(path), names, known, angles)  # noqa: PTH111
        return {
            name: interpolated(*points, problem.step, angle=name in angles)
            for name, points in columns.items()
        }

    def _of_array(self, given: Any, names: Sequence[str]) -> dict[str, Profile]:
        rows, step = _as_rows(given, names, "an array with a row a step"), self._problem.step

        def column(i: int) -> Profile:
            return lambda t: rows[np.minimum(t / step + EARLY, len(rows) - 1).astype(int), i]

        return {name: column(i) for i, name in enumerate(names)}

    def _of_function(
        self, function: Callable[..., Any], names: Sequence[str]
    ) -> dict[str, Profile]:
        @lru_cache(maxsize=1)  # so that all the columns come from one call at each time
        def table(times: tuple[float, ...]) -> Array:
            rows = [copy(function(t)) for t in times]  # it may fill the same array each time
            return _as_rows(rows, names, "the function to return a row")

        def column(i: int) -> Profile:
            return lambda t: table(tuple(t.tolist()))[:, i]

        return {name: column(i) for i, name in enumerate(names)}


def possible_files(text: str) -> list[str]:
    """Return every part of a written schedule that could be read as the name of a file."""
    parts = [text.strip(), *split(text.strip().strip("[]"))]
    parts += [part.partition("=")[2].strip() for part in parts]
    return [*map(os.path.expanduser, parts)]


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _has_steps(values: Any, width: int) -> bool:
    """Tell an array with a row a step from one value, or one form, for each name."""
    if not len(values):
        return width > 0 and isinstance(values, np.ndarray)
    return (width == 1 and len(values) > 1) or _is_sequence(next(iter(values)))


def _as_rows(values: Any, names: Sequence[str], wanted: str) -> Array:
    expected = f"expected {wanted}, of {len(names)} number(s) ({', '.join(names)})"
    try:
        rows = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{expected}: {error!s:.120}") from error
    if not len(rows):
        raise InputError(f"{expected}; it is empty")
    rows = rows[:, None] if rows.ndim == 1 else rows
    if rows.shape[1:] != (len(names),):
        raise InputError(f"{expected}; a row has the shape {rows.shape[1:]}")
    return rows
