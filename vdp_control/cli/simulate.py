"""`vdp simulate`."""

from contextlib import ExitStack
from typing import Any

import click

from vdp_control.cli.output import show
from vdp_control.cli.scenario_options import check_solved, scenario_options


@click.command()
@scenario_options
def command(
    problem: str | None,
    model: str | None,
    guard: str,
    max_iterations: int | None,
    bag: str | None,
    realtime: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Run the closed loop in one process, without ROS.

    PROBLEM is a file or a bundled name. The default is the model's problem, or van_der_pol.
    The exit status is 1 if a solve failed.
    """
    from vdp_control.control.building import build_closed_loop
    from vdp_control.simulation.simulator import simulate

    plant, controller = build_closed_loop(
        problem, model, guard=guard, max_iterations=max_iterations
    )
    with ExitStack() as stack:
        recorder = None
        if bag:
            from vdp_control.recording.recorder import Recorder

            recorder = stack.enter_context(Recorder(bag, controller.problem))
        run = simulate(
            plant,
            controller,
            realtime=realtime,
            progress=True,
            observer=recorder,
            **settings,
        )
    summary = run.summary()
    show(summary | ({"bag": bag} if bag else {}), as_json)
    check_solved(summary["statuses"])
