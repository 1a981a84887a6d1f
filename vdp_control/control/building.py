"""From the settings that `vdp simulate` and the nodes share, to a controller."""

import os
from itertools import compress

import numpy as np

from vdp_control.control import guard as guarding
from vdp_control.control import mpc
from vdp_control.control.controller import KernelController
from vdp_control.control.policy import Policy
from vdp_control.errors import InputError, unknown_name
from vdp_control.model.file import Model, read_model
from vdp_control.problem.loading import DEFAULT_PROBLEM, load_problem
from vdp_control.problem.problem import Problem

GUARDS = ("mpc", "safe", "off")
"""Who answers when the guard refuses the network, or "off" for no guard."""


def build_controller(
    problem: Problem | str | os.PathLike[str] | None = None,
    model: Model | str | os.PathLike[str] | None = None,
    *,
    guard: str = "mpc",
    max_iterations: int | None = None,
) -> KernelController:
    """Return the model's network behind its guard or, with no model, the problem's MPC.

    Given both, the model must fit the problem, and the controller's `problem` is the model's.
    `max_iterations` caps whichever MPC there is.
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
        _check_fit(model.problem, load_problem(problem))
    if guard == "off":
        return Policy(model)
    cap = guarding.MAX_ITERATIONS if max_iterations is None else max_iterations
    return guarding.Guard(Policy(model), fallback=guard, max_iterations=cap)


def build_closed_loop(
    problem: Problem | str | os.PathLike[str] | None,
    model: str | os.PathLike[str] | None,
    *,
    guard: str,
    max_iterations: int | None,
) -> tuple[Problem, KernelController]:
    """Return the problem to simulate, by default the model's, and its controller."""
    given = load_problem(problem or DEFAULT_PROBLEM) if problem or not model else None
    controller = build_controller(given, model, guard=guard, max_iterations=max_iterations)
    return given or controller.problem, controller


def _check_fit(own: Problem, problem: Problem) -> None:
    """The dynamics and cost may differ from the model's own, but no limit may be tighter."""
    problem.check_fits(own)
    bounds = [np.vstack([p.x_limits, p.u_limits]) * [-1, 1] for p in (own, problem)]
    wider = (bounds[0] > bounds[1]).any(axis=1)
    wider[own.nx :] |= own.u_max_change > problem.u_max_change
    if wider.any():
        names = ", ".join(compress(own.state_names + own.input_names, wider))
        raise InputError(
            f"{problem.name} limits {names} more tightly than the model's own problem, {own.name}, "
            "so the model would not keep those limits: distil one for this problem"
        )
