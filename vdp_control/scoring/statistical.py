"""The statistical certificate: an exact bound on the probability of a bad episode."""

import math
from functools import partial

import numpy as np
from tqdm import tqdm

from vdp_control.arrays import Array
from vdp_control.control.mpc import MPC
from vdp_control.control.policy import Policy
from vdp_control.problem.maths import Maths, over_rows
from vdp_control.problem.problem import Problem
from vdp_control.proof.trials import BATCH_STEPS
from vdp_control.scoring.bounds import clopper_pearson
from vdp_control.scoring.certificate import Statistical
from vdp_control.scoring.draws import set_point_episodes, signals_move
from vdp_control.scoring.failures import by_name, replayable
from vdp_control.simulation.episodes import run_episodes

BETWEEN_COMMANDS = 0.1
"""The share of its range by which a state or output may pass a limit between commands. The MPC
keeps limits only at the commands, so a loop that rides on one bulges past it in between."""
DISTANCES = np.array([1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100, np.inf])
"""The edges, in bands, at which the end states' distances from the MPC's are counted."""


def episodes_needed(target: float, confidence: float) -> int:
    """Return the least number of episodes that meets the target if none is bad."""
    return math.ceil(math.log1p(-confidence) / math.log1p(-target))


def sample_episodes(
    policy: Policy,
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
    progress: bool,
) -> Statistical:
    """Run the network and the MPC through the same episodes, a batch at a time.

    `band` and `noise` are (nx,). The other arguments are described in `CertifySettings`.
    """
    problem, names = policy.problem, policy.problem.state_names
    mpc = MPC(problem)
    # With the hash in the seed, these cannot be the episodes that the network was trained on.
    rng = np.random.default_rng([seed, int(policy.model.hash, 16)])
    counts, bad, broke_limits, example = np.zeros(len(DISTANCES), int), 0, 0, None
    limited, between, mpc_broke_limits = bool(np.isfinite(problem.y_limits).any()), 0.0, 0
    batch = max(BATCH_STEPS // steps, 64)
    with tqdm(total=episodes, desc="Episodes", leave=False, disable=not progress) as bar:
        for first in range(0, episodes, batch):
            n = min(batch, episodes - first)
            starts, exogenous = set_point_episodes(problem, n, steps, rng)
            parameters = {
                name: problem.parameters[name] * rng.uniform(1 - share, 1 + share, n)
                for name, share in parameter_error.items()
            }
            run = partial(
                run_episodes,
                starts=starts,
                exogenous=exogenous,
                steps=steps,
                keep=False,
                noise=noise,
                parameters=parameters,
                seed=int(rng.integers(2**63)),
            )
            ours, theirs = run(policy), run(mpc)
            apart = over_rows(Maths(problem).difference, ours.x_end, theirs.x_end)
            distance = (abs(apart) / band).max(axis=1)
            distance[ours.diverged | theirs.diverged] = np.inf
            at_commands = ours.violation > limit_tolerance
            excess = run(policy, fine=True).violation if limited else np.zeros(n)
            broke = at_commands | (excess > limit_tolerance + BETWEEN_COMMANDS)
            good = ~broke & ~(distance > 1)
            failed, between = np.flatnonzero(~good), excess[good].max(initial=between)
            counts += np.bincount(np.searchsorted(DISTANCES, distance), minlength=len(counts))
            bad, broke_limits = bad + len(failed), broke_limits + int(broke.sum())
            mpc_broke_limits += int(np.sum(broke & theirs.broke_limit))
            if len(failed) and example is None and not noise.any():
                e = failed[0]
                reason = f"the network ends {distance[e]:.3g} bands from the MPC"
                if at_commands[e]:
                    reason = "the network breaks a limit or diverges"
                elif broke[e]:
                    reason = f"between commands a limit is passed by {excess[e]:.3g} of its range"
                example = replayable(
                    problem, reason, starts[e], exogenous[e], problem.u_start, steps
                )
                example.parameters = {name: float(v[e]) for name, v in parameters.items()}
            bar.update(n)

    bound = clopper_pearson(bad, episodes, delta=1 - confidence)
    noisy = {name: sigma for name, sigma in by_name(names, noise).items() if sigma}
    return Statistical(
        bound=bound,
        target=target,
        met=bound <= target,
        confidence=confidence,
        episodes=episodes,
        bad=bad,
        broke_limits=broke_limits,
        mpc_broke_limits=mpc_broke_limits,
        duration=steps * problem.step,
        band=by_name(names, band),
        limit_tolerance=limit_tolerance,
        between_commands=between if limited else None,
        noise=noisy,
        parameter_error=parameter_error,
        seed=seed,
        distances={f"{edge:.3g}": int(n) for edge, n in zip(DISTANCES, counts, strict=True)},
        example=example,
        assumptions=_assumptions(problem, noisy, parameter_error, limit_tolerance),
    )


def _assumptions(
    problem: Problem, noise: dict[str, float], errors: dict[str, float], tolerance: float
) -> list[str]:
    sigmas = ", ".join(f"{name} {sigma:g}" for name, sigma in noise.items())
    shares = ", ".join(f"{name} ±{100 * share:g}%" for name, share in errors.items())
    moving = ", and those with a `hold` move as the problem says" * signals_move(problem)
    signals = (
        f"The signals are drawn from their ranges{moving}. The controller is told them exactly."
    )
    return [
        "An episode starts uniformly in `range`, from the inputs' `start`, with one constant "
        "reference drawn uniformly from its range. Nothing is said of other episodes.",
        *([signals] if problem.ns else []),
        "The plant is the problem's RK4 model"
        + (f", with parameters drawn uniformly for each episode: {shares}." if errors else "."),
        f"The sensors have Gaussian noise of standard deviation {sigmas}, the same for the MPC."
        if noise
        else "The state is measured exactly.",
        f"Hard limits are checked at the command instants, to {tolerance:g} of each range, and "
        f"on a finer grid between them, to {tolerance + BETWEEN_COMMANDS:g}.",
        "Left out: the guard, delay, disturbances and any other model error.",
    ]
