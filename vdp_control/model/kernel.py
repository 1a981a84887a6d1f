"""A Graph as a float32 kernel, for `native` to turn into C."""

from collections.abc import Callable
from itertools import accumulate
from math import isfinite
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.model import layers
from vdp_control.model.graph import ELEMENTWISE, Graph, Operation
from vdp_control.problem.problem import Problem


class GraphKernel:
    """Computes `command` from `input`, both float32, by `hold()` and then `run()`.

    `hold` does the operations that depend on nothing but the reference, such as the network's
    value at the resting point. It need not be repeated until the reference changes.

    Normally the weights are the program's memory, so that models of one shape share their machine
    code. With `portable` they are constants, and no vector is padded.
    """

    def __init__(self, graph: Graph, problem: Problem, *, portable: bool = False) -> None:
        self._portable = portable
        self._values: list[Array] = []
        self._stored: dict[Any, Array] = {}
        self._held: list[Callable[[], None]] = []
        self._varying: list[Callable[[], None]] = []
        references = range(problem.nx, problem.nx + problem.nr)
        held: list[bool] = []
        for op in graph.operations:
            picks_reference = (
                op.kind == "gather" and op.args == (0,) and np.isin(op.data, references).all()
            )
            held.append(bool(picks_reference) or (bool(held) and all(held[i] for i in op.args)))
            value = np.zeros(layers.padded(op.size, 1 if portable else layers.LANES), np.float32)
            if op.kind == "constant":
                value[: op.size] = op.data
                value = self._store(value)
            elif op.kind != "input":
                args = [self._values[i] for i in op.args]
                sizes = [graph.operations[i].size for i in op.args]
                step = self._step(op, args, sizes, value)
                (self._held if held[-1] else self._varying).append(step)
            self._values.append(value)
        self.input = self._values[0][: problem.nz]
        self.command = self._values[graph.output][: problem.nu]

    def hold(self) -> None:
        for step in self._held:
            step()

    def run(self) -> None:
        for step in self._varying:
            step()

    def _store(self, constant: Array) -> Array:
        key = constant.shape, constant.tobytes() if self._portable else len(self._stored)
        array = self._stored.setdefault(key, constant.copy())
        array.flags.writeable = not self._portable
        return array

    def _step(
        self, op: Operation, args: list[Array], sizes: list[int], out: Array
    ) -> Callable[[], None]:
        match op.kind:
            case "dense":
                return layers.dense(op.data, args[0], args[1], out, self._store)
            case "gather":
                return _gather(args[0], op.data, out)
            case "concat":
                return _concat([a[:size] for a, size in zip(args, sizes, strict=True)], out)
        function = _SCALAR.get(op.kind) or ELEMENTWISE[op.kind]
        return _map(
            function, args[0], args[-1], len(args), out if op.kind in _SCALAR else out[: op.size]
        )


def _gather(a: Array, indices: Array, out: Array) -> Callable[[], None]:
    indices = indices.copy()
    indices.flags.writeable = False

    def gather() -> None:
        for i in range(len(indices)):
            out[i] = a[indices[i]]

    return gather


def _concat(parts: list[Array], out: Array) -> Callable[[], None]:
    ends = accumulate(map(len, parts))
    pairs = [(out[end - len(part) : end], part) for part, end in zip(parts, ends, strict=True)]

    def concat() -> None:
        for target, part in pairs:
            target[:] = part

    return concat


def _map(f: Any, a: Array, b: Array, arity: int, out: Array) -> Callable[[], None]:
    def elementwise() -> None:
        for i in range(len(out)):
            out[i] = f(a[i]) if arity == 1 else f(a[i], b[i])

    return elementwise


def _add(a: float, b: float) -> float:
    return a + b


def _sub(a: float, b: float) -> float:
    return a - b


def _mul(a: float, b: float) -> float:
    return a * b


def _div(a: float, b: float) -> float:
    return a / b


def _min(a: float, b: float) -> float:
    return a if a < b or a != a else b


def _max(a: float, b: float) -> float:
    return a if a > b or a != a else b


def _neg(a: float) -> float:
    return -a


def _relu(a: float) -> float:
    return max(a, 0.0)


def _sign(a: float) -> float:
    return 1.0 if a > 0 else -1.0 if a < 0 else a


_SCALAR: dict[str, Callable[..., float]] = {
    f.__name__.lstrip("_"): f
    for f in (_add, _sub, _mul, _div, _min, _max, _neg, _relu, _sign, layers.tanh)
}
"""The operations that vectorise. The others are calls into libm. All pass a NaN on."""


class CommandLimits:
    """The last word on a network's command, in float64: finite, then within rates and limits."""

    def __init__(self, problem: Problem) -> None:
        self.limits, self.max_change = problem.u_limits, problem.u_max_change
        self.substitute = problem.u_trim if problem.u_safe is None else problem.u_safe

    def apply(self, command: Array, u_prev: Array, u: Array) -> bool:
        """Write `command` into `u`. If it is not finite, write a substitute and return False."""
        finite = True
        for i in range(len(u)):
            finite = finite and isfinite(command[i])
        for i in range(len(u)):
            y = float(command[i]) if finite else self.substitute[i]
            if isfinite(u_prev[i]):
                y = min(max(y, u_prev[i] - self.max_change[i]), u_prev[i] + self.max_change[i])
            u[i] = min(max(y, self.limits[i, 0]), self.limits[i, 1])
        return finite
