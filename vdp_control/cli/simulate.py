"""`vdp simulate`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from vdp_control.cli.scenario_options import page_writer, scenario_options, show_run


@click.command()
@scenario_options
def command(
    problem: str | None,
    model: str | None,
    guard: str,
    max_iterations: int | None,
    true_state: bool,
    bag: str | None,
    realtime: bool,
    report: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Run the closed loop in one process, without ROS.

    PROBLEM is a file or a bundled name. The default is the model's problem, or van_der_pol.
    The exit status is 1 if a solve failed or the plant diverged. -o still writes its page then.
    """
    from vdp_control.control.building import build_closed_loop
    from vdp_control.simulation.result import RunStoppedError
    from vdp_control.simulation.simulator import simulate

    write_page = page_writer(report, click.get_current_context().params)
    plant, controller = build_closed_loop(
        problem, model, guard=guard, max_iterations=max_iterations, true_state=true_state
    )
    with ExitStack() as stack:
        recorder = None
        if bag:
            from vdp_control.recording.recorder import Recorder

            recorder = stack.enter_context(Recorder(bag, controller.problem))
        try:
            run = simulate(
                plant, controller, realtime=realtime, progress=True, observer=recorder, **settings
            )
        except RunStoppedError as error:
            write_page(error.run, error.run.summary(), str(error))
            raise
    summary = run.summary()
    write_page(run, summary)
    show_run(summary, as_json, bag=bag, report=report)
