"""How far inside each hard limit a network is taught to stay.

The MPC rides on a limit exactly, so a network that copied it would cross the limit half of the
time. The back-off is the margin for the network's error. It raises the cost, by more at some limits
than at others, so each is priced by running the MPC with that limit moved inward.
"""

from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.demonstrations import Demonstrations
from vdp_control.learning.labelling import Labeller
from vdp_control.problem.problem import Problem
from vdp_control.proof.observed import outputs_at
from vdp_control.scoring.draws import uniform_points

COST_SHARE = 0.5
"""The back-off may use up this share of the cost tolerance."""
AT_REST, NEAR = 0.004, 0.1
"""A back-off can be a steady error, and is then at most the first share of a width. That is so if
a reference comes within the second share of a range of the limit."""
PROBE, UNPRICED = 0.01, 0.001
"""A limit is priced at the first back-off, as a share of a width, unless it keeps to the second."""
PRICED_STEPS = 12_000
"""The MPC repeats at most this many steps in all to price the limits."""
OUTPUT_POINTS = 10_000
"""Outputs are evaluated at this many points of the region, to see which limits they can pass."""


def back_off(
    demonstrations: Demonstrations, labeller: Labeller, cost_tolerance: float, widest: float | Array
) -> Array:
    """Return the distance to keep from each hard limit, (ny, 2), in its quantity's units.

    None is over the share `widest`, () or (ny, 2), of its entry of `widths`.
    """
    problem, region = demonstrations.problem, demonstrations.region
    units = widths(problem, region)
    roots = (
        np.sqrt(_extra_costs(demonstrations, PROBE * units * (widest > UNPRICED), labeller) / PROBE)
        + 1e-9
    )
    # This sharing of the cost makes the sum of the margins' reciprocals least.
    shares = COST_SHARE * cost_tolerance / (roots * roots.sum())
    most = np.where(at_rest(problem), np.minimum(AT_REST, widest), widest)
    return np.asarray(units * np.minimum(shares[:, None], most))


def widths(problem: Problem, region: Array) -> Array:
    """Return what a back-off is a share of, (ny, 2), and 0 where there is no limit to pass.

    That is a state's width in the region (nz, 2), or an output's range, if the limits allow it.
    """
    sizes = np.diff(np.vstack([region[problem.layout.x.span], problem.y_range[problem.nx :]]))
    return np.asarray(np.minimum(sizes, np.diff(problem.y_limits)) * _passable(problem, region))


def at_rest(problem: Problem) -> Array:
    """Tell which hard limits, (ny, 2), a reference comes near, so that the loop can rest there."""
    near, index = np.zeros((problem.ny, 2), bool), problem.r_index
    gaps = (problem.r_range - problem.y_limits[index]) * [1, -1]
    near[index] = gaps < NEAR * np.ptp(problem.y_range[index], axis=1, keepdims=True)
    return near


def tightened(problem: Problem, distances: Array) -> Problem:
    """Return the problem with its hard limits moved inward by the `distances`, (ny, 2)."""
    changes: dict[str, dict[str, Any]] = {}
    for i in np.flatnonzero(distances.any(axis=1)).tolist():
        section = changes.setdefault("states" if i < problem.nx else "outputs", {})
        limits = problem.y_limits[i] + distances[i] * [1, -1]
        section[problem.y_names[i]] = {"limits": limits.tolist()}
    return problem.replace(**changes) if changes else problem


def largest_back_offs(problem: Problem, distances: Array) -> dict[str, float]:
    """Return the larger back-off of each state and output that has one, for the model's record."""
    largest = zip(problem.y_names, distances.max(axis=1).tolist(), strict=True)
    return {name: distance for name, distance in largest if distance}


def _passable(problem: Problem, region: Array) -> Array:
    """Tell which hard limits, (ny, 2), are a state's, or have values of their output on both sides.

    To back off from another, such as the 0 below a square, would only forbid good states.
    """
    z = uniform_points(problem, OUTPUT_POINTS, np.random.default_rng(0), region)
    y = outputs_at(problem, z, problem.layout.u_prev.of(z))[:, problem.nx :, None]
    limits = problem.y_limits[problem.nx :]
    return np.vstack(
        [np.isfinite(problem.x_limits), (y < limits).any(axis=0) & (y > limits).any(axis=0)]
    )


def _extra_costs(demonstrations: Demonstrations, distances: Array, labeller: Labeller) -> Array:
    """Return the share by which the MPC's cost rises for each quantity's back-off alone, (ny,)."""
    problem, trial, runs = demonstrations.problem, demonstrations.trial, demonstrations.episodes
    fair, (low, high) = np.flatnonzero(~runs.broke_limit), tightened(problem, distances).y_limits.T
    y = outputs_at(problem, runs.z[fair], runs.u[fair])
    affected: Array = (((y < low) | (y > high)).any(axis=1) & distances.any(axis=1)).T
    extra, priced = np.zeros(problem.ny), np.flatnonzero(affected.any(axis=1))
    for i in priced:
        rows = fair[affected[i]][: max(PRICED_STEPS // (trial.steps * len(priced)), 4)]
        alone = tightened(problem, distances * (np.arange(problem.ny) == i)[:, None])
        moved = labeller.episodes(alone, trial.starts[rows], trial.exogenous[rows], trial.steps)
        rise = (moved.cost - runs.cost[rows]).clip(max=runs.cost[rows]).mean() * affected[i].sum()
        extra[i] = max(rise, 0) / (runs.cost[fair].sum() or 1.0)
    return extra
