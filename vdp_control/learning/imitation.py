"""Training a network on recordings."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.policy import Policy
from vdp_control.errors import InputError
from vdp_control.learning import sampling
from vdp_control.learning.closed_loop import check_closed_loop
from vdp_control.learning.criteria import warn_of_misses
from vdp_control.learning.demonstrations import Demonstrations
from vdp_control.learning.fitting import Fit, fit
from vdp_control.learning.improvement import SECONDS, improve
from vdp_control.learning.labelled import Labelled
from vdp_control.learning.labelling import Labeller, open_labeller
from vdp_control.learning.progress import TRAINING_SHARE, Progress
from vdp_control.learning.rest import RestFinder
from vdp_control.learning.scaling import Scaling
from vdp_control.learning.situations import Situations
from vdp_control.learning.training_settings import AIM, DistillSettings, TrainSettings
from vdp_control.learning.validation import Validator
from vdp_control.network.features import Features
from vdp_control.network.file import build_model
from vdp_control.network.network import Network
from vdp_control.problem.checks import integration_fault
from vdp_control.problem.problem import Problem
from vdp_control.recording.samples import Samples
from vdp_control.scoring.commands import CommandErrors
from vdp_control.scoring.scores import episode_steps

FEWEST_ROWS = 10
FEWEST_TO_IMPROVE, DEAREST = 400, 1.05
"""Given so many rows of the MPC to train on, training goes on in closed loop if their imitation
misses its check, or costs over so many times as much as the MPC."""
LARGEST = 1e18
MOST_ROWS = 40_000
"""Of a longer recording, this many rows are drawn for training, and a quarter as many held out."""
MOST_ADDED = 1_000_000
STRETCHES = 50
"""A short recording is cut into at least this many stretches, of which a fifth is held out."""
ROUNDS = 100
WORTHWHILE = 0.9
"""A larger network is taken if it brings the held-out RMSE down to this share."""
AGREEMENT = 1e-3
"""A recorded command counts as the MPC's if it is within this share of its input's span of it."""


def train_by_paper(samples: Samples, *, seed: int = 0, progress: bool = False) -> Policy:
    """Follow the paper's recipe. The model's `training` has "test_rmse", "test_r2" and "met"."""
    from vdp_control.learning import paper

    _check(samples)
    problem = samples.problem
    result = paper.train_paper(samples.z, samples.u, problem.u_limits, seed=seed, progress=progress)
    z = samples.z[paper.split(len(samples.z))[0]]
    training = {
        "recipe": "paper",
        "hidden": [paper.WIDTH],
        "activation": "relu",
        "seed": seed,
        "samples": len(z),
        "train_mse": result.train_mse,
        "test_rmse": result.test_rmse,
        "test_r2": result.test_r2,
        "curve": result.curve,
    }
    with open_labeller() as labeller:
        by_mpc = _recorded_from_mpc(samples, labeller)
    policy = _checked(problem, result.network, sampling.region_around(problem, z), training, by_mpc)
    warn_of_misses(policy.model.training["misses"])
    return policy


def train(samples: Samples, *, augment: int = 0, progress: bool = False, **options: Any) -> Policy:
    """Fit the smallest network that reproduces the recorded commands as well as a larger one.

    Args:
        augment: how many MPC-labelled samples to add around the recorded ones.
        options: those of `TrainSettings`. Its `training` says whether it "met" the tolerance,
            if one is given, and the check in closed loop.
    """
    settings, problem = TrainSettings.read(options), samples.problem
    _check(samples)
    if not 0 <= augment <= MOST_ADDED:
        raise InputError(f"augment must be from 0 to {MOST_ADDED:,}, not {augment}")
    settings.ladder(problem.nz, problem.nu)
    with Progress(settings.time_budget, shown=progress) as clock, open_labeller() as labeller:
        policy = _train(samples, augment, settings, labeller, clock)
    warn_of_misses(policy.model.training["misses"])
    return policy


def _train(
    samples: Samples, augment: int, settings: TrainSettings, labeller: Labeller, progress: Progress
) -> Policy:
    problem, rng = samples.problem, np.random.default_rng(settings.seed)
    progress.begin("comparing the recording with the MPC")
    region = sampling.region_around(problem, samples.z)
    data, held_out = _split(samples, episode_steps(problem), rng)
    by_mpc = _recorded_from_mpc(samples, labeller)
    if augment and not by_mpc:
        logging.getLogger(__name__).warning(
            "the recorded commands are not this MPC's: so that the samples agree, the MPC "
            "labels the recorded states too"
        )
        data, held_out = (_relabelled(problem, part, labeller) for part in (data, held_out))
        by_mpc = True
    if augment:
        neighbours = sampling.around(problem.layout, data.z[:, None], augment, region, rng)
        data = Labelled.joined([data, labeller.label(problem, neighbours)])
    # A formula for the resting point is checked inside the references' ranges only.
    in_range = sampling.inside(problem.r_range, problem.layout.ref.now(samples.z)).all()
    rest = RestFinder(problem, labeller, progress)(problem) if by_mpc and in_range else None
    features = Features.of_mpc(problem) if by_mpc else Features.of_any_controller(problem)
    scaling = Scaling.fitted(features, data.z, data.u, rest, by_mpc)
    best = _smallest(scaling, data, held_out, settings, progress)

    training = best.summary(best.curve, "stretches of the recording, taken to be independent")
    training |= {"seed": settings.seed, "exact_rest": rest is not None}
    commands = scaling.commands(best.net, best.theta, held_out.z)
    errors = CommandErrors(problem, held_out.z, held_out.u, commands)
    training |= {"commands": errors.summary(), "out_of_time": progress.cut_short, "misses": []}
    rmse = math.sqrt(best.held_out_mse)
    if settings.tolerance and rmse > settings.tolerance:
        training["misses"] = [
            f"the held-out command RMSE is {rmse:.3g} of half the span, and the tolerance "
            f"{settings.tolerance:g}: {errors.hotspot}"
        ]
    network = scaling.network(best.net, best.theta, scaling.feature_box(samples.z, region))
    progress.begin("checking the closed loop")
    policy = _checked(problem, network, region, training, by_mpc)
    teachable = by_mpc and len(data) >= FEWEST_TO_IMPROVE and not settings.tolerance
    if _controls_well(policy) or not teachable or integration_fault(problem):
        return policy
    progress.budget = settings.time_budget or SECONDS
    if progress.past(TRAINING_SHARE / 2):
        return policy
    progress.report("Imitation of the recording falls short: going on in closed loop")
    return _improved(problem, data, settings, labeller, rng, progress)


def _controls_well(policy: Policy) -> bool:
    training = policy.model.training
    return bool(training["met"] and (training["closed_loop"]["cost_ratio"] or 0) <= DEAREST)


def _improved(
    problem: Problem,
    recorded: Labelled,
    settings: TrainSettings,
    labeller: Labeller,
    rng: np.random.Generator,
    progress: Progress,
) -> Policy:
    """Train as `distill` does, the recording included, until the network controls well."""
    situations, options = Situations(problem), DistillSettings(**settings.model_dump())
    find_rest = RestFinder(problem, labeller, progress)
    demonstrations = Demonstrations.run(situations, labeller, rng, progress)
    validator = Validator(situations, demonstrations, options, rng, progress)
    for candidate in improve(
        validator, options, labeller, find_rest, rng, progress, recorded=[recorded]
    ):
        training = candidate.record | {"seed": settings.seed, "out_of_time": progress.cut_short}
        training["exact_rest"] = candidate.network.rest is not None
        policy = _checked(problem, candidate.network, validator.region, training, True)
        if _controls_well(policy):
            break
    return policy


def _checked(
    problem: Problem, network: Network, region: Array, training: dict[str, Any], by_mpc: bool
) -> Policy:
    """Return the policy with its check in closed loop on record."""
    draft = Policy(build_model(problem, network, region, {}))
    scores, misses = check_closed_loop(draft, by_mpc=by_mpc, seed=training["seed"])
    misses = training.get("misses", []) + misses
    record = training | scores | {"met": not misses, "misses": misses}
    return Policy(build_model(problem, network, region, record))


def _check(samples: Samples) -> None:
    if len(samples.z) < FEWEST_ROWS:
        raise InputError(f"training needs at least {FEWEST_ROWS} rows, not {len(samples.z)}")
    names = *samples.problem.z_names, *samples.problem.input_names
    sizes = np.concatenate([abs(samples.z).max(axis=0), abs(samples.u).max(axis=0)])
    if not sizes.max() < LARGEST:
        raise InputError(
            f"{names[sizes.argmax()]} reaches {sizes.max():.3g} in the recording, and a float32 "
            f"network can be trained on values below {LARGEST:g}"
        )


def _split(samples: Samples, steps: int, rng: np.random.Generator) -> tuple[Labelled, Labelled]:
    """Cut the recording into stretches of at most `steps`, and hold out a random fifth of them."""
    n = len(samples.z)
    length = min(steps, max(n // STRETCHES, 1))
    begins = (np.arange(n) % length == 0) | (np.diff(samples.segment, prepend=0) != 0)
    stretch = np.cumsum(begins) - 1
    held = (rng.permutation(stretch[-1] + 1) % 5 == 0)[stretch]
    rows = Labelled(samples.z, samples.u, np.ones(n), stretch)

    def some(wanted: Array, most: int) -> Labelled:
        return rows[np.sort(rng.permutation(np.flatnonzero(wanted))[:most])]

    return some(~held, MOST_ROWS), some(held, MOST_ROWS // 4)


def _recorded_from_mpc(samples: Samples, labeller: Labeller) -> bool:
    checked = slice(None, None, -(-len(samples.z) // 250))
    u, _ = labeller.commands(samples.problem, samples.z[checked, None])
    near = abs(u - samples.u[checked]) < AGREEMENT * np.ptp(samples.problem.u_limits, axis=1)
    return bool(np.mean(near.all(axis=1)) > 0.9)


def _relabelled(problem: Problem, rows: Labelled, labeller: Labeller) -> Labelled:
    labelled = labeller.label(problem, rows.z[:, None])
    return replace(rows[labelled.episode], u=labelled.u)


def _smallest(
    scaling: Scaling,
    data: Labelled,
    held_out: Labelled,
    settings: TrainSettings,
    progress: Progress,
) -> Fit:
    """Climb the ladder until the tolerance is met, or two larger networks have not helped.

    Each starts afresh: had it started from a chosen checkpoint, the held-out rows would have
    steered it, and their bound would not hold.
    """
    goal = settings.tolerance or AIM

    def enough(rmse: float) -> bool:
        progress.tick(rmse=rmse)
        return rmse <= goal or progress.past(TRAINING_SHARE)

    best, idle = None, 0
    for rung, net in enumerate(settings.ladder(*scaling.shape)):
        progress.begin(f"training {net}")
        rng = np.random.default_rng([settings.seed, rung])
        theta = net.initial(rng)
        result = fit(scaling, net, theta, data, held_out, rounds=ROUNDS, rng=rng, enough=enough)
        idle += 1
        if best is None or result.held_out_mse <= max(WORTHWHILE**2 * best.held_out_mse, goal**2):
            best, idle = result, 0
        if best.held_out_mse <= goal**2 or idle == 2 or progress.past(TRAINING_SHARE):
            break
    assert best is not None
    return best
