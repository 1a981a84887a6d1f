"""One line that gives a value to some names, such as `x1=0.5, x2=-1`."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BeforeValidator

from vdp_control.arrays import Array
from vdp_control.errors import InputError, unknown_name
from vdp_control.reading.fields import finite

Value = TypeVar("Value")


def as_text(value: Any) -> str:
    """Write a mapping, a sequence or a single value as such a line."""
    if isinstance(value, Mapping):
        return ", ".join(f"{name}={item}" for name, item in value.items())
    if isinstance(value, list | tuple | np.ndarray):
        return ", ".join(map(str, np.atleast_1d(value).tolist()))
    return str(value)


Assignments = Annotated[str, BeforeValidator(as_text)]
"""A setting for `assigned`. From Python it can also be a mapping, a sequence or a number."""


def assigned(
    text: str, names: Sequence[str], setting: str, read: Callable[[str], Value]
) -> dict[str, Value]:
    """Read `NAME=VALUE, ...`, or one value for each name in order, or one value for them all.

    Errors start with `setting`.
    """
    items = split(unicodedata.normalize("NFC", text).strip().strip("[]"))
    pairs = [item.split("=", 1) for item in items if re.match(r"[^()]*=", item)]
    try:
        if items and not pairs and names and len(items) in (1, len(names)):
            return {name: read(items[i % len(items)]) for i, name in enumerate(names)}
        if len(pairs) < len(items):
            raise InputError(
                f"expected NAME=VALUE pairs or one value each for ({', '.join(names)}), "
                f"not {text!r:.80}"
            )
        values: dict[str, Value] = {}
        for name, value in ((name.strip(), value.strip()) for name, value in pairs):
            if name not in names:
                raise InputError(unknown_name("name", name, names))
            if name in values:
                raise InputError(f"{name} is given twice")
            values[name] = read(value)
    except InputError as error:
        raise InputError(f"{setting}: {error}") from error
    return values


def assigned_vector(text: str, names: Sequence[str], setting: str, default: ArrayLike = 0) -> Array:
    """Read numbers with `assigned` into an array, (len(names),), with `default` for the rest."""
    vector = np.full(len(names), default, np.float64)
    for name, value in assigned(text, names, setting, finite).items():
        vector[names.index(name)] = value
    return vector


def written(names: Iterable[str], values: Iterable[float]) -> str:
    """Write values by name for a message, to four digits."""
    return ", ".join(f"{name}={value:.4g}" for name, value in zip(names, values, strict=True))


def split(text: str) -> list[str]:
    """Split at the commas that are outside brackets."""
    items, start, depth = [], 0, 0
    for mark in re.finditer(r"[(),]", text):
        depth += {"(": 1, ")": -1, ",": 0}[mark[0]]
        if mark[0] == "," and not depth:
            items.append(text[start : mark.start()])
            start = mark.end()
    return [item.strip() for item in [*items, text[start:]] if item.strip()]
