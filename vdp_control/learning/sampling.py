"""Where the MPC is asked for labels, and the region that they cover.

A point that a closed loop visits is drawn as a path, (length, nz): the steps that led to it, and
the point last. The MPC can then be warm started along the path, as it would be in the loop.
"""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.layout import Layout
from vdp_control.problem.problem import Problem

MARGIN = 0.1
"""The region passes each side of the visited states by this share of their extent."""
NEAREST, FURTHEST = 0.01, 0.3
"""The least and the largest spread of a point's neighbours, over the spread of all the points."""


def region_around(problem: Problem, z: Array) -> Array:
    """Return the box, (nz, 2), that holds the points z (n, nz) with a margin around the states.

    References and signals are widened likewise, but not past their ranges. u_prev spans the limits.
    """
    hull = np.column_stack([z.min(axis=0), z.max(axis=0)])
    nominal = problem.layout.box
    extent = np.maximum(np.diff(hull), MARGIN * np.diff(nominal))
    region: Array = hull + MARGIN * extent * [-1, 1]
    outer = np.column_stack([np.minimum(hull, nominal)[:, 0], np.maximum(hull, nominal)[:, 1]])
    told, u_prev = problem.layout.told, problem.layout.u_prev.span
    region[told] = np.clip(region[told], *outer[told].T[..., None])
    region[u_prev] = outer[u_prev]
    return region


def inside(region: Array, z: Array) -> Array:
    """Tell which of the points z (..., nz) lie in the region."""
    return np.asarray(((region[:, 0] <= z) & (z <= region[:, 1])).all(axis=-1))


def pick(
    z: Array, region: Array, each: int, length: int, rng: np.random.Generator, *, transients: bool
) -> Array:
    """Draw `each` paths from every episode of z (n, steps, nz), before it leaves the region.

    Their ends are spread evenly over the steps, or lie mostly in the `transients`.
    """
    chance = np.logical_and.accumulate(inside(region, z), axis=1).astype(float)
    if transients:  # a loop at rest repeats itself, and teaches little
        change = np.diff(z, axis=1, append=z[:, -1:]) / np.ptp(region, axis=1)
        speed = np.nan_to_num(np.sqrt(abs(change).mean(axis=2)).clip(max=1)) * chance
        chance *= speed + 0.1 * speed.mean() + 1e-12
    total = np.cumsum(chance, axis=1)
    marks = (np.arange(each) + rng.random((len(z), each))) / each * total[:, -1:]
    ends = np.array([np.searchsorted(*pair) for pair in zip(total, marks, strict=True)])
    steps = np.maximum(ends[..., None] + np.arange(1 - length, 1), 0)
    return np.asarray(z[np.arange(len(z))[:, None, None], steps].reshape(-1, length, z.shape[-1]))


def around(layout: Layout, paths: Array, n: int, region: Array, rng: np.random.Generator) -> Array:
    """Draw n paths that part gradually from the given ones, to end near or far in the region.

    A preview is shifted as a whole, and so keeps its shape.
    """
    _, length, nz = paths.shape
    spread = np.maximum(paths[:, -1].std(axis=0), MARGIN / 2 * np.ptp(region, axis=1))
    size = np.exp(rng.uniform(np.log(NEAREST), np.log(FURTHEST), (n, 1, 1)))
    ramp = np.arange(1, length + 1)[:, None] / length
    moved = rng.choice(paths, n) + ramp * size * layout.held(
        spread * rng.standard_normal((n, 1, nz))
    )
    return np.asarray(np.clip(moved, *region.T))
