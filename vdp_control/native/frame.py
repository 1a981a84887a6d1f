"""The variables of one C function, and the order in which its expressions take effect.

C leaves the order of most operands open. So a `Value` has no side effects: calls, checks and
assignments to temporaries are queued here instead, in Python's order, and run before it is used.
"""

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from vdp_control.native.values import Value, replace

if TYPE_CHECKING:
    from vdp_control.native.unit import Unit

T = TypeVar("T")


class Frame:
    """Declares variables and queues effects."""

    def __init__(self, unit: "Unit", name: str) -> None:
        self.unit = unit
        self.declarations: list[str] = []
        self.effects: list[str] = []
        self.name = name
        self.statement: ast.stmt = ast.Pass()
        """The Python being translated, for the messages of checks."""

    def declare(self, name: str, like: Value) -> Value:
        """Declare a new variable."""
        variable = like.named(f"{name if name.isascii() else 'v'}_{len(self.declarations)}")
        self.declarations += [f"{part} = 0;" for part in variable.parameter.split(", ")]
        return variable

    def assign(self, variable: Value, value: Value) -> None:
        """Queue an assignment. An array's variable points to the same elements."""
        self.effects.append(f"{variable.code} = {value.address}")
        if value.length:
            self.effects.append(f"{variable.length} = {value.length}")

    def snapshot(self, value: Value, name: str = "t") -> Value:
        """Evaluate now, into a new variable, so that later effects do not change the value."""
        variable = self.declare(name, value)
        self.assign(variable, value)
        return variable

    def brief(self, value: Value) -> Value:
        """Return the value in a form that is short enough to repeat."""
        return value if value.code.replace("_", "").isalnum() else self.snapshot(value)

    def require(self, condition: str, error: type[Exception], message: str) -> None:
        """Queue a check. If it fails, the program stops and raises the error."""
        where = f"in {self.name}: {first_line(self.statement)}"
        self.effects.append(self.unit.check(condition, error, f"{message}, {where}"))

    def apart(self, translate: Callable[[], T]) -> tuple[list[str], T]:
        """Translate something that may never run. Return its effects, unqueued, and its result."""
        queued, self.effects = self.effects, []
        result = translate()
        effects, self.effects = self.effects, queued
        return effects, result

    def conditional(self, like: Value, code: str, *, effects: bool) -> Value:
        """Return a value whose code runs only some of its operands, which may have `effects`."""
        value = replace(like, code=code)
        return self.snapshot(value) if effects else value


def first_line(statement: ast.stmt) -> str:
    """Quote a statement, without the statements inside it."""
    match statement:
        case ast.For(target, items):
            return f"for {ast.unparse(target)} in {ast.unparse(items)}:"
        case ast.If(test) | ast.While(test):
            return f"{type(statement).__name__.lower()} {ast.unparse(test)}:"
    return ast.unparse(statement).splitlines()[0]
