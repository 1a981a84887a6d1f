"""Which columns of a CSV file are a problem's references, signals and states."""

import logging
import os
import re
from difflib import get_close_matches

from vdp_control.errors import InputError
from vdp_control.problem.problem import Problem
from vdp_control.reading.tables import Header, Heading, read_chosen_columns
from vdp_control.recording.stretch import Stretch, angle_labels, exogenous_labels, reference_labels

_REFERENCE_WORD = r"(ref(erence)?|target|goal|des(ired)?|set_?point)"
_MARKED = re.compile(rf"^{_REFERENCE_WORD}[\W_]*|[\W_]*{_REFERENCE_WORD}$")
"""The part of a heading such as x_ref or `target x` that calls it a reference."""
_ALIKE, _VERY_ALIKE = 0.6, 0.8  # as difflib measures it


def read_table(path: str | os.PathLike[str], problem: Problem) -> Stretch:
    """Read the columns that the problem has a use for.

    `NAME` is the reference of that name, unless `ref.NAME` is there too: then it is the state.
    """
    known = {*problem.quantities, *problem.signals, *problem.inputs, *problem.sensors}
    unheaded = problem.reference_names or problem.signal_names

    def choose(header: Header) -> dict[str, int]:
        columns = _named_columns(header, problem)
        used = {*columns.values(), *(header.find(name, is_reference=False) for name in known)}
        unknown = [heading for i, heading in header.values.items() if i not in used]
        for heading in unknown:
            if meant := _meant(heading, header, columns, problem):
                raise InputError(
                    f"unknown column {_written(heading)!r:.60} (did you mean {meant!r}?); "
                    "rename it or remove it"
                )
        if unknown and len(unheaded) == 1 and (only := header.only_column()) is not None:
            return {exogenous_labels(problem)[0]: only}
        if columns.keys().isdisjoint(exogenous_labels(problem)):
            raise InputError(
                f"gives no reference or signal; head a column as one of "
                f"{', '.join([*problem.references, *problem.signals])}"
            )
        if ignored := ", ".join(filter(None, map(_written, unknown))):
            logging.getLogger(__name__).warning("%s: ignoring the columns %.200s", path, ignored)
        return columns

    return read_chosen_columns(path, choose, unheaded, known, angle_labels(problem))


def _named_columns(header: Header, problem: Problem) -> dict[str, int]:
    """Return the column of each reference, signal and state that has one, by label."""
    names = [*problem.references, *problem.signals]
    found = dict(zip(exogenous_labels(problem), map(header.find, names), strict=True))
    for name in problem.states:
        if (i := header.find(name, is_reference=False)) not in found.values():
            found[name] = i
    return {label: i for label, i in found.items() if i is not None}


def _meant(heading: Heading, header: Header, columns: dict[str, int], problem: Problem) -> str:
    """Return the heading that the file lacks and of which this one looks like a typo, or ""."""
    unmarked = [n for n in problem.references if header.find(n, is_reference=True) is None]
    names = zip([*problem.references, *problem.signals], exogenous_labels(problem), strict=True)
    exogenous = [name for name, label in names if label not in columns]
    states = [name for name in problem.states if header.find(name) is None]
    word = heading.name.casefold()
    bare = _MARKED.sub("", word)
    if heading.is_reference and heading.name in problem.quantities:
        return ""
    if (heading.is_reference or bare != word) and (name := _closest(bare, unmarked, _VERY_ALIKE)):
        return reference_labels([name])[0]
    return (
        _closest(word, exogenous, _ALIKE)
        or _closest(word, reference_labels(unmarked), _VERY_ALIKE)
        or _closest(word, states, _VERY_ALIKE)
    )


def _closest(word: str, names: list[str], cutoff: float) -> str:
    folded = {name.casefold(): name for name in names}
    return next((folded[match] for match in get_close_matches(word, folded, 1, cutoff)), "")


def _written(heading: Heading) -> str:
    return "ref." * heading.is_reference + heading.name
