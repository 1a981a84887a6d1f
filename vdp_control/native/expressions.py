"""Translating a kernel's expressions.

An expression becomes either a `Value`, computed in C, or a plain Python object, known now. The
second kind is how sizes, settings and whole branches disappear from the compiled code.
"""

import ast
import math
from collections.abc import MutableMapping
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from vdp_control.native import intrinsics
from vdp_control.native.intrinsics import CASTS, LIBM, OPERATORS, PREDICATES
from vdp_control.native.values import FLOAT, INT, KernelError, Value, unify

if TYPE_CHECKING:
    from vdp_control.native.unit import Unit


def known(*items: Any) -> bool:
    """Tell whether everything is known at translation time."""
    return not any(isinstance(item, Value) for item in items)


class Expressions(ast.NodeVisitor):
    """Visits an expression, and returns a `Value` or a Python object."""

    def __init__(self, unit: "Unit", scope: MutableMapping[str, Any]) -> None:
        self.unit = unit
        self.scope = scope

    def value(self, node: ast.expr) -> Value:
        """Translate an expression that must exist in C."""
        return self.unit.lower(self.visit(node))

    def generic_visit(self, node: ast.AST) -> Any:
        raise KernelError(f"{type(node).__name__} is not allowed in a kernel")

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id not in self.scope:
            raise KernelError(f"{node.id} is used before it is assigned")
        return self.scope[node.id]

    def visit_Tuple(self, node: ast.Tuple) -> Any:
        return tuple(map(self.visit, node.elts))

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.visit(node.value)
        if not known(owner) and (node.attr != "shape" or not owner.shape):
            raise KernelError("an array's only attribute in a kernel is its shape")
        return getattr(owner, node.attr) if known(owner) else (self.length(owner), *owner.shape[1:])

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        owner = self.visit(node.value)
        indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if known(owner) and not isinstance(owner, np.ndarray):
            return owner[self.visit(node.slice)]
        if any(isinstance(index, ast.Slice) for index in indices[:-1]):
            raise KernelError("only the last index may be a slice")
        return reduce(self._index, indices, self.unit.lower(owner))

    def _index(self, array: Value, node: ast.expr) -> Value:
        length = self.length(array)
        if not isinstance(node, ast.Slice):
            index = self.visit(node)
            if known(index, length):
                index = index + length if index < 0 else index
            return array.row(self.unit.lower(index))
        if node.step:
            raise KernelError("a slice must be contiguous")
        first = self.visit(node.lower) if node.lower else 0
        last = self.visit(node.upper) if node.upper else length
        if known(first, last, length):
            span = range(length)[first:last]
            return array.rows(self.unit.lower(span.start), len(span))
        count = self.operate(ast.Sub(), last, first)
        match node.upper:  # a[i : i + n] has a known length wherever it starts
            case ast.BinOp(left, ast.Add(), right) if node.lower:
                count = self.visit(right) if ast.dump(left) == ast.dump(node.lower) else count
        return array.rows(self.unit.lower(first), count)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        symbol, function = OPERATORS[type(node.op)]
        operand = self.visit(node.operand)
        if known(operand):
            return function(operand)
        (operand,) = unify(operand)
        return Value(f"({symbol}{operand.code})", INT if symbol == "!" else operand.ctype)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return self.operate(node.op, self.visit(node.left), self.visit(node.right))

    def visit_Compare(self, node: ast.Compare) -> Any:
        terms = [self.visit(term) for term in [node.left, *node.comparators]]
        tests = list(map(self.operate, node.ops, terms, terms[1:]))
        return all(tests) if known(*tests) else self._join("&&", tests)

    def operate(self, op: ast.AST, left: Any, right: Any) -> Any:
        """Apply a binary operator with Python's meaning."""
        symbol, function = OPERATORS[type(op)]
        if isinstance(op, ast.Is | ast.IsNot):
            return function(left, right)
        if known(left, right) and not any(isinstance(x, np.ndarray) for x in (left, right)):
            return function(left, right)
        a, b = unify(self.unit.lower(left), self.unit.lower(right), real=symbol in ("/", "**"))
        if symbol == "**":
            return self._libm("pow", [a, b])
        if symbol in ("//", "%"):  # C rounds towards zero, Python down
            if a.ctype != INT:
                raise KernelError(f"{symbol} takes integers")
            rest = f"(({a.code} % {b.code} + {b.code}) % {b.code})"
            return Value(rest if symbol == "%" else f"(({a.code} - {rest}) / {b.code})", INT)
        return Value(f"({a.code} {symbol} {b.code})", INT if isinstance(op, ast.cmpop) else a.ctype)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        decisive = isinstance(node.op, ast.Or)
        terms: list[Any] = []
        for term in map(self.visit, node.values):
            if not known(term):
                terms.append(term)
            elif bool(term) == decisive:
                terms.append(decisive)
                break
        if known(*terms):
            return decisive if terms else not decisive
        return self._join("||" if decisive else "&&", terms)

    def _join(self, symbol: str, terms: list[Any]) -> Value:
        return Value(f"({f' {symbol} '.join(self.unit.lower(term).code for term in terms)})", INT)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        test = self.visit(node.test)
        if known(test):
            return self.visit(node.body if test else node.orelse)
        a, b = unify(self.value(node.body), self.value(node.orelse))
        return Value(f"({test.code} ? {a.code} : {b.code})", a.ctype)

    def visit_Call(self, node: ast.Call) -> Any:
        function, args = self.visit(node.func), [self.visit(arg) for arg in node.args]
        options = {keyword.arg or "": self.visit(keyword.value) for keyword in node.keywords}
        if function is intrinsics.compiled:
            return True
        if function is len:
            return self.length(args[0])
        if function in (np.zeros, np.empty):
            return self.allocate(function(*args, **options), clear=function is np.zeros)
        built_in = function in (min, max, range, zip, enumerate, reversed)
        built_in |= any(function in table for table in (CASTS, LIBM, PREDICATES))
        if not built_in:
            return self.unit.call(function, *args, **options)
        if known(*args):
            return function(*args, **options)
        values = unify(*map(self.unit.lower, args))
        if function in CASTS:
            return values[0].cast(CASTS[function])
        if function in PREDICATES:
            return Value(f"(!!{PREDICATES[function]}({values[0].code}))", INT)
        if function in (min, max):
            pick = intrinsics.smaller if function is min else intrinsics.larger
            return reduce(lambda a, b: self.unit.call(pick, a, b), values)
        if function is abs and values[0].ctype == INT:
            return self.unit.call(intrinsics.magnitude, *values)
        if function in (math.floor, math.ceil):
            return self._libm(LIBM[function], values).cast(INT)
        return self._libm(LIBM[function], values)

    def _libm(self, name: str, args: list[Value]) -> Value:
        args = unify(*args, real=True)
        suffix = "f" if args[0].ctype == FLOAT else ""
        return Value(f"{name}{suffix}({', '.join(arg.code for arg in args)})", args[0].ctype)

    def length(self, array: Any) -> Any:
        """Translate `len`."""
        if known(array):
            return len(array)
        if not array.shape:
            raise KernelError("a scalar has no length and no elements")
        return Value(array.length, INT) if array.length else array.shape[0]

    def allocate(self, like: Any, *, clear: bool) -> Value:
        """Reserve a local array."""
        raise NotImplementedError
