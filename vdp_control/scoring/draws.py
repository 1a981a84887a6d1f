"""Random points and episodes on which networks are trained and scored."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.problem import Problem
from vdp_control.scoring.judging import Trial
from vdp_control.simulation.episodes import draw_episodes

PREVIEW_STARTS = 200
"""A random preview begins at one of at most this many steps of a motion, which bounds memory."""


def longest_hold(problem: Problem) -> float:
    """Return the longest `hold` of a reference or signal, in seconds, or 0 if there is none."""
    motions = [*problem.references.values(), *problem.signals.values()]
    return max((motion.hold or 0.0 for motion in motions), default=0.0)


def signals_move(problem: Problem) -> bool:
    """Tell whether any signal changes during an episode."""
    return any(signal.hold for signal in problem.signals.values())


def uniform_points(
    problem: Problem, n: int, rng: np.random.Generator, box: Array | None = None
) -> Array:
    """Draw z (n, nz) uniformly in a box (nz, 2), by default the ranges.

    A preview is a stretch of a random motion, since no controller meets one with unrelated rows.
    """
    layout = problem.layout
    low, high = (layout.box if box is None else box).T
    z = layout.held(rng.uniform(low, high, (n, layout.size)))
    if layout.lookahead:
        steps = int(np.clip(longest_hold(problem) / problem.step, 2, PREVIEW_STARTS))
        motions = draw_episodes(problem, n, steps, rng)[1][..., layout.previewed]
        rows = rng.integers(steps, size=(n, 1)) + np.arange(layout.lookahead + 1)
        z[:, layout.exogenous[:, layout.previewed]] = motions[np.arange(n)[:, None], rows]
    return z


def set_point_episodes(
    problem: Problem, n: int, steps: int, rng: np.random.Generator, within: Array | None = None
) -> tuple[Array, Array]:
    """Draw as `draw_episodes` does, but hold each reference. The signals move as they do there."""
    starts, exogenous = draw_episodes(
        problem, n, steps if signals_move(problem) else 1, rng, within
    )
    return starts, with_references(exogenous, exogenous[:, 0, : problem.nr])


def tracking_trial(problem: Problem, n: int, steps: int, rng: np.random.Generator) -> Trial:
    """Draw as `draw_episodes` does, but hold each reference that would jump."""
    smooth = np.array([bool(r.rate) for r in problem.references.values()], bool)
    moving = smooth.any() or signals_move(problem)
    starts, exogenous = draw_episodes(problem, n, steps if moving else 1, rng)
    exogenous[..., np.flatnonzero(~smooth)] = exogenous[:, :1, np.flatnonzero(~smooth)]
    return Trial(starts, exogenous, steps)


def with_references(exogenous: Array, references: Array) -> Array:
    """Return the exogenous values (n, rows, nr + ns) with constant `references`, (n, nr)."""
    changed = exogenous.copy()
    changed[..., : references.shape[1]] = references[:, None]
    return changed
