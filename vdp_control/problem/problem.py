"""A plant and its MPC: the problem file's content, as arrays and functions."""

import json
import math
from collections.abc import Mapping
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
import yaml
from numpy.typing import ArrayLike
from pydantic import ModelWrapValidatorHandler, PrivateAttr, model_validator

from vdp_control.arrays import Array, constant
from vdp_control.errors import InputError, unknown_name
from vdp_control.problem.discretisation import rk4
from vdp_control.problem.layout import Layout
from vdp_control.problem.numbers import Place, computed, with_value
from vdp_control.problem.schema import ProblemFile, Quantity
from vdp_control.problem.sensing import Sensing
from vdp_control.reading.documents import Entries, validate
from vdp_control.reading.formulas import FUNCTIONS, Expression, Functions


class _Checked(type(ProblemFile)):  # type: ignore[misc]
    """Makes a mistake in `Problem(...)` an InputError, worded as for a file."""

    def __call__(cls: Any, **keys: Any) -> Any:
        return validate(cls, keys, "Problem")


class Problem(ProblemFile, metaclass=_Checked):
    """An immutable problem. Its arrays are read-only, and in the file's order.

    x is the states, u the inputs, s the signals, r the references, and y the states followed by
    the outputs. A controller's input is z, which `layout` describes.
    """

    _numbers: dict[Place, Expression] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _compute_numbers(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, Mapping):
            return handler(data)
        content, numbers = computed(data)
        problem = handler(content)
        problem._numbers = numbers
        return problem

    @cached_property
    def layout(self) -> Layout:
        return Layout(self)

    @cached_property
    def sensing(self) -> Sensing:
        return Sensing(self)

    @cached_property
    def nx(self) -> int:
        return len(self.states)

    @cached_property
    def nu(self) -> int:
        return len(self.inputs)

    @cached_property
    def nr(self) -> int:
        return len(self.references)

    @cached_property
    def ns(self) -> int:
        return len(self.signals)

    @cached_property
    def ny(self) -> int:
        return self.nx + len(self.outputs)

    @cached_property
    def nz(self) -> int:
        return self.layout.size

    @cached_property
    def state_names(self) -> tuple[str, ...]:
        return tuple(self.states)

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return tuple(self.inputs)

    @cached_property
    def reference_names(self) -> tuple[str, ...]:
        """The names of the states and outputs that follow a reference."""
        return tuple(self.references)

    @cached_property
    def signal_names(self) -> tuple[str, ...]:
        return tuple(self.signals)

    @cached_property
    def quantities(self) -> dict[str, Quantity]:
        """The entries of y, by name."""
        return {**self.states, **self.outputs}

    @cached_property
    def y_names(self) -> tuple[str, ...]:
        return tuple(self.quantities)

    @cached_property
    def z_names(self) -> tuple[str, ...]:
        return self.layout.names

    @cached_property
    def y_range(self) -> Array:
        """The scale of each state and output, (ny, 2)."""
        return constant(y.range for y in self.quantities.values())

    @cached_property
    def y_bounds(self) -> Array:
        """Limits, hard or soft, (ny, 2), infinite where there is none."""
        return constant(y.limits for y in self.quantities.values())

    @cached_property
    def y_limits(self) -> Array:
        """Hard limits, (ny, 2), infinite where there is none."""
        return constant(np.where(self.w_soft[:, None] > 0, [-np.inf, np.inf], self.y_bounds))

    @cached_property
    def y_angle(self) -> Array:
        """Whether each is an angle, (ny,) bool."""
        return constant((y.angle for y in self.quantities.values()), bool)

    @cached_property
    def y_uses_input(self) -> Array:
        """Whether each depends on an input directly, (ny,) bool."""
        sources = (self.sources.get(("outputs", name), set()) for name in self.quantities)
        return constant((not names.isdisjoint(self.inputs) for names in sources), bool)

    @cached_property
    def y_limits_repeat(self) -> Array:
        """Whether each has limits that hold in every turn, being under a turn apart, (ny,) bool."""
        repeats = self.y_angle & (np.diff(self.y_bounds).ravel() < math.tau)
        repeats[: self.nx] &= self.x_periodic
        return constant(repeats, bool)

    @cached_property
    @np.errstate(all="ignore")
    def x_periodic(self) -> Array:
        """Whether each state is an angle of which a whole turn changes no formula, (nx,) bool."""
        periodic = self.y_angle[: self.nx].copy()
        for i in np.flatnonzero(periodic):
            box = np.vstack([self.x_range, self.u_limits, self.s_range])
            points = np.random.default_rng(0).uniform(box[:, :1], box[:, 1:], (len(box), 16))
            x, u, s = np.split(points, [self.nx, self.nx + self.nu])
            turned = x + math.tau * np.eye(self.nx)[:, [i]]
            before, after = (
                [*self.derivative(at, u, signals=s), *self.output_values(at, u, signals=s)]
                for at in (x, turned)
            )
            for j, (a, b) in enumerate(zip(before, after, strict=True)):
                turns = np.round((b - a) / math.tau) if j >= self.nx and self.y_angle[j] else 0
                periodic[i] &= np.allclose(a, b - math.tau * turns, 1e-7, 1e-9 * np.max(np.abs(a)))
        return constant(periodic, bool)

    @cached_property
    def x_range(self) -> Array:
        """Where episodes start, (nx, 2)."""
        return self.y_range[: self.nx]

    @cached_property
    def x_limits(self) -> Array:
        """Hard limits, (nx, 2), infinite where there is none."""
        return self.y_limits[: self.nx]

    @cached_property
    def x_start(self) -> Array:
        return constant(state.start for state in self.states.values())

    @cached_property
    def u_limits(self) -> Array:
        """(nu, 2), always finite."""
        return constant(u.limits for u in self.inputs.values())

    @cached_property
    def u_max_change(self) -> Array:
        """The largest change from one step to the next, (nu,), infinite without a `rate`."""
        return constant(u.rate * self.step for u in self.inputs.values())

    @cached_property
    def u_trim(self) -> Array:
        return constant(u.trim for u in self.inputs.values())

    @cached_property
    def u_start(self) -> Array:
        """The first `u_prev`, (nu,). It can lie outside the limits."""
        return constant(u.start for u in self.inputs.values())

    @cached_property
    def u_safe(self) -> Array | None:
        """The command to send on a fault, (nu,), or None unless every input has one."""
        safe = [u.safe for u in self.inputs.values()]
        return None if None in safe else constant(safe)

    @cached_property
    def r_range(self) -> Array:
        """(nr, 2)."""
        return constant(r.range for r in self.references.values()).reshape(self.nr, 2)

    @cached_property
    def r_hold(self) -> Array:
        """Seconds for which a random reference is held, (nr,)."""
        return constant(r.hold for r in self.references.values())

    @cached_property
    def r_index(self) -> Array:
        """The position in y of what each reference is for, (nr,) int64."""
        return constant(map(self.y_names.index, self.references), np.int64)

    @cached_property
    def s_range(self) -> Array:
        """The signals' ranges, (ns, 2)."""
        return constant(s.range for s in self.signals.values()).reshape(self.ns, 2)

    @cached_property
    def s_start(self) -> Array:
        """Where a simulation starts the signals, (ns,)."""
        signals = self.signals.values()
        return constant(sum(s.range) / 2 if s.start is None else s.start for s in signals)

    @cached_property
    def w_track(self) -> Array:
        """The weight of each error of y before the end of the horizon, (ny,)."""
        return constant(self.cost.track.get(name, 0) for name in self.quantities)

    @cached_property
    def w_terminal(self) -> Array:
        """The weight of each error of y at the end of the horizon, (ny,)."""
        return constant(self.cost.terminal.get(name, 0) for name in self.quantities)

    @cached_property
    def w_soft(self) -> Array:
        """The weight of an excess over each soft limit, (ny,), and 0 where there is none."""
        return constant(y.soft or 0 for y in self.quantities.values())

    @cached_property
    def w_move(self) -> Array:
        return constant(self.cost.move.get(name, 0) for name in self.inputs)

    @cached_property
    def w_effort(self) -> Array:
        return constant(self.cost.effort.get(name, 0) for name in self.inputs)

    def split(self, z: Array) -> tuple[Array, ...]:
        """Return a controller's arguments as views of z, (..., nz): x, ref, u_prev[, signals]."""
        return self.layout.split(z)

    def parameter_values(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Return every parameter, given numbers or arrays for some. Their formulas follow."""
        values: dict[str, Any] = {}
        for name, value in self.parameters.items():
            formula = self._numbers.get(("parameters", name))
            values[name] = changes.get(name, formula(values) if formula else value)
        return values

    def values(
        self,
        x: Any,
        u: Any,
        functions: Functions = FUNCTIONS,
        parameters: Mapping[str, Any] | None = None,
        signals: Any = None,
    ) -> dict[str, Any]:
        """Return every name that a formula can use, for indexable vectors of any number type.

        `functions` are that type's, as `evaluate` describes. `parameters` replaces some or all of
        the file's, and `signals` are at their `start` by default. A constant is a float.
        """
        values: dict[str, Any] = {**self.parameters, **(parameters or {})}
        s = self.s_start.tolist() if signals is None else signals
        for names, vector in ((self.states, x), (self.inputs, u), (self.signals, s)):
            values |= {name: vector[i] for i, name in enumerate(names)}
        for name, formula in self.definitions.items():
            values[name] = formula(values, functions)
        for name, output in self.outputs.items():
            values[name] = output.formula(values, functions)
        return values

    def derivative(
        self, x: Any, u: Any, functions: Functions = FUNCTIONS, *args: Any, **options: Any
    ) -> list[Any]:
        """Return x', for the arguments of `values`."""
        values = self.values(x, u, functions, *args, **options)
        return [self.dynamics[name](values, functions) for name in self.states]

    def output_values(self, *args: Any, **options: Any) -> list[Any]:
        """Return the outputs, for the arguments of `values`."""
        values = self.values(*args, **options) if self.outputs else {}
        return [values[name] for name in self.outputs]

    def advance(self, x: ArrayLike, u: ArrayLike, signals: ArrayLike | None = None) -> Array:
        """Return the states (..., nx) one step after x (..., nx).

        u (..., nu) and `signals` (..., ns), by default their `start`, are held meanwhile.
        """
        for _ in range(self.substeps):
            x = self.substep(x, u, self.step / self.substeps, signals)
        return np.asarray(x)

    def substep(
        self, x: ArrayLike, u: ArrayLike, h: float, signals: ArrayLike | None = None
    ) -> Array:
        """Like `advance`, for one Runge-Kutta step of `h` seconds."""
        held = (u, self.s_start if signals is None else signals)
        inputs, s = (np.moveaxis(np.asarray(part, float), -1, 0) for part in held)

        def f(x: Array) -> Array:
            rates = self.derivative(np.moveaxis(x, -1, 0), inputs, signals=s)
            return np.stack(np.broadcast_arrays(x[..., 0], inputs[0], *rates)[2:], axis=-1)

        with np.errstate(all="ignore"):
            return np.asarray(rk4(f, np.asarray(x, float), h))

    def check_fits(self, other: "Problem") -> None:
        """Raise InputError unless a controller made for `other` can be connected to this plant."""
        for key in ("state_names", "reference_names", "input_names", "signal_names", "step"):
            if (theirs := getattr(other, key)) != (ours := getattr(self, key)):
                raise InputError(
                    f"the controller for {other.name!r} has the {key.replace('_', ' ')} {theirs}, "
                    f"but {self.name!r} has {ours}"
                )
        if not np.array_equal(self.layout.exogenous, other.layout.exogenous):
            raise InputError(
                f"the controller for {other.name!r} has another `preview`, or previews another "
                f"`horizon`, than {self.name!r}"
            )

    def check_kept_by(self, other: "Problem") -> None:
        """Raise InputError unless a controller for `other` fits, and keeps this problem's limits.

        Its dynamics and cost may differ.
        """
        self.check_fits(other)
        theirs = dict(zip(other.y_names, other.y_limits, strict=True))
        kept = [theirs.get(name, (-np.inf, np.inf)) for name in self.y_names]
        bounds = np.vstack([kept, other.u_limits]), np.vstack([self.y_limits, self.u_limits])
        wider = (bounds[0] * [-1, 1] > bounds[1] * [-1, 1]).any(axis=1)
        wider[self.ny :] |= other.u_max_change > self.u_max_change
        if wider.any():
            names = ", ".join(compress(self.y_names + self.input_names, wider))
            raise InputError(
                f"{self.name} limits {names} more tightly than the model's own problem, "
                f"{other.name}, so the model would not keep those limits: distil one for this "
                "problem"
            )

    def replace(self, **overrides: Any) -> "Problem":
        """Return a copy with other values. See `overridden` for how mappings combine."""
        return overridden(self.content(), overrides, self.name)

    def content(self, *, brief: bool = False) -> dict[str, Any]:
        """Return the file's keys, with formulas as written. If `brief`, leave out the defaults."""
        content = self.model_dump(exclude_defaults=brief)
        for place, formula in self._numbers.items():
            content = with_value(content, place, formula.text)
        return content

    def to_yaml(self) -> str:
        """Write a problem file that reads back as an equal problem."""
        text: str = yaml.safe_dump(
            self.content(brief=True), sort_keys=False, allow_unicode=True, default_flow_style=None
        )
        return text

    def __eq__(self, other: object) -> bool:
        """Compare the content, where the order of states, inputs and references counts."""
        return isinstance(other, Problem) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the content alone: unpickled arrays would be writable."""
        return Problem.model_validate, (self.content(),)

    @cached_property
    def _identity(self) -> tuple[tuple[str, ...], str]:
        return self.z_names, json.dumps(self.content(), sort_keys=True)


def overridden(content: Mapping[str, Any], overrides: Mapping[str, Any], source: str) -> Problem:
    """Build the problem that a file's `content` describes, with `overrides` laid over it.

    Mappings are merged key by key at every depth, and None or {} removes a key.
    """
    problem = validate(Problem, _merged(content, overrides), source)
    formulas = [*problem.formulas.values(), *problem._numbers.values()]
    original = content.get("parameters") or {}
    for name in overrides.get("parameters") or {}:
        if name not in original and not any(name in formula.names for formula in formulas):
            raise InputError(f"{source}: {unknown_name('parameter', name, original)}")
    return problem


def _merged(base: Any, patch: Any) -> Any:
    if not isinstance(base, Mapping) or not isinstance(patch, Mapping):
        return patch
    merged = Entries()
    merged.update(base)
    merged.blank = getattr(base, "blank", set()) - patch.keys()
    for key, value in patch.items():
        merged[key] = _merged(base.get(key), value)
        if key in base and (value is None or (isinstance(value, Mapping) and not value)):
            del merged[key]
    return merged
