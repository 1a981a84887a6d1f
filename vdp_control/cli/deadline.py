"""`vdp deadline`."""

from typing import Any

import click

from vdp_control.cli.options import json_option, seed_option
from vdp_control.cli.output import show
from vdp_control.cli.scenario_options import guard_option


@click.command()
@click.argument("model")
@click.option("--deadline", metavar="SECONDS", help="By default the problem's step.")
@guard_option
@click.option("--max-iterations", type=click.IntRange(min=1), help="Cap the fallback's work.")
@click.option("--steps", type=click.IntRange(1, 10**6), default=1000, help="Calls to time of each.")
@click.option("--priority", type=int, help="SCHED_FIFO priority, 1 to 99.")
@click.option("--cpus", metavar="N,...", help="Cores to run on.")
@click.option("--lock-memory", is_flag=True, help="Keep memory from being paged out.")
@seed_option
@json_option
def command(model: str, deadline: str | None, as_json: bool, **options: Any) -> None:
    """Check that a model meets a deadline on this computer.

    Times the MPC, the guarded network and a cold fallback, without ROS. The status is 1 if one
    call of the network or of its fallback takes longer than the deadline.
    """
    from pydantic import RootModel

    from vdp_control.control.host import RealTime
    from vdp_control.errors import RunError
    from vdp_control.network.file import read_model
    from vdp_control.reading.documents import validate
    from vdp_control.reading.fields import Positive
    from vdp_control.scoring.latency import check_deadline

    validate(RealTime, {name: options.pop(name) for name in RealTime.model_fields}, "").apply()
    seconds = validate(RootModel[Positive | None], deadline, "--deadline, in seconds").root
    result = check_deadline(read_model(model), deadline=seconds, progress=True, **options)
    show(result, as_json)
    if not result["meets"]:
        raise RunError(f"{model} misses the deadline of {result['deadline_s']:g} s")
