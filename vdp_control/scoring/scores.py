"""Scoring a network against its MPC, on fresh episodes."""

from dataclasses import dataclass
from functools import cached_property, partial
from time import perf_counter
from typing import Any

import numpy as np
from tqdm import tqdm

from vdp_control.arrays import Array
from vdp_control.control.controller import KernelController
from vdp_control.control.mpc import MPC
from vdp_control.control.policy import Policy
from vdp_control.errors import InputError, RunError
from vdp_control.problem.checks import check_integration
from vdp_control.problem.maths import Maths, over_rows
from vdp_control.problem.problem import Problem
from vdp_control.proof.observed import errors_at
from vdp_control.scoring.commands import CommandErrors
from vdp_control.scoring.draws import (
    longest_hold,
    set_point_episodes,
    uniform_points,
    with_references,
)
from vdp_control.scoring.judging import Trial, tracked
from vdp_control.simulation.episodes import Episodes, draw_episodes, run_episodes
from vdp_control.solver.codes import is_label

MAX_EPISODES = 10_000
_STREAM = 0xE7A1  # joins the seed, so that no training run with the same seed saw these draws
_STEPS_IN_ALL, _RANGE_POINTS, _RESTS, _TIMED_CALLS = 20_000, 4000, 19, 1000
_AT_REST, _ON_TARGET = 1e-3, 1e-5  # shares of a range


@dataclass(frozen=True)
class ClosedLoop:
    """Both controllers on the same episodes. Those in which the MPC diverges are left out."""

    problem: Problem
    mpc: Episodes
    network: Episodes

    @property
    def cost_ratio(self) -> float:
        """The network's total cost over the MPC's: infinite if the network diverges."""
        ours, theirs = (e.cost[~self.mpc.diverged].sum() for e in (self.network, self.mpc))
        return float(ours / theirs) if theirs else np.nan

    @property
    def tracking_ratio(self) -> float:
        """The network's RMS `tracking_errors` over the MPC's. NaN without a reference."""
        ours, theirs = (np.sum(errors**2) for errors in self.tracking_errors)
        return float(np.sqrt(ours / theirs)) if theirs else np.nan

    @property
    def tracking_errors(self) -> tuple[Array, Array]:
        """The network's and the MPC's RMS error in the second half of each episode, (n,) each.

        What follows a reference counts, each by the root of its weight in the cost.
        """
        index, fair = self.problem.r_index, ~self.mpc.diverged
        weights = tracked(self.problem)[index]
        ours, theirs = (
            np.sqrt(e.error[fair][:, index].clip(max=1e100) ** 2 @ weights)
            for e in (self.network, self.mpc)
        )
        return np.where(self.network.diverged[fair], np.inf, ours), theirs

    @property
    def diverged(self) -> int:
        return int(np.sum(self.network.diverged & ~self.mpc.diverged))

    @property
    def violations(self) -> Array:
        """The network's `violation` in each episode in which it alone breaks a limit."""
        broke = self.network.broke_limit & ~self.mpc.broke_limit & ~self.network.diverged
        return np.asarray(self.network.violation[broke])

    def summary(self) -> dict[str, Any]:
        """Return the scores by name, ready for JSON."""
        fair = ~self.mpc.diverged
        return {
            "episodes": len(fair),
            "steps": self.mpc.u.shape[1],
            "cost": self.network.cost[fair].mean() if fair.any() else None,
            "mpc_cost": self.mpc.cost[fair].mean() if fair.any() else None,
            "cost_ratio": self.cost_ratio,
            "tracking_ratio": self.tracking_ratio,
            "diverged": self.diverged,
            "mpc_diverged": int(np.sum(~fair)),
            "violations": len(self.violations),
            "worst_violation": self.violations.max(initial=0),
            "mpc_violations": int(np.sum(fair & self.mpc.broke_limit)),
        }


@dataclass(frozen=True)
class Steady:
    """Where the weighted states and outputs end under constant references, in their own units.

    A score is None if there is no run for which it is defined, as when signals keep moving.
    """

    error: float | None
    """The largest distance from the target, over the references that the MPC reaches."""
    distance_from_mpc: float | None
    """The largest distance from the MPC's resting point, over those at which it has one."""
    references: int
    mpc_reaches: int
    mpc_rests: int


@dataclass(frozen=True)
class Evaluation:
    """A network's scores, and the data behind them."""

    policy: Policy
    mpc: MPC
    trajectories: CommandErrors  # along the MPC's episodes
    range: CommandErrors  # uniform over the ranges, and over the limits for u_prev
    closed_loop: ClosedLoop
    steady: Steady

    @cached_property
    def call_times(self) -> dict[str, Array]:
        """Seconds for each call through Python along the MPC's episodes, by controller."""
        z = self.trajectories.z[:_TIMED_CALLS]
        return {"network": _call_times(self.policy, z), "mpc": _call_times(self.mpc, z)}

    def summary(self) -> dict[str, Any]:
        """Return every score, ready for JSON."""
        return {
            "problem": self.mpc.problem.name,
            "parameters": self.policy.model.parameter_count,
            "trajectories": self.trajectories.summary(),
            "range": self.range.summary(),
            "closed_loop": self.closed_loop.summary(),
            "steady": vars(self.steady),
            "microseconds_a_call": {
                name: {"p50": np.median(times) * 1e6, "p99": np.percentile(times, 99) * 1e6}
                for name, times in self.call_times.items()
            },
        }


def episode_steps(problem: Problem) -> int:
    """Return three times the longest `hold` or the horizon, within 60 to 1,000 steps."""
    longest = max(problem.horizon, longest_hold(problem) / problem.step)
    return int(np.clip(3 * round(longest), 60, 1000))


class Baseline:
    """The MPC's side of an evaluation. Each part is computed once, for any number of networks.

    An episode lasts `episode_steps`, and by default there are enough of them for 20,000 steps.
    They start in the states' ranges or, given a box `within` (nx, 2), in the part inside it.
    They run through the problem's sensors and estimator, if any; the runs of `steady` do not.
    """

    def __init__(
        self, mpc: MPC, *, episodes: int | None = None, seed: int = 0, within: Array | None = None
    ) -> None:
        self.mpc, self.problem = mpc, mpc.problem
        problem, rng = mpc.problem, np.random.default_rng([seed, _STREAM])
        check_integration(problem, f"no network for {problem.name!r} can be scored")
        self.steps = episode_steps(problem)
        episodes = _STEPS_IN_ALL // self.steps if episodes is None else episodes
        if not 1 <= episodes <= MAX_EPISODES:
            raise InputError(f"episodes must be from 1 to {MAX_EPISODES}, not {episodes}")
        self._scattered = uniform_points(problem, _RANGE_POINTS, rng)
        self._rest_starts, drawn = set_point_episodes(problem, _RESTS, 10 * self.steps, rng, within)
        shares = np.tile(np.linspace(0.05, 0.95, _RESTS)[:, None], problem.nr)
        widths = np.ptp(problem.r_range, axis=1)
        self._rest_references = problem.r_range[:, 0] + rng.permuted(shares, axis=0) * widths
        self._rest_exogenous = with_references(drawn, self._rest_references)
        self._starts, self._exogenous = draw_episodes(problem, episodes, self.steps, rng, within)

    def evaluate(self, policy: Policy, *, progress: bool = False) -> Evaluation:
        """Compute every score."""
        parts = [self.on_trajectories, self.on_range, self.closed_loop, self.steady]
        bar: Any = tqdm(parts, "scoring", leave=False, disable=not progress)
        return Evaluation(policy, self.mpc, *(part(policy) for part in bar))

    def on_trajectories(self, policy: Policy) -> CommandErrors:
        """Compare the commands at each step that the MPC solved in its episodes."""
        episodes = self._episodes
        solved = is_label(episodes.codes)
        return self._compare(policy, episodes.seen[solved], episodes.u[solved])

    def on_range(self, policy: Policy) -> CommandErrors:
        """Compare the commands at points drawn uniformly."""
        u, solved = self._labels
        return self._compare(policy, self._scattered[solved], u[solved])

    def closed_loop(self, controller: KernelController) -> ClosedLoop:
        """Let the controller run the MPC's episodes."""
        return ClosedLoop(self.problem, self._episodes, self._run(controller))

    def steady(self, controller: KernelController) -> Steady:
        """Hold references from the middle 90% of their range for ten episodes' time."""
        problem = self.problem
        weighted = (problem.w_track > 0) | (problem.w_terminal > 0)
        width = np.ptp(problem.y_range, axis=1)
        theirs, ours = self._tails, self._tail(controller)
        apart = partial(over_rows, Maths(problem).difference)

        def largest(difference: Array) -> Array:
            sizes = np.nan_to_num(np.abs(difference[..., weighted]), nan=np.inf)
            return np.asarray(sizes.max(axis=(1, 2), initial=0))

        rests = largest(apart(theirs, theirs[:, -1:]) / width) < _AT_REST
        reaches = largest(theirs / width) < _ON_TARGET
        error, distance = largest(ours)[reaches], largest(apart(ours, theirs))[rests]
        worst = [float(values.max()) if len(values) else None for values in (error, distance)]
        return Steady(worst[0], worst[1], _RESTS, len(error), len(distance))

    @property
    def targets(self) -> Array:
        """Where the cost wants the states and outputs in each run of `steady`, (runs, ny)."""
        return over_rows(Maths(self.problem).target, self._rest_references)

    def final_errors(self, controller: KernelController) -> tuple[Array, Array]:
        """Return the controller's and the MPC's distances from the `targets`, (runs, ny).

        Each is the largest at the end of a run of `steady`, and infinite if that diverges.
        """
        ours, theirs = (
            np.nan_to_num(abs(tail), nan=np.inf, posinf=np.inf).max(axis=1)
            for tail in (self._tail(controller), self._tails)
        )
        return ours, theirs

    def _compare(self, policy: Policy, z: Array, u: Array) -> CommandErrors:
        if not len(z):
            raise RunError(f"the MPC of {self.problem.name!r} solved no step to compare with")
        return CommandErrors(self.problem, z, u, policy.batch(z))

    def _run(self, controller: KernelController) -> Episodes:
        trial = Trial(self._starts, self._exogenous, self.steps, sensed=True)
        return trial.run(controller, keep=True)

    def _tail(self, controller: KernelController) -> Array:
        """Return the errors of y in the last twentieth of the runs of `steady`, (n, steps, ny)."""
        runs = run_episodes(
            controller, self._rest_starts, self._rest_exogenous, steps=10 * self.steps
        )
        tail = slice(-self.steps // 2, None)
        return errors_at(self.problem, runs.z[:, tail], runs.u[:, tail])

    @cached_property
    def _episodes(self) -> Episodes:
        return self._run(self.mpc)

    @cached_property
    def _labels(self) -> tuple[Array, Array]:
        return self.mpc.solve_batch(self._scattered)

    @cached_property
    def _tails(self) -> Array:
        return self._tail(self.mpc)


def evaluate(
    policy: Policy, *, episodes: int | None = None, seed: int = 0, progress: bool = False
) -> Evaluation:
    """Score a network against the MPC of its own problem. See `Baseline` for the episodes."""
    baseline = Baseline(MPC(policy.problem), episodes=episodes, seed=seed)
    return baseline.evaluate(policy, progress=progress)


def _call_times(controller: KernelController, z: Array) -> Array:
    times = []
    controller.reset()
    for arguments in zip(*controller.problem.split(z), strict=True):
        start = perf_counter()
        controller(*arguments)
        times.append(perf_counter() - start)
    return np.array(times)
