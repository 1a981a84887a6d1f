"""Translating a kernel's statements."""

import ast
import math
from collections import ChainMap, Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from vdp_control.native import intrinsics
from vdp_control.native.expressions import Expressions, known
from vdp_control.native.values import DOUBLE, FLOAT, INT, KernelError, Value, ctype_of

if TYPE_CHECKING:
    from vdp_control.native.unit import Unit


class Body(Expressions):
    """The body of one function, for one set of argument types."""

    def __init__(
        self, unit: "Unit", tree: ast.FunctionDef, args: dict[str, Any], outer: Mapping[str, Any]
    ) -> None:
        self.locals = dict(args)
        super().__init__(unit, ChainMap(self.locals, dict(outer)))
        stored = [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and _is_store(n)]
        self.assignments = Counter([*args, *stored])
        self.declarations: list[str] = []
        self.lines: list[str] = []
        self.depth = 1
        self.returns = "void"
        for name, value in args.items():
            if known(value) and self.assignments[name] > 1:
                self.locals[name] = self._variable(name, unit.lower(value))
        self._block(tree.body)

    def _emit(self, line: str) -> None:
        self.lines.append("    " * self.depth + line)

    def _block(self, statements: list[ast.stmt]) -> bool:
        """Translate statements, and tell whether they always return."""
        for statement in statements:
            try:
                if self.visit(statement):
                    return True
            except KernelError as error:
                error.add_note(f"in: {ast.unparse(statement).splitlines()[0]}")
                raise
        return False

    def _nested(self, head: str, statements: list[ast.stmt], first: str = "") -> None:
        self._emit(f"{head} {{{first}")
        self.depth += 1
        self._block(statements)
        self.depth -= 1
        self._emit("}")

    def _variable(self, name: str, value: Value, *, assign: bool = True) -> Value:
        """Declare a new C variable."""
        variable = value.named(f"{name if name.isascii() else 'v'}_{len(self.declarations)}")
        self.declarations += [f"    {part} = 0;" for part in variable.parameter.split(", ")]
        if assign:
            self._set(variable, value)
        return variable

    def _set(self, variable: Value, value: Value) -> None:
        if value.length:
            self._emit(f"{variable.length} = {value.length};")
        self._emit(f"{variable.code} = {value.address};")

    def allocate(self, like: Any, *, clear: bool) -> Value:
        array = Value(f"local_{len(self.declarations)}", ctype_of(like.dtype), like.shape)
        self.declarations.append(f"    {array.ctype} {array.code}[{max(like.size, 1)}];")
        if clear:
            self._store(array, 0)
        return array

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple):
            if not known(value):
                value = [value.row(self.unit.lower(i)) for i in range(value.shape[0])]
            held = [item if known(item) else self._variable("item", item) for item in value]
            for part, item in zip(target.elts, held, strict=True):
                self._assign(part, item)
        elif isinstance(target, ast.Subscript):
            self._store(self.visit(target), value)
        elif not isinstance(target, ast.Name):
            raise KernelError("attributes are constants: keep what changes in an array")
        elif self.assignments[target.id] == 1:
            self.locals[target.id] = value if known(value) else self._variable(target.id, value)
        elif target.id not in self.locals:
            self.locals[target.id] = self._variable(target.id, self.unit.lower(value))
        else:
            variable, new = self.locals[target.id], self.unit.lower(value)
            truncates = variable.ctype not in (FLOAT, DOUBLE) and new.ctype in (FLOAT, DOUBLE)
            if truncates or variable.shape != new.shape:
                raise KernelError(f"{target.id} changes its type or shape")
            self._set(variable, new)

    def _store(self, target: Value, source: Any) -> None:
        value = self.unit.lower(source)
        if value.shape not in ((), target.shape):
            raise KernelError(f"cannot store shape {value.shape} in shape {target.shape}")
        if not target.shape:
            self._emit(f"{target.code} = {value.code};")
        elif math.prod(target.shape):
            routine = intrinsics.copy if value.shape else intrinsics.fill
            self._emit(f"{self.unit.call(routine, target, value).code};")

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        if len(node.targets) > 1 and not known(value):
            value = self._variable("item", value)
        for target in node.targets:
            self._assign(target, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._assign(node.target, self.visit(node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        value = self.operate(node.op, self.visit(node.target), self.visit(node.value))
        self._assign(node.target, value)

    def visit_Expr(self, node: ast.Expr) -> None:
        if not known(value := self.visit(node.value)):
            self._emit(f"{value.code};")

    def visit_If(self, node: ast.If) -> bool:
        test = self.visit(node.test)
        if known(test):
            return self._block(node.body if test else node.orelse)
        self._nested(f"if ({test.code})", node.body)
        if node.orelse:
            self._nested("else", node.orelse)
        return False

    def visit_While(self, node: ast.While) -> None:
        if node.orelse:
            raise KernelError("a loop cannot have an else")
        self._nested(f"while ({self.value(node.test).code})", node.body)

    def visit_For(self, node: ast.For) -> None:
        match node:
            case ast.For(orelse=[_, *_]):
                raise KernelError("a loop cannot have an else")
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), args)):
                self._count(name, [self.visit(arg) for arg in args], node.body)
            case _:  # a sequence of objects known now, such as layers: unroll the loop
                if any(map(_leaves_loop, node.body)):
                    raise KernelError("an unrolled loop cannot be left early")
                for item in self.visit(node.iter):
                    self._assign(node.target, item)
                    self._block(node.body)

    def _count(self, name: str, bounds: list[Any], body: list[ast.stmt]) -> None:
        bounds = [0, *bounds] if len(bounds) == 1 else bounds
        start, stop, step = bounds if len(bounds) == 3 else (bounds[0], bounds[1], 1)
        if not known(step):
            raise KernelError("the step of a range must be a constant")
        if known(start, stop) and not range(start, stop, step):
            return
        first = self.unit.lower(start).code
        last = (self.unit.lower(stop) if known(stop) else self._variable("stop", stop)).code
        if known(self.locals.get(name)) or self.locals[name].ctype != INT:
            self.locals[name] = self._variable(name, Value("0", INT), assign=False)
        n = f"n{self.depth}"  # the counter is hidden, so that the variable behaves as Python's
        head = f"for ({INT} {n} = {first}; {n} {'<' if step > 0 else '>'} {last}; {n} += {step})"
        self._nested(head, body, f" {self.locals[name].code} = {n};")

    def visit_Return(self, node: ast.Return) -> bool:
        if node.value is None:
            self._emit("return;")
            return True
        value = self.value(node.value)
        if value.shape:
            raise KernelError("a kernel returns a scalar: pass it an array to fill")
        self.returns = max(self.returns, value.ctype, key=_RETURN_ORDER.index)
        self._emit(f"return {value.code};")
        return True

    def visit_Break(self, node: ast.Break) -> None:
        self._emit("break;")

    def visit_Continue(self, node: ast.Continue) -> None:
        self._emit("continue;")

    def visit_Pass(self, node: ast.Pass) -> None:
        pass


_RETURN_ORDER = ["void", "bool", "uint8_t", INT, FLOAT, DOUBLE]


def _is_store(name: ast.Name) -> bool:
    return isinstance(name.ctx, ast.Store)


def _leaves_loop(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return any(map(_leaves_loop, statement.body + statement.orelse))
    return isinstance(statement, ast.Break | ast.Continue)
