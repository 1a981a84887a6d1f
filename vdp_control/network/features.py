"""A network's own inputs: what is left of z once the problem's symmetries are taken out.

Positions become relative to the robot, and in its own frame if it can turn. An angle becomes its
sine and cosine, and a preview the changes between a few of its rows.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from vdp_control.arrays import Array
from vdp_control.network.tensors import Tensor, joined
from vdp_control.problem.problem import Problem
from vdp_control.problem.symmetry import Symmetry, find_symmetry

PREVIEW_ROWS = 7
"""Beyond its first row, this many of a preview's are read, closest together at its start."""
RESOLUTION = 1e-5
"""The input is float64 if float32 cannot resolve this share of some range."""


class _Difference(NamedTuple):
    """One feature before it is turned or bent: z[at], less z[base] if there is one."""

    variable: int
    row: int
    at: int
    base: int | None


@dataclass(frozen=True)
class Features:
    """The map from z to a network's inputs.

    Attributes:
        read: the entries of z that are used, (nz,) bool.
        symmetry: what is taken out. Without any, the features are those entries as they are.
    """

    problem: Problem
    read: Array = field(compare=False)
    symmetry: Symmetry | None = None

    @classmethod
    def of_mpc(cls, problem: Problem) -> Self:
        """Return what the MPC's command depends on: u_prev only for a move's cost or a rate."""
        layout, read = problem.layout, np.zeros(problem.nz, bool)
        rows = np.arange(1, layout.lookahead + 1)
        if len(rows) > PREVIEW_ROWS:
            steps = np.arange(1, PREVIEW_ROWS + 1)
            rows = np.maximum(
                steps, np.round(len(rows) * (steps / PREVIEW_ROWS) ** 1.8).astype(int)
            )
        read[layout.x.span] = read[layout.exogenous[[0, *rows]]] = True
        read[layout.u_prev.span] = (problem.w_move > 0) | np.isfinite(problem.u_max_change)
        return cls(problem, read, find_symmetry(problem))

    @classmethod
    def of_any_controller(cls, problem: Problem) -> Self:
        """Return all that a controller is told, since another's law need have no symmetry."""
        layout, read = problem.layout, np.ones(problem.nz, bool)
        read[np.setdiff1d(layout.told, layout.exogenous)] = False
        return cls(problem, read)

    @property
    def dtype(self) -> type:
        """The type of the graph's input."""
        return np.float64 if self._origin.any() else np.float32

    @cached_property
    def names(self) -> tuple[str, ...]:
        """For each feature, the entry of z or the output that it mainly shows."""
        return tuple(self._build(Tensor.input(self.problem.nz, self.dtype))[1])

    @cached_property
    def obstacles(self) -> list[int]:
        """The signals, as variables, that are positions and enter nothing but hard limits.

        They matter only when near, so they are squashed, and may be any distance away.
        """
        problem, anchors = self.problem, self.symmetry.anchors if self.symmetry else {}
        costly = problem.w_track + problem.w_terminal + problem.w_soft > 0
        places = [("dynamics", name) for name in problem.states]
        places += [("outputs", y) for y in problem.outputs if costly[problem.y_names.index(y)]]
        felt = set().union(*(problem.sources[place] for place in places))
        return [
            i
            for i, name in enumerate(problem.signals, problem.nx + problem.nr)
            if name not in felt and anchors.get(i, i) < problem.nx and not self._is_angle(i)
        ]

    def __call__(self, z: Tensor) -> Tensor:
        """Return the features, in float32."""
        return self._build(z)[0]

    def _build(self, z: Tensor) -> tuple[Tensor, list[str]]:
        problem, differences = self.problem, self._differences
        if self._origin.any():
            z = z - self._origin
        values = _subtracted(z, [(d.at, d.base) for d in differences])
        labels = [problem.z_names[d.at] for d in differences]
        if self.symmetry is None:
            return values, labels
        outputs = self._outputs(z)
        values = self._in_own_frame(self._as_errors(values, outputs), z)

        angles = [k for k, d in enumerate(differences) if self._is_angle(d.variable)]
        far = [k for k, d in enumerate(differences) if d.variable in self.obstacles and not d.row]
        plain = [k for k in range(len(differences)) if k not in angles and k not in far]
        parts = [values.columns(plain)] if plain else []
        if angles:
            parts += [values.columns(angles).apply(operator) for operator in ("Sin", "Cos")]
        if far:
            reach = np.ptp(problem.layout.box[[differences[k].at for k in far]], axis=1) / 2
            parts.append((values.columns(far) / reach).apply("Tanh"))
        names = [labels[k] for k in (*plain, *angles, *angles, *far)]
        for i, y in outputs.items():
            if np.isfinite(bounds := problem.y_bounds[i]).any() and not problem.y_angle[i]:
                limit, reach = bounds[np.isfinite(bounds)].mean(), np.ptp(problem.y_range[i]) / 2
                parts.append(((y - limit) / reach).apply("Tanh"))
                names.append(problem.y_names[i])
        return joined(parts), names

    @cached_property
    def _positions(self) -> Array:
        """Where each variable is in z at each step ahead, (lookahead + 1, variables)."""
        layout = self.problem.layout
        states = np.tile(np.r_[layout.x.span], (len(layout.exogenous), 1))
        return np.hstack([states, layout.exogenous])

    @cached_property
    def _origin(self) -> Array:
        """What is subtracted from z, (nz,): the middle of each range too fine for float32.

        The members of a group that shifts together have the same.
        """
        box, origin = self.problem.layout.box, np.zeros(self.problem.nz)
        if self.symmetry is not None:
            coarse = np.spacing(np.float32(abs(box).max(axis=1))) > RESOLUTION * np.ptp(box, axis=1)
            for i, at in enumerate(self._positions.T):
                first = self._positions[0, self.symmetry.anchors.get(self._followed(i), i)]
                origin[at] = coarse[first] * box[first].mean()
        return origin

    @cached_property
    def _differences(self) -> list[_Difference]:
        if self.symmetry is None:
            return [_Difference(-1, 0, at, None) for at in np.flatnonzero(self.read).tolist()]
        anchors, first, found = self.symmetry.anchors, self._positions[0].tolist(), []
        for i, column in enumerate(self._positions.T):
            rows = [at for at in dict.fromkeys(column.tolist()) if self.read[at]]
            if anchors.get(i) != i:
                base = anchors.get(i)
                if base is None and self._is_angle(i) and self._followed(i) != i:
                    base = self._followed(i)
                found.append(_Difference(i, 0, rows[0], None if base is None else first[base]))
            found += [_Difference(i, k, rows[k], rows[k - 1]) for k in range(1, len(rows))]
        u_prev = np.r_[self.problem.layout.u_prev.span]
        found += [_Difference(-1, 0, at, None) for at in u_prev[self.read[u_prev]].tolist()]
        return found or [_Difference(-1, 0, int(u_prev[0]), None)]

    def _followed(self, variable: int) -> int:
        """Return the state that a reference is for, and any other variable itself."""
        problem, j = self.problem, variable - self.problem.nx
        is_for_state = 0 <= j < problem.nr and problem.r_index[j] < problem.nx
        return int(problem.r_index[j]) if is_for_state else variable

    def _is_angle(self, variable: int) -> bool:
        return self.symmetry is not None and variable in self.symmetry.periodic

    def _outputs(self, z: Tensor) -> dict[int, Tensor]:
        """Return the outputs that use no input, by position in y, with each anchor at 0."""
        assert self.symmetry is not None
        problem, first, heading = self.problem, self._positions[0].tolist(), self.symmetry.heading
        values: list[Any] = []
        for i, at in enumerate(first):
            anchor = self.symmetry.anchors.get(i)
            if anchor is None or anchor == heading:
                value = z.columns([at]).single()
                values.append(value + self._origin[at] if self._origin[at] else value)
            else:
                values.append(_subtracted(z, [(at, first[anchor])]))
        x, signals = values[: problem.nx], values[problem.nx + problem.nr :]
        y = problem.output_values(x, problem.u_trim.tolist(), x[0].functions, signals=signals)
        return {
            i: value
            for i, value in enumerate(y, problem.nx)
            if isinstance(value, Tensor) and not problem.y_uses_input[i]
        }

    def _as_errors(self, values: Tensor, outputs: dict[int, Tensor]) -> Tensor:
        """Subtract from the reference of each output the output itself."""
        assert self.symmetry is not None
        problem, errors = self.problem, {}
        for k, d in enumerate(self._differences):
            j, turns = d.variable - problem.nx, self.symmetry.anchors.get(d.variable, -1)
            if 0 <= j < problem.nr and not d.row and turns != self.symmetry.heading:
                y = outputs.get(int(problem.r_index[j]))
                if y is not None and not self._origin[d.at] * (d.base is None):
                    errors[k] = values.columns([k]) - y
        return self._replaced(values, [*errors], [*errors.values()])

    def _in_own_frame(self, values: Tensor, z: Tensor) -> Tensor:
        """Turn each vector back by the heading."""
        assert self.symmetry is not None
        index = {(d.variable, d.row): k for k, d in enumerate(self._differences)}
        pairs = [
            (k, index[b, row])
            for a, b in self.symmetry.vectors
            for (variable, row), k in index.items()
            if variable == a
        ]
        if not pairs or self.symmetry.heading is None:
            return values
        heading = z.columns([self.symmetry.heading]).single()
        cos, sin = heading.apply("Cos"), heading.apply("Sin")
        first, second = map(list, zip(*pairs, strict=True))
        a, b = values.columns(first), values.columns(second)
        return self._replaced(values, first + second, [cos * a + sin * b, cos * b - sin * a])

    def _replaced(self, values: Tensor, columns: list[int], parts: list[Tensor]) -> Tensor:
        if not columns:
            return values
        order = np.arange(len(self._differences))
        order[columns] = len(order) + np.arange(len(columns))
        return joined([values, *parts]).columns(order)


def _subtracted(z: Tensor, pairs: list[tuple[int, int | None]]) -> Tensor:
    """Return z[at] - z[base], or z[at] alone, for each pair, rounded to float32 only afterwards."""
    alone = [k for k, (_, base) in enumerate(pairs) if base is None]
    relative = [k for k, (_, base) in enumerate(pairs) if base is not None]
    parts = [z.columns([pairs[k][0] for k in alone])] if alone else []
    if relative:
        at, base = map(z.columns, np.array([pairs[k] for k in relative]).T)
        parts.append(at - base)
    values, order = joined(parts), np.argsort(alone + relative)
    return (values.columns(order) if (np.diff(order) < 0).any() else values).single()
