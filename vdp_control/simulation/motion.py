"""How a random reference or signal moves, in a simulation and in training episodes alike.

A motion follows *knots*, one for each `hold`. Without a `rate` it steps from each to the next. With
one it follows their quadratic B-spline, which stays within their range, has no jump in its speed,
and is never faster than the largest move between two knots.
"""

import math

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.schema import Motion

EARLY = 1e-6
"""Of a step: 3 * 0.3 rounds below 0.9, and must not miss a change at 0.9."""


def knots(motion: Motion, shares: Array, step: float, after: float | None = None) -> Array:
    """Turn uniform numbers in [0, 1), (..., count), into knots that follow the knot `after`."""
    low, high = motion.range
    values = low + (high - low) * shares
    if motion.rate:
        reach = motion.rate * _hold(motion, step)
        for i in range(after is None, shares.shape[-1]):
            last = values[..., i - 1] if i else after
            least, most = (np.clip(end, last - reach, last + reach) for end in motion.range)  # type: ignore[operator]
            values[..., i] = least + (most - least) * shares[..., i]
    return values


def stencil(motion: Motion, t: Array, step: float) -> tuple[Array, Array]:
    """Return which knots make up the motion at each time in t (n,), and their weights: (n, k)."""
    phase = (t + (0 if motion.rate else EARLY * step)) / _hold(motion, step)
    first = np.floor(phase).astype(np.int64)[:, None]
    if not motion.rate:
        return first, np.ones((len(t), 1))
    a = phase[:, None] - first
    return first + np.arange(3), np.hstack([(1 - a) ** 2 / 2, 0.5 + a * (1 - a), a**2 / 2])


def draw(motion: Motion, n: int, t: Array, step: float, rng: np.random.Generator) -> Array:
    """Draw n independent motions at the times t, (n, len(t))."""
    index, weights = stencil(motion, t, step)
    values = knots(motion, rng.random((n, index.max() + 1)), step)
    return np.asarray(sum(values[:, i] * w for i, w in zip(index.T, weights.T, strict=True)))


def _hold(motion: Motion, step: float) -> float:
    return max(motion.hold or math.inf, step)
