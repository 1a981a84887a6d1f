"""A Graph as a kernel, for `native` to turn into C."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from vdp_control.arrays import Array, constant
from vdp_control.network import layers
from vdp_control.network.operations import ELEMENTWISE, Graph, Operation
from vdp_control.problem.problem import Problem


class GraphKernel:
    """Computes `command` from `input`, by `hold()` and then `run()`.

    `hold` does the operations that depend on nothing but the entries `held` of the input, which are
    references and signals, such as the network's value at the resting point. It need not be
    repeated until one of them changes.

    Normally the weights are the program's memory, so that models of one shape share their machine
    code, and all that precedes the layers is in float64, so that differences of large coordinates
    are exact. With `portable` the weights are constants, no vector is padded, and the input has the
    type of the file's. The layers are always in float32.
    """

    def __init__(self, graph: Graph, problem: Problem, *, portable: bool = False) -> None:
        self._portable = portable
        self._layers: dict[int, layers.WideLayer | layers.NarrowLayer] = {}
        self._held: list[Callable[[], None]] = []
        self._varying: list[Callable[[], None]] = []
        values: list[Array] = []
        told, precise = problem.layout.told, graph.dtype if portable else np.float64
        held: list[bool] = []
        before_layers: list[bool] = []
        picked: list[int] = []
        for op in graph.operations:
            picks_told = op.kind == "gather" and op.args == (0,) and np.isin(op.data, told).all()
            held.append(bool(picks_told) or (bool(held) and all(held[i] for i in op.args)))
            picked += op.data.tolist() if picks_told else []
            before_layers.append(op.kind != "dense" and all(before_layers[i] for i in op.args))
            dtype = precise if before_layers[-1] else np.float32
            padded = not portable and not before_layers[-1]
            value: Array = np.zeros(layers.padded(op.size) if padded else op.size, dtype)
            if op.kind == "constant":
                value = self._store(
                    np.pad(op.data, (0, (layers.padded(op.size) - op.size) * (not portable)))
                )
            elif op.kind != "input":
                steps = self._held if held[-1] else self._varying
                args = [values[i][: None if padded else graph.operations[i].size] for i in op.args]
                if op.kind == "dense" and args[0].dtype != dtype:
                    rounded: Array = np.zeros(len(args[0]), dtype)
                    steps.append(_concat([args[0]], rounded))
                    args[0] = rounded
                steps.append(
                    self._step(op, args, [graph.operations[i].size for i in op.args], value)
                )
            values.append(value)
        self.held = constant(sorted(set(picked)), np.int64)
        self.input, self.features = values[0], values[graph.features]
        self.command = values[graph.output][: problem.nu]

    def hold(self) -> None:
        for step in self._held:
            step()

    def run(self) -> None:
        for step in self._varying:
            step()

    def _store(self, values: Array) -> Array:
        array = values.copy()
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
        whole = op.kind in _SCALAR and all(len(a) >= len(out) for a in args)
        return _map(function, args[0], args[-1], len(args), out if whole else out[: op.size])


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
