"""`vdp demo`: the paper's experiment, from the MPC over ROS to the network in its place."""

from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vdp_control.cli.options import json_option, seed_option
from vdp_control.cli.output import show
from vdp_control.reading.files import bundled, check_distinct, check_writable

if TYPE_CHECKING:
    from vdp_control.simulation.result import Run

PROBLEM = "van_der_pol"  # also the name of the bundled model that `vdp distill` made for it
PAPER, OURS = "paper's network", "distilled network"
DRAWN_STEPS = 120


@click.command("demo")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="vdp_demo",
    help="The folder for the bag, the model and the report. Each run adds a new bag.",
)
@click.option(
    "--duration", type=click.FloatRange(min=10), default=1800.0, help="Simulated seconds a run."
)
@seed_option
@json_option
def command(output: Path, duration: float, seed: int, as_json: bool) -> None:
    """Record the MPC over ROS, train on the bag, run the network over ROS, and report."""
    import numpy as np
    from tabulate import tabulate

    from vdp_control.control.mpc import MPC
    from vdp_control.control.policy import load_policy
    from vdp_control.learning.imitation import train_by_paper
    from vdp_control.learning.paper import split
    from vdp_control.nodes.supervisor import run_graph
    from vdp_control.recording.samples import read_samples
    from vdp_control.report.evaluation import write_report
    from vdp_control.scoring.comparison import score_table
    from vdp_control.scoring.scores import Baseline

    ours = load_policy(PROBLEM)
    bag = next(path for k in count(1) if not (path := output / f"bag_{k}").exists())
    model, report = output / "model.onnx", output / "report.html"
    for path in (model, report):
        check_distinct(path, [bundled("models", f"{PROBLEM}.onnx")])
        check_writable(path)
    settings: dict[str, Any] = {"duration": duration, "seed": seed}

    _announce(1, f"Recording the MPC over ROS, {duration:g} simulated seconds")
    graphs = {"MPC": run_graph(PROBLEM, bag=bag, **settings)}
    _announce(2, f"Training the paper's network on {bag}")
    samples = read_samples(bag)
    paper = train_by_paper(samples, seed=seed, progress=True)
    paper.save(model)
    for step, (name, source) in enumerate([(PAPER, str(model)), (OURS, PROBLEM)], 3):
        _announce(step, f"Running the {name} over ROS, without its guard")
        graphs[name] = run_graph(model=source, guard="off", **settings)
    _announce(5, "Scoring both against the MPC, and drawing the report")
    baseline = Baseline(MPC(samples.problem), seed=seed)
    evaluations = {PAPER: baseline.evaluate(paper), OURS: baseline.evaluate(ours)}

    test = split(len(graphs["MPC"].run.x))[2]  # references that training did not see
    over_ros = {
        name: {
            "tracking_rmse": np.sqrt(np.mean(graph.run.error[test] ** 2)),
            "latency_p50_us": 1e6 * np.median(graph.latency),
        }
        for name, graph in graphs.items()
    }
    fit = {key: paper.model.training[key] for key in ("test_rmse", "test_r2")}
    rows = [
        ["Test RMSE on the bag", "-", f"{fit['test_rmse']:.3g}", "-"],
        ["Test R² on the bag", "-", f"{fit['test_r2']:.4f}", "-"],
        ["Tracking RMSE over ROS", *(f"{r['tracking_rmse']:.4f}" for r in over_ros.values())],
        ["Microseconds in the node", *(f"{r['latency_p50_us']:.0f}" for r in over_ros.values())],
    ]
    runs = {name: _end_of(graph.run) for name, graph in graphs.items()}
    latencies = {name: graph.latency for name, graph in graphs.items()}
    write_report(report, evaluations, runs=runs, latencies=latencies, more_scores=rows)

    headers, scores = score_table(evaluations)
    files = {"bag": bag, "model": model, "report": report}
    lines = ["", tabulate(rows + scores, headers, disable_numparse=True), ""]
    lines += [f"{name.capitalize()}: {path}" for name, path in files.items()]
    summaries = {name: evaluation.summary() for name, evaluation in evaluations.items()}
    result = files | samples.summary() | fit | {"over_ros": over_ros, "scores": summaries}
    show(result, as_json, "\n".join(lines))


def _announce(step: int, text: str) -> None:
    click.echo(f"[{step}/5] {text}", err=True)


def _end_of(run: "Run") -> "Run":
    parts = ("x", "ref", "u_prev", "u", "source", "compute_time", "signals", "told_signals")
    return replace(run, **{name: getattr(run, name)[-DRAWN_STEPS:] for name in parts})
