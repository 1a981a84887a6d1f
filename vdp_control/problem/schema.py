"""What a problem file holds, and the rules between its keys."""

import math
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from vdp_control.errors import InputError, unknown_name
from vdp_control.reading.fields import (
    MAX_NAME,
    Finite,
    FiniteInterval,
    Formula,
    Interval,
    Name,
    Number,
    Positive,
    Section,
    Weight,
    Whole,
)
from vdp_control.reading.formulas import CONSTANTS, MAX_TOKENS, Expression

MIN_STEP = 1e-6
MAX_STATES = 32
MAX_INPUTS = 16
MAX_OUTPUTS = MAX_SIGNALS = 32
MAX_SENSORS = 64
MAX_HORIZON = 2000
MAX_PREVIEW = 10_000
"""Values in all the rows of the references and signals that a controller is told."""
MAX_SUBSTEPS = 1000


class Quantity(Section):
    """A state or an output. `range` is its scale. `limits` are hard, unless `soft` is a weight."""

    never_blank = ("limits", "soft", "angle")

    range: FiniteInterval
    limits: Interval = (-math.inf, math.inf)
    soft: Positive | None = None
    angle: bool = False

    @model_validator(mode="after")
    def _soft_has_limits(self) -> Self:
        if self.soft and not any(map(math.isfinite, self.limits)):
            raise InputError("`soft` weighs an excess over `limits`; add them, or remove it")
        return self


class State(Quantity):
    """Episodes start within `range`, and a simulation at `start`.

    `process_noise` is the standard deviation by which it strays from its equation in a second.
    """

    start: Finite = 0.0
    process_noise: Positive | None = None


class Output(Quantity):
    """A formula of the states, inputs and signals."""

    formula: Formula


class Input(Section):
    """`rate` is the largest change a second, `start` the first `u_prev`."""

    never_blank = ("rate",)

    limits: FiniteInterval
    rate: Annotated[Number, Field(gt=0)] = math.inf
    trim: Finite = 0.0
    start: Finite = 0.0
    safe: Finite | None = None

    @model_validator(mode="after")
    def _safe_is_within_limits(self) -> Self:
        low, high = self.limits
        if self.safe is not None and not low <= self.safe <= high:
            raise InputError(f"safe is {self.safe:g}; it must be within limits [{low:g}, {high:g}]")
        return self


class Motion(Section):
    """How a random value moves within `range`, and whether the controller sees that coming.

    It steps every `hold` seconds or, with a `rate`, moves smoothly at up to that much a second.
    """

    never_blank = ("rate", "preview", "angle", "estimate")

    range: FiniteInterval
    hold: Positive | None = None
    rate: Positive | None = None
    preview: bool = False

    @model_validator(mode="after")
    def _rate_has_hold(self) -> Self:
        if self.rate and not self.hold:
            raise InputError("`rate` needs `hold`, the seconds between turns; add it")
        return self


class Reference(Motion):
    """What a state or an output is asked to follow."""

    hold: Positive


class Signal(Motion):
    """A number from outside. A simulation starts it at `start`, by default its range's middle.

    With `estimate` nobody supplies it. `process_noise` is then how far it may wander in a second.
    """

    start: Finite | None = None
    angle: bool = False
    estimate: bool = False
    process_noise: Positive | None = None

    @model_validator(mode="after")
    def _estimate_is_of_the_present(self) -> Self:
        if self.estimate and self.preview:
            raise InputError("an estimated signal cannot be seen ahead; remove `preview`")
        return self


class Sensor(Section):
    """A formula of the states and signals, read with noise of the standard deviation `noise`."""

    never_blank = ("angle",)

    formula: Formula
    noise: Positive
    angle: bool = False


class Cost(Section):
    """Weights: `track` and `terminal` of states and outputs, `move` and `effort` of inputs."""

    track: dict[str, Weight] = Field(default_factory=dict)
    move: dict[str, Weight] = Field(default_factory=dict)
    effort: dict[str, Weight] = Field(default_factory=dict)
    terminal: dict[str, Weight] = Field(default_factory=dict)


class ProblemFile(Section):
    """The keys of a problem file. Mappings keep the file's order."""

    name: str = "problem"
    step: Annotated[Finite, Field(ge=MIN_STEP)]
    horizon: Annotated[Whole, Field(ge=1, le=MAX_HORIZON)]
    substeps: Annotated[Whole, Field(ge=1, le=MAX_SUBSTEPS)] = 1
    parameters: dict[Name, Finite] = Field(default_factory=dict)
    states: dict[Name, State]
    inputs: dict[Name, Input]
    signals: dict[Name, Signal] = Field(default_factory=dict)
    outputs: dict[Name, Output] = Field(default_factory=dict)
    sensors: dict[Name, Sensor] = Field(default_factory=dict)
    references: dict[str, Reference] = Field(default_factory=dict)
    definitions: dict[Name, Formula] = Field(default_factory=dict)
    dynamics: dict[str, Formula]
    cost: Cost

    @field_validator("name")
    @classmethod
    def _name_is_a_label(cls, name: str) -> str:
        if not 0 < len(name) <= MAX_NAME or not name.isprintable() or {"/", "\\"} & set(name):
            raise InputError(f"write up to {MAX_NAME} printable characters, with no slash")
        return name

    @cached_property
    def formulas(self) -> dict[tuple[str, str], Expression]:
        """Every formula but those for numbers, by section and name, in the order of computing."""
        return {
            **{("definitions", name): formula for name, formula in self.definitions.items()},
            **{("dynamics", name): formula for name, formula in self.dynamics.items()},
            **{("outputs", name): output.formula for name, output in self.outputs.items()},
            **{("sensors", name): sensor.formula for name, sensor in self.sensors.items()},
        }

    @cached_property
    def sources(self) -> dict[tuple[str, str], set[str]]:
        """For each of the `formulas`, the states, inputs and signals on which it depends."""
        behind = {name: {name} for name in (*self.states, *self.inputs, *self.signals)}
        sources = {}
        for (section, name), formula in self.formulas.items():
            sources[section, name] = set().union(*(behind.get(n, ()) for n in formula.names))
            if section in ("definitions", "outputs"):
                behind[name] = sources[section, name]
        return sources

    @model_validator(mode="after")
    def _size_is_within_limits(self) -> Self:
        symbols = sum(len(formula.program) for formula in self.formulas.values())
        blocks = [[*block.values()] for block in (self.references, self.signals)]
        previewed = sum(len(block) for block in blocks if any(m.preview for m in block))
        for key, size, unit, least, most in [
            ("states", len(self.states), "states", 1, MAX_STATES),
            ("inputs", len(self.inputs), "inputs", 1, MAX_INPUTS),
            ("outputs", len(self.outputs), "outputs", 0, MAX_OUTPUTS),
            ("signals", len(self.signals), "signals", 0, MAX_SIGNALS),
            ("sensors", len(self.sensors), "sensors", 0, MAX_SENSORS),
            ("dynamics", symbols, "symbols, with the definitions", 1, MAX_TOKENS),
            ("horizon", previewed * (self.horizon + 1), "values of preview", 0, MAX_PREVIEW),
        ]:
            if not least <= size <= most:
                raise InputError(f"{key}: has {size} {unit}; the limit is {least} to {most}")
        return self

    @model_validator(mode="after")
    def _formulas_are_complete(self) -> Self:
        declared: dict[str, str] = {}
        for key in ("parameters", "states", "inputs", "signals", "definitions", "outputs"):
            for name in getattr(self, key):
                if declared.setdefault(name, key) != key:
                    raise InputError(f"{key}.{name}: is also in {declared[name]}; rename one")
        _check_names("dynamics", "state", self.dynamics, self.states)
        for name in self.states:
            if name not in self.dynamics:
                raise InputError(f"dynamics: no equation for {name!r}; add `{name}: ...`")
        known = dict.fromkeys([*self.states, *self.inputs, *self.signals, *self.parameters])
        for (key, name), formula in self.formulas.items():
            used = [n for n in formula.names if n in declared or n not in CONSTANTS]
            for late in (n for n in used if n in declared and n not in known):
                if declared[late] == "outputs" != key:
                    raise InputError(
                        f"{key}.{name}: uses the output {late!r}; put its formula in "
                        "`definitions`, and use that in both"
                    )
                raise InputError(f"{key}.{name}: uses {late!r}, which must come before it")
            _check_names(f"{key}.{name}", "name", used, known)
            if key in ("definitions", "outputs"):
                known[name] = None
        return self

    @model_validator(mode="after")
    def _sensors_and_outputs_have_their_sources(self) -> Self:
        for (key, name), sources in self.sources.items():
            inputs = [u for u in self.inputs if u in sources]
            if key == "sensors" and inputs:
                raise InputError(
                    f"sensors.{name}: uses the input {inputs[0]!r}; a sensor reads only states "
                    "and signals"
                )
            if key == "outputs" and inputs and self.cost.terminal.get(name):
                raise InputError(
                    f"cost.terminal.{name}: this output uses the input {inputs[0]!r}, and there is "
                    "none at the end of the horizon; remove the weight"
                )
        return self

    @model_validator(mode="after")
    def _cost_is_complete(self) -> Self:
        cost, quantities = self.cost, [*self.states, *self.outputs]
        kind = "state or output" if self.outputs else "state"
        _check_names("references", kind, self.references, quantities)
        _check_names("cost.track", kind, cost.track, quantities)
        _check_names("cost.terminal", kind, cost.terminal, quantities)
        _check_names("cost.move", "input", cost.move, self.inputs)
        _check_names("cost.effort", "input", cost.effort, self.inputs)
        if not any(any(weights.values()) for _, weights in cost):
            raise InputError("cost: every weight is 0; add one, such as `track: {STATE: 1}`")
        for name in self.references:
            if name not in cost.track and name not in cost.terminal:
                raise InputError(f"references.{name}: has no weight; add one in cost.track")
        return self


def _check_names(key: str, kind: str, names: Iterable[str], valid: Collection[str]) -> None:
    for name in names:
        if name not in valid:
            raise InputError(f"{key}: {unknown_name(kind, name, valid)}")
