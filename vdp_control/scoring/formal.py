"""The formal certificate: look for a counterexample, attempt the proof, and give the verdict."""

import time
from itertools import product

import numpy as np

from vdp_control.arrays import Array
from vdp_control.control.policy import Policy
from vdp_control.network.layers import TANH_ERROR
from vdp_control.problem.checks import check_integration
from vdp_control.proof.claim import Claim
from vdp_control.proof.rounding import FUNCTION_ERROR
from vdp_control.proof.slices import Prover, Slice
from vdp_control.proof.tape import OutOfScope
from vdp_control.proof.transition import LoopEnclosure
from vdp_control.scoring.certificate import Formal
from vdp_control.scoring.failures import by_name
from vdp_control.scoring.survey import Survey, survey

SURVEYED = 500
"""This many random starts are simulated before the proof, and twice as many near its failures."""
REFERENCE_STEPS = 64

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
    "Left out: the guard, delay, noise, disturbances and model error.",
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
    rng, (low, high) = np.random.default_rng(seed), claim.region.T
    try:
        if not len(claim.banded):
            raise OutOfScope("no state follows a reference or is tracked, so there is no band")
        if not policy.program.compiled:
            raise OutOfScope("the proof needs a C compiler")
        loop = LoopEnclosure(policy.model)
        scattered = rng.uniform(low, high, (SURVEYED, problem.nz))
        starts = np.vstack([scattered, *product(*claim.region)])
        seen = survey(policy, claim, starts)
        result.counterexample = seen.counterexample
        if not seen.counterexample:
            _check_fine_plant(result, seen, survey(policy, claim, starts, fine=True))
        if seen.settling >= 0:
            prover = Prover(policy, loop, claim, seen.hull, seen.settling)
            slices = prover.run(deadline, progress=progress)
            result.command_error = by_name(problem.input_names, prover.command_error)
            result.assumptions = ASSUMPTIONS
            _measure(result, claim, slices)
            if all(part.proved.all() for part in slices):
                result.verdict, result.reason, result.share = "proved", "every box landed", 1.0
            else:
                result.out_of_time = time.monotonic() > deadline
                result.reason = _obstacle(slices, late=result.out_of_time)
            suspects = [z for part in slices for z in part.suspects]
            if suspects and not result.counterexample:
                starts = _around(rng.choice(suspects, 2 * SURVEYED), claim.region, rng)
                result.counterexample = survey(policy, claim, starts).counterexample
    except OutOfScope as error:
        result.reason = str(error)
    if result.counterexample:
        result.verdict, result.reason = "refuted", result.counterexample.reason
    return result


def _check_fine_plant(result: Formal, seen: Survey, fine: Survey) -> None:
    """Raise OutOfScope if a proof about the RK4 model's command instants would mislead."""
    result.counterexample = fine.counterexample
    if fine.counterexample or (np.greater(seen.settled, fine.settled)).any():
        raise OutOfScope(
            "some runs settle in the problem's RK4 model, and not with shorter substeps: "
            "raise `substeps`"
        )
    result.between_commands = fine.violation


def _around(z: Array, region: Array, rng: np.random.Generator) -> Array:
    """Scatter points by distances of every scale: a proof fails at a fault's edge, not within."""
    low, high = region.T
    scales = 10 ** rng.uniform(-8, -1, (len(z), 1)) * (high - low)
    return np.asarray(np.clip(z + scales * rng.standard_normal(z.shape), low, high))


def _obstacle(slices: list[Slice], *, late: bool) -> str:
    if late:
        return "the time limit ran out, and no counterexample was found"
    if all(part.has_core for part in slices):
        return "some boxes could not be followed into the band, and no counterexample was found"
    return (
        "for some references the loop could not be shown to stay in the band under the command "
        "error, and no counterexample was found; a wider band may help"
    )


def _measure(result: Formal, claim: Claim, slices: list[Slice]) -> None:
    """Fill in the share proved: in all, over the states, and over the first reference."""
    problem, layout = claim.problem, claim.problem.layout
    references, axes = claim.region[layout.ref.span], np.arange(problem.nz)
    volumes = np.array([np.prod(np.diff(s.references) / np.diff(references)) for s in slices])
    cells = sum(volume * part.proved for volume, part in zip(volumes, slices, strict=True))
    result.share = float(np.mean(cells))
    by_state = np.mean(cells, axis=tuple(np.setdiff1d(axes, layout.x.of(axes)[:2])))
    result.share_by_state = _rounded_down(by_state.reshape(len(by_state), -1)).tolist()
    if problem.nr:
        edges = np.linspace(references[0, 0], references[0, 1], REFERENCE_STEPS + 1)
        low, high = np.array([part.references[0] for part in slices]).T
        overlap = np.diff(np.clip(edges[:, None], low, high), axis=0) / (high - low)
        shares = volumes * [part.proved.mean() for part in slices]
        result.share_by_reference = _rounded_down(REFERENCE_STEPS * overlap @ shares).tolist()


def _rounded_down(shares: Array) -> Array:
    return np.asarray(np.floor(100 * shares + 1e-9) / 100)
