"""Whether a network controls as well as the MPC and, if it does not, where it fails."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.guard import refusals
from vdp_control.control.policy import Policy
from vdp_control.learning.criteria import Check, Priority, Validation
from vdp_control.learning.demonstrations import Demonstrations, solved_steps
from vdp_control.learning.labelled import Labelled
from vdp_control.learning.labelling import shared_mpc
from vdp_control.learning.progress import Progress
from vdp_control.learning.situations import Situations
from vdp_control.learning.training_settings import DistillSettings
from vdp_control.network.file import build_model
from vdp_control.network.network import Network
from vdp_control.problem.problem import Problem
from vdp_control.scoring.bounds import clopper_pearson
from vdp_control.scoring.certificate import Failure
from vdp_control.scoring.certification import Rehearsal
from vdp_control.scoring.commands import CommandErrors
from vdp_control.scoring.judging import Trial, Verdicts, batch_sizes, judge
from vdp_control.scoring.scores import ClosedLoop

COST = "the closed-loop cost's excess over the MPC's"
TRACKING = "the tracking error's excess over the MPC's"
FALLBACKS = "the share of steps that the guard refuses"
BAD_EPISODES = "the bound on the share of episodes that break a limit or do not track"
JUMPS = "the share of episodes with jumps that break a limit"
COUNTEREXAMPLES = "the count of runs that refute the formal claim"
TRACKING_TOLERANCE, MOST_FALLBACKS = 0.1, 0.02
DENSE_STARTS = 100_000
"""Where a proof will be attempted, this many short runs look for a start that breaks a limit."""
SCREENED = 10_000
"""At most this many steps are shown to the guard, to estimate how often it takes over."""
ENOUGH_BAD = 25
"""The search for bad episodes ends once it has found this many, which give their share to 20%."""
FEW_EPISODES = 4000
"""A network that has missed a check gets so many episodes."""
JUMP_FAILURES = 15
"""There are at most so many episodes with jumps that this many would be bad at the target."""


@dataclass(frozen=True)
class Candidate:
    """A trained network, with what is known of it.

    Attributes:
        record: how it was trained.
        failures: episodes that were found to go wrong.
    """

    network: Network
    policy: Policy
    record: dict[str, Any]
    validation: Validation
    failures: list[Trial] = field(default_factory=list)


class Validator:
    """Judges networks: at first on the MPC's demonstrations, and then on many more episodes."""

    def __init__(
        self,
        situations: Situations,
        demonstrations: Demonstrations,
        settings: DistillSettings,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.problem, self.situations, self.demonstrations = (
            situations.problem,
            situations,
            demonstrations,
        )
        self.cost_tolerance, self._rng, self._progress = settings.cost_tolerance, rng, progress
        self.region, self.mpc = demonstrations.region, shared_mpc(self.problem)
        self._commands = solved_steps(demonstrations.episodes)
        self.rehearsal = Rehearsal(self.mpc, situations.to_track, settings.target)

    def __call__(self, network: Network, record: dict[str, Any]) -> Candidate:
        """Compare the network's cost and tracking with the MPC's, which is quick."""
        problem, trial, mpc = self.problem, self.demonstrations.trial, self.demonstrations.episodes
        policy = Policy(build_model(problem, network, self.region, {}))
        loop = ClosedLoop(problem, mpc, trial.run(policy, keep=True))
        fair = ~(mpc.diverged if mpc.broke_limit.all() else mpc.broke_limit)
        checks = [_excess(COST, loop.network.cost[fair], mpc.cost[fair], self.cost_tolerance)]
        if self.situations.moves:
            checks.append(
                Check(TRACKING, np.nan_to_num(loop.tracking_ratio - 1), TRACKING_TOLERANCE)
            )
        crossings = len(loop.violations) + loop.diverged
        checks.append(
            Check("the count of episodes that cross a limit", crossings, 0.5, Priority.AIM)
        )

        along = command_errors(policy, self._commands)
        worst = trial.starts[fair][np.argmax(loop.network.cost[fair] - mpc.cost[fair])]
        scores = {"trajectories": along.summary(), "closed_loop": loop.summary()}
        places = [f"the dearest episode starts at {_point(problem, worst)}"]
        return Candidate(network, policy, record, Validation(checks, scores, places))

    def stress(self, candidate: Candidate, *, final: bool) -> Candidate:
        """Seek the rare failures: after jumps, in the certificate's episodes, and in long runs.

        Unless the network is `final`, only a few episodes are spent on one that cannot be accepted.
        """
        policy, found = candidate.policy, _Findings(self.problem)
        result = candidate.validation + self._fallbacks(candidate)

        def go_on(drawn: int) -> bool:
            self._progress.tick(episodes=drawn, bad=found.bad)
            wanted = final or drawn < FEW_EPISODES or not result.missed
            return wanted and found.bad < ENOUGH_BAD and not self._progress.past()

        if self.situations.jumps:
            self._progress.begin("seeking jumps of the reference that break a limit")
            result += Validation([self._jumps(policy, found, go_on)])
        self._progress.begin("running the episodes of the statistical certificate")
        jumps, found.bad = found.bad, 0

        def note(trial: Trial, verdicts: Verdicts, drawn: int) -> bool:
            found.add(trial, verdicts)
            return go_on(drawn)

        bound = self.rehearsal.statistical(policy, note)
        scores = bound.model_dump(include={"bound", "episodes", "bad", "broke_limits"})
        result += Validation(
            [Check(BAD_EPISODES, bound.bound, bound.target)],
            {
                "rare_events": scores
                | {"astray": bound.bad - bound.broke_limits, "after_jumps": jumps}
            },
            found.places + ["the time budget cut the checks short"] * self._progress.past(),
        )
        if not (result.missed or self.situations.own):
            self._progress.begin("following long runs")
            result += self._counterexamples(policy, found, bound.broke_limits)
        return replace(candidate, validation=result, failures=found.trials)

    def _counterexamples(self, policy: Policy, found: "_Findings", broke: int) -> Validation:
        """Seek what would refute the formal claim, given how many episodes `broke` a limit."""
        problem, count = self.problem, 0
        if np.isfinite(problem.y_limits).any() and self.rehearsal.attempts_proof(policy):
            layout = problem.layout  # a fault is likeliest on the faces and edges of the ranges
            shares = self._rng.uniform(-0.25, 1.25, (DENSE_STARTS, problem.nz)).clip(0, 1)
            z = layout.box[:, 0] + shares * np.ptp(layout.box, axis=1)
            x, told, u_prev = layout.x.of(z), layout.present(z)[:, None], layout.u_prev.of(z)
            trial = Trial(x, told, 2 * problem.horizon, u_prev)
            verdicts = judge(policy, self.mpc, trial, None)
            found.add(trial, verdicts)
            count = broke + int(verdicts.bad.sum())
        failure = None if count else self.rehearsal.counterexample(policy)
        if failure is None:
            return Validation(
                [Check(COUNTEREXAMPLES, min(count, 1), 0.5)], {"refuting_starts": count}
            )
        found.trials += _as_trial(problem, failure)
        return Validation(
            [Check(COUNTEREXAMPLES, 1, 0.5)], {}, [f"in a long run, {failure.reason}"]
        )

    def _fallbacks(self, candidate: Candidate) -> Validation:
        """Estimate the share of steps that the guard refuses, where the MPC keeps the limits."""
        fair = np.flatnonzero(~self.demonstrations.episodes.broke_limit)
        z = self.demonstrations.trial.run(candidate.policy, fair, keep=True).z
        z = z.reshape(-1, self.problem.nz)
        share = refusals(candidate.policy, z[:: len(z) // SCREENED + 1]).mean() if len(z) else 0.0
        loop = candidate.validation.scores["closed_loop"] | {"estimated_fallbacks": share}
        check = Check(FALLBACKS, share, MOST_FALLBACKS / 2, Priority.WANTED)
        return Validation([check], {"closed_loop": loop})

    def _jumps(self, policy: Policy, found: "_Findings", go_on: Callable[[int], bool]) -> Check:
        """Check the limits in episodes whose references jump, as a certificate's do not."""
        steps, target, drawn = self.demonstrations.trial.steps, self.rehearsal.target, 0
        for n in batch_sizes(math.ceil(JUMP_FAILURES / target), steps):
            trial, drawn = self.situations.usual(n, steps, self._rng), drawn + n
            found.add(trial, judge(policy, self.mpc, trial, None))
            share, bound = found.bad / drawn, clopper_pearson(found.bad, drawn, delta=0.02)
            if bound <= target or not go_on(drawn):
                break
        return Check(JUMPS, share, target, uncertainty=bound - share)


class _Findings:
    """The bad episodes that a search has found."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.bad = problem, 0
        self.trials: list[Trial] = []

    def add(self, trial: Trial, verdicts: Verdicts) -> None:
        if len(bad := np.flatnonzero(verdicts.bad)):
            self.bad += len(bad)
            self.trials.append(trial.part(bad[:ENOUGH_BAD]))

    @property
    def places(self) -> list[str]:
        return [
            f"a bad episode starts at {_point(self.problem, t.starts[0])}" for t in self.trials[:1]
        ]


def command_errors(policy: Policy, samples: Labelled) -> CommandErrors:
    """Compare the network's commands with the samples', compiling nothing."""
    return CommandErrors(policy.problem, samples.z, samples.u, policy.model.graph(samples.z))


def _excess(name: str, ours: Array, theirs: Array, limit: float) -> Check:
    """Check the network's total over the MPC's, less 1, with two standard errors to spare.

    Where single episodes differ widely, as when they go different ways, less is asked.
    """
    extra, total = ours - theirs, theirs.sum() or 1.0
    spread = extra.std() * math.sqrt(len(extra)) if np.isfinite(extra).all() else 0.0
    return Check(name, extra.sum() / total, limit, uncertainty=min(2 * spread / total, 3 * limit))


def _point(problem: Problem, x: Array) -> str:
    return ", ".join(f"{name} = {value:.3g}" for name, value in zip(problem.states, x, strict=True))


def _as_trial(problem: Problem, failure: Failure) -> list[Trial]:
    """Return the failed run as an episode, unless something moves in it."""
    told = [*failure.reference.values(), *failure.signals.values()]
    if any(isinstance(value, str) for value in told):
        return []
    start, u_prev = (np.array([[*values.values()]]) for values in (failure.start, failure.u_prev))
    steps = round(failure.duration / problem.step)
    return [Trial(start, np.array([[told]], float), steps, u_prev)]
