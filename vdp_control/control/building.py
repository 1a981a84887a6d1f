"""From the settings that `vdp simulate` and the nodes share, to a controller."""

import copy
import os

from vdp_control.control import guard as guarding
from vdp_control.control import mpc
from vdp_control.control.controller import KernelController
from vdp_control.control.policy import Policy
from vdp_control.errors import InputError, unknown_name
from vdp_control.network.file import Model, read_model
from vdp_control.problem.instrumenting import with_sensors_of, without_sensors
from vdp_control.problem.loading import DEFAULT_PROBLEM, ProblemLike, load_problem
from vdp_control.problem.problem import Problem

GUARDS = ("mpc", "safe", "off")
"""Who answers when the guard refuses the network, or "off" for no guard."""


def build_controller(
    problem: ProblemLike | None = None,
    model: Model | str | os.PathLike[str] | None = None,
    *,
    guard: str = "mpc",
    max_iterations: int | None = None,
) -> KernelController:
    """Return the model's network behind its guard or, with no model, the problem's MPC.

    Given both, the model must fit the problem, and the controller's `problem` is the model's
    with the given one's `safe` values and sensors. `max_iterations` caps whichever MPC there is.
    """
    if guard not in GUARDS:
        raise InputError(unknown_name("guard", guard, GUARDS))
    if model is None:
        if problem is None:
            raise InputError("a controller needs a problem or a model")
        if guard != "mpc":
            raise InputError(f"guard {guard!r} needs a model: the MPC has no guard")
        cap = mpc.MAX_ITERATIONS if max_iterations is None else max_iterations
        return mpc.MPC(load_problem(problem), max_iterations=cap)
    model = model if isinstance(model, Model) else read_model(model)
    if problem is not None:
        model = _fitted(model, load_problem(problem))
    if guard == "off":
        return Policy(model)
    cap = guarding.MAX_ITERATIONS if max_iterations is None else max_iterations
    return guarding.Guard(Policy(model), fallback=guard, max_iterations=cap)


def build_closed_loop(
    problem: ProblemLike | None,
    model: str | os.PathLike[str] | None,
    *,
    guard: str,
    max_iterations: int | None,
    true_state: bool = False,
) -> tuple[Problem, KernelController]:
    """Return the problem to simulate, by default the model's, and its controller.

    With `true_state`, that problem has neither sensors nor estimated signals.
    """
    given = load_problem(problem or DEFAULT_PROBLEM) if problem or not model else None
    network = read_model(model) if model else None
    if true_state:
        given = without_sensors(given or network.problem)  # type: ignore[union-attr]
    controller = build_controller(given, network, guard=guard, max_iterations=max_iterations)
    return given or controller.problem, controller


def _fitted(model: Model, problem: Problem) -> Model:
    """Return the model as it runs on the plant `problem`: with its `safe` values and sensors."""
    problem.check_kept_by(model.problem)
    safe = {name: {"safe": u.safe} for name, u in problem.inputs.items() if u.safe is not None}
    fitted = copy.copy(model)
    fitted.problem = model.problem.replace(inputs=safe) if safe else model.problem
    fitted.problem = with_sensors_of(problem, fitted.problem)
    return fitted
