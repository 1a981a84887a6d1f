"""The arguments that `simulate` and `run` share.

The defaults of the settings are left to `simulation.scenario.Scenario`, which is too slow to import
for `--help`. An option that is not given arrives as None, which that class takes as left out.
"""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from vdp_control.cli.options import json_option, seed_option
from vdp_control.cli.output import show
from vdp_control.cli.pages import report_option
from vdp_control.errors import InputError, RunError
from vdp_control.reading.files import check_distinct

Command = TypeVar("Command", bound=Callable[..., Any])


def values_option(
    flag: str, text: str, metavar: str = "NAME=VALUE,..."
) -> Callable[[Command], Command]:
    """Declare an option that can be repeated, and arrives as one text."""
    return click.option(
        flag,
        metavar=metavar,
        multiple=True,
        callback=lambda context, option, given: ", ".join(given) or None,
        help=text,
    )


guard_option = click.option(
    "--guard",
    type=click.Choice(["mpc", "safe", "off"]),
    default="mpc",
    help="What answers where the model is not trusted.",
)
_OPTIONS = [
    click.argument("problem", required=False),
    click.option("--model", metavar="FILE", help="Control with this model instead of the MPC."),
    guard_option,
    click.option("--max-iterations", type=click.IntRange(min=1), help="Cap the MPC's work a step."),
    click.option("--duration", type=float, default=60.0, help="Simulated seconds."),
    seed_option,
    click.option("--bag", type=click.Path(), metavar="DIR", help="Record to this new folder."),
    click.option("--realtime", is_flag=True, help="Keep to the clock instead of running flat out."),
    values_option(
        "--reference",
        "random (the default), a number, sine(AMPLITUDE,PERIOD[,CENTRE]), steps(TIME:VALUE,...) "
        "or a CSV file of times and values.",
        "[NAME=]FORM,...",
    ),
    values_option(
        "--signals",
        "In the forms of --reference. By default each begins at its start.",
        "[NAME=]FORM,...",
    ),
    values_option(
        "--plant-signals",
        "The plant's signals, where they differ from what the controller is told.",
        "[NAME=]FORM,...",
    ),
    values_option("--start", "The first state, in place of the problem's."),
    values_option("--u-prev", "The command before the first, in place of the problem's."),
    values_option("--noise", "Standard deviation of the noise, by sensor or else by state."),
    click.option("--true-state", is_flag=True, help="Leave out the sensors and the estimator."),
    values_option("--disturbance", "A constant added to an input, or to a state's derivative."),
    values_option("--parameters", "The plant's parameters, where they differ from the model's."),
    click.option("--delay", type=float, help="Seconds before a command acts on the plant."),
    click.option("--compensate-delay", type=float, help="Seconds of delay to predict across."),
    click.option(
        "--estimate-disturbance", is_flag=True, help="Estimate and cancel an input disturbance."
    ),
    click.option("--estimate-steps", type=float, help="Time constant of that estimate, in steps."),
    report_option(None),
    json_option,
]


def scenario_options(command: Command) -> Command:
    """Add `Scenario`'s fields, and the options that choose the controller and the outputs."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def page_writer(report: Path | None, options: Mapping[str, Any]) -> Callable[..., None]:
    """Return what writes a run's page, if one is asked for. Call it before the run, to fail early.

    `options` are the command's, and name the files that the page must not replace.
    """
    if report is None:
        return lambda *_: None
    from vdp_control.report.run_page import write_run_page
    from vdp_control.simulation.schedule import possible_files

    forms = (options[key] or "" for key in ("reference", "signals", "plant_signals"))
    tables = [path for text in forms for path in possible_files(text)]
    check_distinct(report, [options["problem"], options["model"], *tables])
    if options["bag"] and Path(options["bag"]).resolve().is_relative_to(report.resolve()):
        raise InputError(f"cannot write {report}: the bag needs that name")
    return partial(write_run_page, report)


def show_run(summary: dict[str, Any], as_json: bool, **written: str | Path | None) -> None:
    """Print a run's summary and the files `written`. Raise RunError if a solve failed."""
    from vdp_control.control.loop import FAILED

    show(summary | {key: str(path) for key, path in written.items() if path}, as_json)
    statuses = summary["statuses"]
    if failed := sum(count for status, count in statuses.items() if FAILED in status):
        raise RunError(f"at {failed} of {sum(statuses.values())} steps {FAILED}")
