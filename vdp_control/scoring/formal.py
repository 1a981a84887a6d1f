"""The formal certificate: look for a counterexample, attempt the proof, and give the verdict."""

import time
from contextlib import suppress
from itertools import product

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.policy import Policy
from vdp_control.network.layers import TANH_ERROR
from vdp_control.problem.checks import check_integration
from vdp_control.proof.claim import Claim
from vdp_control.proof.coordinates import Coordinates
from vdp_control.proof.reruns import MpcReruns
from vdp_control.proof.rounding import FUNCTION_ERROR
from vdp_control.proof.shares import proved_shares
from vdp_control.proof.slices import Prover, Slice
from vdp_control.proof.tape import OutOfScope
from vdp_control.proof.transition import LoopEnclosure
from vdp_control.scoring.certificate import Failure, Formal
from vdp_control.scoring.failures import by_name
from vdp_control.scoring.long_runs import late_failure
from vdp_control.scoring.survey import Survey, survey

SURVEYED = 500
"""This many random starts are simulated before the proof, and twice as many near its failures."""

ASSUMPTIONS = [
    "The plant is the problem's RK4 model in exact arithmetic, with its constants in float64. The "
    "state is measured exactly, and the reference is constant.",
    "Limits and the band hold at the command instants. The times between are only simulated.",
    "Each command is the exact value of the model file's graph, give or take the command error, "
    "and within the inputs' limits.",
    "That error covers every back end that computes in float32 or better, whose tanh is within "
    f"{TANH_ERROR:g} and whose other functions are within {FUNCTION_ERROR:.1e} of "
    "1 + |f| + |x·f'|.",
    "The proof allows for its own rounding, given a C library accurate to 1,000 units in the last "
    "place of a float64.",
    "Left out: the guard, any sensors and estimator, delay, noise, disturbances and model error.",
]


def undecided(claim: Claim, reason: str) -> Formal:
    """Return the certificate that proves nothing."""
    problem = claim.problem
    return Formal(
        verdict="undecided",
        reason=reason,
        region={name: claim.region[i].tolist() for name, i in problem.layout.current.items()},
        band={problem.y_names[i]: float(claim.band[i]) for i in claim.banded},
    )


def prove(
    policy: Policy, claim: Claim, *, time_limit: float, seed: int = 0, progress: bool = False
) -> Formal:
    """Prove or refute the claim, or as much of it as `time_limit` seconds allow."""
    deadline, problem = time.monotonic() + time_limit, claim.problem
    check_integration(problem, problem.name)
    result = undecided(claim, "no simulated start settles in the band")
    rng, reruns, shared = np.random.default_rng(seed), MpcReruns(claim), None
    try:
        loop = _enclosure(policy, claim)
        seen = _survey_region(policy, reruns, loop.coordinates, rng, result)
        shared = seen.shared_failure
        if seen.settling >= 0:
            prover = Prover(policy, loop, claim, seen.hull, seen.settling)
            slices = prover.run(deadline, progress=progress)
            result.command_error = by_name(problem.input_names, prover.command_error)
            result.assumptions = ASSUMPTIONS
            _measure(result, proved_shares(claim, loop.coordinates, slices))
            if all(part.proved.all() for part in slices):
                result.verdict, result.reason, result.share = "proved", "every box landed", 1.0
            else:
                result.out_of_time = time.monotonic() > deadline
                result.reason = _obstacle(slices, loop.coordinates, late=result.out_of_time)
            suspects = [z for part in slices for z in part.suspects]
            if suspects and not (result.counterexample or shared):
                starts = _around(rng.choice(suspects, 2 * SURVEYED), claim.region, rng)
                near = survey(policy, reruns, starts)
                result.counterexample, shared = near.counterexample, near.shared_failure
    except OutOfScope as error:
        result.reason = str(error)
    if result.counterexample:
        result.verdict, result.reason = "refuted", result.counterexample.reason
    elif shared:
        result.verdict = "undecided"
        result.reason = (
            f"the MPC does not meet the claim either: it does no better where {shared.reason}"
        )
    return result


def counterexample(
    policy: Policy, claim: Claim, *, episode_steps: int, band: Array, tolerance: float, seed: int
) -> Failure | None:
    """Return a run by which `certify`, with the same seed, would refute the claim by simulation.

    The prover is not run, so a fault that only its failed boxes point to is not found. The
    arguments are those of `late_failure`.
    """
    result = undecided(claim, "")
    with suppress(OutOfScope):
        coordinates = _enclosure(policy, claim).coordinates
        _survey_region(policy, MpcReruns(claim), coordinates, np.random.default_rng(seed), result)
    return result.counterexample or late_failure(
        policy, claim, episode_steps=episode_steps, band=band, tolerance=tolerance, seed=seed
    )


def in_scope(policy: Policy, claim: Claim) -> bool:
    """Tell whether the prover would be run on this loop."""
    with suppress(OutOfScope):
        return bool(_enclosure(policy, claim))
    return False


def _enclosure(policy: Policy, claim: Claim) -> LoopEnclosure:
    """Record the loop for the proof, which compiles nothing, or raise OutOfScope."""
    if not len(claim.banded):
        raise OutOfScope("no state follows a reference or is tracked, so there is no band")
    if not policy.program.compiled:
        raise OutOfScope("the proof needs a C compiler")
    return LoopEnclosure(policy.model)


def _survey_region(
    policy: Policy,
    reruns: MpcReruns,
    coordinates: Coordinates,
    rng: np.random.Generator,
    result: Formal,
) -> Survey:
    """Simulate from the corners and random starts on both plants, and note it in `result`.

    Raise OutOfScope if a proof about the RK4 model's command instants would mislead.
    """
    region = reruns.claim.region
    scattered = rng.uniform(region[:, 0], region[:, 1], (SURVEYED, len(region)))
    corners = np.array(list(product(*coordinates.project_box(region))))
    starts = np.vstack([scattered, coordinates.lift(corners, region).clip(*region.T)])
    seen = survey(policy, reruns, starts)
    result.counterexample = seen.counterexample
    if seen.counterexample or not any(seen.kept_limits):
        return seen
    fine = survey(policy, reruns, starts[seen.kept_limits], fine=True)
    result.counterexample = fine.counterexample
    settled = np.compress(seen.kept_limits, seen.settled) & fine.kept_limits
    if fine.counterexample or (settled > fine.settled).any():
        raise OutOfScope(
            "some runs settle in the problem's RK4 model, and not with shorter substeps: "
            "raise `substeps`"
        )
    result.between_commands = fine.violation
    seen.shared_failure = seen.shared_failure or fine.shared_failure
    return seen


def _around(z: Array, region: Array, rng: np.random.Generator) -> Array:
    """Scatter points by distances of every scale: a proof fails at a fault's edge, not within."""
    low, high = region.T
    scales = 10 ** rng.uniform(-8, -1, (len(z), 1)) * (high - low)
    return np.asarray(np.clip(z + scales * rng.standard_normal(z.shape), low, high))


def _obstacle(slices: list[Slice], coordinates: Coordinates, *, late: bool) -> str:
    if late:
        return (
            f"the time limit ran out on a loop of {coordinates.describe()}, and no counterexample "
            "was found"
        )
    if all(part.has_core for part in slices):
        return "some boxes could not be followed into the band, and no counterexample was found"
    return (
        "for some references the loop could not be shown to stay in the band under the command "
        "error, and no counterexample was found; a wider band may help"
    )


def _measure(result: Formal, shares: Array) -> None:
    """Fill in the share proved: in all, over the states, and over the first reference."""
    result.share = float(shares.mean())
    result.share_by_state = _rounded_down(shares.mean(axis=2)).tolist()
    if shares.shape[2] > 1:
        result.share_by_reference = _rounded_down(shares.mean(axis=(0, 1))).tolist()


def _rounded_down(shares: Array) -> Array:
    return np.asarray(np.floor(100 * shares + 1e-9) / 100)
