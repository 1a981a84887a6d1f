"""The one translation of an ONNX graph. What it cannot honour exactly, it refuses."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from vdp_control.arrays import Array
from vdp_control.errors import InputError, unknown_name
from vdp_control.network.operations import ELEMENTWISE, Graph, Operation

INPUT, OUTPUT = "input", "command"
FEATURES = "features"
"""The name of the tensor that holds the network's own inputs, if they are not z itself."""
MAX_OPERATIONS = 2_000
MAX_VALUES = 2**18  # the lengths of all vectors, summed
MAX_PRODUCTS = 2**25  # multiplications in dense layers, for one command

_STRUCTURAL = ("Gemm", "MatMul", "Gather", "Slice", "Concat", "Clip", "Constant", "Identity")
_OPERATORS = (*_STRUCTURAL, "Cast", *map(str.capitalize, ELEMENTWISE))
_NO_DATA = np.empty(0)
_FLOATS = TensorProto.FLOAT, TensorProto.DOUBLE


@dataclass(frozen=True)
class _Vector:
    """An ONNX tensor that holds one vector a sample."""

    index: int  # of the operation that makes it
    size: int
    rank: int = 2
    batched: bool = False  # False when it does not depend on the input


def translate(graph: onnx.GraphProto, nz: int, nu: int) -> Graph:
    """Translate a graph from `input` [batch, nz] to `command` [batch, nu].

    The graph must have passed `check_contained` and ONNX's own checker.
    """
    for ports, name, size in ((graph.input, INPUT, nz), (graph.output, OUTPUT, nu)):
        tensor = ports[0].type.tensor_type if [port.name for port in ports] == [name] else None
        if (
            tensor is None
            or tensor.elem_type not in (_FLOATS if name == INPUT else _FLOATS[:1])
            or [dim.dim_value for dim in tensor.shape.dim] != [0, size]
        ):
            raise InputError(f"its problem needs one float32 `{name}` of shape [batch, {size}]")
    double = graph.input[0].type.tensor_type.elem_type == TensorProto.DOUBLE
    translator = _Translator(graph, nz, double)
    for node in graph.node:
        try:
            translator.visit(node)
        except InputError as error:
            raise InputError(f"{node.op_type} node {node.output[0]!r}: {error}") from None
    command = translator.vector(OUTPUT)
    _require(command.batched and command.size == nu, f"`{OUTPUT}` is not [batch, {nu}]")
    features = translator.vectors.get(FEATURES, translator.vectors[INPUT]).index
    dtype = np.float64 if double else np.float32
    return Graph(tuple(translator.operations), command.index, features, dtype)


def check_contained(graph: onnx.GraphProto) -> None:
    """Refuse a graph that names another file, or holds anything but plain operators."""
    few = max(len(graph.node), len(graph.initializer)) <= MAX_OPERATIONS
    few = few and sum(len(node.input) for node in graph.node) <= 3 * MAX_OPERATIONS
    _require(few, f"it has over {MAX_OPERATIONS} operations")
    _require(not graph.sparse_initializer, "it has sparse weights")
    tensors = list(graph.initializer)
    for node in graph.node:
        if node.domain or node.op_type not in _OPERATORS:
            name = f"{node.domain}.{node.op_type}" if node.domain else str(node.op_type)
            raise InputError(unknown_name("operator", name, _OPERATORS))
        for attribute in node.attribute:
            fields = {field.name for field, _ in attribute.ListFields()}
            plain = fields <= {"name", "type", "doc_string", "f", "i", "t"}
            _require(plain, f"attribute {attribute.name!r} is neither a number nor a tensor")
            tensors.append(attribute.t)
    for tensor in tensors:
        external = tensor.data_location != TensorProto.DEFAULT or tensor.external_data
        _require(not external, f"tensor {tensor.name!r} is stored in another file")


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise InputError(complaint)


class _Translator:
    def __init__(self, graph: onnx.GraphProto, nz: int, double: bool) -> None:
        self.operations = [Operation("input", (), nz, _NO_DATA)]
        self.vectors = {INPUT: _Vector(0, nz, batched=True)}
        self.constants = {tensor.name: _array(tensor, double) for tensor in graph.initializer}
        self.double = double
        self.values = self.products = 0
        _require(INPUT not in self.constants, f"`{INPUT}` is also a constant")

    def visit(self, node: onnx.NodeProto) -> None:
        options = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        names, result = list(node.input), node.output[0]
        match node.op_type:
            case "Constant":
                _require(list(options) == ["value"], "it needs a tensor `value`")
                self.constants[result] = _array(options["value"], self.double)
            case "Identity" if names[0] in self.constants:
                self.constants[result] = self.constants[names[0]]
            case _:
                self.vectors[result] = self.compute(node.op_type, names, options)

    def compute(self, operator: str, names: list[str], options: dict[str, Any]) -> _Vector:
        a = self.vector(names[0])
        match operator:
            case "Identity":
                return a
            case "Cast":
                _require(options["to"] == TensorProto.FLOAT, "it must be to float32")
                return a
            case "Gemm" | "MatMul":
                return self.dense(a, names[1:], options)
            case "Gather":
                return self.gather(a, options.get("axis", 0), self.integers(names[1]))
            case "Slice":
                return self.slice(a, names[1:])
            case "Concat":
                parts = [self.vector(name) for name in names]
                alike = all((part.rank, part.batched) == (2, a.batched) for part in parts)
                _require(alike and options["axis"] in (1, -1), "it must join columns")
                return self.emit("concat", parts, sum(part.size for part in parts))
            case "Clip":
                for kind, name in zip(("max", "min"), names[1:], strict=False):
                    if name:
                        _require(self.vector(name).rank == 0, "its bounds must be scalars")
                        a = self.elementwise(kind, a, self.vector(name))
                return a
            case "Min" | "Max":
                rest = map(self.vector, names[1:])
                return reduce(lambda a, b: self.elementwise(operator.lower(), a, b), rest, a)
        return self.elementwise(operator.lower(), *map(self.vector, names))

    def dense(self, a: _Vector, names: list[str], options: dict[str, Any]) -> _Vector:
        plain = options.get("alpha", 1) == options.get("beta", 1) == 1 and not options.get("transA")
        _require(plain, "alpha, beta and transA must keep their defaults")
        weights = self.constant(names[0], np.float32)
        weights = weights.T if options.get("transB") else weights
        fits = a.rank == weights.ndim == 2 and len(weights) == a.size
        _require(fits, f"weights of shape {weights.shape} do not fit [batch, {a.size}]")
        size = weights.shape[1]
        biased = names[1:] and names[1]
        bias = self.vector(names[1]) if biased else self.literal(np.zeros(1, np.float32))
        _require(a.batched or not bias.batched, "its bias has more rows than its product")
        self.products += weights.size
        _require(self.products <= MAX_PRODUCTS, f"over {MAX_PRODUCTS:,} multiplications a command")
        return self.emit("dense", [a, self.broadcast(bias, size)], size, weights)

    def gather(self, a: _Vector, axis: int, columns: Array) -> _Vector:
        _require(a.rank == 2 and axis in (1, -1), "it must pick columns")
        inside = (columns >= -a.size) & (columns < a.size)
        _require(inside.all(), f"an index lies outside the {a.size} columns")
        return self.emit("gather", [a], len(columns), columns % a.size)

    def slice(self, a: _Vector, names: list[str]) -> _Vector:
        bounds = [self.integers(name) for name in names if name]
        explicit = len(bounds) == len(names) >= 3 and all(len(bound) == 1 for bound in bounds)
        _require(explicit, "it must name one axis")
        start, end, axis, step, *_ = [*(int(bound[0]) for bound in bounds), 1]
        _require(step > 0, "its step must be positive")
        return self.gather(a, axis, np.arange(a.size)[start:end:step])

    def elementwise(self, kind: str, *args: _Vector) -> _Vector:
        size = max(a.size for a in args)
        return self.emit(kind, [self.broadcast(a, size) for a in args], size)

    def broadcast(self, a: _Vector, size: int) -> _Vector:
        _require(a.size in (1, size), f"{a.size} columns do not fit {size}")
        return a if a.size == size else self.emit("gather", [a], size, np.zeros(size, np.int64))

    def emit(self, kind: str, args: list[_Vector], size: int, data: Array = _NO_DATA) -> _Vector:
        self.values += size
        _require(size, "a tensor is empty")
        _require(self.values <= MAX_VALUES, f"over {MAX_VALUES:,} intermediate values")
        _require(len(self.operations) < MAX_OPERATIONS, f"over {MAX_OPERATIONS} operations")
        self.operations.append(Operation(kind, tuple(a.index for a in args), size, data))
        rank = max((a.rank for a in args), default=data.ndim)
        return _Vector(len(self.operations) - 1, size, rank, any(a.batched for a in args))

    def literal(self, array: Array) -> _Vector:
        _require(array.shape[:-1] in ((), (1,)), f"a constant of shape {array.shape} is not a row")
        made = self.emit("constant", [], array.size, array.ravel())
        return _Vector(made.index, made.size, array.ndim)

    def vector(self, name: str) -> _Vector:
        if name not in self.vectors:
            double = name in self.constants and self.constants[name].dtype == np.float64
            self.vectors[name] = self.literal(self.constant(name, float if double else np.float32))
        return self.vectors[name]

    def integers(self, name: str) -> Array:
        array = self.constant(name, np.int64)
        _require(array.ndim == 1, f"{name!r} must be a list of indices")
        return array

    def constant(self, name: str, dtype: type) -> Array:
        found = name in self.constants and self.constants[name].dtype == dtype
        _require(found, f"{name!r} must be a constant of type {dtype.__name__}")
        return self.constants[name]


def _array(tensor: TensorProto, double: bool) -> Array:
    """Read a constant. Only a graph whose input is `double` may have one of that type."""
    known = tensor.data_type in (TensorProto.INT64, *_FLOATS[: 1 + double])
    _require(known, f"tensor {tensor.name!r} is neither float32 nor int64")
    array = numpy_helper.to_array(tensor)
    _require(np.isfinite(array).all(), f"tensor {tensor.name!r} is not finite")
    array.flags.writeable = False
    return array
