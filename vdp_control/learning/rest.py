"""The MPC's resting point as a formula in references and signals, checked against the MPC."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations_with_replacement

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.learning.equilibria import equilibria
from vdp_control.learning.labelling import Labeller
from vdp_control.learning.progress import Progress
from vdp_control.network.network import Rest
from vdp_control.network.writing import resting_entries
from vdp_control.problem.problem import Problem
from vdp_control.problem.symmetry import find_symmetry
from vdp_control.proof.observed import outputs_at
from vdp_control.reading.formulas import parse
from vdp_control.scoring.draws import uniform_points
from vdp_control.scoring.scores import episode_steps
from vdp_control.solver.codes import is_label

EXACT = 1e-5
"""A formula must agree with the MPC to this share of a range. The MPC's own tolerance is 1e-6."""
CHECKS = 200
SETTLED_RUNS = 48
MAX_TERMS = 15
MAX_DEGREE = 9
LEAST_INTERIOR = 0.25
"""The share of the references whose resting point must lie inside the limits."""
LONGEST = 1500
"""A formula may have this many symbols in all, so that it costs less than the network."""
TIME_SHARE = 0.2
"""The MPC's runs to rest are left out once this share of the time budget is used up."""
FAR = 100
"""A formula must still hold after a shift by this many range widths, if the problem does."""


def resting_points(problem: Problem, rest: Rest, z: Array) -> Array:
    """Return z at rest, (n, nz), for the references and signals in z (n, nz)."""
    layout = problem.layout
    with np.errstate(all="ignore"):
        entries = resting_entries(problem, rest, layout.x.of(z).T, layout.present(z).T)
    points = np.column_stack(np.broadcast_arrays(z[:, 0], *entries)[1:])
    return layout.join(*np.hsplit(points, [problem.nx, points.shape[1] - problem.nu]))


class RestFinder:
    """Seeks the formula for `Network.rest`. The symbolic part starts at once, in the background."""

    def __init__(self, problem: Problem, labeller: Labeller, progress: Progress) -> None:
        self._labeller, self._progress = labeller, progress
        pool = ThreadPoolExecutor(1)
        self._equilibria = pool.submit(equilibria, problem)
        pool.shutdown(wait=False)

    def __call__(self, problem: Problem, *, may_differ: bool = False) -> Rest | None:
        """Return the resting point of this MPC, which may have other limits, or None.

        The candidates are the equilibria on target, and then polynomials through the points where
        the MPC settles. Those cover the offset that a weight on effort leaves.

        If the network `may_differ` from the MPC, the last resort is an equilibrium on target whose
        effort depends on the signals alone. No other resting point costs less.
        """
        self._progress.begin("finding the resting point")
        rng, ref, labeller = np.random.default_rng(0), problem.layout.ref, self._labeller
        z = problem.layout.held(uniform_points(problem, CHECKS, rng))
        ref.now(z)[:2] = problem.r_range.T
        reachable = [_within_limits(problem, name) for name in problem.reference_names]
        exact, steps = self._equilibria.result(), 10 * episode_steps(problem)
        moves = problem.ns or problem.layout.lookahead
        set_points = not (moves or (problem.r_index >= problem.nx).any())

        def candidates() -> Iterator[tuple[dict[str, str], bool]]:
            yield from ((candidate, True) for candidate in exact)
            if set_points and not self._progress.past(TIME_SHARE):
                yield from ((found, True) for found in _polynomials(problem, labeller, steps, rng))
            yield from ((candidate, False) for candidate in exact if may_differ)

        for candidate, of_mpc in candidates():
            rest = {name: text.format(*reachable) for name, text in candidate.items()}
            points = _equilibria_within_limits(problem, rest, z)
            if points is not None and (
                _mpc_stays(problem, points, labeller) if of_mpc else _is_cheapest(problem, rest)
            ):
                return rest
        return None


def _within_limits(problem: Problem, name: str) -> str:
    """Write a reference so that one beyond its state's limit stands for that limit."""
    (low, high), (least, most) = problem.quantities[name].limits, problem.references[name].range
    text = f"max({name}, {low!r})" if least < low else name
    return f"min({text}, {high!r})" if most > high else text


def _equilibria_within_limits(problem: Problem, rest: Rest, z: Array) -> Array | None:
    """Return the formula's points for z that are inside the limits, if the plant stays at each."""
    layout, shift = problem.layout, np.zeros(problem.nx + problem.nr + problem.ns)
    for i, anchor in find_symmetry(problem).anchors.items():
        shift[i] = FAR * np.ptp(
            np.vstack([problem.x_range, problem.r_range, problem.s_range])[anchor]
        )
    moved = layout.join(shift[: problem.nx], shift[problem.nx :], np.zeros(problem.nu))
    try:
        if sum(len(parse(text).program) for text in rest.values()) > LONGEST:
            return None
        points, far = (resting_points(problem, rest, at) for at in (z, z + moved))
    except InputError:
        return None
    interior = _interior(problem, points)
    if not np.isfinite(points).all() or interior.mean() < LEAST_INTERIOR:
        return None
    if not (abs(far - moved - points) < EXACT * np.ptp(layout.box, axis=1)).all():
        return None
    points = points[interior]
    x, u, signals = layout.x.of(points), layout.u_prev.of(points), layout.signals.now(points)
    drift = (problem.advance(x, u, signals) - x) / np.ptp(problem.x_range, axis=1)
    return points if abs(drift).max() < EXACT else None


def _mpc_stays(problem: Problem, points: Array, labeller: Labeller) -> bool:
    u, codes = labeller.commands(problem, points[:, None])
    agrees = abs(u - problem.layout.u_prev.of(points)) < EXACT * np.ptp(problem.u_limits, axis=1)
    return bool(is_label(codes).all() and agrees.all())


def _is_cheapest(problem: Problem, rest: Rest) -> bool:
    costly = (name for name, w in zip(problem.inputs, problem.w_effort, strict=True) if w)
    referenced = {*problem.y_names[problem.nx :]} & {*problem.cost.track, *problem.cost.terminal}
    return referenced <= problem.references.keys() and all(
        set(parse(rest[name]).names) <= problem.signals.keys() for name in costly
    )


def _states_and_inputs(problem: Problem, z: Array) -> Array:
    """Return what a formula gives, (n, nx + nu), from resting points z (n, nz)."""
    return np.hstack([problem.layout.x.of(z), problem.layout.u_prev.of(z)])


def _interior(problem: Problem, z: Array) -> Array:
    u = problem.layout.u_prev.of(z)
    point = np.hstack([outputs_at(problem, z, u), u])
    limits = np.vstack([problem.y_bounds, problem.u_limits])
    gap = 10 * EXACT * np.ptp(np.vstack([problem.y_range, problem.u_limits]), axis=1)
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
