"""Figures that compare controllers: their runs with the same references, and their latency.

Runs come by label. The first is the one that the others are held against.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from vdp_control.arrays import Array
from vdp_control.figures import BLUE, legend, panels
from vdp_control.problem.problem import Problem
from vdp_control.simulation.result import Run
from vdp_control.simulation.run_plots import (
    CONTROLLER_COLOURS,
    compared_time_figure,
    strokes,
    window,
)
from vdp_control.simulation.traces import Trace, command_traces, error_traces, quantity_traces

_MOST_PORTRAITS = 6


def tracking_figure(runs: Mapping[str, Run]) -> Figure:
    """Draw each state and output over time, with its reference and limits."""
    return _time_figure(runs, _quantities(runs))


def error_figure(runs: Mapping[str, Run]) -> Figure:
    """Draw each tracking error over time. The problem must have a reference."""
    return _time_figure(runs, _of_each(error_traces, runs))


def command_figure(runs: Mapping[str, Run]) -> Figure:
    """Draw each input over time."""
    return _time_figure(runs, _of_each(command_traces, runs))


def phase_pairs(problem: Problem) -> list[tuple[int, int]]:
    """Return the positions in x of each state and its derivative, where that is a state too."""
    names, rates = problem.state_names, [problem.dynamics[name].text for name in problem.states]
    return [(i, names.index(rate)) for i, rate in enumerate(rates) if rate in {*names} - {names[i]}]


def phase_figure(runs: Mapping[str, Run]) -> Figure:
    """Draw the first few `phase_pairs`, or else the first state against the next or an input."""
    problem, quantities = next(iter(runs.values())).problem, _quantities(runs)
    pairs = phase_pairs(problem)[:_MOST_PORTRAITS] or [(0, 1)]
    traces = [[*quantities[name][: problem.nx], *command_traces(run)] for name, run in runs.items()]
    figure, axes = panels(len(pairs), columns=3, height=3.6)
    for ax, (i, j) in zip(axes, pairs, strict=True):
        for own, stroke in zip(traces, strokes(runs), strict=True):
            ax.plot(own[i].values, own[j].values, **stroke)
        a, b = traces[0][i], traces[0][j]
        ax.plot(a.values[0], b.values[0], "o", color=BLUE, mfc="white", zorder=5, label="start")
        ax.set(xlabel=a.name, xlim=np.clip(ax.get_xlim(), *window(a)))
        ax.set(ylabel=b.name, ylim=np.clip(ax.get_ylim(), *window(b)))
    return legend(figure)


def latency_figure(seconds: Mapping[str, Array]) -> Figure:
    """Draw the share of steps that took longer than each time."""
    figure, (ax,) = panels()
    for (label, times), colour in zip(seconds.items(), cycle(CONTROLLER_COLOURS)):
        ax.ecdf(1e6 * times, complementary=True, label=label, color=colour)
    ax.set(xscale="log", yscale="log", xlabel="microseconds", ylabel="share that took longer")
    return legend(figure)


def _time_figure(runs: Mapping[str, Run], traces: Mapping[str, Sequence[Trace]]) -> Figure:
    return compared_time_figure(next(iter(runs.values())), traces, {})


def _of_each(
    traces: Callable[[Run], list[Trace]], runs: Mapping[str, Run]
) -> dict[str, list[Trace]]:
    return {label: traces(run) for label, run in runs.items()}


def _quantities(runs: Mapping[str, Run]) -> dict[str, list[Trace]]:
    """Return each run's states and outputs, with angles in the turn of the first run's.

    That is the turn at the start, unless they then lie about a whole turn apart.
    """
    problem, traces = next(iter(runs.values())).problem, _of_each(quantity_traces, runs)
    first, *others = traces.values()
    for own in others:
        for i in np.flatnonzero(problem.y_angle & np.isinf(problem.y_bounds).all(axis=1)):
            steps = min(len(first[i].values), len(own[i].values))
            apart = np.nan_to_num(first[i].values[:steps] - own[i].values[:steps]) / math.tau
            usual = np.median(apart)
            turns = np.round(usual if abs(usual - apart[0]) > 0.75 else apart[0])
            own[i] = replace(own[i], values=own[i].values + math.tau * turns)
    return traces
