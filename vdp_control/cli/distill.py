"""`vdp distill`."""

import logging
from pathlib import Path
from typing import Any

import click

from vdp_control.cli.training import deliver, training_options
from vdp_control.reading.files import check_distinct


@click.command("distill")
@click.argument("problem")
@click.option(
    "--cost-tolerance",
    type=float,
    show_default="0.01",
    help="How far the closed-loop cost may be above the MPC's, as a share of it.",
)
@click.option(
    "--target", type=float, show_default="0.001", help="Probability of a bad episode to get below."
)
@click.option(
    "--trajectories",
    metavar="CSV_OR_BAG",
    multiple=True,
    help="Train on these references and signals, in place of random ones. Repeat it for several.",
)
@click.option("--wiring", help="A wiring file, to read those bags from a robot's own topics.")
@click.option("--scheduler", metavar="ADDRESS", help="Label on the workers of this Dask scheduler.")
@training_options
def command(problem: str, output: Path, as_json: bool, **options: Any) -> None:
    """Train a network that controls PROBLEM as well as its MPC, or better.

    If none does, the best is written and the exit status is 1. An interrupted run resumes, without
    labelling again, when it is repeated.
    """
    from vdp_control.learning.distillation import distill

    check_distinct(output, [problem, *options["trajectories"], options["wiring"]])
    logging.getLogger("distributed.client").disabled = True  # its failures come back as errors
    deliver(distill(problem, progress=True, **options), output, as_json)
