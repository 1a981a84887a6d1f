"""Where a log holds a plant's readings, inputs and signals, by a wiring that may name only some."""

import os
from typing import NamedTuple, TypeAlias

from vdp_control.arrays import Array
from vdp_control.errors import InputError, unknown_name
from vdp_control.messages.wiring import Port, load_partial_wiring, load_wiring
from vdp_control.problem.problem import Problem

READINGS, HELD = ("sensors", "states"), ("inputs", "signals")
"""The sections of a problem that a log has values for. Of the first two, it uses one."""

Columns: TypeAlias = dict[str, Array]
"""A value for each row, or NaN, under "t" and under labels such as "sensors.hinge"."""


class LogWiring(NamedTuple):
    """The ports of each section, and the signals that are constants, by label."""

    ports: dict[str, tuple[Port, ...]]
    constants: dict[str, float]


def load_log_wiring(wiring: str | os.PathLike[str] | None, problem: Problem) -> LogWiring:
    """Read a wiring file or a bundled one. A section that it leaves out has the standard topic."""
    standard = load_wiring(None, problem)
    ports = {section: getattr(standard, section) for section in READINGS + HELD}
    if wiring is None:
        return LogWiring(ports, {})
    file, wired = load_partial_wiring(wiring)
    for section in ports:
        for name in getattr(file, section):
            if name not in (names := getattr(problem, section)):
                raise InputError(f"{wiring}: {section}: {unknown_name(section[:-1], name, names)}")
            ports[section] = tuple(p for p in getattr(wired, section) if not p.has_waypoints)
    signals = file.signals.items()
    return LogWiring(
        ports, {f"signals.{n}": w.constant for n, w in signals if w.constant is not None}
    )
