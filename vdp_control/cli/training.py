"""What `vdp train` and `vdp distill` share: their options, and how they end."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vdp_control.cli.options import json_option, seed_option
from vdp_control.cli.output import show
from vdp_control.errors import InputError, RunError
from vdp_control.files import check_writable

if TYPE_CHECKING:
    from vdp_control.control.policy import Policy


def _model_path(ctx: click.Context, param: click.Parameter, path: Path) -> Path:
    """Refuse at once a path that would lose the result, or another of the user's files."""
    if path.suffix.lower() in {".yaml", ".yml", ".mcap", ".db3", ".zstd"}:
        raise InputError(f"{path} is named like a problem or a bag: name the model NAME.onnx")
    check_writable(path)
    return path


def training_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the output, the trainer's settings, the seed and --json."""
    for option in [
        json_option,
        seed_option,
        click.option(
            "--time-budget", type=float, help="Seconds after which the best model so far is kept."
        ),
        click.option("--activation", type=click.Choice(["tanh", "relu"]), show_default="tanh"),
        click.option("--depth", type=int, show_default="as needed", help="Hidden layers."),
        click.option("--width", type=int, show_default="as needed", help="Units in each of them."),
        click.option(
            "--tolerance",
            type=float,
            help="Largest command RMSE, over half an input's span. Without it, 0.0015 is an aim.",
        ),
        click.option(
            "-o",
            "--output",
            required=True,
            type=click.Path(dir_okay=False, path_type=Path),
            callback=_model_path,
            help="The model file to write.",
        ),
    ]:
        command = option(command)
    return command


def deliver(policy: "Policy", output: Path, as_json: bool, **extra: Any) -> None:
    """Save the model and print its scores. Then fail if it misses the tolerance."""
    policy.save(output)
    training = {key: value for key, value in policy.model.training.items() if key != "curve"}
    about = {"problem": policy.problem.name, "parameters": policy.model.parameter_count}
    show({"model": output} | about | extra | training, as_json)
    if training.get("misses"):
        raise RunError(f"the tolerance was not met; the best model is in {output}")
