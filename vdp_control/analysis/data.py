"""Samples to analyse on: from the MPC's closed loop, or from a recording."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import trange

from vdp_control.arrays import Array
from vdp_control.control.mpc import MPC
from vdp_control.errors import InputError, RunError
from vdp_control.learning.labelled import Labelled
from vdp_control.problem.problem import Problem
from vdp_control.recording.samples import Samples
from vdp_control.scoring import bounds
from vdp_control.scoring.draws import uniform_points
from vdp_control.simulation.episodes import draw_episodes, run_episodes
from vdp_control.solver.codes import is_label

EPISODE = 40  # steps
MOST_EPISODES = 25_000
HELD_OUT = 3000
STRETCH = 20
"""This many steps of a recording are counted as one episode."""
MISS = 0.05
"""An error above this, of a command scaled to [-1, 1], is a miss."""
_STREAM = 0xA7A1  # joins the seed, so that no training run with the same seed saw these draws
_AT_ONCE = 1000  # episodes


@dataclass(frozen=True)
class Data:
    """Samples to train on, samples to compute bounds from, and fresh ones to check those on.

    Only `simulated` episodes are independent, so only their population bounds are proved.
    """

    problem: Problem
    train: Labelled
    held_out: Labelled
    fresh: Labelled
    simulated: bool

    def labels(self, part: Labelled) -> Array:
        """Return the commands of a part, scaled to [-1, 1]."""
        return np.clip(scaled(part.u, self.problem.u_limits), -1, 1)

    def held_out_bounds(self, errors: Array, checkpoints: int = 1) -> dict[str, Any]:
        """Return each held-out bound for a network's scaled errors there, (samples, nu).

        Each holds by itself, and for the best of `checkpoints` networks.
        """
        episode = np.unique(self.held_out.episode, return_inverse=True)[1]
        losses = np.bincount(episode, np.mean(errors**2, axis=1)) / np.bincount(episode)
        n, mse, delta = len(losses), float(losses.mean()), bounds.DELTA / checkpoints
        missed = abs(errors[np.unique(episode, return_index=True)[1]]).max(axis=1) > MISS
        return {
            "kind": "bound" if self.simulated else "estimate",
            "confidence": 1 - bounds.DELTA,
            "episodes": n,
            "mse": mse,
            "kl": bounds.held_out_bound(mse, n, delta=delta),
            "bernstein": bounds.bernstein_bound(losses, delta=delta),
            "hoeffding": bounds.hoeffding_bound(mse, n, delta=delta),
            "miss_rate": float(missed.mean()),
            "miss_rate_bound": bounds.clopper_pearson(int(missed.sum()), n, delta=delta),
        }


def scaled(values: Array, box: Array) -> Array:
    """Map each column's interval in `box`, (columns, 2), to [-1, 1]."""
    return np.asarray((2 * values - box.sum(axis=1)) / np.ptp(box, axis=1))


def simulated_data(problem: Problem, samples: int, *, seed: int, progress: bool = False) -> Data:
    """Run the MPC from random starts, and take one random step of each episode.

    Training sets beyond `MOST_EPISODES` take several. Episodes with a failed solve are left out.
    """
    mpc = MPC(problem)
    each = -(-samples // MOST_EPISODES)
    sizes = {"training": (samples // each, each), "held-out": (HELD_OUT, 1), "fresh": (1000, 5)}
    streams = np.random.default_rng([seed, _STREAM]).spawn(len(sizes))
    parts = []
    for (name, (n, each)), rng in zip(sizes.items(), streams, strict=True):
        title = f"{name} episodes"
        starts = trange(0, n, _AT_ONCE, desc=title, unit="k", delay=1, disable=not progress)
        part = Labelled.joined([_episodes(mpc, k, min(n - k, _AT_ONCE), each, rng) for k in starts])
        if not len(part):
            raise RunError(f"the MPC of {problem.name!r} failed in each of {n} {title}")
        parts.append(part)
    return Data(problem, parts[0], parts[1], parts[2], simulated=True)


def _episodes(mpc: MPC, first: int, n: int, each: int, rng: np.random.Generator) -> Labelled:
    run = run_episodes(mpc, *draw_episodes(mpc.problem, n, EPISODE, rng), steps=EPISODE)
    kept = np.flatnonzero(is_label(run.codes).all(axis=1))
    steps = rng.random((len(kept), EPISODE)).argsort(axis=1)[:, :each].ravel()
    rows = np.repeat(kept, each)
    return Labelled(run.z[rows, steps], run.u[rows, steps], np.ones(len(rows)), first + rows)


def scattered(problem: Problem, n: int, rng: np.random.Generator) -> Labelled:
    """Return the MPC's commands at n points, uniform over the ranges, less any that it fails."""
    z = uniform_points(problem, n, rng)
    u, solved = MPC(problem).solve_batch(z)
    return Labelled(z, u, np.ones(n), np.arange(n))[solved]


def recorded_data(recording: Samples, samples: int, *, seed: int) -> Data:
    """Split a recording 60/20/20 in time order, and train on at most `samples` random rows."""
    n, rng = len(recording.z), np.random.default_rng(seed)
    if n < 10:
        raise InputError(f"an analysis needs at least 10 samples, and the recording has {n}")
    rows = Labelled(recording.z, recording.u, np.ones(n), np.arange(n) // STRETCH)
    parts = np.split(np.arange(n), [n * 3 // 5, n * 4 // 5])
    train, held_out, fresh = (
        rows[np.sort(rng.permutation(part)[:most])]
        for part, most in zip(parts, (samples, MOST_EPISODES, MOST_EPISODES), strict=True)
    )
    return Data(recording.problem, train, held_out, fresh, simulated=False)
