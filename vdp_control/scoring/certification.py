"""From a policy and the user's settings to both certificates."""

import logging
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from vdp_control.arrays import Array
from vdp_control.control.policy import Policy
from vdp_control.errors import InputError
from vdp_control.problem.checks import check_integration
from vdp_control.problem.limits import LIMIT_TOLERANCE
from vdp_control.problem.problem import Problem
from vdp_control.proof.claim import Claim
from vdp_control.reading.assignments import Assignments, assigned, assigned_vector
from vdp_control.reading.documents import validate
from vdp_control.reading.fields import NonNegative, Positive, finite
from vdp_control.scoring import formal
from vdp_control.scoring.certificate import Certificate
from vdp_control.scoring.draws import longest_hold
from vdp_control.scoring.long_runs import late_failure
from vdp_control.scoring.statistical import episodes_needed, sample_episodes
from vdp_control.simulation.scenario import Seeded

PROOF_BAND, EPISODE_BAND = 0.005, 0.02
"""The default bands, as shares of the width of each range."""
REFERENCE_SHARE = 0.9
"""The default references are this middle part of their range: its ends often saturate an input."""
FARTHEST = 10
"""How far out a region may lie, in range widths. Much further, a run counts as diverged."""
MAX_STEPS, MAX_EPISODE_STEPS = 10**11, 10**5

Probability = Annotated[float, Field(ge=1e-12, lt=1)]


class CertifySettings(Seeded):
    """What to certify. Values by name are written as for `simulation.scenario.Scenario`."""

    band: Assignments = ""
    """How near each state or output must end, in its units. Episodes compare the states alone."""
    target: Probability = 1e-3
    confidence: Probability = 0.999
    episodes: Annotated[int, Field(ge=1, le=MAX_STEPS)] | None = None
    """The number of episodes: by default, the least that meets the target if none is bad."""
    duration: Positive | None = None
    """The seconds that an episode lasts: by default two `hold`s, or four horizons if longer."""
    limit_tolerance: NonNegative = LIMIT_TOLERANCE
    """The share of its range by which a state or output may exceed a limit in a good episode."""
    noise: Assignments = ""
    """The standard deviation of the measurement of each state, in its units."""
    parameter_error: Assignments = ""
    """The largest relative error of each parameter: 0.1 is ±10%."""
    region: Assignments = ""
    """The starts and references that the proof covers, as `x1=-1:1, ref.x1=0:0.5`."""
    proof: bool = True
    time_limit: Positive = 300.0
    """The seconds that the proof may take."""


def certify(policy: Policy, *, progress: bool = False, **options: Any) -> Certificate:
    """Return the certificates of the unguarded policy. `options` are `CertifySettings`."""
    settings, problem = validate(CertifySettings, options, "certify"), policy.problem
    check_integration(problem, f"the model of {problem.name!r} cannot be certified")
    claim = Claim(problem, _region(problem, settings.region), _band(problem, settings, PROOF_BAND))
    noise = assigned_vector(settings.noise, problem.state_names, "noise")
    errors = assigned(settings.parameter_error, [*problem.parameters], "parameter_error", finite)
    if (noise < 0).any():
        raise InputError("noise: a standard deviation cannot be negative")
    if not all(0 <= share <= 1 for share in errors.values()):
        raise InputError("parameter_error: give shares from 0 to 1, such as 0.1 for ±10%")
    episodes = settings.episodes or episodes_needed(settings.target, settings.confidence)
    duration = settings.duration or max(
        4 * problem.horizon * problem.step, 2 * longest_hold(problem)
    )
    steps = max(duration / problem.step, 1)
    if episodes * steps > MAX_STEPS or steps > MAX_EPISODE_STEPS:
        raise InputError(
            f"{episodes:.3g} episodes of {steps:.3g} steps are too many: the limits are "
            f"{MAX_EPISODE_STEPS:.0e} steps each and {MAX_STEPS:.0e} in all. Raise the target, or "
            "shorten the duration"
        )

    proof = formal.undecided(claim, "the proof was not asked for")
    if settings.proof:
        proof = formal.prove(
            policy, claim, time_limit=settings.time_limit, seed=settings.seed, progress=progress
        )
    band = _band(problem, settings, EPISODE_BAND)
    if proof.verdict == "undecided":
        proof.counterexample = late_failure(
            policy,
            claim,
            episode_steps=round(steps),
            band=band,
            tolerance=settings.limit_tolerance,
            seed=settings.seed,
        )
        if proof.counterexample:
            proof.verdict, proof.reason = "refuted", proof.counterexample.reason
        elif progress and settings.proof:
            logging.getLogger(__name__).warning("No formal proof: %s.", proof.reason)
    statistical = sample_episodes(
        policy,
        episodes=episodes,
        steps=round(steps),
        target=settings.target,
        confidence=settings.confidence,
        band=band[: problem.nx],
        limit_tolerance=settings.limit_tolerance,
        noise=noise,
        parameter_error=errors,
        seed=settings.seed,
        progress=progress,
    )
    return Certificate(hash=policy.model.hash, statistical=statistical, formal=proof)


def _band(problem: Problem, settings: CertifySettings, share: float) -> Array:
    default = share * np.ptp(problem.y_range, axis=1)
    band = assigned_vector(settings.band, problem.y_names, "band", default)
    if (band <= 0).any():
        raise InputError(f"band: must be above 0, not {band.min():g}")
    return band


def _region(problem: Problem, text: str) -> Array:
    layout, middle = problem.layout, problem.r_range.mean(axis=1, keepdims=True)
    region = layout.box.copy()
    layout.ref.now(region.T)[:] = (middle + REFERENCE_SHARE * (problem.r_range - middle)).T
    names = [*problem.state_names, *(f"ref.{name}" for name in problem.reference_names)]
    for name, side in assigned(text, names, "region", _interval).items():
        default = region[layout.current[name]]
        if abs(side - default.mean()).max() > FARTHEST * np.ptp(default):
            raise InputError(f"region: {name} must stay within {FARTHEST} widths of its range")
        default[:] = side
    return np.ascontiguousarray(layout.held(region.T).T)


def _interval(text: str) -> list[float]:
    ends = [finite(end) for end in text.split(":")] if text.count(":") == 1 else []
    if not (ends and ends[0] < ends[1]):
        raise InputError(f"expected LOW:HIGH with LOW below HIGH, as in x1=-1:1, not {text!r:.60}")
    return ends
