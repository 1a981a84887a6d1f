"""A kernel, and all that it calls and touches, as one C99 translation unit.

A kernel is an ordinary Python function or method that keeps to a numeric subset:

- `if`, `while`, `for i in range(...)`, `break`, `continue`, and `return` of a scalar;
- arithmetic on scalars, `min`, `max`, `abs`, `len`, and the scalar functions of math and numpy;
- contiguous arrays: indexing, slicing, `a[:] = b`, and local ones from `np.zeros(shape, dtype)`;
- calls to other kernels, each translated once for each set of argument types.

Attributes, globals and closure variables are constants, so `for layer in self.layers` is unrolled
and `if self.option` is decided here. Writable arrays among them are the exception: they become
the program's memory. Indices are not checked in C, and only constant ones may be negative.
"""

import ast
import builtins
import inspect
import textwrap
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol, runtime_checkable

import numpy as np

from vdp_control.arrays import Array
from vdp_control.native.expressions import known
from vdp_control.native.statements import Body
from vdp_control.native.values import KernelError, Value, ctype_of, literal

HEADERS = "#include <math.h>\n#include <stdbool.h>\n#include <stdint.h>\n"


@runtime_checkable
class Generated(Protocol):
    """A kernel that writes its own C: a function of double arrays that returns nothing."""

    def c_function(self, name: str) -> str: ...


class Unit:
    """Collects the C for a kernel. Every function takes `struct memory *m` first."""

    def __init__(self) -> None:
        self.arrays: dict[int, tuple[Array, Value]] = {}
        """By the id of each array that owns its data: that array, and what C calls it."""
        self._functions: dict[Any, Value] = {}
        self._definitions: list[str] = []
        self._alive: list[Any] = []  # whatever is identified by its id

    @property
    def memory(self) -> list[tuple[Array, str]]:
        """The writable arrays, each with its field in `struct memory`."""
        fields = [(array, value.code) for array, value in self.arrays.values()]
        return [(array, code.removeprefix("m->")) for array, code in fields if "->" in code]

    def source(self, *, alignment: int = 0) -> str:
        """Return the C of everything translated so far."""
        aligned = f" __attribute__((aligned({alignment})))" if alignment else ""
        fields = "".join(
            f"    {ctype_of(array.dtype)} {name}[{max(array.size, 1)}]{aligned};\n"
            for array, name in self.memory
        )
        memory = f"struct memory {{\n{fields or '    char unused;'}}};\n"
        return "\n".join([HEADERS, memory, *self._definitions])

    def lower(self, item: Any) -> Value:
        """Give a Python number or array a place in C."""
        if isinstance(item, Value):
            return item
        if not isinstance(item, np.ndarray):
            return literal(item)
        owner, offset = locate(item)
        if id(owner) not in self.arrays:
            self.arrays[id(owner)] = owner, self._declare(owner)
        whole = self.arrays[id(owner)][1]
        return Value(whole.code, whole.ctype, item.shape, str(offset))

    def _declare(self, array: Array) -> Value:
        name, ctype = f"array{len(self.arrays)}", ctype_of(array.dtype)
        if array.flags.writeable:
            return Value(f"m->{name}", ctype)
        numbers = ", ".join(literal(x).code for x in array.ravel(order="K").tolist()) or "0"
        table = textwrap.fill(numbers, 100, initial_indent="    ", subsequent_indent="    ")
        self._definitions.append(f"static const {ctype} {name}[] = {{\n{table}\n}};\n")
        return Value(f"(({ctype} *){name})", ctype)

    def call(self, kernel: Callable[..., Any], *args: Any, **options: Any) -> Value:
        """Translate a call, and the kernel itself if these argument types are new."""
        if isinstance(kernel, Generated):
            return self._call_generated(kernel, args)
        if inspect.ismethod(kernel):
            return self.call(kernel.__func__, kernel.__self__, *args, **options)
        if not inspect.isfunction(kernel):
            raise KernelError(f"{kernel!r} cannot be called from a kernel")
        bound = inspect.signature(kernel).bind(*args, **options)
        bound.apply_defaults()
        given = {
            name: self.lower(arg) if isinstance(arg, np.ndarray | float) else arg
            for name, arg in bound.arguments.items()
        }
        inside = {
            name: arg if known(arg) else arg.named(f"{name if name.isascii() else 'v'}_arg{i}")
            for i, (name, arg) in enumerate(given.items())
        }
        self._alive.append(given)
        key = kernel, *(x if isinstance(x, Value | int) else (id(x),) for x in inside.values())
        if key not in self._functions:
            self._functions[key] = self._define(kernel, inside)
        passed = [arg.argument for arg in given.values() if not known(arg)]
        function = self._functions[key]
        return Value(f"{function.code}({', '.join(['m', *passed])})", function.ctype)

    def _define(self, kernel: Any, args: dict[str, Any]) -> Value:
        cells = [cell.cell_contents for cell in kernel.__closure__ or ()]
        closure = dict(zip(kernel.__code__.co_freevars, cells, strict=True))
        try:
            body = Body(
                self, _parse(kernel.__code__), args, vars(builtins) | kernel.__globals__ | closure
            )
        except KernelError as error:
            error.add_note(f"in the kernel {kernel.__module__}.{kernel.__qualname__}")
            raise
        name = f"{kernel.__name__.strip('_')}_{len(self._functions)}"
        parameters = [arg.parameter for arg in args.values() if not known(arg)]
        head = (
            f"static inline {body.returns} {name}({', '.join(['struct memory *m', *parameters])})"
        )
        lines = [f"{head} {{", *body.declarations, "    (void)m;", *body.lines, "}\n"]
        self._definitions.append("\n".join(lines))
        return Value(name, body.returns)

    def _call_generated(self, kernel: Generated, args: tuple[Any, ...]) -> Value:
        if kernel not in self._functions:
            name = f"generated_{len(self._functions)}"
            self._functions[kernel] = Value(name, "void")
            self._definitions.append(kernel.c_function(name))
        passed = ", ".join(self.lower(arg).address for arg in args)
        return Value(f"{self._functions[kernel].code}({passed})", "void")


def locate(array: Array) -> tuple[Array, int]:
    """Return the array that owns a view's data, and the view's offset in it, in elements."""
    if not array.flags.c_contiguous:
        raise KernelError("a kernel's arrays must be contiguous")
    owner = array
    while isinstance(owner.base, np.ndarray) and owner.base.dtype == array.dtype:
        owner = owner.base
    return owner, (array.ctypes.data - owner.ctypes.data) // array.itemsize if array.size else 0


@cache
def _parse(code: Any) -> ast.FunctionDef:
    tree = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
    if not isinstance(tree, ast.FunctionDef):
        raise KernelError("a kernel is written with def")
    return tree
