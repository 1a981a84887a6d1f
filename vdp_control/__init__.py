"""Replace a nonlinear MPC by a small network, and show how far it can be trusted."""

# Launch files import this package outside its environment: the standard library only, here.
from importlib import import_module
from typing import Any

_HOMES = {
    "load_problem": "problem.loading",
    "Problem": "problem.problem",
    "Controller": "control.controller",
    "Outcome": "control.controller",
    "Status": "control.controller",
    "MPC": "control.mpc",
    "Policy": "control.policy",
    "load_policy": "control.policy",
    "Guard": "control.guard",
    "Estimator": "control.estimator",
    "simulate": "simulation.simulator",
    "evaluate": "scoring.scores",
    "identify": "learning.identification",
    "distill": "learning.distillation",
    "InputError": "errors",
    "RunError": "errors",
    "VdpError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import each public name when it is first used."""
    if name == "analysis":
        return import_module(f"{__name__}.analysis")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "analysis"]
