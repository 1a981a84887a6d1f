"""Where the MPC is asked for labels, and the region that they cover."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.episodes import draw_episodes, run_episodes
from vdp_control.control.policy import Policy
from vdp_control.learning.form import nominal_box
from vdp_control.problem.problem import Problem

MARGIN = 0.1
"""Added to each side of the visited states, as a share of their extent."""
JITTER = 0.01, 0.3
"""The least and the largest spread of a point's neighbours, over the spread of all the points."""
STEPS_AT_ONCE = 2**18
"""Bounds the memory that episodes take."""


def extreme_episodes(
    problem: Problem, n: int, steps: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw as `draw_episodes` does, but put every second episode in the corners of the ranges.

    The second episode starts from the problem's `start`, which may lie outside them.
    """
    starts, references = draw_episodes(problem, n, steps, rng)
    for values, (low, high) in ((starts, problem.x_range.T), (references, problem.r_range.T)):
        values[::2] = np.where(values[::2] > (low + high) / 2, high, low)
    starts[1] = problem.x_start
    return starts, references


def region_around(problem: Problem, z: Array) -> Array:
    """Return the box, (nz, 2), that holds the points z (n, nz) with a margin around the states.

    The references are widened likewise, but not past their ranges, and u_prev spans the limits.
    """
    hull = np.column_stack([z.min(axis=0), z.max(axis=0)])
    nominal = nominal_box(problem)
    extent = np.maximum(np.diff(hull), MARGIN * np.diff(nominal))
    region: Array = hull + MARGIN * extent * [-1, 1]
    outer = np.column_stack([np.minimum(hull, nominal)[:, 0], np.maximum(hull, nominal)[:, 1]])
    references = slice(problem.nx, -problem.nu)
    region[references] = np.clip(region[references], *outer[references].T[..., None])
    region[-problem.nu :] = outer[-problem.nu :]
    return region


def inside(region: Array, z: Array) -> Array:
    """Tell which of the points z (..., nz) lie in the region."""
    return np.asarray(((region[:, 0] <= z) & (z <= region[:, 1])).all(axis=-1))


def visits(
    policy: Policy, episodes: int, each: int, steps: int, rng: np.random.Generator, *, brisk: bool
) -> Array:
    """Run the network and return `each` points of every episode, (episodes * each, nz).

    Only steps inside the model's region are picked: evenly, or mostly where the loop is `brisk`.
    """
    problem, region, picked = policy.problem, policy.model.region, []
    size = STEPS_AT_ONCE // steps
    for done in range(0, episodes, size):
        starts, references = draw_episodes(problem, min(size, episodes - done), steps, rng)
        z = run_episodes(policy, starts, references, steps=steps).z
        picked.append(pick_steps(z, region, each, rng, brisk=brisk))
    return np.concatenate(picked)


def pick_steps(
    z: Array, region: Array, each: int, rng: np.random.Generator, *, brisk: bool
) -> Array:
    """Draw `each` steps from every episode of z (n, steps, nz). See `visits`."""
    chance = np.logical_and.accumulate(inside(region, z), axis=1).astype(float)
    if brisk:  # a loop at rest repeats itself, and teaches little
        change = np.diff(z, axis=1, append=z[:, -1:]) / np.ptp(region, axis=1)
        speed = np.nan_to_num(np.sqrt(np.median(abs(change), axis=2)).clip(max=1)) * chance
        chance *= speed + 0.1 * speed.mean() + 1e-12
    total = np.cumsum(chance, axis=1)
    marks = (np.arange(each) + rng.random((len(z), each))) / each * total[:, -1:]
    step = np.array([np.searchsorted(*pair) for pair in zip(total, marks, strict=True)])
    return np.asarray(z[np.arange(len(z))[:, None], step].reshape(-1, z.shape[-1]))


def around(z: Array, n: int, region: Array, rng: np.random.Generator) -> Array:
    """Draw n neighbours of the points z, near and far, inside the region."""
    size = np.exp(rng.uniform(*np.log(JITTER), (n, 1)))
    spread = np.maximum(z.std(axis=0), MARGIN / 2 * np.ptp(region, axis=1))
    moved = rng.choice(z, n) + size * spread * rng.standard_normal((n, z.shape[1]))
    return np.asarray(np.clip(moved, *region.T))


def uniform(box: Array, n: int, rng: np.random.Generator) -> Array:
    return rng.uniform(box[:, 0], box[:, 1], (n, len(box)))
