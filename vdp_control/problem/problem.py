"""A plant and its MPC: the problem file's content, as arrays and functions."""

import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import yaml
from numpy.typing import ArrayLike

from vdp_control.arrays import Array
from vdp_control.errors import InputError, unknown_name
from vdp_control.problem.discretisation import rk4
from vdp_control.problem.schema import ProblemFile
from vdp_control.reading.documents import Entries, validate
from vdp_control.reading.formulas import FUNCTIONS, Functions, evaluate


class Problem(ProblemFile):
    """An immutable problem. Its arrays are read-only, and in the file's order.

    A controller's input is z = (x, ref, u_prev), of size nz = nx + nr + nu.
    """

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
    def nz(self) -> int:
        return self.nx + self.nr + self.nu

    @cached_property
    def state_names(self) -> tuple[str, ...]:
        return tuple(self.states)

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        return tuple(self.inputs)

    @cached_property
    def reference_names(self) -> tuple[str, ...]:
        """The names of the states that follow a reference."""
        return tuple(self.references)

    @cached_property
    def z_names(self) -> tuple[str, ...]:
        """Labels for z, such as x1, x2, ref.x1, prev.u. No name has a dot, so none collide."""
        references = (f"ref.{name}" for name in self.references)
        return (*self.states, *references, *(f"prev.{name}" for name in self.inputs))

    @cached_property
    def x_range(self) -> Array:
        """Where episodes start, (nx, 2)."""
        return _constant(state.range for state in self.states.values())

    @cached_property
    def x_limits(self) -> Array:
        """Hard limits, (nx, 2), infinite where there is none."""
        return _constant(state.limits for state in self.states.values())

    @cached_property
    def x_start(self) -> Array:
        return _constant(state.start for state in self.states.values())

    @cached_property
    def u_limits(self) -> Array:
        """(nu, 2), always finite."""
        return _constant(u.limits for u in self.inputs.values())

    @cached_property
    def u_max_change(self) -> Array:
        """The largest change from one step to the next, (nu,), infinite without a `rate`."""
        return _constant(u.rate * self.step for u in self.inputs.values())

    @cached_property
    def u_trim(self) -> Array:
        return _constant(u.trim for u in self.inputs.values())

    @cached_property
    def u_start(self) -> Array:
        """The first `u_prev`, (nu,). It can lie outside the limits."""
        return _constant(u.start for u in self.inputs.values())

    @cached_property
    def u_safe(self) -> Array | None:
        """The command to send on a fault, (nu,), or None unless every input has one."""
        safe = [u.safe for u in self.inputs.values()]
        return None if None in safe else _constant(safe)

    @cached_property
    def r_range(self) -> Array:
        """(nr, 2)."""
        return _constant(r.range for r in self.references.values()).reshape(self.nr, 2)

    @cached_property
    def r_hold(self) -> Array:
        """Seconds for which a random reference is held, (nr,)."""
        return _constant(r.hold for r in self.references.values())

    @cached_property
    def r_index(self) -> Array:
        """The position in x of each state that follows a reference, (nr,) int64."""
        return _constant(map(self.state_names.index, self.references), np.int64)

    @cached_property
    def w_track(self) -> Array:
        return _constant(self.cost.track.get(name, 0) for name in self.states)

    @cached_property
    def w_terminal(self) -> Array:
        return _constant(self.cost.terminal.get(name, 0) for name in self.states)

    @cached_property
    def w_move(self) -> Array:
        return _constant(self.cost.move.get(name, 0) for name in self.inputs)

    @cached_property
    def w_effort(self) -> Array:
        return _constant(self.cost.effort.get(name, 0) for name in self.inputs)

    def split(self, z: Array) -> tuple[Array, Array, Array]:
        """Return x, ref and u_prev as views of z, (..., nz)."""
        return z[..., : self.nx], z[..., self.nx : -self.nu], z[..., -self.nu :]

    def derivative(
        self,
        x: Any,
        u: Any,
        functions: Functions = FUNCTIONS,
        parameters: Mapping[str, Any] | None = None,
    ) -> list[Any]:
        """Return x' for indexable x and u of any number type, as `evaluate` describes.

        `parameters` replaces some or all of the file's. A constant equation gives a float.
        """
        values: dict[str, Any] = {**self.parameters, **(parameters or {})}
        values |= {name: x[i] for i, name in enumerate(self.states)}
        values |= {name: u[i] for i, name in enumerate(self.inputs)}
        for name, formula in self.definitions.items():
            values[name] = evaluate(formula, values, functions)
        return [evaluate(self.dynamics[name], values, functions) for name in self.states]

    def advance(self, x: ArrayLike, u: ArrayLike) -> Array:
        """Return the states (..., nx) one step after x (..., nx), holding u (..., nu)."""
        for _ in range(self.substeps):
            x = self.substep(x, u, self.step / self.substeps)
        return np.asarray(x)

    def substep(self, x: ArrayLike, u: ArrayLike, h: float) -> Array:
        """Like `advance`, for one Runge-Kutta step of `h` seconds."""
        inputs = np.moveaxis(np.asarray(u, float), -1, 0)

        def f(x: Array) -> Array:
            rates = self.derivative(np.moveaxis(x, -1, 0), inputs)
            return np.stack(np.broadcast_arrays(x[..., 0], inputs[0], *rates)[2:], axis=-1)

        with np.errstate(all="ignore"):
            return np.asarray(rk4(f, np.asarray(x, float), h))

    def check_fits(self, other: "Problem") -> None:
        """Raise InputError unless a controller made for `other` can be connected to this plant."""
        for key in ("state_names", "reference_names", "input_names", "step"):
            if (theirs := getattr(other, key)) != (ours := getattr(self, key)):
                raise InputError(
                    f"the controller for {other.name!r} has the {key.replace('_', ' ')} {theirs}, "
                    f"but {self.name!r} has {ours}"
                )

    def check_kept_by(self, other: "Problem") -> None:
        """Raise InputError unless a controller for `other` fits, and keeps this problem's limits.

        Its dynamics and cost may differ.
        """
        self.check_fits(other)
        bounds = [np.vstack([p.x_limits, p.u_limits]) * [-1, 1] for p in (other, self)]
        wider = (bounds[0] > bounds[1]).any(axis=1)
        wider[self.nx :] |= other.u_max_change > self.u_max_change
        if wider.any():
            names = ", ".join(compress(self.state_names + self.input_names, wider))
            raise InputError(
                f"{self.name} limits {names} more tightly than the model's own problem, "
                f"{other.name}, so the model would not keep those limits: distil one for this "
                "problem"
            )

    def replace(self, **overrides: Any) -> "Problem":
        """Return a copy with other values. See `overridden` for how mappings combine."""
        return overridden(self.model_dump(), overrides, self.name)

    def to_yaml(self) -> str:
        """Write a problem file that reads back as an equal problem."""
        content = self.model_dump(exclude_defaults=True)
        text: str = yaml.safe_dump(
            content, sort_keys=False, allow_unicode=True, default_flow_style=None
        )
        return text

    def __eq__(self, other: object) -> bool:
        """Compare the content, where the order of states, inputs and references counts."""
        return isinstance(other, Problem) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the content alone: unpickled arrays would be writable."""
        return Problem.model_validate, (self.model_dump(),)

    @cached_property
    def _identity(self) -> tuple[tuple[str, ...], str]:
        return self.z_names, json.dumps(self.model_dump(), sort_keys=True)


def overridden(content: Mapping[str, Any], overrides: Mapping[str, Any], source: str) -> Problem:
    """Build the problem that a file's `content` describes, with `overrides` laid over it.

    Mappings are merged key by key at every depth, and None or {} removes a key.
    """
    problem = validate(Problem, _merged(content, overrides), source)
    formulas = [*problem.definitions.values(), *problem.dynamics.values()]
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


def _constant(values: Iterable[Any], dtype: type = np.float64) -> Array:
    array: Array = np.array(list(values), dtype)
    array.flags.writeable = False
    return array
