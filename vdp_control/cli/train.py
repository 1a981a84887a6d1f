"""`vdp train`."""

from pathlib import Path
from typing import Any

import click

from vdp_control.cli.training import deliver, training_options
from vdp_control.errors import InputError
from vdp_control.reading.files import check_distinct


@click.command("train")
@click.argument("bags", metavar="BAG...", nargs=-1, required=True)
@click.option(
    "--recipe",
    type=click.Choice(["default", "paper"]),
    default="default",
    help="The trainer of `vdp distill`, or the paper's ten ReLU units and AdamW.",
)
@click.option("--problem", help="The problem's name or file, for bags that carry none.")
@click.option("--wiring", help="A wiring file, to read a robot's own topics.")
@click.option("--augment", type=int, help="MPC-labelled samples to add around the recorded ones.")
@training_options
def command(
    bags: tuple[str, ...],
    recipe: str,
    problem: str | None,
    wiring: str | None,
    output: Path,
    seed: int,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit a network to the commands recorded in bags, and check it in closed loop.

    If it does not control the plant, it is written all the same and the exit status is 1.
    """
    from vdp_control.learning.imitation import train, train_by_paper
    from vdp_control.recording.samples import read_samples

    check_distinct(output, [*bags, problem, wiring])
    given = {name: value for name, value in options.items() if value is not None}
    if recipe == "paper" and given:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in given)
        raise InputError(f"the paper's recipe is fixed: leave out {flags}, or --recipe paper")
    samples = read_samples(bags, problem, wiring, progress=True)
    trainer = train_by_paper if recipe == "paper" else train
    policy = trainer(samples, seed=seed, progress=True, **given)
    deliver(policy, output, as_json, **samples.summary())
