"""Whether a network controls as well as the MPC and, if it does not, where it fails."""

import math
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
from vdp_control.network.file import build_model
from vdp_control.network.network import Network
from vdp_control.problem.problem import Problem
from vdp_control.proof.trials import BATCH_STEPS
from vdp_control.scoring.bounds import clopper_pearson
from vdp_control.scoring.certificate import Failure
from vdp_control.scoring.certification import Rehearsal
from vdp_control.scoring.commands import CommandErrors
from vdp_control.scoring.judging import Trial, judge
from vdp_control.scoring.scores import ClosedLoop

COST = "the closed-loop cost's excess over the MPC's"
TRACKING = "the tracking error's excess over the MPC's"
FALLBACKS = "the share of steps that the guard refuses"
BAD_EPISODES = "the share of episodes that break a limit or do not track"
COUNTEREXAMPLES = "the count of long runs that refute the certificate's claim"
TRACKING_TOLERANCE, MOST_FALLBACKS = 0.1, 0.02
SCREENED = 10_000
"""At most this many steps are shown to the guard, to estimate how often it takes over."""
ENOUGH_BAD = 25
"""The search for bad episodes ends once it has found this many, which give their share to 20%."""
TRAINING_SHARE = 0.82
"""Training ends after this share of the time budget. The rest is for the final checks."""


@dataclass(frozen=True)
class Candidate:
    """A trained network, with what is known of it.

    Attributes:
        record: how it was trained.
        failures: episodes that were found to go wrong. None if none have been sought.
    """

    network: Network
    policy: Policy
    record: dict[str, Any]
    validation: Validation
    failures: list[Trial] | None = field(default=None)

    @property
    def accepted(self) -> bool:
        """Whether it was stressed, and passed every check with a margin."""
        return self.failures is not None and self.validation.ratio() <= 1


class Validator:
    """Judges networks: at first on the MPC's demonstrations, and then on many more episodes."""

    def __init__(
        self,
        situations: Situations,
        demonstrations: Demonstrations,
        cost_tolerance: float,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.problem, self.situations, self.demonstrations = (
            situations.problem,
            situations,
            demonstrations,
        )
        self.cost_tolerance, self._rng, self._progress = cost_tolerance, rng, progress
        self.region, self.mpc = demonstrations.region, shared_mpc(self.problem)
        self._commands = solved_steps(demonstrations.episodes)
        self.rehearsal = Rehearsal(self.mpc, situations.to_track)

    def __call__(self, network: Network, record: dict[str, Any]) -> Candidate:
        """Compare the network's cost and tracking with the MPC's, which is quick."""
        problem, trial, mpc = self.problem, self.demonstrations.trial, self.demonstrations.episodes
        policy = Policy(build_model(problem, network, self.region, {}))
        loop = ClosedLoop(problem, mpc, trial.run(policy, keep=True))
        fair = ~(mpc.diverged if mpc.broke_limit.all() else mpc.broke_limit)
        checks = [_excess(COST, loop.network.cost[fair], mpc.cost[fair], self.cost_tolerance)]
        if self.situations.own or any(reference.rate for reference in problem.references.values()):
            checks.append(Check(TRACKING, np.nan_to_num(loop.tracking_ratio - 1), TRACKING_TOLERANCE))
        crossings = len(loop.violations) + loop.diverged
        checks.append(Check("the count of episodes that cross a limit", crossings, 0.5, Priority.AIM))

        along = command_errors(policy, self._commands)
        worst = trial.starts[fair][np.argmax(loop.network.cost[fair] - mpc.cost[fair])]
        scores = {"trajectories": along.summary(), "closed_loop": loop.summary()}
        places = [f"the dearest episode starts at {_point(problem, worst)}"]
        return Candidate(network, policy, record, Validation(checks, scores, places))

    def stress(self, candidate: Candidate, until: float = TRAINING_SHARE) -> Candidate:
        """Seek the rare failures: on as many episodes as a certificate has, and in long runs.

        The search is cut short once the share `until` of the time budget is used up.
        """
        policy, trial = candidate.policy, self.demonstrations.trial
        self._progress.begin("seeking episodes that go wrong")
        z = trial.run(policy, np.flatnonzero(~self.demonstrations.episodes.broke_limit), keep=True).z
        z = z.reshape(-1, self.problem.nz)
        fallbacks = refusals(policy, z[:: len(z) // SCREENED + 1]).mean() if len(z) else 0.0
        found, failures = self._bad_episodes(policy, until)
        found += Validation(
            [Check(FALLBACKS, fallbacks, MOST_FALLBACKS / 2, Priority.WANTED)],
            {"closed_loop": candidate.validation.scores["closed_loop"] | {"estimated_fallbacks": fallbacks}},
        )
        if not (found.missed or self.situations.own or self._progress.past(until)):
            self._progress.begin("following long runs")
            failure = self.rehearsal.counterexample(policy)
            found += Validation([Check(COUNTEREXAMPLES, bool(failure), 0.5)])
            if failure:
                found += Validation(places=[f"in a long run, {failure.reason}"])
                failures += _as_trial(self.problem, failure)
        return replace(candidate, validation=candidate.validation + found, failures=failures)

    def _bad_episodes(self, policy: Policy, until: float) -> tuple[Validation, list[Trial]]:
        """Judge episodes of the certificate's kind, in turn with the usual ones, which can jump."""
        rehearsal, situations = self.rehearsal, self.situations
        kinds = [(situations.to_track, rehearsal.steps, rehearsal.band)]
        if not situations.own and any(not r.rate for r in self.problem.references.values()):
            kinds.append((situations.usual, self.demonstrations.trial.steps, None))
        failures: list[Trial] = []
        drawn = counted = broke = astray = 0
        while drawn < rehearsal.episodes and broke + astray < ENOUGH_BAD:
            n = min(max(drawn // 2, 100), max(BATCH_STEPS // rehearsal.steps, 100))
            for draw, steps, band in kinds:
                trial = draw(n, steps, self._rng)
                verdicts = judge(policy, self.mpc, trial, band)
                drawn, counted = drawn + n, counted + int(np.sum(~verdicts.unavoidable))
                broke, astray = broke + verdicts.broke.sum(), astray + verdicts.astray.sum()
                failures += [trial.part(np.flatnonzero(verdicts.bad))] * bool(verdicts.bad.any())
            self._progress.tick(episodes=drawn, bad=broke + astray)
            if self._progress.past(until):
                break

        # Training goes on until a certificate would hold with twice as many bad episodes.
        bad, counted = int(broke + len(kinds) * astray), max(counted, 1)
        bound = clopper_pearson(min(2 * bad, counted), counted, delta=1 - rehearsal.confidence)
        share = bad / counted
        spare = bound * counted / max(drawn, 1) - share
        check = Check(BAD_EPISODES, share, rehearsal.target, uncertainty=spare)
        scores = {"episodes": counted, "broke_limits": int(broke), "astray": int(astray)}
        places = [f"a bad episode starts at {_point(self.problem, t.starts[0])}" for t in failures]
        return Validation([check], {"rare_events": scores}, places[:1]), failures


def command_errors(policy: Policy, samples: Labelled) -> CommandErrors:
    """Compare the network's commands with the samples', compiling nothing."""
    return CommandErrors(policy.problem, samples.z, samples.u, policy.model.graph(samples.z))


def _excess(name: str, ours: Array, theirs: Array, limit: float) -> Check:
    """Check the network's total over the MPC's, less 1, with three standard errors to spare."""
    extra, total = ours - theirs, theirs.sum() or 1.0
    spread = extra.std() * math.sqrt(len(extra)) if np.isfinite(extra).all() else 0.0
    return Check(name, extra.sum() / total, limit, uncertainty=3 * spread / total)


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
