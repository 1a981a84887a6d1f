"""`vdp evaluate`."""

from pathlib import Path

import click

from vdp_control.cli.options import json_option, seed_option
from vdp_control.cli.output import show
from vdp_control.cli.pages import report_option
from vdp_control.reading.files import check_distinct


@click.command("evaluate")
@click.argument("model")
@report_option("evaluation.html")
@click.option("--no-report", is_flag=True, help="Print the scores only.")
@click.option(
    "--episodes", type=int, show_default="enough for 20,000 steps", help="How many to run."
)
@seed_option
@json_option
def command(
    model: str, report: Path, no_report: bool, episodes: int | None, seed: int, as_json: bool
) -> None:
    """Score MODEL against its MPC on fresh episodes, and write a report."""
    from tabulate import tabulate

    from vdp_control.control.policy import load_policy
    from vdp_control.scoring.comparison import score_table
    from vdp_control.scoring.scores import evaluate

    if not no_report:
        from vdp_control.report.evaluation import write_report

        check_distinct(report, [model])
    evaluation = evaluate(load_policy(model), episodes=episodes, seed=seed, progress=True)
    headers, rows = score_table({"network": evaluation})
    lines = [tabulate(rows, headers, disable_numparse=True), ""]
    lines += [f"On trajectories, {evaluation.trajectories.hotspot}."]
    lines += [f"Over the range, {evaluation.range.hotspot}."]
    result = evaluation.summary()
    if not no_report:
        write_report(report, {"network": evaluation})
        lines += [f"Report: {report}"]
        result["report"] = report
    show(result, as_json, "\n".join(lines))
