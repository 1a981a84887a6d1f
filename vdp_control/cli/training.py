"""What `vdp train` and `vdp distill` share: their options, and how they end."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vdp_control.cli.options import json_option, seed_option
from vdp_control.cli.output import show
from vdp_control.errors import InputError, RunError
from vdp_control.reading.files import check_writable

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
            "--time-budget", type=float, help="Seconds in which to end, with the best model so far."
        ),
        click.option("--activation", type=click.Choice(["tanh", "relu"]), show_default="tanh"),
        click.option("--depth", type=int, show_default="as needed", help="Hidden layers."),
        click.option(
            "--width", type=int, show_default="as needed", help="Units in a hidden layer."
        ),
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
    result = {"model": output} | about | extra | training
    show(result, as_json, "\n".join(_headlines(result)))
    if training.get("misses"):
        raise RunError(f"the tolerance was not met; the best model is in {output}")


def _headlines(result: dict[str, Any]) -> Iterator[str]:
    """Word the main figures. `--json` and `vdp inspect` have the rest."""
    layers = (
        f"hidden layers of {', '.join(map(str, result['hidden']))} {result['activation']} units"
    )
    yield f"Wrote {result['model']}: {result['parameters']:,} parameters, {layers}."
    if "rows" in result:
        dropped = sum(result["dropped"].values())
        cut = " The recording was cut short." * result["cut_short"]
        yield f"Rows: {result['rows']:,} read, {dropped:,} dropped.{cut}"
    if result["recipe"] == "paper":
        yield f"Test RMSE {result['test_rmse']:.3g}, R² {result['test_r2'] or math.nan:.4f}."
    places = {"commands": "held out", "trajectories": "on trajectories", "range": "over the range"}
    for key in filter(result.__contains__, places):
        scores = ", ".join(f"{name} {rmse:.3g}" for name, rmse in result[key]["rmse"].items())
        yield f"Command RMSE {places[key]}: {scores}."
    if loop := result.get("closed_loop"):
        yield (
            f"Closed loop, {loop['episodes']} episodes: {loop['cost_ratio'] or math.inf:.4f} times "
            f"the MPC's cost, {loop['diverged']} diverged, {loop['violations']} broke a limit "
            "without the guard."
        )
        if (distance := (result["steady"] or {}).get("distance_from_mpc")) is not None:
            yield f"Distance from the MPC's resting point: {distance:.3g}."
    if rare := result.get("rare_events"):
        yield (
            f"Rare events: {rare['bad']:,} of {rare['episodes']:,} further episodes broke a limit "
            "or did not track."
        )
    if result.get("out_of_time"):
        yield "The time budget cut training short."
