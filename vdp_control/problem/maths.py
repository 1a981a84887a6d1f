"""The mathematics of a problem, stated once, in CasADi.

x is the state, u the command, s the signals, and y the states followed by the outputs. Every
argument is a column of symbols in physical units. The solver differentiates these functions,
`native` compiles them, and `over_rows` evaluates them on arrays.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.discretisation import rk4
from vdp_control.problem.problem import Problem
from vdp_control.reading.formulas import FUNCTIONS, Functions

_CASADI_NAMES = {"abs": "fabs", "min": "fmin", "max": "fmax"}
SYMBOLIC_FUNCTIONS = {name: getattr(ca, _CASADI_NAMES.get(name, name)) for name in FUNCTIONS}
"""The functions of the problem file's formulas, on CasADi symbols."""
_ROWS_AT_ONCE = 4096


class Tuning(NamedTuple):
    """The numbers in the dynamics and the cost: arrays, or symbols that are given values later."""

    parameters: Any
    track: Any
    move: Any
    effort: Any
    trim: Any

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Return the values that the problem states."""
        p = problem
        return cls(np.array([*p.parameters.values()]), p.w_track, p.w_move, p.w_effort, p.u_trim)


class Maths:
    """The functions of one problem, by default with its own numbers."""

    def __init__(
        self,
        problem: Problem,
        tuning: Tuning | None = None,
        functions: Functions = SYMBOLIC_FUNCTIONS,
    ) -> None:
        self.functions = functions
        self.problem, self.tuning = problem, tuning or Tuning.of(problem)
        values = ca.vertsplit(ca.SX(self.tuning.parameters)) if problem.parameters else []
        self._parameters = {
            name: float(value) if value.is_constant() else value
            for name, value in zip(problem.parameters, values, strict=True)
        }

    @classmethod
    def with_parameters(cls, problem: Problem, parameters: ca.SX) -> Self:
        """Return the functions with these symbols in place of the problem's parameters."""
        return cls(problem, Tuning.of(problem)._replace(parameters=parameters))

    def slope(self, x: ca.SX, u: ca.SX, s: ca.SX) -> ca.SX:
        """Return x', per second."""
        return _column(self.problem.derivative(x, u, self.functions, self._parameters, s))

    def substep(self, x: ca.SX, u: ca.SX, s: ca.SX, seconds: Any) -> ca.SX:
        """Return the state after one Runge-Kutta step."""
        return rk4(lambda x: self.slope(x, u, s), x, seconds)

    def step(self, x: ca.SX, u: ca.SX, s: ca.SX) -> ca.SX:
        """Return the state at the next command, with u and s held until then."""
        for _ in range(self.problem.substeps):
            x = self.substep(x, u, s, self.problem.step / self.problem.substeps)
        return x

    def outputs(self, x: ca.SX, u: ca.SX, s: ca.SX) -> ca.SX:
        """Return y."""
        values = self.problem.output_values(x, u, self.functions, self._parameters, s)
        return ca.vertcat(x, _column(values))

    def outputs_of_step(self, x: ca.SX, u: ca.SX, s: ca.SX, x_next: ca.SX, s_next: ca.SX) -> ca.SX:
        """Return the y that the command u answers for.

        An output that uses an input is taken at the start of the step, and the rest at its end.
        """
        return self.by_step(self.outputs(x, u, s), self.outputs(x_next, u, s_next))

    def by_step(self, start: ca.SX, end: ca.SX) -> ca.SX:
        """Pick, for each entry of y, its value at the start or at the end of a step."""
        direct = self.problem.y_uses_input
        return _column([(start if direct[i] else end)[i] for i in range(self.problem.ny)])

    def readings(self, x: ca.SX, s: ca.SX) -> ca.SX:
        """Return what the sensors would read without noise or, if there are none, the state."""
        if not self.problem.sensors:
            return x
        values = self.problem.values(x, self.problem.u_trim, self.functions, self._parameters, s)
        sensors = self.problem.sensors.values()
        return _column([sensor.formula(values, self.functions) for sensor in sensors])

    def difference(self, a: ca.SX, b: ca.SX) -> ca.SX:
        """Return a - b for two states or two y, with angles taken the short way round."""
        return wrapped(a - b, self.problem.y_angle)

    def target(self, ref: ca.SX) -> ca.SX:
        """Return where the cost wants y: at its references, and elsewhere at 0."""
        target = ca.SX.zeros(self.problem.ny)
        for j, i in enumerate(self.problem.r_index.tolist()):
            target[i] = ref[j]
        return target

    def residuals(self, y: ca.SX, target: ca.SX, u: ca.SX, u_prev: ca.SX) -> ca.SX:
        """Return what the cost squares: the errors of y, the moves, and the efforts."""
        return ca.vertcat(self.difference(y, target), u - u_prev, u - self.tuning.trim)

    @property
    def weights(self) -> ca.SX:
        """The weight of each of the `residuals`."""
        return ca.SX(ca.vertcat(self.tuning.track, self.tuning.move, self.tuning.effort))

    def reachable_error(
        self, x: ca.SX, u: ca.SX, ref: ca.SX, s: ca.SX, limits: ca.SX | None = None
    ) -> ca.SX:
        """Return y less its target, (ny,). A target beyond the `limits`, (ny, 2), stands for them.

        Those are by default the hard limits.
        """
        limits = ca.SX(self.problem.y_limits) if limits is None else limits
        target = self.target(ref)
        for i in np.flatnonzero(~self.problem.y_angle).tolist():
            for side in np.flatnonzero(np.isfinite(self.problem.y_limits[i])).tolist():
                target[i] = (ca.fmax, ca.fmin)[side](target[i], limits[i, side])
        return self.difference(self.outputs(x, u, s), target)

    def stage_cost(self, x: ca.SX, u: ca.SX, u_prev: ca.SX, ref: ca.SX, s: ca.SX) -> ca.SX:
        """Return the cost of one step of a closed loop, soft limits included."""
        y = self.outputs(x, u, s)
        squares = self.residuals(y, self.target(ref), u, u_prev) ** 2
        soft = ca.dot(ca.SX(self.problem.w_soft), ca.fmax(self.excess(y), 0) ** 2)
        return ca.dot(self.weights, squares) + soft

    def as_limited(self, y: ca.SX) -> ca.SX:
        """Return y with each angle in the turn to which its limits refer."""
        problem, entries = self.problem, ca.vertsplit(y)
        for i in np.flatnonzero(problem.y_limits_repeat).tolist():
            middle = problem.y_bounds[i].mean()
            entries[i] = middle + _wrap(entries[i] - middle)
        return _column(entries)

    def excess(self, y: ca.SX) -> ca.SX:
        """Return how far each entry of y is beyond its limits, hard or soft: 0 or less if not."""
        entries = ca.vertsplit(self.as_limited(y))
        return _column(
            [
                ca.fmax(low - entry, entry - high) if min(-low, high) < math.inf else 0.0
                for entry, (low, high) in zip(entries, self.problem.y_bounds.tolist(), strict=True)
            ]
        )

    def violation(self, y: ca.SX) -> ca.SX:
        """Return the excess over each hard limit, as a share of the range, for LIMIT_TOLERANCE."""
        problem = self.problem
        return self.excess(y) * ca.SX((problem.w_soft == 0) / np.ptp(problem.y_range, axis=1))


def over_rows(function: Callable[..., ca.SX], *arrays: Array) -> Array:
    """Evaluate one of the functions above on arrays (..., size), and return (..., its size)."""
    batch = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    count, sizes = math.prod(batch), [array.shape[-1] for array in arrays]
    symbols = [ca.SX.sym("a", size) for size in sizes]
    single = ca.Function("single", [ca.vertcat(*symbols)], [ca.densify(function(*symbols))])
    rows = [np.broadcast_to(a, (*batch, a.shape[-1])).reshape(count, a.shape[-1]) for a in arrays]
    size = max(min(count, _ROWS_AT_ONCE), 1)
    given, found = np.zeros((size, sum(sizes))), np.zeros((size, single.nnz_out(0)))
    result = np.empty((count, found.shape[1]))
    buffer, run = single.map(size).buffer()
    buffer.set_arg(0, given.data)
    buffer.set_res(0, found.data)
    for start in range(0, result.size and count, size):
        part = np.hstack([array[start : start + size] for array in rows])
        given[: len(part)] = part
        run()
        result[start : start + size] = found[: len(part)]
    return result.reshape(*batch, result.shape[1])


def wrapped(values: ca.SX, angles: Array) -> ca.SX:
    """Return the values, with those that `angles` marks brought within ±π."""
    return _column([_wrap(v) if angles[i] else v for i, v in enumerate(ca.vertsplit(values))])


def _wrap(angle: ca.SX) -> ca.SX:
    """Remove whole turns, to leave an angle within ±π. The derivative is 1."""
    return angle - math.tau * ca.floor(angle / math.tau + 0.5)


def _column(entries: list[Any]) -> ca.SX:
    return ca.SX(ca.vertcat(*entries)) if entries else ca.SX(0, 1)
