"""Arithmetic that writes itself into an ONNX graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial, partialmethod
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from vdp_control.network.translation import INPUT, OUTPUT
from vdp_control.reading.formulas import FUNCTIONS, Functions


@dataclass(frozen=True)
class Tensor:
    """A value [batch, columns] in a graph under construction. Arithmetic on it appends nodes."""

    graph: onnx.GraphProto
    name: str
    dtype: type = np.float32
    made: dict[object, str] = field(default_factory=dict)
    """The graph's nodes and constants by their content, so that none is made twice."""

    @classmethod
    def input(cls, size: int, dtype: type) -> Tensor:
        """Begin a graph, and return its input."""
        graph = onnx.GraphProto(name="policy")
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        graph.input.append(helper.make_tensor_value_info(INPUT, kind, ["batch", size]))
        return cls(graph, INPUT, dtype)

    def as_output(self, size: int) -> onnx.GraphProto:
        """End the graph with this tensor, and return it without what that does not need."""
        graph, needed = self.graph, {self.named(OUTPUT).name}
        graph.output.append(
            helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["batch", size])
        )
        for i in reversed(range(len(graph.node))):
            if graph.node[i].output[0] in needed:
                needed.update(graph.node[i].input)
            else:
                del graph.node[i]
        for i in reversed(range(len(graph.initializer))):
            if graph.initializer[i].name not in needed:
                del graph.initializer[i]
        return graph

    def named(self, name: str) -> Tensor:
        """Return the same value under a name by which it can be found."""
        self.graph.node.append(helper.make_node("Identity", [self.name], [name]))
        return replace(self, name=name)

    def constant(self, value: ArrayLike, name: str = "", dtype: type | None = None) -> Tensor:
        """Add a constant to the graph, by default of this tensor's type."""
        dtype = dtype or self.dtype
        array: Any = np.asarray(value, dtype)
        if (key := (name, dtype, array.shape, array.tobytes())) not in self.made:
            self.made[key] = name or f"constant_{len(self.graph.initializer)}"
            self.graph.initializer.append(numpy_helper.from_array(array, self.made[key]))
        return replace(self, name=self.made[key], dtype=dtype)

    def lift(self, value: Any) -> Tensor:
        return value if isinstance(value, Tensor) else self.constant(value)

    def apply(self, operator: str, *others: Any, **attributes: Any) -> Tensor:
        inputs = [self.name, *(self.lift(other).name for other in others)]
        if (key := (operator, *inputs)) not in self.made:
            self.made[key] = f"{operator.lower()}_{len(self.graph.node)}"
            self.graph.node.append(
                helper.make_node(operator, inputs, [self.made[key]], **attributes)
            )
        return replace(self, name=self.made[key])

    def reflected(self, operator: str, other: Any) -> Tensor:
        return self.lift(other).apply(operator, self)

    def single(self) -> Tensor:
        """Return the value in float32."""
        if self.dtype is np.float32:
            return self
        return replace(self.apply("Cast", to=TensorProto.FLOAT), dtype=np.float32)

    def columns(self, indices: ArrayLike) -> Tensor:
        return self.apply("Gather", self.constant(indices, dtype=np.int64), axis=1)

    def smaller(self, other: Tensor) -> Tensor:
        return self.apply("Min", other)

    def larger(self, other: Tensor) -> Tensor:
        return self.apply("Max", other)

    @property
    def functions(self) -> Functions:
        """The functions of a problem file's formulas, on this graph's tensors."""
        return {name: partial(self._call, name) for name in FUNCTIONS}

    def _call(self, name: str, *args: Any) -> Tensor:
        a, *others = map(self.lift, args)
        if name != "atan2":
            return a.apply(name.capitalize(), *others)
        side = (a.apply("Sign") + 0.5).apply("Sign")  # ONNX has no atan2
        angle: Tensor = side * (math.pi / 2 - (others[0] / a.apply("Abs")).apply("Atan"))
        return angle

    __array_ufunc__ = None  # so that a numpy scalar on the left defers to the methods below
    __add__ = __radd__ = partialmethod(apply, "Add")
    __mul__ = __rmul__ = partialmethod(apply, "Mul")
    __sub__, __rsub__ = partialmethod(apply, "Sub"), partialmethod(reflected, "Sub")
    __truediv__, __rtruediv__ = partialmethod(apply, "Div"), partialmethod(reflected, "Div")
    __pow__, __rpow__ = partialmethod(apply, "Pow"), partialmethod(reflected, "Pow")
    __neg__ = partialmethod(apply, "Neg")


def joined(parts: Sequence[Tensor]) -> Tensor:
    """Return the tensors side by side."""
    return parts[0].apply("Concat", *parts[1:], axis=1) if parts[1:] else parts[0]


def row_of(entries: Sequence[Tensor | float], filler: Tensor) -> Tensor:
    """Return single columns and numbers side by side. `filler` is any finite single column."""
    varies = [isinstance(entry, Tensor) for entry in entries]
    row = joined([entry if isinstance(entry, Tensor) else filler for entry in entries])
    if all(varies):
        return row
    # A constant has no batch axis to be joined along: its column is masked, then added to.
    fixed = [0.0 if isinstance(entry, Tensor) else entry for entry in entries]
    return row.apply("Mul", varies).apply("Add", fixed)
