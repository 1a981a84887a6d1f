"""Figures of closed-loop runs: states, commands, phase portrait and latency."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vdp_control.arrays import Array
from vdp_control.figures import GREY, legend, panels
from vdp_control.problem.problem import Problem
from vdp_control.simulation.result import Run
from vdp_control.simulation.traces import quantity_traces


def tracking_figure(problem: Problem, runs: Mapping[str, Run]) -> Figure:
    """Draw each state and output over time, with the reference of the first run."""
    figure, axes = _time_panels(problem.y_names)
    for k, (label, run) in enumerate(runs.items()):
        for ax, trace in zip(axes, quantity_traces(run), strict=True):
            ax.plot(run.t, trace.values, label=label, **_stroke(k))
            if k == 0 and trace.wanted is not None:
                stroke: dict[str, Any] = {"color": "black", "ls": "--", "lw": 1, "zorder": 3}
                ax.step(run.t, trace.wanted, where="post", label="reference", **stroke)
    for ax, limits in zip(axes, problem.y_bounds, strict=True):
        _mark_limits(ax, limits)
    return legend(figure)


def command_figure(problem: Problem, runs: Mapping[str, Run]) -> Figure:
    """Draw each input over time."""
    figure, axes = _time_panels(problem.input_names)
    for i, ax in enumerate(axes):
        for k, (label, run) in enumerate(runs.items()):
            ax.step(run.t, run.u[:, i], where="post", label=label, **_stroke(k))
        _mark_limits(ax, problem.u_limits[i])
    return legend(figure)


def phase_figure(problem: Problem, runs: Mapping[str, Run]) -> Figure:
    """Draw a state against its derivative where that is a state, or else against the next."""
    names = problem.state_names
    pairs = [(n, problem.dynamics[n].text) for n in names if problem.dynamics[n].text in names]
    columns = (
        *names,
        *(f"ref.{name}" for name in problem.references),
        *(f"prev.{name}" for name in problem.inputs),
    )
    pairs = [(a, b) for a, b in pairs if a != b] or [(columns[0], columns[1])]
    figure, axes = panels(len(pairs[:6]), columns=3, height=3.6)
    for ax, pair in zip(axes, pairs, strict=False):
        i, j = map(columns.index, pair)
        for k, (label, run) in enumerate(runs.items()):
            z = np.hstack([run.x, run.ref, run.u_prev])
            ax.plot(z[:, i], z[:, j], label=label, **_stroke(k))
            ax.plot(z[0, i], z[0, j], "o", color="black", ms=4)
        ax.set(xlabel=pair[0], ylabel=pair[1])
    return legend(figure)


def latency_figure(seconds: Mapping[str, Array]) -> Figure:
    """Draw the share of steps that took longer than each time."""
    figure, (ax,) = panels()
    for label, times in seconds.items():
        ax.ecdf(1e6 * times, complementary=True, label=label)
    ax.set(xscale="log", yscale="log", xlabel="microseconds", ylabel="share that took longer")
    return legend(figure)


def _time_panels(names: tuple[str, ...]) -> tuple[Figure, list[Axes]]:
    columns = 1 if len(names) <= 3 else 2 if len(names) <= 12 else 3
    figure, axes = panels(len(names), columns=columns, height=2.4 if len(names) == 1 else 1.9)
    for ax, name in zip(axes, names, strict=True):
        ax.set_ylabel(name)
        ax.margins(x=0)
    for ax in axes[-columns:]:
        ax.set_xlabel("seconds")
    return figure, axes


def _stroke(k: int) -> dict[str, Any]:
    """Draw the first run broad and pale, so that one which follows it closely shows on top."""
    return {"lw": 4, "alpha": 0.35} if k == 0 else {"lw": 1.2}


def _mark_limits(ax: Axes, limits: Array) -> None:
    low, high = ax.get_ylim()
    margin = 0.2 * (high - low)
    for limit in limits[np.logical_and(limits > low - margin, limits < high + margin)]:
        ax.axhline(limit, color=GREY, ls=":", lw=1.2, label="limit")
