"""A kernel, and all that it calls and touches, as one C99 translation unit.

A kernel is an ordinary Python function or method that keeps to a numeric subset:

- `if`, `while`, `for i in range(...)`, `break`, `continue`, and `return` of a scalar;
- arithmetic on scalars, `min`, `max`, `abs`, `len`, and the scalar functions of math and numpy;
- contiguous arrays: indexing, slicing, `a[:] = b`, and local ones from `np.zeros(shape, dtype)`;
- calls to other kernels, each translated once for each set of argument types.

Attributes, globals and closure variables are constants, so `for layer in self.layers` is unrolled
and `if self.option` is decided here. Writable arrays among them are the exception: they become
the program's memory.

What is translated gives the result that Python does with NumPy 2. The rest raises `KernelError`
here, or, where it depends on the data, an error as the program runs: an index out of range, an
integer division by zero, an integer beyond 64 bits. Floats are the exception in two ways:

- They agree to rounding, and up to the sign of a zero. C may fuse a product with a sum, has its
  own libm, and gives one precision to a value that is float32 on some paths only.
- They never raise. As in numpy, `1 / 0.0` is infinite and `math.sqrt(-1.0)` is NaN.
"""

import ast
import builtins
import inspect
import math
import re
import textwrap
from collections.abc import Callable, Collection
from functools import cache
from typing import Any, Protocol, runtime_checkable

import numpy as np

from vdp_control.arrays import Array
from vdp_control.native import prelude
from vdp_control.native.frame import Frame
from vdp_control.native.lanes import LANES
from vdp_control.native.statements import Body
from vdp_control.native.values import (
    DOUBLE,
    INT,
    KernelError,
    Value,
    ctype_of,
    known,
    literal,
    locate,
    replace,
)

MAX_NESTING = 8
"""A kernel that calls itself this deep is taken never to stop."""
_JUMP = """\
static __attribute__((noreturn, cold)) int fail(struct memory *m, int check) {
    m->failed = check;
    longjmp(*m->escape, 1);
}
"""
_RECORD = "#define fail(m, check) (m->failed = check)\n"
_CALLED = re.compile(r"(\w+)\(m[,)]")


@runtime_checkable
class Generated(Protocol):
    """A kernel that writes its own C: a function of double arrays that returns nothing."""

    input_sizes: list[int]
    output_sizes: list[int]

    def c_function(self, name: str) -> str: ...


class Unit:
    """Collects the C for a kernel. Every function takes a pointer `m` to the memory first.

    Args:
        portable: whether the C is for any compiler and flags, with no library but libm.
        tag: of the memory's struct, in a portable unit.
        constants: writable arrays that no kernel stores in, to be constants all the same.
    """

    def __init__(
        self, *, portable: bool = False, tag: str = "memory", constants: Collection[Array] = ()
    ) -> None:
        self.portable, self._tag, self._constants = portable, tag, set(map(id, constants))
        self.arrays: dict[int, tuple[Array, Value]] = {}
        """By the id of each array that owns its data: that array, and what C calls it."""
        self.headers = {"math.h", "stdbool.h", "stdint.h"}
        self.failures: list[tuple[type[Exception], str]] = []
        """What to raise when each check fails. A failure puts its number, from 1, in `m->failed`.
        Then it jumps to `m->escape`, which the C's caller must set, or in a portable unit every
        function returns at once, and the caller must clear `m->failed`."""
        self._fallible = {"fail"}
        self._stores: list[set[str]] = [set()]
        """The storage that is written: by the whole unit, then by each unfinished function."""
        self._parameters_stored: dict[Any, set[str]] = {}
        self._functions: dict[Any, Value] = {}
        self._unfinished: list[Any] = []
        self._definitions: list[str] = []
        self._alive: list[Any] = []  # whatever is identified by its id

    @property
    def memory(self) -> list[tuple[Array, str]]:
        """The writable arrays, each with its field in `struct memory`."""
        fields = [(array, value.code) for array, value in self.arrays.values()]
        return [(array, code.removeprefix("m->")) for array, code in fields if "->" in code]

    @property
    def unwritten(self) -> list[Array]:
        """The writable arrays that nothing translated so far stores in."""
        return [array for array, name in self.memory if name not in self._stores[0]]

    def struct(self, *, alignment: int = 0) -> str:
        """Return the definition of the memory. A portable one has no padding between its fields."""
        aligned = f" __attribute__((aligned({alignment})))" if alignment else ""
        memory = sorted(self.memory, key=lambda field: -field[0].itemsize * self.portable)
        fields = [f"{ctype_of(a.dtype)} {name}[{max(a.size, 1)}]{aligned}" for a, name in memory]
        if self.portable:
            fields.insert(0, f"{INT} failed")
        elif self.failures:
            fields += [f"int failed{aligned}", "jmp_buf *escape"]
        lines = "".join(f"    {field};\n" for field in fields or ["char unused"])
        return f"struct {self._tag} {{\n{lines}}};\n"

    def source(self, struct: str) -> str:
        """Return the C of everything translated so far, with `struct` ahead of the functions."""
        headers = "".join(f"#include <{name}>\n" for name in sorted(self.headers))
        if self.portable:
            parts = [prelude.EXTENSIONS, prelude.PORTABLE, struct, _RECORD]
            return "\n".join([headers, *parts, *self._definitions, prelude.END_PORTABLE])
        options = f"#define VECTOR_LANES {LANES}\n#define VDP_NO_EMULATED_FMA\n"
        parts = [options, prelude.EXTENSIONS, struct]
        return "\n".join([headers, *parts, *[_JUMP] * bool(self.failures), *self._definitions])

    def note_store(self, target: Value) -> None:
        """Record that the function being translated writes to an array."""
        self._stores[-1 if target.storage.startswith("parameter") else 0].add(target.storage)

    def returns_on_failure(self, code: str) -> bool:
        """Tell whether a check can fail in some C, which then goes on with `m->failed` set."""
        return self.portable and not self._fallible.isdisjoint(_CALLED.findall(code))

    def sequence(self, effects: list[str], last: str, *, stopped: str = "0") -> str:
        """Return one C expression that has the effects, in order, and then gives `last`.

        If it returns early from a failed check, it gives `stopped`.
        """
        rest = last
        for effect in reversed(effects):
            if self.returns_on_failure(effect):
                rest = f"m->failed ? {stopped} : ({rest})"
            rest = f"{effect}, {rest}"
        return f"({rest})" if effects else last

    def check(self, condition: str, error: type[Exception], message: str) -> str:
        """Return a C expression that stops the program unless the condition holds."""
        if not self.portable:
            self.headers.add("setjmp.h")
        self.failures.append((error, message))
        return f"(void)(({condition}) || fail(m, {len(self.failures)}))"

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
        view = replace(whole, shape=item.shape, offset=str(offset), alignment=offset)
        return replace(view, writable=whole.writable and item.flags.writeable)

    def _declare(self, array: Array) -> Value:
        name, ctype = f"array{len(self.arrays)}", ctype_of(array.dtype)
        for other, _ in self.arrays.values():
            changes = array.flags.writeable or other.flags.writeable
            if changes and np.may_share_memory(array, other):
                raise KernelError("two arrays share memory, but are not views of one array")
        if array.flags.writeable and id(array) not in self._constants:
            return Value(f"m->{name}", ctype, storage=name)
        numbers = ", ".join(literal(x).code for x in array.ravel(order="K").tolist()) or "0"
        table = textwrap.fill(numbers, 100, initial_indent="    ", subsequent_indent="    ")
        self._definitions.append(f"static const {ctype} {name}[] = {{\n{table}\n}};\n")
        value = Value(f"(({ctype} *){name})", ctype, writable=False, storage=name)
        if ctype == INT and array.size:
            return replace(value, low=int(array.min()), high=int(array.max()))
        return value

    def call(self, kernel: Callable[..., Any], *args: Any, **options: Any) -> Value:
        """Translate a call, and the kernel itself if these argument types are new.

        Unlike other values, the result may have side effects: use its code once.
        """
        if inspect.ismethod(kernel):
            return self.call(kernel.__func__, kernel.__self__, *args, **options)
        if not inspect.isfunction(kernel):
            if isinstance(kernel, Generated) and not options:
                return self._call_generated(kernel, [self.lower(arg) for arg in args])
            raise KernelError(f"{kernel!r} cannot be called from a kernel")
        bound = inspect.signature(kernel, follow_wrapped=False).bind(*args, **options)
        bound.apply_defaults()
        given = {
            name: self.lower(arg) if isinstance(arg, np.ndarray | float) else arg
            for name, arg in bound.arguments.items()
        }
        inside = {name: _parameter(name, i, arg) for i, (name, arg) in enumerate(given.items())}
        self._alive.append(given)
        types = ((type(x), x if isinstance(x, Value | int) else id(x)) for x in inside.values())
        key = kernel, *types
        if key not in self._functions:
            self._stores.append(set())
            self._functions[key] = self._define(kernel, inside)
            self._parameters_stored[key] = self._stores.pop()
        for position, arg in enumerate(given.values()):
            if f"parameter{position}" in self._parameters_stored[key]:
                self.note_store(arg)
        passed = [arg.argument for arg in given.values() if not known(arg)]
        function = self._functions[key]
        return replace(function, code=f"{function.code}({', '.join(['m', *passed])})")

    def _define(self, kernel: Any, args: dict[str, Any]) -> Value:
        if kernel in self._unfinished[:-MAX_NESTING]:
            raise KernelError("a kernel cannot be recursive")
        cells = [cell.cell_contents for cell in kernel.__closure__ or ()]
        closure = dict(zip(kernel.__code__.co_freevars, cells, strict=True))
        frame = Frame(self, kernel.__name__)
        self._unfinished.append(kernel)
        try:
            body = Body(
                frame, _parse(kernel.__code__), args, vars(builtins) | kernel.__globals__ | closure
            )
        except KernelError as error:
            error.add_note(f"in the kernel {kernel.__module__}.{kernel.__qualname__}")
            raise
        finally:
            self._unfinished.pop()
        name = f"{kernel.__name__.strip('_')}_f{len(self._functions)}"
        if body.can_stop:
            self._fallible.add(name)
        parameters = [f"struct {self._tag} *m"]
        parameters += [arg.parameter for arg in args.values() if not known(arg)]
        head = f"static inline {body.result.ctype} {name}({', '.join(parameters)})"
        declarations = [f"    {line}" for line in [*frame.declarations, "(void)m;"]]
        self._definitions.append("\n".join([f"{head} {{", *declarations, *body.lines, "}\n"]))
        return replace(body.result, code=name)

    def _call_generated(self, kernel: Generated, args: list[Value]) -> Value:
        sizes = [*kernel.input_sizes, *kernel.output_sizes]
        if len(args) != len(sizes) or any(a.ctype != DOUBLE or not a.shape for a in args):
            raise KernelError(f"this traced kernel takes {len(sizes)} arrays of float64")
        if not all(arg.writable for arg in args[len(kernel.input_sizes) :]):
            raise KernelError("cannot store in a read-only array")
        for arg in args[len(kernel.input_sizes) :]:
            self.note_store(arg)
        steps = []
        for arg, size in zip(args, sizes, strict=True):
            message = f"a traced kernel is given an array of fewer than {size} elements"
            if arg.length:
                enough = f"{arg.length} * {math.prod(arg.shape[1:])} >= {size}"
                steps.append(self.check(enough, ValueError, message))
            elif math.prod(arg.shape) < size:
                raise KernelError(message)
        if kernel not in self._functions:
            name = f"generated_f{len(self._functions)}"
            self._functions[kernel] = Value(name, "void")
            self._definitions.append(kernel.c_function(name))
        call = f"{self._functions[kernel].code}({', '.join(arg.address for arg in args)})"
        return Value(self.sequence(steps, call, stopped="(void)0"), "void")


def _parameter(name: str, position: int, arg: Any) -> Any:
    """Return an argument as the function that is called sees it."""
    if isinstance(arg, tuple):
        if not all(known(_parameter(name, position, item)) for item in arg):
            raise KernelError("only a tuple of constants can be passed: pass its items")
    elif not known(arg):
        code = f"{name if name.isascii() else 'v'}_arg{position}"
        return replace(arg.general().named(code), storage=f"parameter{position}")
    return arg


@cache
def _parse(code: Any) -> ast.FunctionDef:
    tree = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
    if not isinstance(tree, ast.FunctionDef):
        raise KernelError("a kernel is written with def")
    if tree.args.vararg or tree.args.kwarg:
        raise KernelError("a kernel names each of its parameters")
    return tree
