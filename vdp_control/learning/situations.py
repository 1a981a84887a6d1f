"""The episodes that a network is trained on: the problem's random ones, or the user's own."""

from collections.abc import Sequence

import numpy as np

from vdp_control.arrays import Array
from vdp_control.network.features import Features
from vdp_control.problem.problem import Problem
from vdp_control.problem.symmetry import find_symmetry
from vdp_control.recording.trajectories import Trajectory
from vdp_control.scoring.draws import tracking_trial
from vdp_control.scoring.judging import Trial
from vdp_control.simulation.episodes import draw_episodes
from vdp_control.simulation.motion import draw

ANY_COMMAND, NEAR_THE_ENDS, HURRIED, HELD, FAR = 0.25, 0.4, 0.15, 0.1, 0.1
"""The shares of `varied` episodes that start from any previous command; that start near the ends
of the ranges; whose smooth motions turn `HURRY` times as often, and so reach their `rate`; whose
smooth motions stand still; and whose obstacles are up to `FARTHEST` times as far out."""
HURRY, FARTHEST = 4, 20
CORNERS = 8
"""One in this many of the starts near the ends is a corner of the ranges."""
RECORDED, SCATTER = 0.5, 0.05
"""This share of episodes starts at a trajectory's states, give or take this share of a range."""


class Situations:
    """Draws episodes. Given `trajectories`, references and signals follow stretches of those.

    Attributes:
        own: whether they do.
        jumps: whether a random reference jumps.
        moves: whether a reference moves smoothly, or as the user says.
    """

    def __init__(self, problem: Problem, trajectories: Sequence[Trajectory] = ()) -> None:
        self.problem, self.own = problem, bool(trajectories)
        self._obstacles = [i - problem.nx for i in Features.of_mpc(problem).obstacles]
        self.jumps = not self.own and any(not r.rate for r in problem.references.values())
        self.moves = self.own or any(r.rate for r in problem.references.values())
        if self.own:
            lengths = np.array([len(trajectory.x) for trajectory in trajectories])
            self._table = np.vstack([np.hstack([t.x, t.exogenous]) for t in trajectories])
            self._last_row = np.repeat(np.cumsum(lengths) - 1, lengths)

    def usual(self, n: int, steps: int, rng: np.random.Generator) -> Trial:
        """Draw n episodes as `evaluate` does."""
        return Trial(*self._with_own(*draw_episodes(self.problem, n, steps, rng), rng), steps)

    def to_track(self, n: int, steps: int, rng: np.random.Generator) -> Trial:
        """Draw n episodes as the statistical certificate does: a random reference does not jump."""
        if self.own:
            return self.usual(n, steps, rng)
        return tracking_trial(self.problem, n, steps, rng)

    def varied(self, n: int, steps: int, rng: np.random.Generator) -> Trial:
        """Draw n episodes among which the hard and the rare ones are common."""
        problem = self.problem
        (x, u_prev), exogenous = (
            self.varied_starts(n, rng),
            draw_episodes(problem, n, steps, rng)[1],
        )
        hurried, held, far = (
            np.flatnonzero(rng.random(n) < share) for share in (HURRIED, HELD, FAR)
        )
        t = problem.step * np.arange(exogenous.shape[1])
        for j, motion in enumerate([*problem.references.values(), *problem.signals.values()]):
            if motion.rate and motion.hold:
                quick = motion.model_copy(update={"hold": motion.hold / HURRY})
                exogenous[hurried, :, j] = draw(quick, len(hurried), t, problem.step, rng)
                exogenous[held, :, j] = exogenous[held, :1, j]
        middle = np.vstack([problem.r_range, problem.s_range]).mean(axis=1)
        stretch = FARTHEST ** rng.random((len(far), 1)) - 1
        for j in self._obstacles:
            exogenous[far, :, j] += stretch * (exogenous[far, :1, j] - middle[j])
        return Trial(*self._with_own(x, exogenous, rng), steps, u_prev)

    def varied_starts(self, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw the states and the previous commands at which `varied` random episodes start."""
        problem, shares = self.problem, rng.random((n, self.problem.nx))
        any_command, near_the_ends = (
            np.flatnonzero(rng.random(n) < share) for share in (ANY_COMMAND, NEAR_THE_ENDS)
        )
        u_prev = np.tile(problem.u_start, (n, 1))
        low, high = problem.u_limits.T
        u_prev[any_command] = rng.uniform(low, high, u_prev[any_command].shape)
        shares[near_the_ends] = np.sin(np.pi / 2 * shares[near_the_ends]) ** 2
        shares[near_the_ends[::CORNERS]] = shares[near_the_ends[::CORNERS]].round()
        return problem.x_range[:, 0] + np.ptp(problem.x_range, axis=1) * shares, u_prev

    def _with_own(self, x: Array, random: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Replace the random motions (n, rows, nr + ns) by stretches of the user's trajectories.

        What a trajectory does not give stays random, and is shifted along with what it does give,
        so that a robot starts near its path wherever that lies.
        """
        if not self.own:
            return x, random
        problem, (n, rows, _), nx = self.problem, random.shape, self.problem.nx
        first = rng.integers(len(self._table), size=(n, 1))
        given = self._table[np.minimum(first + np.arange(rows), self._last_row[first]), nx:]
        shift = np.hstack([np.full_like(x, np.nan), given[:, 0] - random[:, 0]])
        anchors, shifts = find_symmetry(problem).anchors, np.zeros_like(shift)
        for i, anchor in anchors.items():
            for j in sorted((j for j in anchors if anchors[j] == anchor), reverse=True):
                shifts[:, i] = np.where(np.isnan(shift[:, j]), shifts[:, i], shift[:, j])
        recorded = self._table[first[:, 0], :nx]
        recorded += SCATTER * np.ptp(problem.x_range, axis=1) * rng.uniform(-1, 1, x.shape)
        recorded[rng.random(n) > RECORDED] = np.nan
        return (
            np.where(np.isnan(recorded), x + shifts[:, :nx], recorded),
            np.where(np.isnan(given), random + shifts[:, None, nx:], given),
        )
