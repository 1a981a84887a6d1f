"""The changes of coordinates that leave a problem as it is, found from its equations.

The *variables* are the states, the references and the signals, in that order. Shifts are read
exactly from the formulas' operations. Whole turns and a rotation are tested at random points.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.maths import Maths
from vdp_control.problem.problem import Problem

POINTS = 64
ROUNDING = 1e-8
"""Two results are the same if they differ by under this share of their largest size."""


@dataclass(frozen=True)
class Symmetry:
    """What can change without changing the MPC's command. Variables are given by position."""

    anchors: dict[int, int] = field(default_factory=dict)
    """Variables that can be shifted together, each with the first of its group."""
    periodic: frozenset[int] = frozenset()
    """Variables of which a whole turn changes nothing."""
    heading: int | None = None
    """The state that a rotation of the plane adds its angle to. It anchors all such angles."""
    vectors: tuple[tuple[int, int], ...] = ()
    """The pairs of variables that turn with the heading, as a position's x and y do."""


@lru_cache(maxsize=8)
def find_symmetry(problem: Problem) -> Symmetry:
    """Return the shifts, whole turns and rotation that change no equation, cost or limit."""
    equations = _Equations(problem)
    anchors, identity = equations.shifts(), np.eye(equations.size)
    periodic = frozenset(
        i
        for i in range(equations.size)
        if equations.unchanged(identity, math.tau * identity[i])
        and not equations.unchanged(identity, identity[i])
    )
    for heading in range(problem.nx):
        if heading not in anchors and (found := equations.rotation(heading)):
            angles, vectors = found
            alike = all((a in anchors) == (b in anchors) for a, b in vectors)
            if alike and anchors.keys().isdisjoint(angles):
                return Symmetry(
                    anchors | dict.fromkeys(angles, heading), periodic, heading, vectors
                )
    return Symmetry(anchors, periodic)


class _Equations:
    """All that the MPC's command depends on, as functions of the variables v and the command u."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._maths = problem, Maths(problem)
        box = np.vstack([problem.x_range, problem.r_range, problem.s_range])
        self.size, self._edges = len(box), np.cumsum([0, problem.nx, problem.nr, problem.ns])
        rng = np.random.default_rng(0)
        self._v = rng.uniform(box[:, 0], box[:, 1], (POINTS, self.size))
        low, high = problem.u_limits.T
        self._u = rng.uniform(low, high, (POINTS, problem.nu))
        v, u = ca.SX.sym("v", self.size), ca.SX.sym("u", problem.nu)
        values = ca.vertcat(self._rates(v, u), self._invariants(v, u))
        self._values = ca.Function("values", [v, u], [values]).map(POINTS)
        self._jacobian = ca.Function("jacobian", [v, u], [ca.jacobian(values, v)])

    def _rates(self, v: ca.SX, u: ca.SX) -> ca.SX:
        x, _, s = ca.vertsplit(v, self._edges.tolist())
        return self._maths.slope(x, u, s)

    def _outputs(self, v: ca.SX, u: ca.SX) -> tuple[ca.SX, ca.SX]:
        x, ref, s = ca.vertsplit(v, self._edges.tolist())
        return self._maths.outputs(x, u, s), self._maths.target(ref)

    def _invariants(self, v: ca.SX, u: ca.SX) -> ca.SX:
        """Return the running and terminal costs of the errors, and the excess over each limit."""
        (y, target), problem = self._outputs(v, u), self._problem
        squares = self._maths.difference(y, target) ** 2
        costs = (ca.dot(ca.SX(w), squares) for w in (problem.w_track, problem.w_terminal))
        return ca.vertcat(*costs, self._maths.excess(y))

    def shifts(self) -> dict[int, int]:
        """Return the anchor of each variable that the formulas use only in differences."""
        problem = self._problem
        v, u = ca.SX.sym("v", self.size), ca.SX.sym("u", problem.nu)
        y, target = self._outputs(v, u)
        weighted = np.flatnonzero(problem.w_track + problem.w_terminal).tolist()
        limited = np.flatnonzero(np.isfinite(problem.y_bounds).any(axis=1)).tolist()
        errors = [y[i] - target[i] for i in {*weighted, *problem.r_index.tolist()}]
        used = ca.vertcat(self._rates(v, u), *errors, *(y[i] for i in limited))
        rows = _linear_parts(ca.Function("used", [v, u], [used]))
        rows /= abs(rows).max(axis=1, keepdims=True) + 1e-300
        _, sizes, directions = np.linalg.svd(np.vstack([rows, np.zeros((self.size,) * 2)]), False)
        free = directions[sizes < 1e-12]
        anchors: dict[int, int] = {}
        for row in free.T @ free:  # a group is a block of equal entries in this projection
            group = np.flatnonzero(abs(row) > ROUNDING).tolist()
            if group and np.allclose(row[group], 1 / len(group)):
                anchors |= dict.fromkeys(group, group[0])
        return anchors

    def unchanged(self, matrix: Array, offset: Array) -> bool:
        """Tell whether the problem is the same in the variables matrix @ v + offset."""
        nx = self._problem.nx
        before, after = self._at(self._v), self._at(self._v @ matrix.T + offset)
        defined = np.isfinite(before).all(axis=1)
        before, after = before[defined], after[defined]
        before[:, :nx] = before[:, :nx] @ matrix[:nx, :nx].T
        size = abs(before).max(axis=0, initial=0)
        return bool(defined.any() and (abs(after - before) <= ROUNDING * size + 1e-12).all())

    def _at(self, v: Array) -> Array:
        return np.asarray(self._values(v.T, self._u.T).full().T)

    def rotation(self, heading: int) -> tuple[list[int], tuple[tuple[int, int], ...]] | None:
        """Return the angles and the vectors that turn with this state, if there are vectors."""
        nx, before = self._problem.nx, self._at(self._v)
        turned = self._at(self._v + math.tau * np.eye(self.size)[heading])
        shifted = self._at(self._v + np.eye(self.size)[heading])
        if not np.allclose(before[:, :nx], turned[:, :nx], equal_nan=True) or np.allclose(
            before[:, :nx], shifted[:, :nx], equal_nan=True
        ):
            return None  # the dynamics do not use it as an angle
        pairs = [
            pair
            for first, end in zip(self._edges, self._edges[1:], strict=False)
            for pair in combinations(range(first, end), 2)
        ]
        generator = np.round(self._generator(heading, pairs, before), 3)
        steps, spins = generator[: self.size], generator[self.size :]
        vectors = tuple((a, b)[:: int(np.sign(k))] for (a, b), k in zip(pairs, spins) if k)  # noqa: B905
        angles = np.flatnonzero(steps).tolist()
        moved = [*angles, *(i for pair in vectors for i in pair)]
        if not vectors or len(set(moved)) < len(moved):
            return None
        for angle in (0.7, 2.4, -1.9):
            matrix, cos, sin = np.eye(self.size), math.cos(angle), math.sin(angle)
            for pair in vectors:
                matrix[np.ix_(pair, pair)] = [[cos, -sin], [sin, cos]]
            if not self.unchanged(matrix, angle * (steps != 0)):
                return None
        return angles, vectors  # type: ignore[return-value]

    def _generator(self, heading: int, pairs: list[tuple[int, int]], values: Array) -> Array:
        """Fit how fast each variable moves, and each pair turns, as the heading turns.

        Along that motion the rates must turn with their states, and nothing else may change.
        """
        nx, (a, b) = self._problem.nx, np.reshape(pairs, (-1, 2)).T.astype(int)
        identity, blocks = np.eye(values.shape[1], self.size), []
        identity[nx:] = 0
        for v, u, value in zip(self._v, self._u, values, strict=True):
            J, rates = self._jacobian(v, u).full(), identity.T @ value
            turning = identity[:, b] * rates[a] - identity[:, a] * rates[b]
            blocks.append(np.hstack([J, J[:, b] * v[a] - J[:, a] * v[b] - turning]))
        system = np.nan_to_num(np.vstack(blocks), posinf=0, neginf=0)
        system /= abs(system).max(axis=1, keepdims=True) + 1e-300
        others = np.delete(system, heading, axis=1)
        solution = np.linalg.lstsq(others, -system[:, heading], rcond=1e-13)[0]
        return np.insert(solution, heading, 1.0)


def _linear_parts(function: ca.Function) -> Array:
    """Return the combinations of the first argument on which a function's result depends.

    Each register holds a constant, or a linear combination plus terms that are functions of the
    combinations returned. An operation that is not linear adds those of its operands.
    """
    size, rows = function.nnz_in(0), []
    registers: dict[int, tuple[Array, float | None]] = {}
    for k in range(function.n_instructions()):
        op, ins = function.instruction_id(k), function.instruction_input(k)
        part, constant = np.zeros(size), None
        if op == ca.OP_CONST:
            constant = function.instruction_constant(k)
        elif op == ca.OP_INPUT:
            if ins[0] == 0:
                part[ins[1]] = 1.0
        else:
            (a, first), (b, second) = registers[ins[0]], registers[ins[-1]]
            if op in _LINEAR:
                part = _LINEAR[op](a, b)
            elif op == ca.OP_MUL and (first is not None or second is not None):
                part = a * (second or 0.0) + b * (first or 0.0)
            elif op == ca.OP_DIV and second:
                part = a / second
            else:
                rows += [a, b]
        if op != ca.OP_OUTPUT:
            registers[function.instruction_output(k)[0]] = part, constant
    return np.unique(np.reshape(rows, (-1, size)), axis=0)


_LINEAR: dict[int, Callable[[Array, Array], Array]] = {
    ca.OP_ADD: np.add,
    ca.OP_SUB: np.subtract,
    ca.OP_NEG: lambda a, _: -a,
    ca.OP_TWICE: lambda a, _: 2 * a,
}
