"""Whether a network meets the tolerances and, if it does not, where it fails."""

import logging
import math
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.guard import refusals
from vdp_control.control.policy import Policy
from vdp_control.errors import RunError
from vdp_control.learning import sampling
from vdp_control.learning.labelling import Labeller, shared_mpc
from vdp_control.learning.training_settings import AIM, DistillSettings
from vdp_control.problem.problem import Problem
from vdp_control.scoring.commands import CommandErrors
from vdp_control.scoring.draws import uniform_points
from vdp_control.scoring.scores import Baseline, ClosedLoop
from vdp_control.simulation.episodes import Episodes, draw_episodes, run_episodes
from vdp_control.solver.codes import is_label

STEPS_IN_ALL = 60_000
TRIAL_STEPS, SUSPECTS = 900_000, 16
"""The network alone runs this many further steps, and the MPC repeats so many of its episodes."""
RANGE_POINTS = 8000
RANGE_FACTOR = 3
"""Over the whole range, the aim for the command RMSE is this many times that on trajectories."""
FALLBACKS = 0.05
"""The share of steps at which the guard may take over. Training seeks half of it."""
RESTING = 0.02
"""The loop may end this far from the MPC's rest, as a share of the widest weighted range."""
SCREENED = 10_000
"""At most this many steps are shown to the guard, to estimate how often it takes over."""
SAFETY = 0.8
"""Training goes on until each figure is within this share of its limit: fresh episodes differ."""


class Priority(Enum):
    """How much a check matters."""

    REQUIRED = "a miss fails the run"
    WANTED = "training goes on for it"
    AIM = "training goes on for it while the network is small"


@dataclass(frozen=True)
class Check:
    """One figure against its limit. `uncertainty` is added to it before training may stop."""

    name: str
    value: float
    limit: float
    priority: Priority = Priority.REQUIRED
    uncertainty: float = 0.0

    def __str__(self) -> str:
        return f"{self.name} is {self.value:.3g} (limit {self.limit:.3g})"

    @property
    def ratio(self) -> float:
        """The figure over its limit, with a margin. Above 1, more training is called for."""
        return max(self.value + self.uncertainty, self.value / SAFETY) / self.limit

    @property
    def missed(self) -> bool:
        return self.priority is Priority.REQUIRED and self.value > self.limit


@dataclass(frozen=True)
class Validation:
    """A network's checks, and what is reported of the evidence."""

    checks: list[Check]
    scores: dict[str, Any]
    places: list[str]

    def __str__(self) -> str:
        return "; ".join(map(str, self.checks))

    def worst(self, *, aims: bool) -> Check:
        """Return the check with the largest `ratio`, with or without the `aims`."""
        counted = (check for check in self.checks if aims or check.priority is not Priority.AIM)
        return max(counted, key=lambda check: check.ratio)

    def ratio(self, *, aims: bool) -> float:
        return self.worst(aims=aims).ratio

    @property
    def rank(self) -> tuple[float, ...]:
        """Sorts the better network first."""
        missed = max((check.ratio for check in self.checks if check.missed), default=0)
        return missed, max(self.ratio(aims=False), 1), self.ratio(aims=True)

    def summary(self) -> dict[str, Any]:
        """Return the scores, and the "misses": each failed check, then where the network fails."""
        misses = [str(check) for check in self.checks if check.missed]
        return self.scores | {"met": not misses, "misses": misses and misses + self.places}


class Validator:
    """The true MPC's episodes and commands, on which no network is trained."""

    def __init__(
        self,
        problem: Problem,
        settings: DistillSettings,
        labeller: Labeller,
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.settings = problem, settings
        self.baseline, self._labeller = Baseline(shared_mpc(problem)), labeller
        steps = self._steps = self.baseline.steps
        self._draw = draw_episodes(problem, STEPS_IN_ALL // steps, steps, rng)
        self._trials = draw_episodes(problem, TRIAL_STEPS // steps, steps, rng)
        self.episodes = self.run_mpc(problem)
        self._scattered = uniform_points(problem, RANGE_POINTS, rng)[:, None]
        self._truth = self._taught = self._commands(problem, self.episodes)

    def aim_at(self, teacher: Problem) -> None:
        """Measure the aims against this MPC, which differs from the true one on purpose."""
        if teacher != self.problem:
            self._taught = self._commands(teacher, self.run_mpc(teacher))

    def _commands(self, problem: Problem, episodes: Episodes) -> list[tuple[Array, Array]]:
        """Return z and u of an MPC: along its episodes, and in the range."""
        solved = is_label(episodes.codes) & ~episodes.diverged[:, None]
        if not solved.any():
            raise RunError(
                f"the MPC of {problem.name!r} fails or diverges in every episode, so there is "
                "nothing to learn: look at `vdp simulate`, and try a longer horizon"
            )
        in_range = self._labeller.label(problem, self._scattered)
        return [(episodes.z[solved], episodes.u[solved]), (in_range.z, in_range.u)]

    def run_mpc(self, problem: Problem) -> Episodes:
        """Run the MPC of a variant of the problem on the same episodes."""
        return self._labeller.episodes(problem, *self._draw, self._steps)

    def __call__(self, policy: Policy) -> Validation:
        problem, settings = self.problem, self.settings
        along, across, *taught = (
            CommandErrors(problem, z, u, policy.batch(z)) for z, u in self._truth + self._taught
        )
        loop = ClosedLoop(self.episodes, run_episodes(policy, *self._draw, steps=self._steps))

        fair, extra = ~loop.mpc.diverged, np.zeros(len(loop.mpc.cost))
        extra[fair] = loop.network.cost[fair] - loop.mpc.cost[fair]
        total = loop.mpc.cost[fair].sum() or 1.0
        gap = abs(extra.sum()) / total
        uncertainty = 0.0 if loop.diverged else 3 * extra.std() * math.sqrt(len(extra)) / total
        fallbacks = self._fallbacks(policy, loop.network)
        crossings = int(np.sum(loop.network.broke_limit & ~loop.mpc.broke_limit))
        aim = settings.tolerance or AIM
        checks = [
            Check(
                "the closed-loop cost's gap to the MPC's",
                gap,
                settings.cost_tolerance,
                uncertainty=uncertainty,
            ),
            Check(
                "the share of steps that the guard refuses",
                fallbacks,
                FALLBACKS / 2,
                Priority.WANTED,
            ),
            Check("the RMSE to the labels on trajectories", _rmse(taught[0]), aim, Priority.AIM),
            Check(
                "the RMSE to the labels in the range",
                _rmse(taught[1]),
                RANGE_FACTOR * aim,
                Priority.AIM,
            ),
            Check("the count of episodes that cross a limit", crossings, 0.5, Priority.AIM),
        ]
        if settings.tolerance:
            checks.append(Check("the command RMSE on trajectories", _rmse(along), aim))
        worst = self._draw[0][extra.argmax()]
        if not any(check.missed for check in checks):
            lost = self._runaways(policy)
            worst = lost[0] if len(lost) else worst
            steady = self.baseline.steady(policy)
            weighted = (problem.w_track > 0) | (problem.w_terminal > 0)
            widest = np.ptp(problem.y_range[weighted], axis=1).max(initial=0) or 1.0
            distance = steady.distance_from_mpc or 0.0
            checks += [
                Check("the count of further episodes that run away", len(lost), 0.5),
                Check("the distance from the MPC's resting point", distance, RESTING * widest),
            ]

        start = ", ".join(
            f"{name} = {x:.3g}" for name, x in zip(problem.states, worst, strict=True)
        )
        places = [f"on trajectories, {along.hotspot}", f"in the range, {across.hotspot}"]
        scores = {
            "trajectories": along.summary(),
            "range": across.summary(),
            "closed_loop": loop.summary() | {"estimated_fallbacks": fallbacks},
        }
        return Validation(checks, scores, [*places, f"the worst episode starts at {start}"])

    def _fallbacks(self, policy: Policy, network: Episodes) -> float:
        """Return the share of steps that the guard would refuse, where the MPC keeps the limits."""
        z = network.z[~self.episodes.broke_limit].reshape(-1, self.problem.nz)
        return float(refusals(policy, z[:: len(z) // SCREENED + 1]).mean()) if len(z) else 0.0

    def _runaways(self, policy: Policy) -> Array:
        """Return starts, (n, nx), from which the network ends outside its region at twice the cost.

        The network is cheap to run, so this finds failures too rare for the MPC's episodes.
        """
        starts, exogenous = self._trials
        trials = run_episodes(policy, starts, exogenous, steps=self._steps, keep=False)
        left = ~sampling.inside(policy.model.region[self.problem.layout.x.span], trials.x_end)
        suspects = np.flatnonzero(left)[:SUSPECTS]
        if len(suspects):
            mpc = self._labeller.episodes(
                self.problem, starts[suspects], exogenous[suspects], self._steps
            )
            suspects = suspects[trials.cost[suspects] > 2 * mpc.cost]
        return np.asarray(starts[suspects])


def warn_of_misses(misses: list[str]) -> None:
    """Log the checks that a finished network missed, if there are any."""
    if misses:
        logging.getLogger(__name__).warning("\n  ".join(["The tolerance was not met:", *misses]))


def _rmse(errors: CommandErrors) -> float:
    """Return the largest RMSE of an input, over half of its span."""
    return float(np.max(2 * errors.rmse / np.ptp(errors.problem.u_limits, axis=1)))
