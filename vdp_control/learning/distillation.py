"""From a problem to a network that controls as well as its MPC.

The work goes in stages. Each labels new points, led by those that the best network so far visits
(DAgger), trains on all the points, and validates the result in closed loop. A network that is
closing in on the tolerances gets another stage, and any other gives way to the next size.
"""

import logging
import math
import os
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from vdp_control.control.policy import Policy
from vdp_control.learning.curriculum import Curriculum
from vdp_control.learning.fitting import CHECKPOINTS, Fit, fit
from vdp_control.learning.labelled import Labelled
from vdp_control.learning.labelling import Labeller, open_labeller
from vdp_control.learning.perceptron import Perceptron
from vdp_control.learning.rest import find_rest
from vdp_control.learning.scaling import Scaling
from vdp_control.learning.teacher import teacher_for
from vdp_control.learning.training_settings import SMALL, Clock, DistillSettings
from vdp_control.learning.validation import FALLBACKS, Validation, Validator, warn_of_misses
from vdp_control.network.file import build_model
from vdp_control.problem.loading import load_problem
from vdp_control.problem.problem import Problem

SAMPLES_A_PARAMETER, FEWEST_SAMPLES, MOST_SAMPLES = 20, 8000, 50_000
ROUNDS = 40
"""Each stage trains for at most this many rounds of the optimiser."""
WORK = 2e10
"""A run with no time budget gives up once rounds times samples times parameters reaches this."""
WITHIN_REACH = 2.0
"""A network whose worst check is this many times its limit gives way to the next size at once."""
LEAST_PROGRESS = 0.9
"""A stage or a size makes progress if it brings the worst check down to this share."""
TRIES = 3
"""This many sizes in a row, or stages of a size that no other can follow, may make no progress."""

_log = logging.getLogger(__name__)


def distill(
    problem: str | os.PathLike[str] | Problem,
    *,
    scheduler: str | None = None,
    progress: bool = False,
    **options: Any,
) -> Policy:
    """Return the smallest network that meets the tolerances, or else the best one, with a warning.

    `policy.model.training` holds its scores, whether the tolerances were "met", and the "misses".

    Args:
        scheduler: the address of a Dask scheduler, whose workers then compute the labels.
        options: those of `DistillSettings`: tolerance, cost_tolerance, width, depth, activation,
            time_budget and seed.
    """
    problem, settings = load_problem(problem), DistillSettings.read(options)
    with open_labeller(scheduler) as labeller, tqdm(unit=" rounds", disable=not progress) as bar:
        policy = _Distillation(problem, settings, labeller, bar).run()
        bar.set_description_str(f"labels: {labeller.solved:,} solved, {labeller.reused:,} reused")
    warn_of_misses(policy.model.training["misses"])
    if (refused := policy.model.training["closed_loop"]["estimated_fallbacks"]) > FALLBACKS:
        _log.warning("The guard will refuse about %.0f%% of this network's steps", 100 * refused)
    return policy


def _stuck(ratios: list[float], tries: int) -> bool:
    """Say whether the last `tries` figures have made no progress on those before."""
    return len(ratios) > tries and min(ratios[-tries:]) > LEAST_PROGRESS * min(ratios[:-tries])


@dataclass(frozen=True)
class _Candidate:
    fit: Fit
    policy: Policy
    validation: Validation


class _Distillation:
    def __init__(
        self, problem: Problem, settings: DistillSettings, labeller: Labeller, bar: "tqdm[Any]"
    ) -> None:
        self.problem, self.settings, self.bar = problem, settings, bar
        self.clock = Clock(settings.time_budget)
        self.rng = np.random.default_rng(settings.seed)
        two_stages = 2 * ROUNDS * MOST_SAMPLES * settings.ladder(problem.nz, problem.nu)[0].p
        self.work_left = math.inf if settings.time_budget else max(WORK, two_stages)
        self.curve: list[tuple[float, float]] = []
        self.candidates: list[_Candidate] = []

        bar.set_description_str("running the MPC")
        self.validator = Validator(problem, settings, labeller, self.rng)
        self.curriculum = Curriculum(problem, self.validator.episodes, labeller, self.rng)
        self.teacher = teacher_for(self.validator, self.curriculum.region, labeller)
        self.validator.aim_at(self.teacher)
        bar.set_description_str("finding the resting point")
        rest = find_rest(self.teacher, labeller, 10 * self.validator.baseline.steps)
        self.data = self.curriculum.batch(self.teacher, None, FEWEST_SAMPLES)
        typical = self.data[self.data.weight == 1]
        self.scaling = Scaling.fitted(problem, typical.z, typical.u, rest, mpc=True)
        self.aiming = True

    def run(self) -> Policy:
        ladder = self.settings.ladder(len(self.scaling.read), self.problem.nu)
        small = [net for net in ladder if Perceptron((self.problem.nz, *net.sizes[1:])).p <= SMALL]
        last_to_aim = (small or ladder[:1])[-1]
        least: list[float] = []
        for net in ladder:
            least.append(self._try(net, last=net is ladder[-1], last_to_aim=net is last_to_aim))
            hopeless = not self.aiming and _stuck(least, TRIES)  # never said of small sizes alone
            self.aiming &= net is not last_to_aim
            if hopeless or self._done():
                break
        return self._finish(self._best())

    def _try(self, net: Perceptron, *, last: bool, last_to_aim: bool) -> float:
        """Give a size stages while they pay, and return the least ratio of its worst check."""
        ratios: list[float] = []
        while True:
            ratios.append(self._stage(net).validation.ratio(aims=self.aiming))
            near = ratios[-1] < WITHIN_REACH
            tries = TRIES if last or (last_to_aim and self.aiming) else 1
            if self._done() or not (near or last) or _stuck(ratios, tries):
                return min(ratios)

    def _best(self) -> _Candidate:
        """The first stage saw nothing that a network visits, so it counts only while alone."""
        return min(self.candidates[1:] or self.candidates, key=lambda stage: stage.validation.rank)

    def _done(self) -> bool:
        met = len(self.candidates) > 1 and self._best().validation.ratio(aims=self.aiming) <= 1
        spent = self.work_left <= 0 or len(self.curve) + ROUNDS > CHECKPOINTS
        return met or spent or self.clock.expired()

    def _stage(self, net: Perceptron) -> _Candidate:
        self.bar.set_description_str("labelling")
        driver = self._best().policy if self.candidates else None
        wanted = min(SAMPLES_A_PARAMETER * net.p, MOST_SAMPLES) - len(self.data)
        fresh = max(wanted, min(len(self.data), MOST_SAMPLES) // 8)
        batch = self.curriculum.batch(self.teacher, driver, fresh)
        self.data = Labelled.joined([self.data, batch])
        held_out = self.curriculum.held_out(self.teacher, driver)

        def enough(rmse: float) -> bool:
            self.bar.set_postfix(rmse=rmse, refresh=False)
            self.bar.update()
            self.work_left -= len(self.data) * net.p
            quick = not self.candidates and net.p <= SMALL  # leaves a model, however late it is
            return not quick and (self.work_left <= 0 or self.clock.expired())

        self.bar.set_description_str(f"training {net}")
        earlier = [candidate.fit for candidate in self.candidates if candidate.fit.net == net]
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
        policy = self._policy(result, {})
        validation = self.validator(policy)
        self.candidates.append(_Candidate(result, policy, validation))
        _log.debug("%s on %d samples: %s", net, len(self.data), validation)
        if not self.bar.disable:
            self.bar.write(f"{net}: {validation.worst(aims=self.aiming)}", file=sys.stderr)
        return self.candidates[-1]

    def _finish(self, best: _Candidate) -> Policy:
        self.bar.set_description_str("checking the steady state")
        held_out = "one step of each episode, run by the best controller of the stages before"
        training = best.fit.summary(self.curve, held_out)
        back_off = np.subtract(*np.nan_to_num([self.teacher.y_limits, self.problem.y_limits]))
        training |= {
            "seed": self.settings.seed,
            "tolerance": self.settings.tolerance,
            "cost_tolerance": self.settings.cost_tolerance,
            "out_of_time": self.clock.cut_short,
            "back_off": {
                name: float(abs(gaps).max())
                for name, gaps in zip(self.problem.y_names, back_off, strict=True)
                if gaps.any()
            },
            "exact_rest": self.scaling.rest is not None,
            "steady": vars(self.validator.baseline.steady(best.policy)),
        }
        return self._policy(best.fit, training | best.validation.summary())

    def _policy(self, result: Fit, training: dict[str, Any]) -> Policy:
        network = self.scaling.network(result.net, result.theta)
        return Policy(build_model(self.problem, network, self.curriculum.region, training))
