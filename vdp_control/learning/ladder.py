"""Imitation of the MPC by the smallest network that can do it.

The work goes in stages. Each labels new points, led by those that the best network so far visits
(DAgger), trains on all the points, and validates the result in closed loop. A network that is
closing in on the tolerances gets another stage, and any other gives way to the next size.
"""

import logging
import math
from dataclasses import replace

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.back_off import back_off, largest_back_offs, tightened
from vdp_control.learning.criteria import Check, Priority, Validation
from vdp_control.learning.curriculum import Curriculum
from vdp_control.learning.demonstrations import solved_steps
from vdp_control.learning.fitting import CHECKPOINTS, Fit, fit
from vdp_control.learning.labelled import Labelled
from vdp_control.learning.labelling import Labeller
from vdp_control.learning.perceptron import Perceptron
from vdp_control.learning.progress import TRAINING_SHARE, Progress
from vdp_control.learning.rest import RestFinder
from vdp_control.learning.scaling import Scaling
from vdp_control.learning.training_settings import AIM, SMALL, DistillSettings
from vdp_control.learning.validation import Candidate, Validator, command_errors
from vdp_control.network.features import Features
from vdp_control.scoring.commands import CommandErrors
from vdp_control.scoring.draws import uniform_points

SAMPLES_A_PARAMETER, FEWEST_SAMPLES, MOST_SAMPLES = 20, 8000, 50_000
ROUNDS = 40
"""Each stage trains for at most this many rounds of the optimiser."""
WORK = 2e10
"""A run with no time budget gives up once rounds times samples times parameters reaches this."""
WITHIN_REACH = 2.0
"""A network whose worst check is this many times its limit gives way to the next size at once."""
HOPELESS, TIME_SHARE = 8.0, 0.35
"""Without a tolerance, the last size gives way to training in closed loop if its worst check is so
many times its limit after two stages, or once this share of the time budget is used up."""
LEAST_PROGRESS = 0.9
"""A stage or a size makes progress if it brings the worst check down to this share."""
TRIES = 3
"""This many sizes in a row, or stages of a size that no other can follow, may make no progress."""
WIDEST = 0.004
"""The labels come from an MPC whose limits are moved inward by at most this share of a width."""
RANGE_POINTS = 8000
RANGE_FACTOR = 3
"""Over the whole range, the aim for the command RMSE is this many times that on trajectories."""

_log = logging.getLogger(__name__)


def _stuck(ratios: list[float], tries: int) -> bool:
    """Say whether the last `tries` figures have made no progress on those before."""
    return len(ratios) > tries and min(ratios[-tries:]) > LEAST_PROGRESS * min(ratios[:-tries])


class Ladder:
    """Climbs the sizes of `settings.ladder`: without a `tolerance`, only the small ones."""

    def __init__(
        self,
        validator: Validator,
        curriculum: Curriculum,
        settings: DistillSettings,
        labeller: Labeller,
        find_rest: RestFinder,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        problem, demonstrations = validator.problem, validator.demonstrations
        self.validator, self.curriculum, self.settings = validator, curriculum, settings
        self.rng, self.progress = rng, progress
        two_stages = 2 * ROUNDS * MOST_SAMPLES * settings.ladder(problem.nz, problem.nu)[0].p
        self.work_left = math.inf if settings.time_budget else max(WORK, two_stages)
        self.curve: list[tuple[float, float]] = []
        self.stages: list[tuple[Fit, Candidate]] = []

        self.back_off, trial = self._back_off(labeller), demonstrations.trial
        self.teacher, taught = tightened(problem, self.back_off), demonstrations.episodes
        if self.back_off.any():
            taught = labeller.episodes(self.teacher, trial.starts, trial.exogenous, trial.steps)
        scattered = uniform_points(problem, RANGE_POINTS, rng)[:, None]
        self.along, self.across = (
            [solved_steps(episodes) for episodes in (demonstrations.episodes, taught)],
            [labeller.label(variant, scattered) for variant in (problem, self.teacher)],
        )
        rest = find_rest(self.teacher)
        self.data = curriculum.batch(self.teacher, None, FEWEST_SAMPLES)
        typical = self.data[self.data.weight == 1]
        self.scaling = Scaling.fitted(Features.of_mpc(problem), typical.z, typical.u, rest, True)
        self.aiming = True

    def _back_off(self, labeller: Labeller) -> Array:
        """Return the teacher's distances from the limits, within half of either tolerance."""
        problem, settings = self.validator.problem, self.settings
        demonstrations = self.validator.demonstrations
        distances = back_off(demonstrations, labeller, settings.cost_tolerance, WIDEST)
        if not (settings.tolerance and distances.any()):
            return distances
        steps = solved_steps(demonstrations.episodes)[::7]
        moved = labeller.label(tightened(problem, distances), steps.z[:, None])
        shift = _rmse(CommandErrors(problem, moved.z, steps.u[moved.episode], moved.u))
        return distances / max(2 * shift / settings.tolerance, 1)

    def climb(self) -> Candidate:
        """Return the smallest network that meets the tolerances, or else the best."""
        nz, ladder = self.validator.problem.nz, self.settings.ladder(*self.scaling.shape)
        small = [net for net in ladder if Perceptron((nz, *net.sizes[1:])).p <= SMALL] or ladder[:1]
        ladder = ladder if self.settings.tolerance else small
        least: list[float] = []
        for net in ladder:
            least.append(self._try(net, last=net is ladder[-1], last_to_aim=net is small[-1]))
            hopeless = not self.aiming and _stuck(least, TRIES)  # never said of small sizes alone
            self.aiming &= net is not small[-1]
            if hopeless or self._done():
                break

        result, best = self._best()
        held_out = "one step of each episode, run by the best controller of the stages before"
        record = {"back_off": largest_back_offs(self.validator.problem, self.back_off)}
        return replace(best, record=result.summary(self.curve, held_out) | record)

    def _try(self, net: Perceptron, *, last: bool, last_to_aim: bool) -> float:
        """Give a size stages while they pay, and return the least ratio of its worst check."""
        ratios: list[float] = []
        while True:
            ratios.append(self._stage(net).validation.ratio(aims=self.aiming))
            near = ratios[-1] < WITHIN_REACH
            tries = TRIES if last or (last_to_aim and self.aiming) else 1
            persist = last and (self.settings.tolerance or len(ratios) < 2 or ratios[-1] < HOPELESS)
            if self._done() or not (near or persist) or _stuck(ratios, tries):
                return min(ratios)

    def _best(self) -> tuple[Fit, Candidate]:
        """The first stage saw nothing that a network visits, so it counts only while alone."""
        return min(self.stages[1:] or self.stages, key=lambda stage: stage[1].validation.rank)

    def _done(self) -> bool:
        met = len(self.stages) > 1 and self._best()[1].validation.ratio(aims=self.aiming) <= 1
        return met or len(self.curve) + ROUNDS > CHECKPOINTS or self._spent()

    def _spent(self) -> bool:
        share = TRAINING_SHARE if self.settings.tolerance else TIME_SHARE
        return self.work_left <= 0 or self.progress.past(share)

    def _stage(self, net: Perceptron) -> Candidate:
        self.progress.begin("labelling")
        driver = self._best()[1].policy if self.stages else None
        wanted = min(SAMPLES_A_PARAMETER * net.p, MOST_SAMPLES) - len(self.data)
        fresh = max(wanted, min(len(self.data), MOST_SAMPLES) // 8)
        batch = self.curriculum.batch(self.teacher, driver, fresh)
        self.data = Labelled.joined([self.data, batch])
        held_out = self.curriculum.held_out(self.teacher, driver)

        def enough(rmse: float) -> bool:
            self.progress.tick(rmse=rmse)
            self.work_left -= len(self.data) * net.p
            quick = not self.stages and net.p <= SMALL  # leaves a model, however late it is
            return not quick and self._spent()

        self.progress.begin(f"training {net}")
        earlier = [result for result, _ in self.stages if result.net == net]
        theta = earlier[-1].last if earlier else net.initial(self.rng)
        result = fit(
            self.scaling,
            net,
            theta,
            self.data,
            held_out,
            rounds=ROUNDS,
            rng=self.rng,
            enough=enough,
        )
        self.curve += result.curve
        box = self.scaling.feature_box(self.data.z, self.validator.region)
        candidate = self.validator(self.scaling.network(net, result.theta, box), {})
        candidate = replace(candidate, validation=self._commands(candidate) + candidate.validation)
        self.stages.append((result, candidate))
        _log.debug("%s on %d samples: %s", net, len(self.data), candidate.validation)
        self.progress.report(f"{net}: {candidate.validation.worst(aims=self.aiming)}")
        return candidate

    def _commands(self, candidate: Candidate) -> Validation:
        """Compare the commands with the MPC's and, for the aims, with the teacher's labels."""
        along, taught_along, across, taught_across = (
            command_errors(candidate.policy, samples) for samples in self.along + self.across
        )
        aim = self.settings.tolerance or AIM
        aims = {
            "on trajectories": (_rmse(taught_along), aim),
            "in the range": (_rmse(taught_across), RANGE_FACTOR * aim),
        }
        checks = [Check(f"the RMSE to the labels {at}", *aims[at], Priority.AIM) for at in aims]
        if self.settings.tolerance:
            checks.append(Check("the command RMSE on trajectories", _rmse(along), aim))
        places = [f"on trajectories, {along.hotspot}", f"in the range, {across.hotspot}"]
        return Validation(checks, {"range": across.summary()}, places)


def _rmse(errors: CommandErrors) -> float:
    """Return the largest RMSE of an input, over half of its span."""
    return float(np.max(2 * errors.rmse / np.ptp(errors.problem.u_limits, axis=1)))
