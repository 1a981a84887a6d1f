"""What a certificate holds. Its JSON is what the model file stores and `vdp certify` prints."""

import shlex
from typing import Literal

from pydantic import BaseModel, ValidationError

from vdp_control.errors import InputError
from vdp_control.network.file import Model


class Failure(BaseModel):
    """One run of the network that goes wrong."""

    reason: str
    start: dict[str, float]
    reference: dict[str, float | str]
    u_prev: dict[str, float]
    signals: dict[str, float | str] = {}
    """As for a reference: a constant value, or a motion as `steps(TIME: VALUE, ...)`."""
    parameters: dict[str, float] = {}
    duration: float
    """The seconds to simulate, with a step to spare: a run records the state before a command."""
    true_state: bool = False
    """Whether the run left out the problem's sensors and estimator."""

    def replay(self, model: str) -> str:
        """Return the shell command that repeats the run."""
        words = ["vdp", "simulate", f"--model={model}", "--guard=off"]
        words += ["--true-state"] * self.true_state
        for option in ("start", "reference", "u_prev", "signals", "parameters"):
            if values := getattr(self, option):
                pairs = ",".join(f"{name}={value}" for name, value in values.items())
                words += [f"--{option.replace('_', '-')}", pairs]
        return shlex.join([*words, "--duration", f"{self.duration:.12g}"])


class Statistical(BaseModel):
    """With the stated confidence, an episode is bad with probability at most `bound`."""

    bound: float
    target: float
    met: bool
    confidence: float
    episodes: int
    bad: int
    broke_limits: int
    """The number of bad episodes that diverged, or broke a hard limit of a state or output."""
    unavoidable: int | None = None
    """The number of further episodes, left out because the MPC too broke a limit in them. None in
    a certificate that compared the states at the end with the MPC's, and not with their targets."""
    duration: float
    band: dict[str, float]
    limit_tolerance: float
    between_commands: float | None = None
    """The most that a good episode exceeded a limit between commands, as a share of the
    range. None if that was not looked at."""
    noise: dict[str, float]
    parameter_error: dict[str, float]
    seed: int
    distances: dict[str, int]
    """A histogram of each episode's largest error, by upper edge in bands."""
    example: Failure | None
    """A bad episode. None under noise, which `vdp simulate` would draw differently."""
    assumptions: list[str]


class Formal(BaseModel):
    """The verdict on: from all of `region`, the loop keeps its limits and settles in the band.

    Both are said of the command instants, and the second only of what is in `band`.
    """

    verdict: Literal["proved", "refuted", "undecided"]
    reason: str
    share: float = 0.0
    """The share of the region's volume for which the claim is proved."""
    out_of_time: bool = False
    """Whether the time limit ended the proof, so that the share could be larger."""
    region: dict[str, tuple[float, float]]
    band: dict[str, float]
    command_error: dict[str, float] = {}
    counterexample: Failure | None = None
    between_commands: float | None = None
    """The most that a simulated run exceeded a limit between commands, as a share of the
    range. It is no part of the proof, and None if it was not looked at."""
    share_by_state: list[list[float]] = []
    """The share in a grid over the first two states. One column, for a plant with one state."""
    share_by_reference: list[float] = []
    """The share in equal steps of the first reference."""
    assumptions: list[str] = []


class Certificate(BaseModel):
    """Both certificates of the model whose `hash` is given."""

    hash: str
    statistical: Statistical
    formal: Formal

    def passes(self, *, require_proof: bool = False) -> bool:
        """Whether the bound meets its target and the claim is not refuted, or is proved."""
        accepted = ["proved"] if require_proof else ["proved", "undecided"]
        return self.statistical.met and self.formal.verdict in accepted

    def findings(self, model: str) -> tuple[list[str], list[str]]:
        """Word the statistical and the formal result, with commands for the file `model`."""
        return _statistical(self.statistical, model), _formal(self.formal, model)

    def text(self, model: str) -> str:
        """Lay the findings and their assumptions out for a terminal."""
        assumptions = (self.statistical.assumptions, self.formal.assumptions)
        return "\n\n".join(
            "\n  ".join([*lines, *(f"- {line}" for line in assumed)])
            for lines, assumed in zip(self.findings(model), assumptions, strict=True)
        )


def read_certificate(model: Model) -> Certificate | None:
    """Return the certificate stored in a model, unless there is none or it is void."""
    try:
        return None if model.certificate is None else Certificate.model_validate(model.certificate)
    except ValidationError as error:
        raise InputError("the model's certificate cannot be read: run `vdp certify`") from error


def _statistical(s: Statistical, model: str) -> list[str]:
    missed = f"were further from their targets than {_listed(s.band)}, and than the MPC"
    if s.unavoidable is None:
        missed = f"ended further from the MPC's end state than {_listed(s.band)}"
    lines = [
        f"Statistical certificate: target {'met' if s.met else 'MISSED'}.",
        f"With {100 * s.confidence:.10g}% confidence, the probability of a bad episode is at most "
        f"{s.bound:.6g} (target {s.target:g}).",
        f"{s.bad:,} of {s.episodes:,} episodes of {s.duration:g} s were bad: {s.broke_limits:,} "
        f"broke a limit or diverged, and {s.bad - s.broke_limits:,} more {missed}.",
    ]
    if s.unavoidable:
        lines.append(f"Left out: {s.unavoidable:,} more, in which the MPC too broke a limit.")
    if s.between_commands:
        lines.append(f"Between commands, good episodes {_passed(s.between_commands)}.")
    if s.example:
        lines.append(f"In this one, {s.example.reason}: {s.example.replay(model)}")
    return lines


def _formal(f: Formal, model: str) -> list[str]:
    region = ", ".join(f"{name} in [{low:g}, {high:g}]" for name, (low, high) in f.region.items())
    lines = [
        f"Formal certificate: {f.verdict if f.verdict == 'proved' else f.verdict.upper()}.",
        f"{'Proved' if f.verdict == 'proved' else 'Not proved'}: from every {region}, the loop "
        f"keeps its limits at each command, comes within {_listed(f.band)} of its target and stays "
        "there.",
    ]
    if f.verdict == "proved":
        free = ", ".join(name for name in f.region if "." not in name and name not in f.band)
        resting = f", or the resting point of {free}" if free else ""
        lines.append(f"Not covered by the proof: the times between commands{resting}.")
        if f.between_commands:
            lines.append(f"Between commands, simulated runs {_passed(f.between_commands)}.")
    else:
        lines.append(f"Why: {f.reason}.")
        when = " when the time ran out" if f.out_of_time else ""
        lines.append(f"Share of that region proved{when}: {min(int(1000 * f.share), 999) / 10:g}%.")
    if f.counterexample:
        lines.append(f"Replay: {f.counterexample.replay(model)}")
    if f.command_error:
        lines.append(f"Command error allowed for: {_listed(f.command_error)}.")
    return lines


def _passed(share: float) -> str:
    return f"passed a limit by up to {100 * share:.3g}% of the range"


def _listed(values: dict[str, float]) -> str:
    return ", ".join(f"{name} ±{value:g}" for name, value in values.items())
