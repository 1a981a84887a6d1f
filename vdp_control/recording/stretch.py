"""Recorded values against time, whichever kind of file they came from."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.problem.problem import Problem

MAX_STEPS = 1_000_000
"""The most steps that one file or bag may last."""

Stretch: TypeAlias = Mapping[str, tuple[Array, Array]]
"""An unbroken part of a recording: times in seconds and values, by label.

A state or a signal is labelled by its name, and a reference as `ref.NAME`.
"""


def reference_labels(names: Iterable[str]) -> list[str]:
    """Return the labels of the references for some states and outputs."""
    return [f"ref.{name}" for name in names]


def exogenous_labels(problem: Problem) -> list[str]:
    """Return the labels of the references, then those of the signals."""
    return [*reference_labels(problem.references), *problem.signals]


def angle_labels(problem: Problem) -> set[str]:
    """Return the labels of the values that are angles."""
    names = [name for name, y in problem.quantities.items() if y.angle]
    return {*names, *reference_labels(names), *(n for n, s in problem.signals.items() if s.angle)}


def check_length(steps: float, problem: Problem, source: object) -> None:
    """Refuse a source of more than MAX_STEPS."""
    if steps > MAX_STEPS:
        raise InputError(
            f"{source}: lasts {steps * problem.step:,.0f} s, which is past the limit of "
            f"{MAX_STEPS:,} steps of {problem.step:g} s; check its times, or give a part of it"
        )
