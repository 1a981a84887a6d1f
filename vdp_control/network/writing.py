"""Writing a Network as an ONNX graph, with its scaling and clipping inside."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, partialmethod
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from vdp_control.network.clipping import inner_limits
from vdp_control.network.network import Network
from vdp_control.network.translation import INPUT, OUTPUT
from vdp_control.problem.layout import Block
from vdp_control.problem.limits import clip_command
from vdp_control.problem.problem import Problem
from vdp_control.reading.formulas import FUNCTIONS, evaluate


def build_graph(problem: Problem, network: Network) -> onnx.GraphProto:
    """Return the graph from `input` [batch, nz] to `command` [batch, nu]."""
    graph = onnx.GraphProto(name="policy")
    for ports, name, size in ((graph.input, INPUT, problem.nz), (graph.output, OUTPUT, problem.nu)):
        ports.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size]))
    z = _Tensor(graph, INPUT)
    z_offset = z.constant(np.reshape(network.z_offset, (1, -1)), "z_offset")
    z_scale = z.constant(network.z_scale, "z_scale")
    u_scale = z.constant(network.u_scale, "u_scale")
    layers = [
        (z.constant(weights, f"weights_{i}"), z.constant(bias, f"bias_{i}"))
        for i, (weights, bias) in enumerate(zip(network.weights, network.biases, strict=True))
    ]

    def g(point: _Tensor) -> _Tensor:
        hidden: _Tensor = (point - z_offset) / z_scale
        for layer in layers[:-1]:
            hidden = hidden.apply("Gemm", *layer).apply(network.activation.capitalize())
        return hidden.apply("Gemm", *layers[-1])

    if network.rest is None:
        y = g(z) * u_scale + z.constant(network.u_offset, "u_offset")
    else:
        z_rest = _resting_point(problem, network.rest, z)
        y = (g(z) - g(z_rest)) * u_scale + z_rest.block(problem.layout.u_prev)
    _clip(problem, y, z)
    graph.node[-1].output[0] = OUTPUT
    return graph


def _clip(problem: Problem, y: _Tensor, z: _Tensor) -> _Tensor:
    bounds = inner_limits(problem, np.float32)
    low, high = (z.constant(*pair) for pair in zip(bounds, ("u_low", "u_high"), strict=True))
    rated = np.isfinite(problem.u_max_change)
    if not rated.any():
        return y.larger(low).smaller(high)
    # No constant may be infinite, so an input with no rate may move from 0 to either limit.
    u_prev = z.block(problem.layout.u_prev) * rated
    change = z.constant(np.where(rated, problem.u_max_change, np.abs(bounds).max(axis=0)))
    clipped: _Tensor = clip_command(y, u_prev, change, low, high, _Tensor.smaller, _Tensor.larger)
    return clipped


def _resting_point(problem: Problem, rest: Mapping[str, str], z: _Tensor) -> _Tensor:
    """Return z_rest = (x_rest(ref), ref, u_rest(ref)), one row if there is no reference."""
    block = problem.layout.ref
    ref = {name: z.columns([i]) for i, name in enumerate(block.names, block.span.start)}
    functions = {name: partial(_call, name, z) for name in FUNCTIONS}
    names = {**problem.parameters, **ref}
    x, u = (
        [evaluate(rest[name], names, functions) for name in group]
        for group in (problem.state_names, problem.input_names)
    )
    entries = [*x, *ref.values(), *u]
    varies = [isinstance(entry, _Tensor) for entry in entries]
    fixed = [[0.0 if isinstance(entry, _Tensor) else entry for entry in entries]]
    if not ref:
        return z.constant(fixed)
    # A constant has no batch axis to be joined along: its column is masked, then added to.
    filler = next(iter(ref.values()))
    first, *others = (entry if isinstance(entry, _Tensor) else filler for entry in entries)
    return first.apply("Concat", *others, axis=1).apply("Mul", varies).apply("Add", fixed)


def _call(name: str, z: _Tensor, *args: Any) -> _Tensor:
    """Apply a function of the expression language, in the graph of `z`."""
    a, *others = map(z.lift, args)
    if name != "atan2":
        return a.apply(name.capitalize(), *others)
    side = (a.apply("Sign") + 0.5).apply("Sign")  # ONNX has no atan2
    angle: _Tensor = side * (math.pi / 2 - (others[0] / a.apply("Abs")).apply("Atan"))
    return angle


@dataclass(frozen=True)
class _Tensor:
    """A value in a graph under construction. Arithmetic on it appends nodes."""

    graph: onnx.GraphProto
    name: str

    def constant(self, value: ArrayLike, name: str = "", dtype: type = np.float32) -> _Tensor:
        name = name or f"constant_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return _Tensor(self.graph, name)

    def lift(self, value: Any) -> _Tensor:
        return value if isinstance(value, _Tensor) else self.constant(value)

    def apply(self, operator: str, *others: Any, **attributes: Any) -> _Tensor:
        inputs = [self.name, *(self.lift(other).name for other in others)]
        name = f"{operator.lower()}_{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, inputs, [name], **attributes))
        return _Tensor(self.graph, name)

    def reflected(self, operator: str, other: Any) -> _Tensor:
        return self.lift(other).apply(operator, self)

    def columns(self, indices: ArrayLike) -> _Tensor:
        return self.apply("Gather", self.constant(indices, dtype=np.int64), axis=1)

    def block(self, block: Block) -> _Tensor:
        return self.columns(np.r_[block.span])

    def smaller(self, other: _Tensor) -> _Tensor:
        return self.apply("Min", other)

    def larger(self, other: _Tensor) -> _Tensor:
        return self.apply("Max", other)

    __array_ufunc__ = None  # so that a numpy scalar on the left defers to the methods below
    __add__ = __radd__ = partialmethod(apply, "Add")
    __mul__ = __rmul__ = partialmethod(apply, "Mul")
    __sub__, __rsub__ = partialmethod(apply, "Sub"), partialmethod(reflected, "Sub")
    __truediv__, __rtruediv__ = partialmethod(apply, "Div"), partialmethod(reflected, "Div")
    __pow__, __rpow__ = partialmethod(apply, "Pow"), partialmethod(reflected, "Pow")
    __neg__ = partialmethod(apply, "Neg")
