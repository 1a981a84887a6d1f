"""Checks of a problem's numbers: finite dynamics, and enough substeps to integrate them.

Both sample the states' ranges and the inputs' limits with a fixed seed. They catch mistakes,
and prove nothing.
"""

from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.problem.assignments import written
from vdp_control.problem.expressions import FUNCTIONS, Functions
from vdp_control.problem.problem import Problem
from vdp_control.problem.schema import MAX_SUBSTEPS

SAMPLES = 200
TOLERANCE = 0.02
"""The largest integration error in a step, as a share of a state's range."""
OUTLIERS = 0.05
"""The share of samples that may exceed it, as those that cross a jump in the dynamics do."""
WINDOW = 8
"""How many substeps are followed at most, which bounds the time that the check takes."""


@np.errstate(all="ignore")
def check_dynamics(problem: Problem, source: str) -> None:
    """Raise an InputError, starting with `source`, if the plant cannot be integrated."""
    low, high = np.concatenate([problem.x_range, problem.u_limits]).T
    rng = np.random.default_rng(0)
    inside = low + (high - low) * rng.random((SAMPLES, len(low)))
    landmarks = np.stack([np.clip(0, low, high), (low + high) / 2, low, high])
    mixed = np.take_along_axis(landmarks, rng.integers(4, size=inside.shape), axis=0)
    _check_finite(problem, np.concatenate([landmarks, mixed, inside]), source)
    _check_substeps(problem, inside[:, : problem.nx], inside[:, problem.nx :], source)


def _check_finite(problem: Problem, points: Array, source: str) -> None:
    x, u = points.T[: problem.nx], points.T[problem.nx :]
    fix = "correct the formula, or narrow the states' range or the inputs' limits"
    for name, rate in zip(problem.states, problem.derivative(x, u), strict=True):
        if not (finite := np.isfinite(rate)).all():
            where = written([*problem.states, *problem.inputs], points[finite.argmin()])
            raise InputError(f"{source}: dynamics.{name}: is not finite at {where}; {fix}")
    for name, rate in zip(problem.states, problem.derivative(x, u, _pole_finders()), strict=True):
        if np.isnan(rate).any():
            raise InputError(
                f"{source}: dynamics.{name}: is not finite within the range, where a divisor "
                f"passes through 0 or a tangent through 90°; {fix}"
            )


def _pole_finders() -> Functions:
    """Return functions that give NaN at a pole, even one that lies between the samples.

    A value reaches 0 if it takes both signs, or is a product, power or magnitude of one that does.
    """
    reaching: dict[int, Any] = {}

    def reaches_zero(a: Any) -> bool:
        return id(a) in reaching or bool(np.min(a) < 0 < np.max(a))

    def zero_with(result: Any, *factors: Any) -> Any:
        if any(map(reaches_zero, factors)):
            reaching[id(result)] = result
        return result

    def pole_at(result: Any, divisor: Any) -> Any:
        return result * np.nan if reaches_zero(divisor) else result

    return FUNCTIONS | {
        "*": lambda a, b: zero_with(a * b, a, b),
        "/": lambda a, b: pole_at(a / b, b),
        "^": lambda a, b: (pole_at if np.max(b) < 0 else zero_with)(a**b, a if np.any(b) else 1),
        "abs": lambda a: zero_with(abs(a), a),
        "sqrt": lambda a: zero_with(np.sqrt(a), a),
        "log": lambda a: pole_at(np.log(a), a),
        "tan": lambda a: pole_at(np.tan(a), np.cos(a)),
    }


def _check_substeps(problem: Problem, x: Array, u: Array, source: str) -> None:
    substeps = problem.substeps
    while _integration_error(problem, x, u, substeps) > TOLERANCE:
        if substeps == MAX_SUBSTEPS:
            raise InputError(
                f"{source}: substeps: even the limit of {MAX_SUBSTEPS} is too few for this plant; "
                "shorten `step`, or replace its fastest dynamics by their steady state"
            )
        substeps = min(2 * substeps, MAX_SUBSTEPS)
    if substeps > problem.substeps:
        raise InputError(
            f"{source}: substeps: {problem.substeps} is too few for this plant, as a step is then "
            f"wrong by over {TOLERANCE:.0%} of a state's range; write `substeps: {substeps}`"
        )


def _integration_error(problem: Problem, x: Array, u: Array, substeps: int) -> float:
    """Estimate the relative error of a step, by taking each substep in two halves as well."""
    h = problem.step / substeps
    span = np.ptp(problem.x_range, axis=1)
    coarse, fine, error = x, x, np.full(len(x), np.inf)
    for _ in range(min(substeps, WINDOW)):
        coarse = problem.substep(coarse, u, h)
        fine = problem.substep(problem.substep(fine, u, h / 2), u, h / 2)
        gap = np.max(abs(coarse - fine) / np.maximum(span, abs(fine - x)), axis=1)
        # A path that overflows, or leaves the formulas' domain, keeps its last error.
        error = np.where(np.isnan(gap), error, gap)
    return float(np.quantile(error, 1 - OUTLIERS, method="lower"))
