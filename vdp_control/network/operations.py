"""The network as a short list of vector operations.

`translation.translate` makes a Graph from the ONNX file. The compiled policy, the C export and the
certificate all start from it, and from nothing else.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import casadi as ca
import numpy as np

from vdp_control.arrays import Array
from vdp_control.problem.maths import SYMBOLIC_FUNCTIONS
from vdp_control.reading.formulas import FUNCTIONS

ELEMENTWISE: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "neg": np.negative,
    "relu": lambda a: np.maximum(a, 0),
    **{name: f for name, f in FUNCTIONS.items() if name != "atan2"},  # ONNX has no atan2
}
"""The meaning of each elementwise operation. Its ONNX name is the same word, capitalised."""
_ROWS_AT_ONCE = 2048
_SYMBOLIC: dict[str, Callable[..., Any]] = {**SYMBOLIC_FUNCTIONS}
_SYMBOLIC |= {"div": operator.truediv, "relu": lambda a: ca.fmax(a, 0)}
_SYMBOLIC |= {name: getattr(operator, name) for name in ("add", "sub", "mul", "pow", "neg")}


@dataclass(frozen=True, eq=False)
class Operation:
    """One vector of `size` numbers, made from the vectors of the earlier operations `args`.

    | kind           | args    | value                                            |
    |----------------|---------|--------------------------------------------------|
    | input          |         | z = (x, ref, u_prev); always operation 0         |
    | constant       |         | data, (size,)                                    |
    | dense          | a, bias | a @ data + bias, with data float32 (n, size)     |
    | gather         | a       | a[data], with data int64 (size,), none negative  |
    | concat         | a, ...  | the vectors end to end                           |
    | in ELEMENTWISE | a [, b] | the function of vectors of `size`: no broadcasts |
    """

    kind: str
    args: tuple[int, ...]
    size: int
    data: Array


@dataclass(frozen=True, eq=False)
class Graph:
    """Operations in the order they run.

    Attributes:
        output, features: the index of the one that is the command, and the network's own inputs.
        dtype: the type of the file's input.
    """

    operations: tuple[Operation, ...]
    output: int
    features: int = 0
    dtype: type = np.float32

    @property
    def parameter_count(self) -> int:
        """The weights and biases of the dense layers; a layer used twice counts once."""
        layers = {id(op.data): op for op in self.operations if op.kind == "dense"}
        return sum(op.data.size + op.size for op in layers.values())

    def values(self, z: Array) -> list[Array]:
        """Return every operation's value (..., size) at z (..., nz), computed in float64."""
        z = np.asarray(z, dtype=float)
        values = [z]
        for op in self.operations[1:]:
            args = [values[i] for i in op.args]
            match op.kind:
                case "constant":
                    value = np.broadcast_to(op.data.astype(float), (*z.shape[:-1], op.size))
                case "dense":
                    value = args[0] @ op.data + args[1]
                case "gather":
                    value = args[0][..., op.data]
                case "concat":
                    value = np.concatenate(args, axis=-1)
                case _:
                    value = ELEMENTWISE[op.kind](*args)
            values.append(value)
        return values

    def __call__(self, z: Array) -> Array:
        """Return the command (..., nu) at z (..., nz), computed in float64."""
        z = np.asarray(z)
        if z.ndim == 2 and len(z) > _ROWS_AT_ONCE:
            return np.vstack([*map(self, np.array_split(z, -(-len(z) // _ROWS_AT_ONCE)))])
        return self.values(z)[self.output]

    def symbolic(self, z: ca.SX) -> ca.SX:
        """Return the command as an expression in the CasADi column z."""
        values = [z]
        for op in self.operations[1:]:
            args = [values[i] for i in op.args]
            match op.kind:
                case "constant":
                    value = ca.SX(op.data.astype(float))
                case "dense":
                    value = op.data.T.astype(float) @ args[0] + args[1]
                case "gather":
                    value = ca.vertcat(*(args[0][i] for i in op.data.tolist()))
                case "concat":
                    value = ca.vertcat(*args)
                case _:
                    value = _SYMBOLIC[op.kind](*args)
            values.append(value)
        return values[self.output]
