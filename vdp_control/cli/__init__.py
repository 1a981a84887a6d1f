"""The `vdp` command: one module a verb, imported when it is asked for."""

import logging
import os
import sys
from importlib import import_module
from typing import Any, cast

import click

from vdp_control.errors import InputError, VdpError, unknown_name

VERBS = (
    "demo",
    "simulate",
    "run",
    "node",
    "identify",
    "train",
    "distill",
    "evaluate",
    "certify",
    "deadline",
    "export",
    "inspect",
    "analyze",
    "reproduce",
)
EXTRAS = dict.fromkeys(["jinja2", "matplotlib", "scipy", "sympy", "threadpoolctl"], "train")
EXTRAS |= {"torch": "paper", "rclpy": "ros", "dask": "dask", "distributed": "dask"}


class Verbs(click.Group):
    """Finds the verbs, and turns the errors that users can mend into messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in VERBS:
            return cast(click.Command, import_module(f"{__name__}.{cmd_name}").command)
        if not ctx.resilient_parsing:  # which is shell completion
            ctx.fail(unknown_name("command", cmd_name, VERBS))
        return None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except VdpError as error:
            message, status = str(error), error.exit_status
        except OSError as error:
            message, status = str(error), VdpError.exit_status
        except ModuleNotFoundError as error:
            extra = EXTRAS.get((error.name or "").partition(".")[0])
            if extra is None:
                raise
            message = f"{error.name} is not installed: install vdp_control with its [{extra}] extra"
            status = InputError.exit_status
        click.echo(f"Error: {message}", err=True)
        raise click.exceptions.Exit(status)


@click.group(cls=Verbs, context_settings={"show_default": True, "max_content_width": 100})
@click.version_option(package_name="vdp_control")
def main() -> None:
    """Replace a nonlinear MPC by a small network, and show how far it can be trusted.

    Exit status: 0 done, 1 a run or a check failed, 2 bad input.
    """
    logging.basicConfig(format="%(message)s")
    if not sys.stderr.isatty():  # a log file keeps every frame of a progress bar
        os.environ.setdefault("TQDM_MININTERVAL", "5")
