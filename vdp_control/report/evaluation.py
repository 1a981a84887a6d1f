"""The report on one network, or on several side by side with their MPC."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator
from pydantic import BaseModel, ValidationError

from vdp_control.arrays import Array
from vdp_control.figures import legend, panels
from vdp_control.problem.problem import Problem
from vdp_control.report.certificate_page import certificate_section
from vdp_control.report.command_errors import agreement_figure, error_map, law_figure, typical_point
from vdp_control.report.page import Chapter, Table, write_page
from vdp_control.scoring.comparison import score_table
from vdp_control.scoring.scores import Evaluation
from vdp_control.simulation.episodes import Episodes
from vdp_control.simulation.plots import (
    command_figure,
    latency_figure,
    phase_figure,
    tracking_figure,
)
from vdp_control.simulation.result import Run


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
    Without them the report shows the first episode, and the time of a call. `more_scores` are
    rows for the top of the table.
    """
    first = next(iter(evaluations.values()))
    problem, loop = first.mpc.problem, first.closed_loop
    origin = "The end of runs over ROS 2, each node in its own process, with the same references."
    if runs is None:
        origin = "The first of the episodes: every controller has the same start and references."
        runs = {"MPC": _first(problem, loop.mpc)}
        runs |= {name: _first(problem, e.closed_loop.network) for name, e in evaluations.items()}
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
        Chapter("Tracking", [origin, tracking_figure(problem, runs)]),
        Chapter("Commands", [command_figure(problem, runs)]),
        Chapter("Phase portrait", ["A dot marks the start.", phase_figure(problem, runs)]),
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


def _first(problem: Problem, episodes: Episodes) -> Run:
    z, layout = episodes.z[0], problem.layout
    x, ref, u_prev = layout.x.now(z), layout.ref.now(z), layout.u_prev.now(z)
    return Run(
        problem, x, ref, u_prev, episodes.u[0], (), np.empty(0), signals=layout.signals.now(z)
    )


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
