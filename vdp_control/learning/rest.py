"""The MPC's resting point as a formula in the reference, checked against the MPC itself."""

from collections.abc import Iterator, Mapping
from itertools import combinations_with_replacement

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.learning.equilibria import equilibria
from vdp_control.learning.labelling import Labeller
from vdp_control.problem.problem import Problem
from vdp_control.reading.formulas import evaluate
from vdp_control.solver.codes import is_label

Rest = Mapping[str, str]

EXACT = 1e-5
"""A formula must agree with the MPC to this share of a range. The MPC's own tolerance is 1e-6."""
CHECKS = 200
SETTLED_RUNS = 48
MAX_TERMS = 15
MAX_DEGREE = 9
LEAST_INTERIOR = 0.25
"""The share of the references whose resting point must lie inside the limits."""


def resting_points(problem: Problem, rest: Rest, references: Array) -> Array:
    """Return z at rest, (n, nz), for `references`, (n, nr)."""
    values = dict(zip(problem.reference_names, references.T, strict=True))
    x, u = np.empty((len(references), problem.nx)), np.empty((len(references), problem.nu))
    for part, names in ((x, problem.state_names), (u, problem.input_names)):
        for i, name in enumerate(names):
            part[:, i] = evaluate(rest[name], values)
    return problem.layout.join(x, references, u)


def find_rest(problem: Problem, labeller: Labeller, steps: int) -> Rest | None:
    """Return the formula for `Network.rest`, or None if no candidate is the MPC's resting point.

    The candidates are the equilibria on target, and then polynomials through the points where the
    MPC has settled after `steps` steps. Those cover the offset that a weight on effort leaves.

    A formula speaks of the present references of states alone, so there is none for a problem with
    signals, preview, or a reference for an output.
    """
    if problem.ns or problem.layout.lookahead or problem.references.keys() & problem.outputs.keys():
        return None
    rng = np.random.default_rng(0)
    references = rng.uniform(problem.r_range[:, 0], problem.r_range[:, 1], (CHECKS, problem.nr))
    references[:2] = problem.r_range.T
    reachable = [_within_limits(problem, name) for name in problem.reference_names]

    def candidates() -> Iterator[dict[str, str]]:
        yield from equilibria(problem)
        yield from _polynomials(problem, labeller, steps, rng)

    for candidate in candidates():
        rest = {name: text.format(*reachable) for name, text in candidate.items()}
        if _holds(problem, rest, references, labeller):
            return rest
    return None


def _within_limits(problem: Problem, name: str) -> str:
    """Write a reference so that one beyond its state's limit stands for that limit."""
    (low, high), (least, most) = problem.states[name].limits, problem.references[name].range
    text = f"max({name}, {low!r})" if least < low else name
    return f"min({text}, {high!r})" if most > high else text


def _holds(problem: Problem, rest: Rest, references: Array, labeller: Labeller) -> bool:
    """Say whether the MPC stays at each of the formula's points that is inside the limits."""
    try:
        z = resting_points(problem, rest, references)
    except InputError:
        return False
    interior = _interior(problem, z)
    if not np.isfinite(z).all() or interior.mean() < LEAST_INTERIOR:
        return False
    x, u_rest = problem.layout.x.of(z[interior]), problem.layout.u_prev.of(z[interior])
    drift = (problem.advance(x, u_rest) - x) / np.ptp(problem.x_range, axis=1)
    if not abs(drift).max() < EXACT:
        return False
    u, codes = labeller.commands(problem, z[interior, None])
    agrees = abs(u - u_rest) < EXACT * np.ptp(problem.u_limits, axis=1)
    return bool(is_label(codes).all() and agrees.all())


def _states_and_inputs(problem: Problem, z: Array) -> Array:
    """Return what a formula gives, (n, nx + nu), from resting points z (n, nz)."""
    return np.hstack([problem.layout.x.of(z), problem.layout.u_prev.of(z)])


def _interior(problem: Problem, z: Array) -> Array:
    limits, point = np.vstack([problem.x_limits, problem.u_limits]), _states_and_inputs(problem, z)
    gap = 10 * EXACT * np.ptp(np.vstack([problem.x_range, problem.u_limits]), axis=1)
    return np.asarray(((limits[:, 0] + gap < point) & (point < limits[:, 1] - gap)).all(axis=1))


def _polynomials(
    problem: Problem, labeller: Labeller, steps: int, rng: np.random.Generator
) -> Iterator[dict[str, str]]:
    """Yield the polynomials, of rising degree, that pass through the MPC's settled points."""
    middle, half = problem.r_range.mean(axis=1), np.ptp(problem.r_range, axis=1) / 2
    s = np.cos(rng.uniform(0, np.pi, (SETTLED_RUNS, problem.nr)))  # denser toward the ends
    starts = np.tile(problem.x_range.mean(axis=1), (SETTLED_RUNS, 1))
    z = labeller.episodes(problem, starts, (middle + half * s)[:, None], steps).z[:, -1]
    interior = _interior(problem, z)
    points, s = _states_and_inputs(problem, z[interior]), s[interior]
    width = np.ptp(np.vstack([problem.x_range, problem.u_limits]), axis=1)
    factors = [f"(({{{i}}} - {middle[i]:.12g}) / {half[i]:.12g})" for i in range(problem.nr)]
    terms: list[tuple[int, ...]] = []
    for degree in range(MAX_DEGREE + 1):
        terms += combinations_with_replacement(range(problem.nr), degree)
        if len(terms) >= len(points) or (degree > 1 and len(terms) > MAX_TERMS):
            return
        basis = np.column_stack([s[:, list(term)].prod(axis=1) for term in terms])
        coefficients = np.linalg.lstsq(basis, points, rcond=None)[0]
        coefficients[1:][abs(coefficients[1:]) < 1e-3 * EXACT * width] = 0.0
        if (abs(basis @ coefficients - points) < EXACT / 4 * width).all():
            names = (*problem.state_names, *problem.input_names)
            yield {
                name: _written(column, terms, factors)
                for name, column in zip(names, coefficients.T, strict=True)
            }


def _written(coefficients: Array, terms: list[tuple[int, ...]], factors: list[str]) -> str:
    return " + ".join(
        " * ".join([f"{coefficient:.12g}", *(factors[i] for i in term)])
        for coefficient, term in zip(coefficients, terms, strict=True)
        if coefficient or not term
    )
