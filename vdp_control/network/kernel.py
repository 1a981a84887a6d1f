"""A Graph as a float32 kernel, for `native` to turn into C."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.network import layers
from vdp_control.network.operations import ELEMENTWISE, Graph, Operation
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
        self._layers: dict[int, layers.WideLayer | layers.NarrowLayer] = {}
        self._held: list[Callable[[], None]] = []
        self._varying: list[Callable[[], None]] = []
        references = np.r_[problem.layout.ref.span]
        held: list[bool] = []
        for op in graph.operations:
            picks_reference = (
                op.kind == "gather" and op.args == (0,) and np.isin(op.data, references).all()
            )
            held.append(bool(picks_reference) or (bool(held) and all(held[i] for i in op.args)))
            value = np.zeros(op.size if portable else layers.padded(op.size), np.float32)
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
        array = constant.copy()
        array.flags.writeable = not self._portable
        return array

    def _step(
        self, op: Operation, args: list[Array], sizes: list[int], out: Array
    ) -> Callable[[], None]:
        match op.kind:
            case "dense":
                if id(op.data) not in self._layers:  # a layer that is used twice is stored once
                    self._layers[id(op.data)] = layers.pack(op.data, len(out), self._store)
                return _dense(self._layers[id(op.data)].dense, args[0], args[1], out)
            case "gather":
                return _gather(args[0], op.data, out)
            case "concat":
                return _concat([a[:size] for a, size in zip(args, sizes, strict=True)], out)
        function = _SCALAR.get(op.kind) or ELEMENTWISE[op.kind]
        return _map(
            function, args[0], args[-1], len(args), out if op.kind in _SCALAR else out[: op.size]
        )


def _dense(layer: Callable[..., None], a: Array, bias: Array, out: Array) -> Callable[[], None]:
    def apply_layer() -> None:
        layer(a, bias, out)

    return apply_layer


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
