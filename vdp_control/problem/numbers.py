"""Numbers that a problem file writes as formulas of its parameters, such as `trim: m * g / 4`."""

import copy
import math
from collections.abc import Iterator, Mapping
from typing import Any

from vdp_control.errors import InputError, unknown_name
from vdp_control.reading.fields import INFINITY, number
from vdp_control.reading.formulas import CONSTANTS, Expression, evaluate, parse

Place = tuple[str | int, ...]
"""The keys that lead to a value, such as ("inputs", "thrust", "limits", 1)."""

_SECTIONS = ["step", "horizon", "substeps", "states", "inputs", "signals", "outputs", "sensors"]
_SECTIONS += ["references", "cost"]
_NUMERIC_KEYS = {"range", "limits", "start", "soft", "rate", "trim", "safe", "hold", "noise"}
_NUMERIC_KEYS |= {"process_noise"}


def computed(content: Mapping[str, Any]) -> tuple[dict[str, Any], dict[Place, Expression]]:
    """Return the content with those formulas replaced by their values, and the formulas.

    A parameter may use the ones above it. Anything else that is amiss is left to the schema.
    """
    content, formulas = dict(content), {}
    parameters = content.get("parameters")
    parameters = parameters if isinstance(parameters, Mapping) else {}
    known: dict[str, float] = {}

    def compute(place: Place, value: Any) -> Any:
        nonlocal content
        if formula := _formula_in(value, parameters, place):
            if missing := [n for n in formula.names if n not in known and n not in CONSTANTS]:
                raise InputError(f"{_key(place)}: uses {missing[0]!r}, which must come before it")
            if not math.isfinite(value := float(evaluate(formula, known))):
                raise InputError(f"{_key(place)}: {formula.text!r:.60} is not a finite number")
            content, formulas[place] = with_value(content, place, value), formula
        return value

    for name, value in parameters.items():
        if (value := compute(("parameters", name), value)) is not None:
            try:
                known[name] = number(value)
            except InputError as error:
                raise InputError(f"parameters.{name}: {error}") from error
    for section in _SECTIONS:
        for place, value in list(_numbers(content.get(section), (section,))):
            compute(place, value)
    return content, formulas


def with_value(content: Any, place: Place, value: Any) -> Any:
    """Return a copy of `content` that has `value` at `place`."""
    key = place[0]
    changed: Any = list(content) if isinstance(content, tuple) else copy.copy(content)
    changed[key] = with_value(content[key], place[1:], value) if place[1:] else value
    return changed


def _numbers(value: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    """Yield every value at which the schema expects a number."""
    if isinstance(value, dict | list | tuple) and len(place) < 4:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _numbers(item, (*place, key))
    elif place[0] == "cost" or len(place) == 1 or (len(place) > 2 and place[2] in _NUMERIC_KEYS):
        yield place, value


def _formula_in(value: Any, parameters: Mapping[str, Any], place: Place) -> Expression | None:
    """Return the formula, if the value is one that needs parameters."""
    if not isinstance(value, str) or INFINITY.fullmatch(value) or not parameters:
        return None
    try:
        formula = parse(value)
    except InputError:
        return None
    names = [name for name in formula.names if name not in CONSTANTS]
    for name in names:
        if name not in parameters:
            raise InputError(
                f"{_key(place)}: expected a number such as 2, 1e-5 or pi/4, or a formula of "
                f"parameters, not {value!r:.60}: {unknown_name('parameter', name, parameters)}"
            )
    return formula if names else None


def _key(place: Place) -> str:
    return ".".join(map(str, place))
