"""From a problem to a network that controls as well as its MPC, or better.

A control law of few variables and without jumps is imitated, by the smallest network that can. Any
other, and one whose imitation falls short, is learned from the cost of the closed loop.
"""

import logging
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from vdp_control.control.policy import Policy
from vdp_control.errors import InputError
from vdp_control.learning.criteria import warn_of_misses
from vdp_control.learning.curriculum import Curriculum
from vdp_control.learning.demonstrations import Demonstrations
from vdp_control.learning.improvement import SECONDS, improve
from vdp_control.learning.labelling import Labeller, open_labeller
from vdp_control.learning.ladder import Ladder
from vdp_control.learning.progress import TRAINING_SHARE, Progress
from vdp_control.learning.rest import RestFinder
from vdp_control.learning.situations import Situations
from vdp_control.learning.training_settings import DistillSettings
from vdp_control.learning.validation import MOST_FALLBACKS, Candidate, Validator
from vdp_control.network.features import Features
from vdp_control.network.file import build_model
from vdp_control.problem.checks import check_integration
from vdp_control.problem.loading import load_problem
from vdp_control.problem.problem import Problem
from vdp_control.recording.trajectories import read_trajectories
from vdp_control.scoring.scores import Baseline

NEARLY = 4.0
"""If imitation came within so many times its limits, its size will do in closed loop too."""
FEW_FEATURES = 6
"""Samples can cover a space of up to this many features densely enough for imitation."""

_Path = str | os.PathLike[str]
_log = logging.getLogger(__name__)


def distill(
    problem: _Path | Problem,
    *,
    trajectories: _Path | Sequence[_Path] = (),
    wiring: str | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **options: Any,
) -> Policy:
    """Return a network that meets the tolerances, or else the best one, with a warning.

    `policy.model.training` holds its scores, whether the tolerances were "met", and the "misses".

    Args:
        trajectories: CSV files or bags, whose references and signals replace the random ones.
        wiring: a wiring file, to read those bags from a robot's own topics.
        scheduler: the address of a Dask scheduler, whose workers then compute the labels.
        options: those of `DistillSettings`: tolerance, cost_tolerance, target, width, depth,
            activation, time_budget and seed.
    """
    settings = DistillSettings.read(options)
    sources = [trajectories] if isinstance(trajectories, str | os.PathLike) else trajectories
    if wiring and not sources:
        raise InputError("a wiring says how to read bags of trajectories, and none is given")
    with Progress(settings.time_budget, shown=progress) as clock:
        problem = load_problem(problem)
        settings.ladder(problem.nz, problem.nu)
        check_integration(problem, f"no network for {problem.name!r} can be scored")
        situations = Situations(problem, read_trajectories(problem, sources, wiring))
        with open_labeller(scheduler) as labeller:
            validator, best = _train(situations, settings, labeller, clock)
            policy = _finish(validator, best, settings, clock)
        clock.begin(f"labels: {labeller.solved:,} solved, {labeller.reused:,} reused")
    training = policy.model.training
    warn_of_misses(training["misses"])
    if (refused := training["closed_loop"].get("estimated_fallbacks", 0)) > MOST_FALLBACKS:
        _log.warning("The guard will refuse about %.0f%% of this network's steps", 100 * refused)
    return policy


def _train(
    situations: Situations, settings: DistillSettings, labeller: Labeller, progress: Progress
) -> tuple[Validator, Candidate]:
    problem, rng = situations.problem, np.random.default_rng(settings.seed)
    find_rest, features = RestFinder(problem, labeller, progress), Features.of_mpc(problem)
    progress.begin("running the MPC")
    demonstrations = Demonstrations.run(situations, labeller, rng, progress)
    validator = Validator(situations, demonstrations, settings, rng, progress)

    imitator = None
    if settings.tolerance or (len(features.names) <= FEW_FEATURES and not situations.own):
        curriculum = Curriculum(situations, demonstrations, labeller, rng)
        if settings.tolerance or not curriculum.several_minima:
            ladder = Ladder(validator, curriculum, settings, labeller, find_rest, rng, progress)
            imitator = validator.stress(ladder.climb(), final=True)
            if imitator.validation.ratio() <= 1 or settings.tolerance:
                return validator, imitator

    progress.budget = settings.time_budget or SECONDS
    if imitator and progress.past(0.8 * TRAINING_SHARE):
        return validator, imitator
    candidates = [imitator] if imitator else []
    small = imitator is not None and imitator.validation.ratio() < NEARLY
    rounds = improve(validator, settings, labeller, find_rest, rng, progress, small=small)
    for candidate in rounds:
        candidates.append(candidate)
        if candidate.validation.ratio() <= 1:
            break
    return validator, min(reversed(candidates), key=lambda candidate: candidate.validation.rank)


def _finish(
    validator: Validator, best: Candidate, settings: DistillSettings, progress: Progress
) -> Policy:
    """Return the network with its record."""
    progress.begin("checking the steady state")
    steady = None if progress.past(0.97) else vars(Baseline(validator.mpc).steady(best.policy))
    training = best.record | {
        "seed": settings.seed,
        "tolerance": settings.tolerance,
        "cost_tolerance": settings.cost_tolerance,
        "target": settings.target,
        "out_of_time": progress.cut_short,
        "own_trajectories": validator.situations.own,
        "exact_rest": best.network.rest is not None,
        "steady": steady,
    }
    record = training | best.validation.summary()
    return Policy(build_model(validator.problem, best.network, validator.region, record))
