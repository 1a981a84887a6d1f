"""The statistical certificate: an exact bound on the probability of a bad episode."""

import math
from bisect import bisect
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.controller import KernelController
from vdp_control.control.policy import Policy
from vdp_control.problem.problem import Problem
from vdp_control.scoring.bounds import clopper_pearson
from vdp_control.scoring.certificate import Failure, Statistical
from vdp_control.scoring.draws import signals_move
from vdp_control.scoring.failures import by_name, replayable
from vdp_control.scoring.judging import (
    BETWEEN_COMMANDS,
    Draw,
    Trial,
    Verdicts,
    batch_sizes,
    judge,
    tracked,
)

ALLOWED = 10
"""By default there are so many episodes that the target is met with this many bad ones. A network
that fails a quarter as often as the target then passes 19 times in 20."""
DISTANCES = np.array([1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100, np.inf])
"""The edges, in bands, at which the episodes' largest errors are counted."""


def episodes_needed(target: float, confidence: float, bad: int = 0) -> int:
    """Return the least number of episodes that meets the target if so many are `bad`."""
    least = math.ceil(math.log1p(-confidence) / math.log1p(-target))
    counts = range(max(least, bad + 1), int(least + 2 * (bad + 20) / target))

    def is_enough(n: int) -> bool:
        return clopper_pearson(bad, n, delta=1 - confidence) <= target

    return counts[bisect(counts, False, key=is_enough)]


def sample_episodes(
    policy: Policy,
    mpc: KernelController,
    draw: Draw,
    *,
    episodes: int,
    steps: int,
    target: float,
    confidence: float,
    band: Array,
    limit_tolerance: float,
    noise: Array,
    parameter_error: dict[str, float],
    seed: int,
    go_on: Callable[[Trial, Verdicts, int], bool],
) -> Statistical:
    """Judge the network's episodes, a batch at a time.

    `band` is (ny,) and `noise` is of each reading. The rest are described in `CertifySettings`.
    `go_on` is told of each batch and of the number of episodes so far, and can end them.
    """
    problem = policy.problem
    # With the hash in the seed, these cannot be the episodes that the network was trained on.
    rng = np.random.default_rng([seed, int(policy.model.hash, 16)])
    counts, example, between = np.zeros(len(DISTANCES), int), None, 0.0
    bad = broke_limits = unavoidable = drawn = 0
    for n in batch_sizes(episodes, steps):
        trial, drawn = draw(n, steps, rng), drawn + n
        parameters = {
            name: problem.parameters[name] * rng.uniform(1 - share, 1 + share, n)
            for name, share in parameter_error.items()
        }
        trial = replace(
            trial, sensed=True, noise=noise, parameters=parameters, seed=int(rng.integers(2**62))
        )
        verdicts = judge(policy, mpc, trial, band, tolerance=limit_tolerance, fine=True)
        fair = ~verdicts.unavoidable
        between = verdicts.between[fair & ~verdicts.bad].max(initial=between)
        edges = np.searchsorted(DISTANCES, np.nan_to_num(verdicts.distance[fair], nan=np.inf))
        counts += np.bincount(edges, minlength=len(counts))
        bad += int(verdicts.bad.sum())
        broke_limits += int(verdicts.broke.sum())
        unavoidable += int(verdicts.unavoidable.sum())
        if verdicts.bad.any() and example is None and not (noise.any() or problem.sensors):
            example = _example(problem, trial, verdicts, limit_tolerance)
        if not go_on(trial, verdicts, drawn):
            break

    counted = drawn - unavoidable
    bound = clopper_pearson(bad, counted, delta=1 - confidence) if counted else 1.0
    noisy = {name: sigma for name, sigma in by_name(problem.sensing.names, noise).items() if sigma}
    return Statistical(
        bound=bound,
        target=target,
        met=bound <= target,
        confidence=confidence,
        episodes=counted,
        bad=bad,
        broke_limits=broke_limits,
        unavoidable=unavoidable,
        duration=steps * problem.step,
        band={problem.y_names[i]: band[i] for i in np.flatnonzero(tracked(problem))},
        limit_tolerance=limit_tolerance,
        between_commands=between if np.isfinite(problem.y_limits).any() else None,
        noise=noisy,
        parameter_error=parameter_error,
        seed=seed,
        distances={f"{edge:.3g}": int(n) for edge, n in zip(DISTANCES, counts, strict=True)},
        example=example,
        assumptions=_assumptions(problem, noisy, parameter_error, limit_tolerance),
    )


def _example(problem: Problem, trial: Trial, verdicts: Verdicts, tolerance: float) -> Failure:
    e = int(verdicts.bad.argmax())
    reason = f"the network is {verdicts.distance[e]:.3g} bands from its target, and the MPC nearer"
    if verdicts.violation[e] > tolerance:
        reason = "the network breaks a limit or diverges"
    elif verdicts.broke[e]:
        reason = f"between commands a limit is passed by {verdicts.between[e]:.3g} of its range"
    run = trial.starts[e], trial.exogenous[e], problem.u_start, trial.steps
    example = replayable(problem, reason, *run)
    example.true_state = False
    example.parameters = {name: float(values[e]) for name, values in trial.parameters.items()}
    return example


def _assumptions(
    problem: Problem, noise: dict[str, float], errors: dict[str, float], tolerance: float
) -> list[str]:
    sigmas = ", ".join(f"{name} {sigma:g}" for name, sigma in noise.items())
    shares = ", ".join(f"{name} ±{100 * share:g}%" for name, share in errors.items())
    moving = ", and those with a `hold` move as the problem says" * signals_move(problem)
    estimated = ", ".join(problem.sensing.estimated_names)
    signals = (
        f"The signals are drawn from their ranges{moving}. The controller is told them exactly"
    )
    signals += f", except {estimated}, which it estimates." if estimated else "."
    measured = "The sensors have no noise." if problem.sensors else "The state is measured exactly."
    if noise:
        measured = (
            f"The sensors have Gaussian noise of standard deviation {sigmas}, the same for the MPC."
        )
    measured += " The estimator starts each episode from no knowledge." * bool(problem.sensors)
    smooth = any(reference.rate for reference in problem.references.values())
    return [
        "An episode starts uniformly in `range`, from the inputs' `start`. "
        + "A reference with a `rate` moves as the problem says. " * smooth
        + f"{'Any other' if smooth else 'A'} reference is constant, and drawn uniformly from its "
        "range. Nothing is said of other episodes.",
        *([signals] if problem.ns else []),
        "The plant is the problem's RK4 model"
        + (f", with parameters drawn uniformly for each episode: {shares}." if errors else "."),
        measured,
        f"Hard limits are checked at the command instants, to {tolerance:g} of each range, and "
        f"on a finer grid between them, to {tolerance + BETWEEN_COMMANDS:g}.",
        "Left out: the guard, delay, disturbances and any other model error.",
    ]
