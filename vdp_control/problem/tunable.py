"""The numbers of a problem that can be tuned while it runs, each under one dotted name."""

from collections.abc import Mapping
from typing import Any

from vdp_control.errors import InputError, unknown_name
from vdp_control.problem.loading import load_problem
from vdp_control.problem.numbers import Place
from vdp_control.problem.problem import Problem
from vdp_control.reading.assignments import split

SECTIONS = ("cost", "states", "outputs", "inputs")
"""The keys of a problem file with which a dotted name can begin."""


def tunable_numbers(problem: Problem) -> dict[str, float | list[float]]:
    """Return the parameters by their bare names, and the weights and limits by their keys.

    Those are such as `cost.track.x` and `inputs.u.limits`. A weight that is left out is 0. A number
    that the file gives as a formula is not among them: it follows its parameters.
    """
    content, found = problem.content(), dict[str, float | list[float]]()
    for name, (*sections, key) in _places(problem).items():
        value = _section(content, sections).get(key, 0.0)
        if isinstance(value, float):
            found[name] = value
        elif not any(isinstance(end, str) for end in value):  # limits, and no formula
            found[name] = list(value)
    return found


def tuned(problem: Problem, changes: Mapping[str, Any]) -> Problem:
    """Return the problem with new values for some of those names, checked as a file is."""
    places, present = _places(problem), tunable_numbers(problem)
    overrides: dict[str, Any] = {}
    for name, value in changes.items():
        if name not in places:
            raise InputError(unknown_name("parameter", name, places))
        if isinstance(value, str) and places[name][-1] == "limits":
            value = split(value.strip().strip("[]"))
        if value is None or value == {}:
            raise InputError(f"{name}: give it a value")
        if value != present.get(name) or isinstance(value, bool):
            *sections, key = places[name]
            _section(overrides, sections)[key] = value
    return load_problem(problem, **overrides)


def _section(content: dict[Any, Any], keys: list[str | int]) -> dict[Any, Any]:
    for key in keys:
        content = content.setdefault(key, {})
    return content


def _places(problem: Problem) -> dict[str, Place]:
    places: list[Place] = []
    for name, uses_input in zip(problem.y_names, problem.y_uses_input, strict=True):
        section = "states" if name in problem.states else "outputs"
        places += [("cost", "track", name), *[("cost", "terminal", name)] * (not uses_input)]
        places += [(section, name, "limits")]
        places += [(section, name, "soft")] * bool(problem.quantities[name].soft)
    for name in problem.inputs:
        places += [("cost", key, name) for key in ("move", "effort")]
        places += [("inputs", name, key) for key in ("limits", "rate", "trim")]
    dotted = {".".join(map(str, place)): place for place in places}
    return {name: ("parameters", name) for name in problem.parameters} | dotted
