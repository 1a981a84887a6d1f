"""`vdp run`."""

from pathlib import Path
from typing import Any

import click

from vdp_control.cli.scenario_options import page_writer, scenario_options, show_run


@click.command()
@scenario_options
@click.option("--namespace", default="/sim", help="The nodes' namespace.")
@click.option(
    "--discover-network",
    is_flag=True,
    help="Leave discovery to the environment, instead of this host alone.",
)
@click.option(
    "--stall-timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=10.0,
    help="Seconds to wait for a node that has stopped.",
)
def command(report: Path | None, as_json: bool, **options: Any) -> None:
    """Run the closed loop over ROS, each node in its own process.

    PROBLEM is a file or a bundled name. The default is the model's problem, or van_der_pol.
    Ctrl-C ends the run early, and keeps what was recorded.
    """
    from vdp_control.nodes.supervisor import run_graph

    write_page = page_writer(report, options)
    result = run_graph(**options, keep_interrupted=True)
    summary = result.summary()
    write_page(result.run, summary)
    show_run(summary, as_json, bag=options["bag"], report=report)
