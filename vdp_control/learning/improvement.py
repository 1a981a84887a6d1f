"""Training on the closed-loop cost, back-propagated through the plant's model.

Imitation only gives the network its start. From there it lowers the cost of its own episodes, so it
need not follow the jumps of the MPC's law, and can do better than an MPC that is local and
short-sighted. A penalty that starts a little inside each hard limit keeps it there.

The work goes in rounds, each twice as long as the one before. After each, the network is validated,
its failures join the training, and `Emphasis` moves the loss toward what is still missed.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from vdp_control.arrays import Array
from vdp_control.learning.back_off import UNPRICED, back_off, largest_back_offs, tightened
from vdp_control.learning.demonstrations import solved_steps
from vdp_control.learning.emphasis import WIDEST_MARGIN, Emphasis
from vdp_control.learning.experience import Experience
from vdp_control.learning.labelled import Labelled
from vdp_control.learning.labelling import Labeller
from vdp_control.learning.loss import Pass
from vdp_control.learning.perceptron import Perceptron
from vdp_control.learning.progress import TRAINING_SHARE, Progress
from vdp_control.learning.rest import RestFinder
from vdp_control.learning.rollouts import COST, Objective, Rollouts, tracking_weights
from vdp_control.learning.scaling import Scaling
from vdp_control.learning.soap import Soap
from vdp_control.learning.training_settings import DistillSettings
from vdp_control.learning.validation import Candidate, Validator
from vdp_control.native.program import cores
from vdp_control.network.features import Features
from vdp_control.network.projection import projected
from vdp_control.proof.trials import follow
from vdp_control.scoring.judging import Trial, tracked
from vdp_control.simulation.episodes import Episodes

SECONDS = 285.0
"""The time budget of a run that trains in closed loop, unless one is given."""
IMITATION_UPDATES, IMITATION_BATCH = 1500, 512
FIRST_ROUND, BATCH = 1500, 128
"""The first round has this many updates, each from this many windows."""
RATE = 5e-3
"""The learning rate at the start of a round."""
WINDOW, TURNING_WINDOW, SHORTEST, LONGEST = 1.2, 1.6, 24, 64
"""A window lasts so many horizons, or if the cost weighs an angle so many, within these steps."""
PROBING, PROBES = 8, 1536
"""After so many updates, so many new starts are run for a third of a window, to find hard ones."""
RENEWAL = 500
"""After this many updates, the references and signals are drawn anew."""
PRECISION = 1e-3
"""Tracking errors count down to the MPC's, or to this share of a range."""
STUCK_POINTS = 6
"""The MPC starts from this many points of each run in which an anchored network is stuck."""
ANCHORED_ROUND, ANCHORED_RATE = 3000, 2e-3
"""Once the network is anchored (see `Emphasis`), every round has this length and this rate."""

_log = logging.getLogger(__name__)


def improve(
    validator: Validator,
    settings: DistillSettings,
    labeller: Labeller,
    find_rest: RestFinder,
    rng: np.random.Generator,
    progress: Progress,
    *,
    small: bool = False,
    recorded: Sequence[Labelled] = (),
) -> Iterator[Candidate]:
    """Yield ever better networks, for as long as the time budget allows.

    They start from imitation of the validator's demonstrations, and of any `recorded` samples.
    """
    problem, demonstrations = validator.problem, validator.demonstrations
    progress.begin("pricing the limits")
    widest = np.where(projected(problem), UNPRICED, WIDEST_MARGIN)
    margins = back_off(demonstrations, labeller, settings.cost_tolerance, widest)
    rest = find_rest(tightened(problem, margins), may_differ=True)
    samples = Labelled.joined([demonstrations.samples, *recorded])
    scaling = Scaling.fitted(Features.of_mpc(problem), samples.z, samples.u, rest, False)
    if (distances := 2 * margins * projected(problem)).any():
        scaling = replace(scaling, projection=distances)
    net = settings.for_closed_loop(*scaling.shape, small=small)
    return _Improvement(validator, scaling, net, samples, margins, rng, progress).rounds()


class _Improvement:
    """Trains one shape of network, starting from imitation of the `samples`.

    `margins`, (ny, 2), are the distances that it is to keep from the hard limits.
    """

    def __init__(
        self,
        validator: Validator,
        scaling: Scaling,
        net: Perceptron,
        samples: Labelled,
        margins: Array,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self.validator, self.scaling, self.net, self.samples = validator, scaling, net, samples
        self.rng, self.progress = rng, progress
        problem = self.problem = scaling.problem
        self.examples = scaling.examples(samples.z, samples.u, samples.weight)
        horizons = TURNING_WINDOW if tracked(problem)[problem.y_angle].any() else WINDOW
        self.window = int(np.clip(horizons * problem.horizon, SHORTEST, LONGEST))
        steps = validator.demonstrations.trial.steps
        self.experience = Experience(
            validator.situations, validator.region, steps, self.window, rng
        )
        self.corrections: list[Labelled] = []
        self.theta, self.updates, self.margins = net.initial(rng), 0, margins

    def rounds(self) -> Iterator[Candidate]:
        """Yield the stressed network after each round, until the time for training is up."""
        progress, validator = self.progress, self.validator
        with threadpool_limits(1), ThreadPoolExecutor(cores()) as pool:
            compiling = pool.submit(Rollouts, self.scaling, self.net, self.window, pool)
            self._imitate()
            imitator, kept = self._candidate(self.margins), self.theta.copy()
            progress.begin("compiling the closed loop's gradient")
            self.rollouts, self.optimiser = compiling.result(), Soap(self.net, self.theta)
            objective = self._first_objective()
            emphasis = Emphasis(self.problem, validator.region, objective, imitator.validation)
            updates, took = FIRST_ROUND, 0.0
            while True:
                began = progress.elapsed
                left = TRAINING_SHARE * progress.budget - began
                last = left < (2 if emphasis.anchor else 5) * took  # another round would not fit
                self._train(emphasis, math.inf if last else updates, left)
                final = progress.past(TRAINING_SHARE)
                candidate = validator.stress(self._candidate(emphasis.margins()), final=final)
                _log.debug("%s: %s", candidate.record, candidate.validation)
                progress.report(f"{self.updates:,} updates: {candidate.validation.worst()}")
                yield candidate
                if progress.past(TRAINING_SHARE):
                    return
                if worth_keeping := emphasis.answer(candidate.validation):
                    kept = self.theta.copy()
                elif emphasis.anchor:
                    self.theta[:] = kept
                for trial in candidate.failures:
                    runs = trial.run(candidate.policy, keep=True)
                    if emphasis.anchor:
                        self._ask_the_mpc(trial, runs)
                    if worth_keeping:
                        self.experience.add_failures(trial, runs, stalls=not emphasis.anchor)
                updates = ANCHORED_ROUND if emphasis.anchor else 2 * updates
                took = progress.elapsed - began

    def _ask_the_mpc(self, trial: Trial, runs: Episodes) -> None:
        """Add to the examples how the MPC gets away from where these runs are stuck.

        At an equilibrium, the closed loop's gradient does not show the way.
        """
        stuck, layout = np.flatnonzero(~runs.broke_limit), self.problem.layout
        z = runs.z[stuck][:, np.linspace(1, trial.steps - 1, STUCK_POINTS).astype(int)]
        if len(z := z.reshape(-1, layout.size)):
            escapes = solved_steps(follow(self.validator.mpc, z, self.window // 4))
            self.corrections.append(escapes)
            known = Labelled.joined(self.corrections)
            more = known[self.rng.integers(len(known), size=len(self.samples) // 4)]
            both = Labelled.joined([self.samples, more])
            self.examples = self.scaling.examples(both.z, both.u, both.weight)

    def _imitate(self) -> None:
        self.progress.begin(f"training {self.net} to imitate the MPC")
        optimiser = Soap(self.net, self.theta)
        for update in range(IMITATION_UPDATES):
            gradient = self._imitation_gradient(IMITATION_BATCH)
            optimiser.step(gradient, RATE * _rate(update / IMITATION_UPDATES))
            self.progress.tick()

    def _imitation_gradient(self, n: int) -> Array:
        """Return the gradient of the mean error in the commands of n random samples."""
        batch = self.examples[self.rng.integers(len(self.examples), size=n)]
        run = Pass(self.net, self.net.layers(self.theta.astype(np.float32)), batch)
        return np.asarray(run.loss()[1] / n, float)

    def _first_objective(self) -> Objective:
        """Scale the loss by the costs of the first windows, and by the MPC's tracking."""
        problem, mpc = self.problem, self.validator.demonstrations.episodes
        moves = self.validator.situations.moves
        weights = tracking_weights(problem)
        usual = np.median(mpc.error[~mpc.diverged] ** 2 @ weights) * moves
        least = (PRECISION * np.ptp(problem.y_range, axis=1)) ** 2 @ weights
        tracking = self.window * max(usual, least) or 1.0
        objective = Objective(1.0, tracking, self.margins)
        costs = self.rollouts(self.theta, objective, self.experience.draw(8 * BATCH)).scores[
            :, COST
        ]
        objective.cost = float(costs.clip(max=np.quantile(costs, 0.9)).mean()) or 1.0
        return objective

    def _train(self, emphasis: Emphasis, updates: float, seconds: float) -> None:
        """Take so many updates, or as many as fit in the seconds, as the learning rate falls."""
        self.progress.begin(f"training {self.net} in closed loop")
        first, began, done = self.updates, self.progress.elapsed, 0.0
        while done < 1:
            emphasis.objective.margins = emphasis.margins(done)
            self._update(emphasis, _rate(done) * (ANCHORED_RATE if emphasis.anchor else RATE))
            done = (self.updates - first) / updates
            by_clock = (self.progress.elapsed - began) / max(seconds, 1e-9)
            if by_clock > done + 0.1 or by_clock >= 1 or updates == math.inf:
                done, self.progress.cut_short = by_clock, True
            self.progress.tick(done=f"{min(done, 1):.0%}")

    def _update(self, emphasis: Emphasis, rate: float) -> None:
        objective, experience = emphasis.objective, self.experience
        windows = experience.draw(BATCH)
        outcome = self.rollouts(self.theta, objective, windows)
        pull = emphasis.anchor and emphasis.anchor * self._imitation_gradient(2 * BATCH)
        self.optimiser.step(outcome.gradient + pull, rate)
        objective.follow(outcome)
        experience.note(windows, outcome)
        self.updates += 1
        if self.margins.any() and not self.updates % PROBING:
            untried = experience.untried(PROBES)
            outcome = self.rollouts(self.theta, objective, untried, self.window // 3)
            experience.note_probed(untried, outcome)
        if not self.updates % RENEWAL:
            experience.renew()

    def _candidate(self, margins: Array) -> Candidate:
        self.progress.begin("comparing the network with the MPC")
        seen = np.vstack([self.samples.z[::2], self.experience.seen()])
        box = self.scaling.feature_box(seen, self.validator.region)
        record = {
            "recipe": "closed_loop",
            "hidden": list(self.net.hidden),
            "activation": self.net.activation,
            "samples": len(self.samples),
            "closed_loop_steps": self.updates * BATCH * self.window,
            "back_off": largest_back_offs(self.problem, margins),
        }
        return self.validator(self.scaling.network(self.net, self.theta.copy(), box), record)


def _rate(done: float) -> float:
    """Return the share of the full learning rate, which falls to 0 over the last two thirds."""
    return min(1.5 * (1 - done), 1)
