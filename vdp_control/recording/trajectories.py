"""A user's own references and signals, from CSV files and bags, with a row for each step."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.messages.wiring import load_wiring
from vdp_control.problem.problem import Problem
from vdp_control.recording.bag import Bag, is_bag
from vdp_control.recording.bag_stretches import sampled_stretches, wired_stretches
from vdp_control.recording.stretch import Stretch, angle_labels, check_length, exogenous_labels
from vdp_control.recording.table_stretch import read_table
from vdp_control.simulation.motion import EARLY
from vdp_control.simulation.profiles import interpolated


@dataclass(frozen=True)
class Trajectory:
    """Two or more steps in a row. A column is finite, or NaN throughout if the source lacks it.

    An angle is continuous, so it can leave its range by whole turns.
    """

    exogenous: Array
    """(rows, nr + ns): the references, then the signals."""
    x: Array
    """(rows, nx)."""
    source: str
    """The file or bag, as it was given."""


def read_trajectories(
    problem: Problem, sources: Sequence[str | os.PathLike[str]], wiring: str | None = None
) -> list[Trajectory]:
    """Read a trajectory from each CSV file, and one from each unbroken stretch of each bag.

    Bags are read from the topics of `wiring`, or without one from their `sample` topic. Raise
    InputError for a source that gives no reference or signal for two steps in a row.
    """
    if sources and not exogenous_labels(problem):
        raise InputError(f"{problem.name} has no references or signals for a trajectory to give")
    return [found for source in sources for found in _read(problem, os.fspath(source), wiring)]


def _read(problem: Problem, source: str, wiring: str | None) -> list[Trajectory]:
    stretches, labels = _stretches(problem, source, wiring), exogenous_labels(problem)
    if any(stretch.keys().isdisjoint(labels) for stretch in stretches):
        raise InputError(f"{source}: gives none of the references and signals {', '.join(labels)}")
    spans = [_span(stretch, problem.step) for stretch in stretches]
    check_length(sum(count for _, count in spans), problem, source)
    trajectories = [
        _resampled(stretch, problem.step * (first + np.arange(count)), problem, source)
        for stretch, (first, count) in zip(stretches, spans, strict=True)
        if count >= 2
    ]
    if not trajectories:
        raise InputError(f"{source}: has no two steps in a row, which are {problem.step:g} s apart")
    return trajectories


def _stretches(problem: Problem, source: str, wiring: str | None) -> list[Stretch]:
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    if not is_bag(path):
        return [read_table(path, problem)]
    with Bag(path) as bag:
        if wiring is None:
            stretches = [*sampled_stretches(bag, problem)]
        else:
            stretches = [*wired_stretches(bag, problem, load_wiring(wiring, problem))]
        if bag.cut_short:
            logging.getLogger(__name__).warning("%s was cut short: reading what is left", path)
    return stretches


def _span(stretch: Stretch, step: float) -> tuple[float, float]:
    """Return the first step that lies within a stretch's times, and how many do."""
    ends = [float(end) / step for t, _ in stretch.values() for end in (*t[:1], *t[-1:])] or [0.0]
    first = np.ceil(min(ends) - EARLY)
    return first, np.floor(max(ends) + EARLY) - first + 1


def _resampled(stretch: Stretch, t: Array, problem: Problem, source: str) -> Trajectory:
    labels, angles = [*problem.states, *exogenous_labels(problem)], angle_labels(problem)
    table = np.full((len(t), len(labels)), np.nan)
    for column, label in zip(table.T, labels, strict=True):
        if label in stretch:
            column[:] = interpolated(*stretch[label], problem.step, angle=label in angles)(t)
            if not np.isfinite(column).all():
                raise InputError(f"{source}: a value of {label} is not finite")
    return Trajectory(table[:, problem.nx :].copy(), table[:, : problem.nx].copy(), source)
