"""The report on one network, or on several side by side with their MPC."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator
from pydantic import BaseModel, ValidationError

from vdp_control.arrays import Array
from vdp_control.figures import legend, panels
from vdp_control.report.certificate_page import certificate_section
from vdp_control.report.command_errors import agreement_figure, error_map, law_figure, typical_point
from vdp_control.report.episode_choice import (
    describe,
    episode_runs,
    limit_episode,
    typical_episode,
    worst_episode,
)
from vdp_control.report.page import Chapter, Table, write_page
from vdp_control.scoring.comparison import score_table
from vdp_control.scoring.scores import Evaluation
from vdp_control.simulation.plane import find_plane
from vdp_control.simulation.plots import (
    command_figure,
    error_figure,
    latency_figure,
    phase_figure,
    phase_pairs,
    tracking_figure,
)
from vdp_control.simulation.result import Run
from vdp_control.simulation.run_plots import compared_plane_figure, compared_time_figure
from vdp_control.simulation.traces import signal_traces


class _Curve(BaseModel):
    epoch: list[float]
    train: list[float]
    validation: list[float]


def write_report(
    path: str | os.PathLike[str],
    evaluations: Mapping[str, Evaluation],
    *,
    runs: Mapping[str, Run] | None = None,
    latencies: Mapping[str, Array] | None = None,
    more_scores: Sequence[list[str]] = (),
) -> None:
    """Write the report on some networks, by label, that one Baseline has scored.

    `runs` and `latencies` (seconds from state to command) come from runs over ROS, by label.
    Without them the report shows an episode near a limit, or a typical one, and the time of a
    call. `more_scores` are rows for the top of the table.
    """
    first = next(iter(evaluations.values()))
    problem, loop = first.mpc.problem, first.closed_loop
    loops = {name: evaluation.closed_loop for name, evaluation in evaluations.items()}
    worst = worst_episode(loops)
    if runs is None:
        shown = limit_episode(problem, loops, worst.episode) or typical_episode(loops)
        runs, opening = episode_runs(problem, loops, shown.episode), describe(problem, loops, shown)
    else:
        opening = ["The end of runs over ROS 2, a process for each node, with the same references."]
    worst_runs = episode_runs(problem, loops, worst.episode)
    clock = "From receiving a state to publishing its command, measured in the controller node."
    if latencies is None:
        clock = "One call through Python, on this computer, along the MPC's episodes."
        latencies = {"MPC": first.call_times["mpc"]}
        latencies |= {name: e.call_times["network"] for name, e in evaluations.items()}
    drawn = "references and signals" if problem.signals else "references"
    method = (
        f"Each controller ran the same {len(loop.mpc.u)} fresh episodes of {loop.mpc.u.shape[1]} "
        f"steps, from random starts and with random {drawn}. Networks run without their guard. "
        "A cost below the MPC's is possible, because the MPC is optimal over its horizon only."
    )
    errors = {name: e.trajectories for name, e in evaluations.items()}
    headers, scores = score_table(evaluations)
    sections = [
        Chapter("Scores", [method, Table(headers, [*more_scores, *scores])]),
        Chapter("Tracking", [*opening, *_motion(runs)]),
        Chapter("Commands", [command_figure(runs)]),
        *_phase_portrait(runs),
        Chapter(
            "Worst episode",
            [*describe(problem, loops, worst), *_motion(worst_runs), command_figure(worst_runs)],
        ),
        Chapter("Network against MPC", ["Along the MPC's episodes.", agreement_figure(errors)]),
        Chapter("Control law", [*_laws(evaluations)]),
        Chapter("Where the error lies", [*_error_maps(evaluations)]),
        Chapter("Training curve", [*_training(evaluations)]),
        Chapter("Latency", [clock, latency_figure(latencies)]),
    ]
    for name, evaluation in evaluations.items():
        model = evaluation.policy.model
        if model.certificate or model.certificate_void:
            sections.append(Chapter(f"Certificate: {name}", certificate_section(model).blocks))
    write_page(path, f"{problem.name}: the network and its MPC", sections)


def _motion(runs: Mapping[str, Run]) -> Iterator[Any]:
    """Yield the path in the plane, the states and outputs, the errors and the signals."""
    first = next(iter(runs.values()))
    signals = signal_traces(first)
    if held := [f"{s.name} = {s.values[0]:.3g}" for s in signals if not np.ptp(s.values)]:
        yield f"Throughout, {', '.join(held)}."
    if plane := find_plane(first):
        yield compared_plane_figure(runs, plane)
    yield tracking_figure(runs)
    if first.problem.references:
        yield error_figure(runs)
    if moving := [signal for signal in signals if np.ptp(signal.values)]:
        yield compared_time_figure(first, {"signal": moving}, {})


def _phase_portrait(runs: Mapping[str, Run]) -> Iterator[Chapter]:
    """Yield the chapter, unless it would only repeat the path in the plane."""
    first = next(iter(runs.values()))
    if phase_pairs(first.problem) or not find_plane(first):
        yield Chapter("Phase portrait", [phase_figure(runs)])


def _laws(evaluations: Mapping[str, Evaluation]) -> Iterator[Any]:
    first = next(iter(evaluations.values()))
    point, positions = typical_point(first), first.mpc.problem.layout.current
    held = ", ".join(f"{name} = {point[i]:.3g}" for name, i in positions.items())
    yield f"What is not on an axis is held at {held}. Blank where the MPC found no solution."
    for name, evaluation in evaluations.items():
        yield law_figure(evaluation).suptitle(name).figure


def _error_maps(evaluations: Mapping[str, Evaluation]) -> Iterator[Any]:
    for name, e in evaluations.items():
        sets = {"on trajectories": e.trajectories, "over the range": e.range}
        yield from (f"{name}, {where}: {errors.hotspot}." for where, errors in sets.items())
        yield error_map(sets)


def _training(evaluations: Mapping[str, Evaluation]) -> Iterator[Any]:
    curves = {}
    for name, evaluation in evaluations.items():
        try:
            curves[name] = _Curve.model_validate(evaluation.policy.model.training.get("curve"))
        except ValidationError:
            yield f"{name}: the model file holds no training curve."
    if curves:
        figure, axes = panels(len(curves), columns=2)
        for ax, (name, curve) in zip(axes, curves.items(), strict=True):
            for label, rmse in {"training": curve.train, "validation": curve.validation}.items():
                ax.semilogy(curve.epoch[: len(rmse)], rmse[: len(curve.epoch)], label=label)
            ax.set(title=name, xlabel="epoch or round", ylabel="command RMSE")
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
            ax.yaxis.set_major_formatter("{x:g}")
            ax.minorticks_off()
        yield legend(figure)
