"""Translating a kernel's statements."""

import ast
from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from vdp_control.native import arithmetic, indexing
from vdp_control.native.expressions import Expressions
from vdp_control.native.frame import Frame, first_line
from vdp_control.native.promotion import merge
from vdp_control.native.values import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT,
    KernelError,
    Value,
    constant,
    known,
    literal,
    replace,
)


class Body(Expressions):
    """The body of one function, for one set of argument types.

    The visitor of a statement returns True if the statement after it cannot be reached.
    """

    def __init__(
        self, frame: Frame, tree: ast.FunctionDef, args: dict[str, Any], outer: Mapping[str, Any]
    ) -> None:
        self.assignments = Counter([*args, *_stored_names(tree)])
        super().__init__(frame, outer, set(self.assignments))
        self.lines: list[str] = []
        self.depth = 1
        self.can_stop = False
        """Whether the function returns early when a check fails, in it or in what it calls."""
        self._returned: list[Value | None] = []
        self._loops: list[list[tuple[type[ast.stmt], set[str]]]] = []
        """For each loop around here, its breaks and continues, and what is assigned at each."""
        self._renewed: set[str] = set()
        """The local arrays that Python makes anew in each pass of a loop, and C only once."""
        for name, value in args.items():
            if self.assignments[name] > 1:
                self._bind(name, value)
            else:
                self.locals[name] = value
        self.assigned |= set(args)
        self._flush()
        if not self._block(tree.body):
            self._returned.append(None)
        values = [value for value in self._returned if value is not None]
        if values and None in self._returned:
            raise KernelError("a kernel returns a value on every path, or on none")
        self.result = merge(values) if values else Value("", "void")
        """The type of what the function returns."""
        if self.can_stop:
            self.lines.append(f"stop:\n    return{' 0' * bool(values)};")

    def _flush(self) -> None:
        for effect in self.frame.effects:
            self.lines.append(f"{'    ' * self.depth}{effect};")
            self._stop_if_failed(effect)
        self.frame.effects.clear()

    def _stop_if_failed(self, code: str) -> None:
        if self.unit.returns_on_failure(code):
            self.lines.append(f"{'    ' * self.depth}if (!LIKELY(!m->failed)) goto stop;")
            self.can_stop = True

    def _emit(self, line: str) -> None:
        self._flush()
        self.lines.append("    " * self.depth + line)

    def _block(self, statements: list[ast.stmt]) -> bool:
        for statement in statements:
            self.volatile = any(map(self.may_write, _functions_called(statement)))
            self.frame.statement = statement
            try:
                leaves = self.visit(statement)
            except KernelError as error:
                error.add_note(f"in: {first_line(statement)}")
                raise
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                # Python raised it, as constants were evaluated
                raise KernelError(f"{error}, in: {first_line(statement)}") from error
            self._flush()
            if leaves:
                return True
        return False

    def _nested(self, head: str, statements: list[ast.stmt], first: str = "") -> list[set[str]]:
        """Translate a block that may not run. Return what is assigned at its end, if it has one."""
        before = set(self.assigned)
        self._emit(f"{head} {{{first}")
        self.depth += 1
        leaves = self._block(statements)
        self.depth -= 1
        self._emit("}")
        after, self.assigned = self.assigned, before
        return [] if leaves else [after]

    def _join(self, paths: list[set[str]]) -> bool:
        """Go on where these paths meet, and tell whether there are none."""
        if paths:
            self.assigned = set.intersection(*paths)
        return not paths

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple):
            for part, item in zip(target.elts, self._unpack(value), strict=True):
                self._assign(part, item)
        elif isinstance(target, ast.Subscript):
            place = self.place(self.visit(target.value), target.slice)
            indexing.store(self.frame, place, self.unit.lower(value))
        elif isinstance(target, ast.Name):
            self._bind(target.id, value)
        else:
            raise KernelError("only names and arrays' elements can be assigned")

    def _unpack(self, items: Any) -> list[Any]:
        if isinstance(items, tuple | list) or constant(items):
            return list(items)
        array = self.unit.lower(items)
        if array.length or not array.shape:
            raise KernelError("only an array of known length can be unpacked")
        rows = (indexing.row(self.frame, array, literal(i)) for i in range(array.shape[0]))
        return [self.frame.snapshot(self.read(row), "item") for row in rows]

    def _bind(self, name: str, value: Any) -> None:
        self.assigned.add(name)
        if self.assignments[name] == 1:
            self.locals[name] = value if known(value) else self.frame.snapshot(value, name)
            return
        new = self.unit.lower(value)
        if new.storage in self._renewed:
            raise KernelError(f"{name} is assigned twice, so cannot hold an array made in a loop")
        variable = self._variable(name, new)
        if new.shape or variable.shape:
            fits = (variable.ctype, variable.shape) == (new.ctype, new.shape)
            fits = fits and (new.writable or not variable.writable)
        else:
            widens = variable.ctype in (FLOAT, DOUBLE) and new.ctype != BOOL
            fits = widens and merge([variable, new]).ctype == variable.ctype
            fits = fits or new.ctype == variable.ctype
        if not fits:
            raise KernelError(f"{name} changes its type or shape")
        if variable.shape and variable.writable:  # a store through it could be in any of its arrays
            self.unit.note_store(new)
        self.frame.assign(variable, new)

    def _variable(self, name: str, like: Value) -> Value:
        """Return the variable of a name that is assigned in several places, or by a loop."""
        if name not in self.locals:
            weak = False if like.ctype == FLOAT or like.shape else None
            self.locals[name] = self.frame.declare(name, replace(like.general(), weak=weak))
        variable: Value = self.locals[name]
        return variable

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        if len(node.targets) > 1 and not known(value):
            value = self.frame.snapshot(value)
        for target in node.targets:
            self._assign(target, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._assign(node.target, self.visit(node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Subscript):
            place = self.place(self.visit(node.target.value), node.target.slice)
            value = self.operate(node.op, self.read(place), self.visit(node.value))
            indexing.store(self.frame, place, value)
        elif isinstance(old := self.visit(node.target), np.ndarray):
            raise KernelError("arithmetic takes scalars: loop over the array")
        else:
            self._assign(node.target, self.operate(node.op, old, self.visit(node.value)))

    def visit_Expr(self, node: ast.Expr) -> None:
        if not known(value := self.visit(node.value)):
            self._emit(f"(void){value.code};")

    def visit_If(self, node: ast.If) -> bool:
        test = self.condition(node.test)
        if known(test):
            return self._block(node.body if test else node.orelse)
        paths = self._nested(f"if ({test.code})", node.body)
        paths += self._nested("else", node.orelse) if node.orelse else [self.assigned]
        return self._join(paths)

    def visit_While(self, node: ast.While) -> bool:
        if node.orelse:
            raise KernelError("a loop cannot have an else")
        effects, test = self.frame.apart(lambda: self.condition(node.test))
        self._loops.append([])
        code = self.unit.sequence(effects, self.unit.lower(test).code)
        self._nested(f"while ({code})", node.body)
        self._stop_if_failed(code)
        breaks = [assigned for kind, assigned in self._loops.pop() if kind is ast.Break]
        return self._join(breaks) if test is True else False

    def visit_For(self, node: ast.For) -> bool:
        match node:
            case ast.For(orelse=[_, *_]):
                raise KernelError("a loop cannot have an else")
            case ast.For(ast.Name(name), ast.Call(f, args, [])) if self.visit(f) is range:
                return self._count(name, [self.visit(arg) for arg in args], node)
        if any(map(_leaves_loop, node.body)):
            raise KernelError("an unrolled loop cannot be left early")
        fresh = {name for name in _stored_names(node) if self.assignments[name] == 1}
        for item in self.unrollable(self.visit(node.iter)):  # objects known now, such as layers
            self.assigned -= fresh  # each pass has its own variables for these
            self._assign(node.target, item)
            if self._block(node.body):
                return True
        return False

    def _count(self, name: str, bounds: list[Any], loop: ast.For) -> bool:
        bounds = [0, *bounds] if len(bounds) == 1 else bounds
        start, stop, step = [*bounds, 1] if len(bounds) == 2 else bounds
        first, last, stride = (self.unit.lower(bound) for bound in (start, stop, step))
        if any(bound.ctype != INT or bound.shape for bound in (first, last, stride)):
            raise KernelError("a range takes integers")
        if not known(step) or not step:
            raise KernelError("the step of a range must be a constant, and not zero")
        if known(start, stop) and not range(start, stop, step):
            return False
        last = last if known(stop) else self.frame.snapshot(last, "stop")
        sign = 1 if step > 0 else -1
        arithmetic.binary(self.frame, "+", last, literal(step - sign))  # the counter must fit too
        variable = self._variable(name, literal(0))
        if variable.ctype != INT or variable.shape:
            raise KernelError(f"{name} changes its type or shape")
        low, high = (first.low, last.high - 1) if step > 0 else (last.low + 1, first.high)
        if known(start, stop):
            low, high = sorted([range(start, stop, step)[0], range(start, stop, step)[-1]])
        if _stored_names(loop).count(name) == 1 and low <= high:
            self.locals[name] = replace(variable, weak=True, low=low, high=high)

        n = f"n{self.depth}"  # the counter is hidden, so that the variable behaves as Python's
        test = f"{n} {'<' if step > 0 else '>'} {last.code}"
        head = f"for ({INT} {n} = {first.code}; {test}; {n} += {stride.code})"
        before = set(self.assigned)
        self.assigned.add(name)
        self._loops.append([])
        paths = self._nested(head, loop.body, f" {variable.code} = {n};")
        paths += [assigned for _, assigned in self._loops.pop()]
        self.locals[name] = variable
        return self._join(paths if known(start, stop) else [before])

    def visit_Call(self, node: ast.Call) -> Any:
        result = super().visit_Call(node)
        if self._loops and isinstance(result, Value) and result.shape:
            self._renewed.add(result.storage)
        return result

    def visit_Return(self, node: ast.Return) -> bool:
        value = self.visit(node.value) if node.value else None
        if value is None:
            self._emit("return;")
        elif (value := self.unit.lower(value)).shape:
            raise KernelError("a kernel returns a scalar: pass it an array to fill")
        else:
            self._emit(f"return {value.code};")
        self._returned.append(value)
        return True

    def visit_Break(self, node: ast.Break | ast.Continue) -> bool:
        self._loops[-1].append((type(node), set(self.assigned)))
        self._emit(f"{ast.unparse(node)};")
        return True

    visit_Continue = visit_Break

    def visit_Pass(self, node: ast.Pass) -> None:
        pass


@cache
def _stored_names(statement: ast.stmt) -> list[str]:
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


@cache
def _functions_called(statement: ast.stmt) -> list[ast.expr]:
    """Return what a statement's own expressions call, leaving out the statements inside it."""
    parts = (part for part in ast.iter_child_nodes(statement) if isinstance(part, ast.expr))
    return [node.func for part in parts for node in ast.walk(part) if isinstance(node, ast.Call)]


def _leaves_loop(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return any(map(_leaves_loop, statement.body + statement.orelse))
    return isinstance(statement, ast.Break | ast.Continue)
