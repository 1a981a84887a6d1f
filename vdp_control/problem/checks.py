"""Checks of a problem's numbers: finite dynamics, and enough substeps to integrate them.

Both sample the states' ranges and the inputs' limits with a fixed seed. They catch mistakes,
and prove nothing.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.problem.problem import Problem
from vdp_control.problem.substeps import too_few_substeps
from vdp_control.reading.assignments import written
from vdp_control.reading.formulas import FUNCTIONS, Functions

SAMPLES = 200


def check_dynamics(problem: Problem, source: str) -> None:
    """Raise an InputError, starting with `source`, if the plant cannot be integrated."""
    check_finite(problem, source)
    check_integration(problem, source)


def check_integration(problem: Problem, source: str) -> None:
    """Raise an InputError, starting with `source`, if the problem has too few substeps."""
    if fault := integration_fault(problem):
        raise InputError(f"{source}: {fault}")


@lru_cache(maxsize=32)
def integration_fault(problem: Problem) -> str | None:
    """Say why the problem's substeps are too few, and how to fix that, or return None."""
    return too_few_substeps(problem, *_split(problem, _samples(problem)[-SAMPLES:]))


def _split(problem: Problem, points: Array) -> list[Array]:
    return np.hsplit(points, [problem.nx, problem.nx + problem.nu])


def _samples(problem: Problem) -> Array:
    """Return rows of (x, u, s): mixes of zero, centres and ends, then `SAMPLES` random."""
    low, high = np.concatenate([problem.x_range, problem.u_limits, problem.s_range]).T
    rng = np.random.default_rng(0)
    inside = low + (high - low) * rng.random((SAMPLES, len(low)))
    landmarks = np.stack([np.clip(0, low, high), (low + high) / 2, low, high])
    mixed = np.take_along_axis(landmarks, rng.integers(4, size=inside.shape), axis=0)
    return np.concatenate([landmarks, mixed, inside])


@np.errstate(all="ignore")
def check_finite(problem: Problem, source: str) -> None:
    """Raise an InputError, starting with `source`, unless the formulas are finite in the ranges."""
    points = _samples(problem)
    x, u, s = (part.T for part in _split(problem, points))
    fix = "correct the formula, or narrow the states' range or the inputs' limits"
    formulas = {key: f for key, f in problem.formulas.items() if key[0] != "definitions"}
    values = problem.values(x, u, signals=s)
    for (section, name), formula in formulas.items():
        if not (finite := np.isfinite(formula(values))).all():
            names = [*problem.states, *problem.inputs, *problem.signals]
            where = written(names, points[finite.argmin()])
            raise InputError(f"{source}: {section}.{name}: is not finite at {where}; {fix}")
    finders = _pole_finders()
    values = problem.values(x, u, finders, signals=s)
    for (section, name), formula in formulas.items():
        if np.isnan(formula(values, finders)).any():
            raise InputError(
                f"{source}: {section}.{name}: is not finite within the range, where a divisor "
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
