"""Training on the closed-loop cost, back-propagated through the plant's model.

Imitation only gives the network its start. From there it lowers the cost of its own episodes, so it
need not follow the jumps of the MPC's law, and can do better than an MPC that is local and
short-sighted. A penalty that starts a little inside each hard limit keeps it there.

The work goes in rounds, each twice as long as the one before. After each, the network is validated,
its failures join the training, and the weights of the loss are moved toward what is still missed.
"""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from vdp_control.arrays import Array
from vdp_control.learning import validation
from vdp_control.learning.back_off import at_rest, by_name
from vdp_control.learning.experience import Experience
from vdp_control.learning.labelled import Labelled
from vdp_control.learning.loss import Pass
from vdp_control.learning.perceptron import Perceptron
from vdp_control.learning.progress import TRAINING_SHARE, Progress
from vdp_control.learning.rollouts import COST, PENALTY, Objective, Rollouts, tracking_weights
from vdp_control.learning.scaling import Scaling
from vdp_control.learning.soap import Soap
from vdp_control.learning.validation import Candidate, Validator
from vdp_control.native.program import cores
from vdp_control.network.projection import projected
from vdp_control.scoring.failures import limit_crossing
from vdp_control.scoring.judging import Trial

IMITATION_UPDATES, IMITATION_BATCH = 1500, 512
FIRST_ROUND, BATCH = 1500, 128
"""The first round has this many updates, each from this many windows."""
RATE = 5e-3
"""The learning rate at the start of a round. It falls to 0 over the last two thirds."""
REVIEW, RENEWAL = 100, 500
"""After this many updates the MPC reviews the failures, and after this many all is drawn anew."""
PROBING, PROBES = 8, 192
ANCHOR = 0.0
WINDOW, LONGEST, CAP = 1.2, 64, 3.0
WIDEST_MARGIN = 0.02
"""The penalty starts at most this share of a quantity's width inside its limit, at first."""
WIDENED = 3.0
"""A round starts with margins this many times as wide, whose penalty is smoother."""
PENALTY_WEIGHT = 0.1
"""At first a step on a limit adds half of this to the loss, which is 2 for a usual window."""
TRACKING_WEIGHT = 0.01
PRECISION = 1e-3
"""Tracking errors count down to the MPC's, or to this share of a range."""

_log = logging.getLogger(__name__)


class Improvement:
    """Trains one shape of network until it passes the validator, or the time is up."""

    def __init__(
        self,
        validator: Validator,
        scaling: Scaling,
        net: Perceptron,
        margins: Array,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.validator, self.scaling, self.net = validator, scaling, net
        self.rng, self.progress = rng, progress
        problem = self.problem = scaling.problem
        self.window = int(np.clip(WINDOW * problem.horizon, 24, LONGEST))
        steps = validator.demonstrations.trial.steps
        self.experience = Experience(validator.situations, validator.region, steps, self.window, rng)
        self.theta, self.updates = net.initial(rng), 0
        self.margins, self.widening = margins, 1.0
        self.fixed = at_rest(problem) | projected(problem)

    def run(self, samples: Labelled) -> Candidate:
        """Start from imitation of the samples, and return the best network of the rounds."""
        with threadpool_limits(1), ThreadPoolExecutor(cores()) as pool:
            compiling = pool.submit(Rollouts, self.scaling, self.net, self.window, pool)
            self._imitate(samples)
            self.progress.begin("compiling the closed loop's gradient")
            self.rollouts = compiling.result()
            self.objective, self.optimiser = self._first_objective(), Soap(self.net, self.theta)
            candidates: list[Candidate] = []
            for seconds, updates in self._rounds():
                self._train(updates, seconds)
                candidates.append(self._validate(samples))
                if candidates[-1].validation.ratio() <= 1 or self.progress.past(TRAINING_SHARE):
                    break
                self._adapt(candidates[-1])
        return min(reversed(candidates), key=lambda candidate: candidate.validation.rank)

    def _rounds(self) -> Iterator[tuple[float, float]]:
        """Yield the seconds left for training and each round's updates, infinite for the last."""
        updates, took = FIRST_ROUND, 0.0
        while True:
            left = TRAINING_SHARE * self.progress.budget - self.progress.elapsed
            last = 5 * took > left  # this round and the next would not fit
            began = time.monotonic()
            yield left, np.inf if last else updates
            updates, took = 2 * updates, time.monotonic() - began

    def _imitate(self, samples: Labelled) -> None:
        self.progress.begin(f"training {self.net} to imitate the MPC")
        self.examples = self.scaling.examples(samples.z, samples.u, samples.weight)
        optimiser = Soap(self.net, self.theta)
        for update in range(IMITATION_UPDATES):
            optimiser.step(self._imitation_gradient(IMITATION_BATCH), _rate(update / IMITATION_UPDATES))
            self.progress.tick()

    def _imitation_gradient(self, n: int) -> Array:
        """Return the gradient of the mean error in the commands of n random samples."""
        batch = self.examples[self.rng.integers(len(self.examples), size=n)]
        run = Pass(self.net, self.net.layers(self.theta.astype(np.float32)), batch)
        return np.asarray(run.loss()[1] / n, float)

    def _first_objective(self) -> Objective:
        """Scale the loss by the costs of the first windows, and by the MPC's tracking."""
        problem, mpc = self.problem, self.validator.demonstrations.episodes
        weights = tracking_weights(problem)
        usual = np.median(mpc.error[~mpc.diverged] ** 2 @ weights)
        least = (PRECISION * np.ptp(problem.y_range, axis=1)) ** 2 @ weights
        moves = any(reference.rate for reference in problem.references.values())
        tracking = self.window * max(usual * moves, least) or 1.0
        objective = Objective(1.0, tracking, self.margins, TRACKING_WEIGHT, PENALTY_WEIGHT)
        costs = self.rollouts(self.theta, objective, self.experience.draw(8 * BATCH)).scores[:, COST]
        objective.cost = float(costs.clip(max=np.quantile(costs, 0.9)).mean()) or 1.0
        return objective

    def _train(self, updates: float, seconds: float) -> None:
        """Take so many updates, or as many as fit in the seconds, as the learning rate falls."""
        self.progress.begin(f"training {self.net} in closed loop")
        objective, experience, began = self.objective, self.experience, time.monotonic()
        done, update = 0.0, 0
        while done < 1:
            objective.margins = self._margins(WIDENED ** max(1 - 1.5 * done, 0))
            windows = experience.draw(BATCH)
            outcome = self.rollouts(self.theta, objective, windows)
            gradient = outcome.gradient
            if ANCHOR:
                gradient = gradient + ANCHOR * self._imitation_gradient(IMITATION_BATCH // 2)
            self.optimiser.step(gradient, _rate(done))
            experience.note(windows, outcome)
            if len(quiet := outcome.adjoints[outcome.scores[:, PENALTY] == 0]) > 4:
                wanted = CAP * np.partition(quiet, int(0.8 * len(quiet)))[int(0.8 * len(quiet))]
                known = objective.largest_adjoint
                objective.largest_adjoint = 0.95 * known + 0.05 * wanted if known < np.inf else wanted
            self.updates, update = self.updates + 1, update + 1
            if self.margins.any() and not self.updates % PROBING:
                untried = experience.untried(PROBING * PROBES)
                experience.note_probed(untried, self.rollouts(self.theta, objective, untried, self.window // 3))
            if not self.updates % REVIEW:
                experience.review(self.validator.mpc)
                self.progress.tick(done=f"{done:.0%}")
            if not self.updates % RENEWAL:
                experience.renew()
            by_clock = (time.monotonic() - began) / max(seconds, 1e-9)
            self.progress.cut_short |= by_clock > update / updates and by_clock > 0.02
            done = max(update / updates, by_clock * (by_clock > 0.02 or updates == np.inf))

    def _margins(self, factor: float = 1.0) -> Array:
        """A margin does not grow where the graph has it built in: at rest, or in a projection."""
        factor *= self.widening
        return np.asarray(self.margins * np.where(self.fixed, min(factor, 1), factor))

    def _validate(self, samples: Labelled) -> Candidate:
        self.progress.begin("comparing the network with the MPC")
        validator, theta = self.validator, self.theta.copy()
        box = self.scaling.feature_box(np.vstack([samples.z[::2], self.experience.seen()]), validator.region)
        record = {
            "recipe": "closed_loop",
            "hidden": list(self.net.hidden),
            "activation": self.net.activation,
            "samples": len(samples),
            "closed_loop_steps": self.updates * BATCH * self.window,
            "back_off": by_name(self.problem, self._margins()),
        }
        candidate = validator(self.scaling.network(self.net, theta, box), record)
        candidate = validator.stress(candidate, final=self.progress.past(TRAINING_SHARE))
        _log.debug("%.0f s, %d updates, margin %.4f, pw %.2f: %s %s", self.progress.elapsed, self.updates, self.widening, self.objective.penalty_weight, candidate.validation, candidate.validation.scores.get("rare_events"))
        self.progress.report(f"{self.net}, {self.updates:,} updates: {candidate.validation.worst()}")
        return candidate

    def _adapt(self, candidate: Candidate) -> None:
        """Spend what the cost has to spare on wider margins, and press on what is still missed."""
        checks, cost = candidate.validation, candidate.validation[validation.COST]
        rare = checks.scores["rare_events"]
        broke, astray = rare["broke_limits"] + rare["after_jumps"], rare["bad"] - rare["broke_limits"]
        if cost.ratio > 1 and self.updates > FIRST_ROUND:
            self.widening = max(0.75 * self.widening, 0.4)
        elif cost.ratio < 1 and broke:
            self.widening = min(self.widening / max(cost.ratio, 0.5), 4)
        if broke > 2:
            self.objective.penalty_weight *= 1.5
        if checks[validation.TRACKING].ratio > 1 or astray > 2:
            self.objective.tracking_weight *= 2.5
        elif checks[validation.TRACKING].value < -0.2:
            self.objective.tracking_weight /= 2
        for trial in candidate.failures:
            self._remember(trial, candidate)

    def _remember(self, trial: Trial, candidate: Candidate) -> None:
        """Start windows shortly before each episode breaks a limit, or else half-way through it."""
        layout, runs = self.problem.layout, trial.run(candidate.policy, keep=True)
        for e, exogenous in enumerate(trial.exogenous):
            crossing = limit_crossing(self.problem, runs, e, exogenous, 0.0)
            k = crossing[0] if crossing else np.sum(runs.codes[e] >= 0) // 2
            for first in np.maximum(k - self.window // np.array([2, 4, 8]), 0).tolist():
                point = np.r_[layout.x.of(runs.z[e, first]), layout.u_prev.of(runs.z[e, first])]
                self.experience.add_failures(point[None], exogenous[None, min(first, len(exogenous) - 1) :])


def _rate(done: float) -> float:
    return RATE * min(1.5 * (1 - done), 1)
