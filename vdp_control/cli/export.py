"""`vdp export`: the MPC of a problem, or a model's guarded network, as C source."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vdp_control.cli.options import json_option
from vdp_control.cli.output import show
from vdp_control.cli.scenario_options import guard_option
from vdp_control.errors import InputError, RunError

if TYPE_CHECKING:
    from vdp_control.control.controller import KernelController

EPISODES, STEPS = 3, 60
"""Of the test vectors."""
INTERPRETED_STEPS = 2
"""Without a compiler, the Python that makes them is too slow for more."""


@click.command()
@click.argument("source", metavar="PROBLEM_OR_MODEL")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder for controller.c, controller.h and the rest.",
)
@click.option("--mpc", is_flag=True, help="Export the MPC of this bundled problem or model.")
@click.option("--problem", metavar="FILE", help="Run the model with this problem's sensors.")
@guard_option
@click.option("--max-iterations", type=click.IntRange(min=1), help="Cap the MPC's work a step.")
@click.option("--prefix", default="controller", help="Begins the names of files and functions.")
@click.option(
    "--allow",
    multiple=True,
    metavar="NAME",
    help="Export despite missed_tolerance, failed_certificate or crosses_limits. Repeat for each.",
)
@json_option
def command(
    source: str,
    output: Path,
    mpc: bool,
    problem: str | None,
    guard: str,
    max_iterations: int | None,
    prefix: str,
    allow: tuple[str, ...],
    as_json: bool,
) -> None:
    """Write a complete controller as C99, with test vectors.

    A problem file gives its MPC. A model, or a bundled model's name, gives the network behind its
    guard, and the bare network as policy.c. Where there are sensors, the estimator is included.

    The code is checked against Python. A model that missed its tolerance or failed its certificate
    is refused.
    """
    from vdp_control.control import c_source
    from vdp_control.control.building import build_controller
    from vdp_control.control.c_controller import file_names
    from vdp_control.control.c_folder import check_replaceable, write_files
    from vdp_control.network.file import read_model
    from vdp_control.reading.files import check_distinct, check_writable
    from vdp_control.scoring.clearance import check_cleared, crossed_limits

    is_model = _is_model_file(source) or (not mpc and _is_bare_name(source))
    has_network = is_model and not mpc
    if not has_network and (problem or allow):
        raise InputError(f"--{'problem' if problem else 'allow'} is for a network, not an MPC")
    paths = [output / name for name in file_names(prefix).values()]
    for path in [*paths, *(output / name for name in c_source.FILES if has_network)]:
        check_distinct(path, [source, problem])
        check_writable(path)
    check_replaceable(paths)

    model = read_model(source) if is_model else None
    if model and has_network:
        check_cleared(model, guarded=guard != "off", allow=allow, option="--allow {}")
    else:
        problem, model = model.problem if model else source, None  # type: ignore[assignment]
    controller = build_controller(problem, model, guard=guard, max_iterations=max_iterations)
    files, figures, failure = _export_controller(controller, prefix)
    result = {key: figures[key] for key in ("error", "tolerance", "stack_bytes")}
    if model:
        crossing, accepted = crossed_limits(model), "crosses_limits" in allow
        model.problem = controller.problem  # with the `safe` values of --problem
        policy = c_source.export_c(model, crossing=crossing, accepted=accepted)
        files = policy.files | files
        result = {
            "error": policy.error,
            "tolerance": c_source.TOLERANCE,
            "stack_bytes": policy.stack_bytes,
            "needs_guard": bool(crossing),
        }
        if crossing and not accepted:
            logging.getLogger(__name__).warning(
                "Use %s.c: policy.c is the bare network. %s.", prefix, crossing
            )
        if not policy.error <= c_source.TOLERANCE:
            failure = (
                f"the C differs from onnxruntime by {policy.error:.2g} of an input's span: the "
                "network is too sensitive for float32, or its graph does not keep the input limits"
            )
    written = list(map(str, write_files(output, files)))
    show({"files": written, **result, "controller": figures}, as_json)
    if failure:
        raise RunError(failure)


def _is_bare_name(source: str) -> bool:
    return source == Path(source).stem and not Path(source).is_file()


def _is_model_file(source: str) -> bool:
    """Tell a model from a problem, by its suffix or else by the first byte of every ONNX file."""
    path = Path(source)
    with suppress(OSError):
        if path.suffix.lower() not in (".onnx", ".yaml", ".yml") and path.is_file():
            with path.open("rb") as file:
                return file.read(1) == b"\x08"
    return path.suffix.lower() == ".onnx"


def _export_controller(
    controller: "KernelController", prefix: str
) -> tuple[dict[str, str], dict[str, Any], str]:
    """Return the files by name, their figures, and why they fail their check, if they do."""
    import numpy as np

    from vdp_control.control.c_check import check_files
    from vdp_control.control.c_controller import ControllerSource
    from vdp_control.control.guard import Guard
    from vdp_control.control.vectors import closed_loops, python_step, refused_start
    from vdp_control.simulation.episodes import draw_episodes

    problem, code = controller.problem, ControllerSource(controller, prefix)
    size = (EPISODES, STEPS) if controller.program.compiled else (1, INTERPRETED_STEPS)
    starts, exogenous = draw_episodes(problem, *size, np.random.default_rng(0))
    if isinstance(controller, Guard) and len(starts) > 1:  # so that the fallback is tested too
        refused = refused_start(controller, exogenous[-1, 0])
        starts[-1] = starts[-1] if refused is None else refused
    starts[0] = problem.x_start
    vectors = closed_loops(problem, python_step(controller), starts, exogenous)
    check = check_files(code.files(vectors, None), prefix)
    stack = check.stack if check else None
    figures = {
        "steps": len(vectors.inputs),
        "error": check.error if check else None,
        "tolerance": code.tolerance,
        "state_bytes": code.memory_bytes,
        "constant_bytes": code.constant_bytes,
        "stack_bytes": stack.allowance if stack else None,
    }
    failure = ""
    if check and (check.other_statuses or not check.error <= code.tolerance):
        failure = (
            f"{prefix}.c differs from Python by {check.error:.2g} of an input's span, and in "
            f"{check.other_statuses} of {len(vectors.inputs)} statuses. Check that $CC adds "
            "no flags that change rounding"
        )
    return code.files(vectors, stack), figures, failure
