"""Figures of a run: panels against time, the statuses, and the path in the plane.

Other controllers' runs with the same references and signals can be drawn over it.
"""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from vdp_control.arrays import Array
from vdp_control.errors import InputError, unknown_name
from vdp_control.figures import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    RED,
    Figure,
    add_panels,
    blank,
    legend,
)
from vdp_control.simulation.plane import find_plane, forbidden
from vdp_control.simulation.result import Run
from vdp_control.simulation.traces import (
    Trace,
    command_traces,
    quantity_traces,
    signal_traces,
    unusual_steps,
)

CONTROLLER_COLOURS = (BLUE, GREEN, PINK, COLOURS[-1])
"""Of controllers that are compared. Red and orange are kept for limits."""
_COLUMNS = 1000
"""A long curve is cut into this many stretches, about a pixel each, and keeps their extremes."""
_PATH_POINTS = 20_000
_GRID = 240
_CHARACTERS = 135
"""Of a caption, that fit across a figure."""
_MOST_STATUSES = 8
_PLANE_HEIGHT, _PANEL_HEIGHT, _MARGIN = 5.0, 1.55, 0.7  # inches
_RUN: dict[str, Any] = {"color": BLUE, "lw": 1.5, "zorder": 3}
_WANTED: dict[str, Any] = {"color": "black", "ls": "--", "lw": 1, "zorder": 4}
_ESTIMATE: dict[str, Any] = {"color": ORANGE, "lw": 0.8, "zorder": 3.5, "label": "estimate"}
_PLAN: dict[str, Any] = {"color": GREEN, "lw": 1, "zorder": 2, "label": "plan"}
_PLAN |= {"marker": "o", "ms": 4.5, "markevery": [0]}
_LIMIT: dict[bool, dict[str, Any]] = {
    False: {"color": RED, "ls": "-", "lw": 1, "label": "hard limit"},
    True: {"color": ORANGE, "ls": ":", "lw": 1.6, "label": "soft limit"},
}
_TAG: dict[str, Any] = {"fontsize": 9, "ha": "center", "va": "center", "zorder": 4.5}
_TAG |= {"in_layout": False, "bbox": {"fc": "white", "lw": 0, "alpha": 0.8, "pad": 1.5}}


def run_figure(run: Run, names: Sequence[str] = ()) -> Figure:
    """Draw the plane, the statuses and the panels of `names`, by default of everything."""
    quantities, plane, unusual = quantity_traces(run), find_plane(run), unusual_steps(run)
    traces = [*quantities, *signal_traces(run), *command_traces(run)]
    if names:
        by_name = {trace.name: trace for trace in traces}
        for name in set(names) - by_name.keys():
            raise InputError(f"plot: {unknown_name('name', name, by_name)}")
        traces = [by_name[name] for name in names]
    heights = [_PLANE_HEIGHT] * bool(plane) + [_status_height(unusual)] * bool(unusual)
    heights.append(_time_height(traces))
    figure = blank(height=sum(heights) + 0.3)
    parts = iter(figure.subfigures(len(heights), squeeze=False, height_ratios=heights).flat)
    if plane:
        draw_plane(add_panels(next(parts))[0], run, plane)
    if unusual:
        _draw_statuses(next(parts), run, unusual)
    _draw_panels(next(parts), run, [{"run": trace} for trace in traces], unusual)
    return legend(figure)


def time_figure(run: Run, traces: Sequence[Trace], unusual: dict[str, list[int]]) -> Figure:
    """Draw a panel for each trace, shaded at the `unusual_steps`."""
    return compared_time_figure(run, {"run": traces}, unusual)


def compared_time_figure(
    run: Run, traces: Mapping[str, Sequence[Trace]], unusual: dict[str, list[int]]
) -> Figure:
    """Like `time_figure`, for the same traces of several runs by label. The first are `run`'s."""
    panels = [dict(zip(traces, row, strict=True)) for row in zip(*traces.values(), strict=True)]
    figure = blank(height=_time_height(next(iter(traces.values()))) + 0.3)
    _draw_panels(figure, run, panels, unusual)
    return legend(figure)


def status_figure(run: Run, unusual: dict[str, list[int]]) -> Figure:
    """Draw a row for each status of `unusual_steps`, marked where it held."""
    figure = blank(height=_status_height(unusual))
    _draw_statuses(figure, run, unusual)
    return figure


def plane_figure(run: Run, plane: tuple[int, int]) -> Figure:
    """Draw the path of the two entries of y that `find_plane` names."""
    return compared_plane_figure({"run": run}, plane)


def compared_plane_figure(runs: Mapping[str, Run], plane: tuple[int, int]) -> Figure:
    """Like `plane_figure`, for several runs by label."""
    figure = blank(height=_PLANE_HEIGHT + 1)
    _draw_paths(add_panels(figure)[0], runs, plane)
    return legend(figure)


def strokes(labels: Iterable[str]) -> list[dict[str, Any]]:
    """Return the line style of each run.

    The first of several is broad and pale, so that one which follows it closely shows on top.
    """
    styles = [
        _RUN | {"label": label, "color": colour}
        for label, colour in zip(labels, cycle(CONTROLLER_COLOURS))
    ]
    if len(styles) > 1:
        styles[0] |= {"lw": 4.5, "alpha": 0.3}
    return styles


def _time_columns(traces: Sequence[Trace]) -> int:
    """Choose how many panels stand side by side, with room for each one's name and caption."""
    longest = max(1.5 * len(trace.name) + len(_caption(trace)) for trace in traces)
    wanted = 1 if len(traces) <= 4 else 2 if len(traces) <= 12 else 3
    return max(min(wanted, int(_CHARACTERS / longest)), 1)


def _time_height(traces: Sequence[Trace]) -> float:
    return _MARGIN + _PANEL_HEIGHT * math.ceil(len(traces) / _time_columns(traces))


def _status_height(unusual: dict[str, list[int]]) -> float:
    return _MARGIN + 0.4 * min(len(unusual), _MOST_STATUSES)


def _draw_panels(
    figure: FigureBase,
    run: Run,
    panels: Sequence[Mapping[str, Trace]],
    unusual: dict[str, list[int]],
) -> None:
    traces = [next(iter(panel.values())) for panel in panels]
    columns = _time_columns(traces)
    axes = add_panels(figure, len(traces), columns=columns)
    spans = _spans(run, [k for steps in unusual.values() for k in steps])
    for ax, panel in zip(axes, panels, strict=True):
        _draw_panel(ax, run, panel)
        if spans:
            shade: dict[str, Any] = {"color": PINK, "alpha": 0.18, "lw": 0}
            transform = ax.get_xaxis_transform()
            ax.broken_barh(spans, (0, 1), transform=transform, label="unusual status", **shade)
    for ax in axes[(len(axes) - 1) // columns * columns :]:
        ax.set_xlabel("seconds")


def draw_trace(ax: Axes, run: Run, trace: Trace) -> None:
    """Draw one quantity against time, with its reference, plans and limits."""
    _draw_panel(ax, run, {"run": trace})


def _draw_panel(ax: Axes, run: Run, traces: Mapping[str, Trace]) -> None:
    """Draw one quantity of several runs by label. The first is that of `run`."""
    trace, *others = traces.values()
    t, is_command = np.append(run.t, len(run.x) * run.problem.step), trace.kind == "command"

    def curve(values: Array, *, held: bool, **stroke: Any) -> None:
        values = np.append(values, values[-1] if held else np.nan)
        kept = _extremes(values)
        style = "steps-post" if held and len(kept) == len(values) else "default"
        ax.plot(run.problem.step * kept, values[kept], drawstyle=style, **stroke)

    held = is_command or (trace.kind == "signal" and _is_stepped(trace.values))
    for each, stroke in zip(traces.values(), strokes(traces), strict=True):
        curve(each.values, held=held, marker="." if len(each.values) == 1 else "", **stroke)
    if trace.wanted is not None:
        label = "as told" if trace.kind == "signal" else "reference"
        stroke = _WANTED | ({"ls": "-.", "color": GREY} if trace.kind == "signal" else {})
        stroke |= {"zorder": 1} if len(t) > 10 * _COLUMNS else {}  # its dashes would hide the run
        curve(trace.wanted, held=_is_stepped(trace.wanted), label=label, **stroke)
    if trace.estimate is not None:
        curve(trace.estimate, held=False, **_ESTIMATE)
    for times, values in trace.plans:
        style, shown = "steps-post" if is_command else "default", times <= t[-1]
        if shown.any():
            ax.plot(times[shown], values[shown], drawstyle=style, **_PLAN)
    ax.set_xlim(0, t[-1])
    ax.locator_params(axis="x", steps=[1, 2, 5, 10])
    _frame(ax, trace, window(trace) if others else (-np.inf, np.inf))
    ax.set_title(trace.name, loc="left", fontsize=10, fontweight="bold", pad=5)
    ax.set_title(_caption(trace), loc="right", fontsize=8, color=GREY, pad=5)
    ax.tick_params(labelsize=8)


def window(trace: Trace) -> tuple[float, float]:
    """Return how far a view follows other runs, so that one which diverges does not hide this."""
    known = np.r_[trace.range, trace.values, [] if trace.wanted is None else trace.wanted]
    low, high = np.nanmin(known), np.nanmax(known)
    return _widened(low, high, 3 * (high - low))


def _frame(ax: Axes, trace: Trace, view: tuple[float, float]) -> None:
    """Fit the vertical axis to the curves within `view` and the limits near them; draw those."""
    low, high = ax.dataLim.intervaly if np.isfinite(ax.dataLim.intervaly).all() else trace.range
    usual = float(np.ptp(trace.range))
    low, high = np.clip([low, high], *view)
    low, high = _widened(low, high, usual / 100)  # or rounding errors would fill the panel
    reach = (high - low) * (2 if trace.kind == "command" else 1)
    near = [limit for limit in trace.limits if low - reach < limit < high + reach]
    low, high = min([low, *near]), max([high, *near])
    if high - low > 1000 * usual:  # a run that diverges would hide its own beginning
        linear = 10 ** math.ceil(math.log10(abs(trace.range).max()))
        edge = 1000 * max(linear, abs(np.nan_to_num(trace.values[0])))
        low, high = np.clip([min(low, -linear), max(high, linear)], -edge, edge)
        ax.set_yscale("symlog", linthresh=linear)
    else:
        low, high = _widened(low, high, 1.18 * (high - low))
        ax.ticklabel_format(axis="y", useOffset=False)
    for limit, edge in zip(trace.limits, (low, high), strict=True):
        if limit in near:
            ax.axhline(limit, **_LIMIT[trace.soft])
            ax.axhspan(limit, edge, color=_LIMIT[trace.soft]["color"], alpha=0.1, lw=0)
    ax.set_ylim(low, high)


def _caption(trace: Trace) -> str:
    """Word the kind and the limits, which may lie outside the panel."""
    low, high = (f"{limit:.4g}".replace("-", "\N{MINUS SIGN}") for limit in trace.limits)
    has_low, has_high = np.isfinite(trace.limits)
    if not (has_low or has_high):
        return trace.kind
    limits = f"{low} to {high}" if has_low and has_high else f"≥ {low}" if has_low else f"≤ {high}"
    return f"{trace.kind}, {'soft ' * trace.soft}{limits}"


def _draw_statuses(figure: FigureBase, run: Run, unusual: dict[str, list[int]]) -> None:
    (ax,), rows = add_panels(figure), [*unusual.items()]
    if len(rows) > _MOST_STATUSES:
        last = _MOST_STATUSES - 1
        rows[last:] = [("others", [k for _, steps in rows[last:] for k in steps])]
    for row, (status, steps) in enumerate(rows):
        ax.broken_barh(_spans(run, steps), (row, 0.35), color=PINK, lw=0.8)
        words = f"{textwrap.shorten(status, 130)}: {len(steps):,} of {len(run.x):,} steps"
        place = ax.get_yaxis_transform()
        ax.text(0.003, row - 0.08, words, transform=place, fontsize=9, parse_math=False)
    ax.set(xlim=(0, len(run.x) * run.problem.step), ylim=(len(rows) - 0.5, -0.6), yticks=[])
    ax.set_xlabel("seconds")
    ax.tick_params(labelsize=8)


def draw_plane(ax: Axes, run: Run, plane: tuple[int, int]) -> None:
    """Draw the path to scale, with its reference, its plans and the regions that limits forbid."""
    _draw_paths(ax, {"run": run}, plane)


def _draw_paths(ax: Axes, runs: Mapping[str, Run], plane: tuple[int, int]) -> None:
    """Draw the paths of several runs by label.

    The reference and the plans are the first run's, and a region that moves is the last run's.
    """
    paths = [itemgetter(*plane)(quantity_traces(run)) for run in runs.values()]
    styles, (a, b) = strokes(runs), paths[0]
    for (across, up), stroke in zip(paths, styles, strict=True):
        kept, dots = _sample(len(across.values))
        ax.plot(across.values[kept], up.values[kept], **stroke | dots)
    if a.wanted is not None and b.wanted is not None:
        if _is_stepped(a.wanted) and _is_stepped(b.wanted):
            changes = np.r_[True, (np.diff(a.wanted) != 0) | (np.diff(b.wanted) != 0)]
            points = a.wanted[changes][:_PATH_POINTS], b.wanted[changes][:_PATH_POINTS]
            ax.plot(*points, "+", color="black", ms=9, zorder=4, label="set point")
        else:
            kept, dots = _sample(len(a.wanted))
            ax.plot(a.wanted[kept], b.wanted[kept], label="reference", **_WANTED | dots)
    for (_, across), (_, up) in zip(a.plans, b.plans, strict=True):
        ax.plot(across, up, **_PLAN)
    ax.plot(a.values[0], b.values[0], "o", color=BLUE, mfc="white", zorder=5, label="start")
    for k, ((across, up), stroke) in enumerate(zip(paths, styles, strict=True)):
        end = across.values[-1], up.values[-1]
        ax.plot(*end, "s", color=stroke["color"], zorder=5, label="" if k else "end")

    box = np.nan_to_num(ax.dataLim.get_points(), posinf=0, neginf=0)
    if len(runs) > 1:
        box = box.clip(*np.transpose([window(a), window(b)]))
    width, height = np.maximum(1.3 * np.ptp(box, axis=0), np.ptp([a.range, b.range], axis=1) / 20)
    xlim = _widened(box[0, 0], box[1, 0], max(width, 1.3 * height))
    ylim = _widened(box[0, 1], box[1, 1], max(height, width / 2))
    x, y = np.meshgrid(np.linspace(*xlim, _GRID), np.linspace(*ylim, _GRID))
    _draw_regions(ax, [*runs.values()][-1], plane, x, y)
    ax.set(xlim=xlim, ylim=ylim, xlabel=a.name, ylabel=b.name, aspect="equal")
    ax.tick_params(labelsize=8)


def _sample(steps: int) -> tuple[Array, dict[str, Any]]:
    """Return the steps of a path to draw, and a style of dots if those are not all.

    They are random, because a stride could alias a lap.
    """
    kept = np.sort(np.random.default_rng(0).choice(steps, min(steps, _PATH_POINTS), replace=False))
    return kept, {"ls": "", "marker": ".", "ms": 1.5} if len(kept) < steps else {}


def _draw_regions(ax: Axes, run: Run, plane: tuple[int, int], x: Array, y: Array) -> None:
    """Shade and name the parts of a grid that limits forbid."""
    quantities = quantity_traces(run)
    a, b = itemgetter(*plane)(quantities)
    for region in forbidden(run, plane, (x, y)):
        trace, stroke = quantities[region.entry], _LIMIT[quantities[region.entry].soft]
        colour, excess = stroke["color"], np.clip(region.excess, -1e100, 1e100)
        ax.contourf(x, y, excess, [0, np.inf], colors=[colour], alpha=0.15)
        ax.contour(x, y, excess, [0], colors=[colour], linestyles=stroke["ls"], linewidths=1)
        ax.plot([], [], **stroke)
        words = trace.name
        if region.step is not None:
            words += f"\nat {run.t[region.step]:.4g} s"
            point = a.values[region.step], b.values[region.step]
            ax.plot(*point, "D", color=colour, ms=5, zorder=5, label="position then")
        if region.entry not in plane:
            inside = np.c_[x[excess > 0], y[excess > 0]]
            middle = inside[np.square(inside - inside.mean(axis=0)).sum(axis=1).argmin()]
            ax.annotate(words, middle, color=colour, **_TAG)


def _widened(low: float, high: float, least: float) -> tuple[float, float]:
    """Return the interval with the same middle that is at least that wide."""
    middle = (low + high) / 2
    half = max(high - low, least, 1e-9 * abs(middle)) / 2
    return middle - half, middle + half


def _is_stepped(values: Array) -> bool:
    """Say whether values jump and are held, and so never change at two steps in a row."""
    changes = abs(np.diff(values)) > 1e-12 * abs(values).max()
    return not (changes[1:] & changes[:-1]).any()


def _extremes(values: Array) -> Array:
    """Return the positions of the values that decide how a curve looks: (m,) int64, rising."""
    size = math.ceil(len(values) / _COLUMNS)
    if size <= 4:
        return np.arange(len(values))
    stretches = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    known = ~np.isnan(stretches)
    lowest = np.where(known, stretches, np.inf).argmin(axis=1)
    highest = np.where(known, stretches, -np.inf).argmax(axis=1)
    starts = size * np.arange(len(stretches))
    return np.unique(np.r_[0, starts + lowest, starts + highest, len(values) - 1])


def _spans(run: Run, steps: Sequence[int]) -> list[tuple[float, float]]:
    """Return the start and length in seconds of each run of `steps`, wide enough to be seen."""
    size = math.ceil(2 * len(run.x) / _COLUMNS)
    marked = np.bincount(np.array(steps, int) // size) > 0
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)) * size * run.problem.step
    return [(start, end - start) for start, end in edges.reshape(-1, 2).tolist()]
