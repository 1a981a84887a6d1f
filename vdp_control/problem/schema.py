"""What a problem file holds, and the rules between its keys."""

import math
from collections.abc import Collection, Iterable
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
from vdp_control.reading.formulas import CONSTANTS, MAX_TOKENS

MIN_STEP = 1e-6
MAX_STATES = 32
MAX_INPUTS = 16
MAX_HORIZON = 2000
MAX_SUBSTEPS = 1000


class State(Section):
    """`range` is where episodes start, and the state's scale. `limits` are hard constraints."""

    never_blank = ("limits",)

    range: FiniteInterval
    limits: Interval = (-math.inf, math.inf)
    start: Finite = 0.0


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


class Reference(Section):
    """A random reference is drawn from `range` and held for `hold` seconds."""

    range: FiniteInterval
    hold: Positive


class Cost(Section):
    """Weights by name: `track` and `terminal` of states, `move` and `effort` of inputs."""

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

    @model_validator(mode="after")
    def _size_is_within_limits(self) -> Self:
        formulas = [*self.definitions.values(), *self.dynamics.values()]
        for key, size, limit in [
            ("states", len(self.states), MAX_STATES),
            ("inputs", len(self.inputs), MAX_INPUTS),
            ("dynamics", sum(len(formula.program) for formula in formulas), MAX_TOKENS),
        ]:
            if not 1 <= size <= limit:
                unit = "symbols, with the definitions" if key == "dynamics" else key
                raise InputError(f"{key}: has {size} {unit}; the limit is 1 to {limit}")
        return self

    @model_validator(mode="after")
    def _formulas_are_complete(self) -> Self:
        declared: dict[str, str] = {}
        for key in ("parameters", "states", "inputs", "definitions"):
            for name in getattr(self, key):
                if declared.setdefault(name, key) != key:
                    raise InputError(f"{key}.{name}: is also in {declared[name]}; rename one")
        _check_names("dynamics", "state", self.dynamics, self.states)
        for name in self.states:
            if name not in self.dynamics:
                raise InputError(f"dynamics: no equation for {name!r}; add `{name}: ...`")
        known = dict.fromkeys([*self.states, *self.inputs, *self.parameters])
        for key in ("definitions", "dynamics"):
            for name, formula in getattr(self, key).items():
                used = [n for n in formula.names if n in declared or n not in CONSTANTS]
                if late := [n for n in used if n in declared and n not in known]:
                    raise InputError(f"{key}.{name}: uses {late[0]!r}, which must come before it")
                _check_names(f"{key}.{name}", "name", used, known)
                known[name] = None
        return self

    @model_validator(mode="after")
    def _cost_is_complete(self) -> Self:
        cost = self.cost
        _check_names("references", "state", self.references, self.states)
        _check_names("cost.track", "state", cost.track, self.states)
        _check_names("cost.terminal", "state", cost.terminal, self.states)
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
