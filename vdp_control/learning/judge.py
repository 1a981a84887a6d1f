"""Whether a network meets the tolerances and, if it does not, where it fails."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vdp_control.arrays import Array
from vdp_control.control import guard
from vdp_control.control.episodes import Episodes, draw_episodes, run_episodes
from vdp_control.control.policy import Policy
from vdp_control.errors import RunError
from vdp_control.learning import sampling
from vdp_control.learning.form import nominal_box
from vdp_control.learning.labelled import Labelled
from vdp_control.learning.labelling import Labeller, shared_mpc
from vdp_control.learning.settings import AIM, DistillSettings
from vdp_control.problem.problem import Problem
from vdp_control.scoring.commands import CommandErrors
from vdp_control.scoring.scores import VIOLATION, ClosedLoop

STEPS_IN_ALL = 60_000
RANGE_POINTS = 4000
RANGE_FACTOR = 3
"""The command RMSE over the whole range may be this many times the tolerance."""
FALLBACKS = 0.05
"""The share of steps at which the guard may take over."""
SAFETY = 0.8
"""Training goes on until each figure is within this share of its limit: fresh episodes differ."""


@dataclass(frozen=True)
class Check:
    """One figure against its limit. `doubt` is added to the figure before training may stop."""

    name: str
    value: float
    limit: float
    doubt: float = 0.0
    required: bool = True

    @property
    def strain(self) -> float:
        """Above 1, more training is called for."""
        return max(self.value + self.doubt, self.value / SAFETY) / self.limit

    @property
    def missed(self) -> bool:
        return self.required and not self.value <= self.limit


@dataclass(frozen=True)
class Verdict:
    """A network's checks, and the evidence."""

    checks: list[Check]
    trajectories: CommandErrors
    range: CommandErrors
    loop: ClosedLoop
    fallbacks: float

    def strain(self, *, aims: bool) -> float:
        """Return the worst among the required checks, or among the `aims` too."""
        return max(check.strain for check in self.checks if check.required or aims)

    def misses(self) -> list[str]:
        """Word each failed check, and then where the network fails."""
        lines = [
            f"{check.name} is {check.value:.3g}, and the limit {check.limit:.3g}"
            for check in self.checks
            if check.missed
        ]
        if self.loop.diverged:
            lines.append(f"{self.loop.diverged} of {len(self.loop.mpc.cost)} episodes diverged")
        if lines:
            names = self.trajectories.problem.z_names
            start = zip(names, self.loop.mpc.z[_extra_cost(self.loop).argmax(), 0], strict=True)
            lines += [
                f"on trajectories, {self.trajectories.hotspot}",
                f"over the range, {self.range.hotspot}",
                f"the worst episode starts at {', '.join(f'{n} = {v:.3g}' for n, v in start)}",
            ]
        return lines

    def summary(self) -> dict[str, Any]:
        """Return the scores by name, ready for JSON."""
        return {
            "met": not self.misses(),
            "misses": self.misses(),
            "trajectories": self.trajectories.summary(),
            "range": self.range.summary(),
            "closed_loop": self.loop.summary() | {"estimated_fallbacks": self.fallbacks},
        }


class Judge:
    """The true MPC's episodes and commands, on which no network is trained."""

    def __init__(
        self,
        problem: Problem,
        settings: DistillSettings,
        steps: int,
        labeller: Labeller,
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.settings, self._steps = problem, settings, steps
        self._draw = draw_episodes(problem, STEPS_IN_ALL // steps, steps, rng)
        self.episodes = self.run_mpc(problem, labeller)
        codes, mpc = self.episodes.codes, shared_mpc(problem)
        good = [code for code in np.unique(codes[codes >= 0]) if mpc.describe(int(code)).ok]
        self._solved = np.isin(codes, good) & ~self.episodes.diverged[:, None]
        if not self._solved.any():
            raise RunError(
                f"the MPC of {problem.name!r} fails or diverges in all of {len(codes)} episodes, so "
                "there is nothing to learn: see `vdp simulate`, and try a longer horizon"
            )
        scattered = sampling.uniform(nominal_box(problem), RANGE_POINTS, rng)
        self._range = labeller.label(problem, Labelled.points(scattered))

    def run_mpc(self, problem: Problem, labeller: Labeller) -> Episodes:
        """Run the MPC of a variant of the problem on the same episodes."""
        return labeller.episodes(problem, *self._draw, self._steps)

    def __call__(self, policy: Policy) -> Verdict:
        problem, settings = self.problem, self.settings
        z, u = self.episodes.z[self._solved], self.episodes.u[self._solved]
        trajectories = CommandErrors(problem, z, u, policy.batch(z))
        box = CommandErrors(problem, self._range.z, self._range.u, policy.batch(self._range.z))
        loop = ClosedLoop(self.episodes, run_episodes(policy, *self._draw, steps=self._steps))
        fallbacks = self._fallbacks(loop.network, policy.model.region)

        rmse, wide = (
            float(np.max(2 * e.rmse / np.ptp(problem.u_limits, 1))) for e in (trajectories, box)
        )
        tolerance, required = settings.tolerance or AIM, settings.tolerance is not None
        cost, doubt = _cost_gap(loop)
        checks = [
            Check(
                "the closed-loop cost's distance from the MPC's",
                cost,
                settings.cost_tolerance,
                doubt,
            ),
            Check("the share of steps that the guard would refuse", fallbacks, FALLBACKS),
            Check("the command RMSE on trajectories", rmse, tolerance, required=required),
            Check(
                "the command RMSE over the range", wide, RANGE_FACTOR * tolerance, required=False
            ),
        ]
        return Verdict(checks, trajectories, box, loop, fallbacks)

    def _fallbacks(self, network: Episodes, region: Array) -> float:
        """Estimate the guard's refusals from the unguarded episodes in which the MPC keeps limits.

        A step counts if it is outside the region, or if a limit is crossed within the horizon.
        """
        problem = self.problem
        z = network.z[self.episodes.violation <= VIOLATION]
        if not len(z):
            return 0.0
        limits = problem.x_limits + guard.TOLERANCE * np.diff(problem.x_range) * [-1, 1]
        crossed = ~sampling.inside(limits, problem.split(z)[0][:, 1:])
        padded = np.pad(crossed, ((0, 0), (0, problem.horizon)))
        ahead = sliding_window_view(padded, problem.horizon, axis=1).any(axis=2)
        return float(np.mean(ahead | ~sampling.inside(region, z)))


def _extra_cost(loop: ClosedLoop) -> Array:
    """Return the network's cost beyond the MPC's in each episode: 0 where the MPC diverges."""
    fair, extra = ~loop.mpc.diverged, np.zeros(len(loop.mpc.cost))
    extra[fair] = loop.network.cost[fair] - loop.mpc.cost[fair]
    return extra


def _cost_gap(loop: ClosedLoop) -> tuple[float, float]:
    """Return the relative distance between the total costs, and three standard errors of it."""
    if loop.diverged:
        return np.inf, 0.0
    extra, total = _extra_cost(loop), loop.mpc.cost[~loop.mpc.diverged].sum() or 1.0
    return float(abs(extra.sum()) / total), float(3 * extra.std() * np.sqrt(len(extra)) / total)
