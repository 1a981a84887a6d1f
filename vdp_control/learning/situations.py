"""The episodes that a network is trained on: the problem's random ones, or the user's own."""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.network.features import Features
from vdp_control.problem.problem import Problem
from vdp_control.simulation.episodes import draw_episodes
from vdp_control.simulation.motion import draw

HURRY = 4
"""In some episodes the smooth motions turn this many times as often, and so reach their `rate`."""


class Situations:
    def __init__(self, problem: Problem, box: Array) -> None:
        self.problem, self.box = problem, box
        self._obstacles = [i - problem.nx for i in Features.of_mpc(problem).obstacles]

    def varied(self, n: int, steps: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        problem = self.problem
        x, exogenous = draw_episodes(problem, n, steps, rng)
        u_prev = np.tile(problem.u_start, (n, 1))

        def some(share: float) -> Array:
            return np.flatnonzero(rng.random(n) < share)

        rows = some(0.25)
        u_prev[rows] = rng.uniform(*problem.u_limits.T, (len(rows), problem.nu))
        rows = some(0.4)
        x[rows] = problem.x_range[:, 0] + np.ptp(problem.x_range, axis=1) * rng.beta(0.5, 0.5, x[rows].shape)
        hurried, held, t = some(0.15), some(0.1), problem.step * np.arange(exogenous.shape[1])
        for j, motion in enumerate([*problem.references.values(), *problem.signals.values()]):
            if motion.rate and motion.hold:
                quick = motion.model_copy(update={"hold": motion.hold / HURRY})
                exogenous[hurried, :, j] = draw(quick, len(hurried), t, problem.step, rng)
                exogenous[held, :, j] = exogenous[held, :1, j]
        rows, middle = some(0.1), np.r_[problem.r_range, problem.s_range].mean(axis=1)
        far = np.exp(rng.uniform(0, 3, (len(rows), 1)))
        for j in self._obstacles:
            exogenous[rows, :, j] += (far - 1) * (exogenous[rows, :1, j] - middle[j])
        return x, exogenous, u_prev

    def plausible(self, points: Array) -> Array:
        x = points[:, : self.problem.nx]
        return (((self.box[:, 0] <= x) & (x <= self.box[:, 1])) | self.problem.x_periodic).all(axis=1)
