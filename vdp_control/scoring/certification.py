"""From a policy and the user's settings to both certificates."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from tqdm import tqdm

from vdp_control.arrays import Array
from vdp_control.control.controller import KernelController
from vdp_control.control.mpc import MPC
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
from vdp_control.scoring.certificate import Certificate, Failure, Statistical
from vdp_control.scoring.draws import longest_hold, tracking_trial
from vdp_control.scoring.judging import BAND, Draw, Trial, Verdicts, usual_band
from vdp_control.scoring.long_runs import late_failure
from vdp_control.scoring.statistical import ALLOWED, episodes_needed, sample_episodes
from vdp_control.simulation.plant import reading_noise
from vdp_control.simulation.scenario import Seeded

PROOF_BAND = 0.005
"""The default band of the proof, as a share of the width of each range."""
PILOT_STEPS = 40_000
"""The MPC runs this many steps to show its usual errors."""
REFERENCE_SHARE = 0.9
"""The default references are this middle part of their range: its ends often saturate an input."""
FARTHEST = 10
"""How far out a region may lie, in range widths. Much further, a run counts as diverged."""
MAX_STEPS, MAX_EPISODE_STEPS = 10**11, 10**5

Probability = Annotated[float, Field(ge=1e-12, lt=1)]


class CertifySettings(Seeded):
    """What to certify. Values by name are written as for `simulation.scenario.Scenario`."""

    band: Assignments = ""
    """How near to its target each weighted state or output must come, in its units."""
    target: Probability = 1e-3
    confidence: Probability = 0.999
    episodes: Annotated[int, Field(ge=1, le=MAX_STEPS)] | None = None
    """The number of episodes: by default, the least that meets the target if ten are bad."""
    duration: Positive | None = None
    """The seconds that an episode lasts: by default two `hold`s, or four horizons if longer."""
    limit_tolerance: NonNegative = LIMIT_TOLERANCE
    """The share of its range by which a state or output may exceed a limit in a good episode."""
    noise: Assignments = ""
    """The standard deviation of each sensor or, if there are none, each state, in its units."""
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
    claim = _claim(problem, settings)
    noise = reading_noise(problem, settings.noise)
    errors = assigned(settings.parameter_error, [*problem.parameters], "parameter_error", finite)
    if not all(0 <= share <= 1 for share in errors.values()):
        raise InputError("parameter_error: give shares from 0 to 1, such as 0.1 for ±10%")
    episodes = settings.episodes or episodes_needed(settings.target, settings.confidence, ALLOWED)
    steps = _steps(problem, settings)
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
    band = _band(problem, settings, BAND * np.ptp(problem.y_range, axis=1))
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
    mpc, draw = MPC(problem), partial(tracking_trial, problem)
    with tqdm(total=episodes, desc="Episodes", leave=False, disable=not progress) as bar:
        statistical = sample_episodes(
            policy,
            mpc,
            draw,
            episodes=episodes,
            steps=round(steps),
            target=settings.target,
            confidence=settings.confidence,
            band=_band(problem, settings, _usual_band(mpc, round(steps), draw)),
            limit_tolerance=settings.limit_tolerance,
            noise=noise,
            parameter_error=errors,
            seed=settings.seed,
            go_on=lambda trial, *_: bar.update(len(trial.starts)) or True,
        )
    return Certificate(hash=policy.model.hash, statistical=statistical, formal=proof)


class Rehearsal:
    """What `certify` does given only a `target`, short of the proof, for a trainer to pass.

    Attributes:
        episodes, steps: how many episodes there are, and of how many steps.
        target, confidence: of the bound.
    """

    def __init__(self, mpc: KernelController, draw: Draw, target: float) -> None:
        """`draw` gives the episodes: for those of `certify`, as `tracking_trial` does."""
        self._mpc, self._draw, self._settings = mpc, draw, CertifySettings(target=target)
        self.target, self.confidence = self._settings.target, self._settings.confidence
        self.steps = round(_steps(mpc.problem, self._settings))
        self.episodes = episodes_needed(self.target, self.confidence, ALLOWED)

    @cached_property
    def band(self) -> Array:
        """(ny,), within which an episode tracks."""
        return _usual_band(self._mpc, self.steps, self._draw)

    def attempts_proof(self, policy: Policy) -> bool:
        """Tell whether `certify` would run the prover, which finds even the rarest violation."""
        return formal.in_scope(policy, _claim(policy.problem, self._settings))

    def counterexample(self, policy: Policy) -> Failure | None:
        """Return the run by which `certify` would refute the claim, if there is one."""
        problem, settings = policy.problem, self._settings
        return formal.counterexample(
            policy,
            _claim(problem, settings),
            episode_steps=self.steps,
            band=BAND * np.ptp(problem.y_range, axis=1),
            tolerance=settings.limit_tolerance,
            seed=settings.seed,
        )

    def statistical(
        self, policy: Policy, go_on: Callable[[Trial, Verdicts, int], bool]
    ) -> Statistical:
        """Return the very certificate that `certify` would, unless `go_on` ends it early."""
        defaults = self._settings.model_dump(
            include={"target", "confidence", "limit_tolerance", "seed"}
        )
        return sample_episodes(
            policy,
            self._mpc,
            self._draw,
            episodes=self.episodes,
            steps=self.steps,
            band=self.band,
            noise=policy.problem.sensing.noise,
            parameter_error={},
            go_on=go_on,
            **defaults,
        )


def _claim(problem: Problem, settings: CertifySettings) -> Claim:
    band = _band(problem, settings, PROOF_BAND * np.ptp(problem.y_range, axis=1))
    return Claim(problem, _region(problem, settings.region), band)


def _steps(problem: Problem, settings: CertifySettings) -> float:
    default = max(4 * problem.horizon * problem.step, 2 * longest_hold(problem))
    return max((settings.duration or default) / problem.step, 1)


def _usual_band(mpc: KernelController, steps: int, draw: Draw) -> Array:
    pilot = draw(max(PILOT_STEPS // steps, 40), steps, np.random.default_rng(0))
    return usual_band(mpc, replace(pilot, sensed=True))


def _band(problem: Problem, settings: CertifySettings, default: Array) -> Array:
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
