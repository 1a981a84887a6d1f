"""Translating a kernel's expressions.

An expression becomes either a `Value`, computed in C, or a plain Python object, known now. The
second kind is how sizes, settings and whole branches disappear from the compiled code.
"""

import ast
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from vdp_control.native import arithmetic, indexing, intrinsics
from vdp_control.native.frame import Frame
from vdp_control.native.intrinsics import CASTS, LIBM, OPERATORS, PREDICATES
from vdp_control.native.promotion import merge
from vdp_control.native.values import BOOL, KernelError, Value, constant, known, literal, replace

_NUMERIC = {id(function) for function in (min, max, *CASTS, *LIBM, *PREDICATES)}
_ITERATORS = {id(function) for function in (range, zip, enumerate, reversed)}
_READ_ONLY = {*_NUMERIC, *_ITERATORS, id(len)}


class Expressions(ast.NodeVisitor):
    """Visits an expression, and returns a `Value` or a Python object."""

    def __init__(self, frame: Frame, outer: Mapping[str, Any], local_names: set[str]) -> None:
        self.frame, self.unit = frame, frame.unit
        self.outer, self.local_names = outer, local_names
        self.locals: dict[str, Any] = {}
        self.assigned: set[str] = set()
        """The local names that have a value on every path to here."""
        self.volatile = False
        """Whether this statement calls a kernel, which may change the elements that it reads."""

    def value(self, node: ast.expr) -> Value:
        """Translate an expression that must exist in C."""
        return self.unit.lower(self.visit(node))

    def condition(self, node: ast.expr) -> Any:
        """Translate an expression of which only the truth matters, to a bool."""
        if isinstance(node, ast.BoolOp):
            return self._first_decisive(node.op, [partial(self.condition, x) for x in node.values])
        return self._truth(self.visit(node))

    def _truth(self, item: Any) -> Any:
        if isinstance(item, tuple | list) or constant(item):
            return bool(item)
        return self.unit.lower(item).cast(BOOL)

    def may_write(self, function: ast.expr) -> bool:
        """Tell whether a call of this may write to an array, as no built-in function does."""
        return id(self._global(function)) not in _READ_ONLY

    def _global(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute) and inspect.ismodule(module := self._global(node.value)):
            return getattr(module, node.attr, None)
        if isinstance(node, ast.Name) and node.id not in self.local_names:
            return self.outer.get(node.id)
        return None

    def generic_visit(self, node: ast.AST) -> Any:
        raise KernelError(f"{type(node).__name__} is not allowed in a kernel")

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id in self.assigned:
            return self.locals[node.id]
        if node.id in self.local_names or node.id not in self.outer:
            raise KernelError(f"{node.id} may be used before it is assigned")
        return self.outer[node.id]

    def visit_Tuple(self, node: ast.Tuple) -> Any:
        items = map(self.visit, node.elts)
        return tuple(item if known(item) else self.frame.snapshot(item) for item in items)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.visit(node.value)
        if known(owner):
            return getattr(owner, node.attr)
        if node.attr != "shape":
            raise KernelError("an array's only attribute in a kernel is its shape")
        rows = self._length(owner)
        return (rows if known(rows) else self.frame.snapshot(rows), *owner.shape[1:])

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        owner = self.visit(node.value)
        if known(owner) and not isinstance(owner, np.ndarray):
            if not constant(index := self.visit(node.slice)):
                raise KernelError(f"the index of a {type(owner).__name__} must be a constant")
            return owner[index]
        return self.read(self.place(owner, node.slice))

    def read(self, place: Value) -> Value:
        """Return an element as it is now, or a view of an array."""
        if place.shape:
            return place
        element = replace(place, writable=True, storage="")
        return self.frame.snapshot(element) if self.volatile else element

    def place(self, owner: Any, node: ast.expr) -> Value:
        """Find `owner[node]`, to read or to store."""
        array = self.unit.lower(owner)
        indices = node.elts if isinstance(node, ast.Tuple) else [node]
        for index in indices:
            if not isinstance(index, ast.Slice):
                array = indexing.row(self.frame, array, self.value(index))
            elif index.step or index is not indices[-1]:
                raise KernelError("a slice must be contiguous, and the last index")
            else:
                first = self.value(index.lower) if index.lower else literal(0)
                last = self.value(index.upper) if index.upper else indexing.length(array)
                array = indexing.rows(self.frame, array, first, last)
        return array

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            test = self.condition(node.operand)
            return not test if known(test) else Value(f"(!{test.code})", BOOL, weak=True)
        symbol, function = self._operator(node.op)
        operand = self.visit(node.operand)
        if constant(operand):
            return function(operand)
        if symbol == "-":
            return arithmetic.negate(self.frame, self.unit.lower(operand))
        return self.operate(ast.Mult(), operand, 1)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return self.operate(node.op, self.visit(node.left), self.visit(node.right))

    def visit_Compare(self, node: ast.Compare) -> Any:
        terms = [self.visit(node.left)]

        def link(op: ast.cmpop, right: ast.expr) -> Any:
            terms.append(self.visit(right))
            return self.operate(op, terms[-2], terms[-1])

        links = [partial(link, *pair) for pair in zip(node.ops, node.comparators, strict=True)]
        return self._first_decisive(ast.And(), links)

    def _operator(self, op: ast.AST) -> tuple[str, Callable[..., Any]]:
        return OPERATORS.get(type(op)) or self.generic_visit(op)

    def operate(self, op: ast.AST, left: Any, right: Any) -> Any:
        """Apply a binary operator with Python's meaning."""
        symbol, function = self._operator(op)
        if isinstance(op, ast.Is | ast.IsNot):
            if left is not None and right is not None:
                raise KernelError("`is` compares with None only")
            return function(left, right)
        if constant((left, right)):
            return function(left, right)
        return arithmetic.binary(self.frame, symbol, self.unit.lower(left), self.unit.lower(right))

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._first_decisive(node.op, [partial(self.visit, x) for x in node.values])

    def _first_decisive(self, op: ast.boolop, terms: Sequence[Callable[[], Any]]) -> Any:
        """Translate `and` or `or`: give the term that decides, and evaluate none after it."""
        first, is_or = terms[0](), isinstance(op, ast.Or)
        if len(terms) == 1:
            return first
        if known(truth := self._truth(first)):
            return first if truth == is_or else self._first_decisive(op, terms[1:])
        first = first if first.ctype == BOOL else self.frame.brief(first)
        effects, rest = self.frame.apart(lambda: self._first_decisive(op, terms[1:]))
        rest = self.unit.lower(rest)
        result = merge([first, rest])
        kept = first.cast(result.ctype).code
        other = self.unit.sequence(effects, rest.cast(result.ctype).code)
        if result.ctype == BOOL:
            code = f"({kept} {'||' if is_or else '&&'} {other})"
        else:
            code = f"({first.code} {'!=' if is_or else '=='} 0 ? {kept} : {other})"
        return self.frame.conditional(result, code, effects=bool(effects))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        test = self.condition(node.test)
        if known(test):
            return self.visit(node.body if test else node.orelse)
        branches = [self.frame.apart(partial(self.value, x)) for x in (node.body, node.orelse)]
        result = merge([value for _, value in branches])
        a, b = (self.unit.sequence(first, x.cast(result.ctype).code) for first, x in branches)
        effects = any(effects for effects, _ in branches)
        return self.frame.conditional(result, f"({test.code} ? {a} : {b})", effects=effects)

    def visit_Call(self, node: ast.Call) -> Any:
        function, args = self.visit(node.func), [self.visit(arg) for arg in node.args]
        options = {keyword.arg or "": self.visit(keyword.value) for keyword in node.keywords}
        given = (*args, *options.values())
        if function is intrinsics.compiled:
            return True
        if function is len:
            return self._length(*args, **options)
        if function is np.zeros or function is np.empty:
            if not constant(given):
                raise KernelError("the shape of a local array must be a constant")
            array = indexing.allocate(self.frame, function(*args, **options))
            if function is np.zeros:
                indexing.store(self.frame, array, literal(0))
            return array
        if id(function) in _ITERATORS:
            return tuple(function(*map(self.unrollable, args), **options))
        if id(function) in _NUMERIC:
            if constant(given):
                return function(*args, **options)
            if options:
                raise KernelError(f"{function.__name__} takes no keywords in a kernel")
            return arithmetic.apply(self.frame, function, [self.unit.lower(arg) for arg in args])
        call = self.unit.call(function, *args, **options)
        if call.ctype != "void":
            return self.frame.snapshot(call, "result")
        self.frame.effects.append(call.code)
        return None

    def unrollable(self, items: Any) -> Any:
        """Return something to iterate over now, unless its items are only known later."""
        if not (isinstance(items, tuple | list) or constant(items)):
            raise KernelError("loop over an array, or to a variable, with `for i in range(...)`")
        return items

    def _length(self, item: Any) -> Any:
        if known(item):
            return len(item)
        rows = indexing.length(item)
        return rows if item.length else rows.low
