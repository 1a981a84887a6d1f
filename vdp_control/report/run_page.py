"""The page of one closed-loop run, for tuning."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from vdp_control.report.page import Chapter, Table, write_page
from vdp_control.simulation.plane import find_plane
from vdp_control.simulation.result import Run
from vdp_control.simulation.run_plots import plane_figure, status_figure, time_figure
from vdp_control.simulation.traces import (
    command_traces,
    error_traces,
    quantity_traces,
    signal_traces,
    unusual_steps,
)


def write_run_page(
    path: str | os.PathLike[str], run: Run, summary: Mapping[str, Any], stopped: str = ""
) -> None:
    """Write a run's `summary` and its plots. `stopped` says why it ended early, if it did."""
    unusual = unusual_steps(run)
    opening = [f"The run ended early: {stopped}."] if stopped else []
    statuses = Table(["Status", "Steps"], [*summary["statuses"].items()])
    chapters = [Chapter("Summary", [*opening, *_figures(summary), statuses])]
    if unusual:
        note = "These steps were not a plain success. They are shaded in the panels below."
        chapters.append(Chapter("Statuses", [note, status_figure(run, unusual)]))
    if plane := find_plane(run):
        chapters.append(Chapter("Path", [plane_figure(run, plane)]))
    for title, traces in [
        ("States and outputs" if run.problem.outputs else "States", quantity_traces(run)),
        ("Tracking errors", error_traces(run)),
        ("Signals", signal_traces(run)),
        ("Commands", command_traces(run)),
    ]:
        if traces:
            chapters.append(Chapter(title, [time_figure(run, traces, unusual)]))
    write_page(path, f"{run.problem.name}: {summary['duration']:g} s in closed loop", chapters)


def _figures(summary: Mapping[str, Any]) -> Iterator[str | Table]:
    yield from (f"Warning: {warning}." for warning in summary["warnings"])
    times = [summary["compute_time"][key] / 1000 for key in ("p50_us", "p99_us", "max_us")]
    yield Table(
        ["Steps", "Cost", "Compute time, median (ms)", "99th percentile (ms)", "Longest (ms)"],
        [[summary["steps"], summary["cost"], *times]],
    )
    if errors := summary["tracking_rmse"]:
        rows = [[name, error, summary["final_error"][name]] for name, error in errors.items()]
        yield Table(["Reference", "RMS error", "Final error"], rows)
    exceeded = [
        [name, kind, excess]
        for kind, key in [("hard", "limits_exceeded_by"), ("soft", "soft_limits_exceeded_by")]
        for name, excess in summary.get(key, {}).items()
    ]
    yield (
        Table(["Limit", "Kind", "Exceeded by"], exceeded) if exceeded else "No limit was exceeded."
    )
