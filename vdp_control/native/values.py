"""The values of a kernel as C sees them: typed scalars, and arrays of known shape."""

import math
from dataclasses import dataclass, replace

import numpy as np

INT, FLOAT, DOUBLE = "int64_t", "float", "double"
C_TYPES = {"bool": "bool", "uint8": "uint8_t", "int64": INT, "float32": FLOAT, "float64": DOUBLE}


class KernelError(TypeError):
    """A kernel strays outside the subset of Python that can be translated."""


@dataclass(frozen=True)
class Value:
    """A C expression. An array is flat: the pointer `code`, an `offset` into it, and a shape."""

    code: str
    ctype: str
    shape: tuple[int, ...] = ()
    offset: str = "0"
    length: str = ""
    """The expression for the length of the first axis, where `shape` says it is UNKNOWN."""
    weak: bool = False
    """A Python literal, which takes the precision of the other operand, as in numpy."""

    @property
    def address(self) -> str:
        """An array's first address, or a scalar itself."""
        return f"({self.code} + {self.offset})" if self.shape else self.code

    @property
    def argument(self) -> str:
        """The value as it is passed: the scalar, or the array's address and unknown length."""
        return f"{self.address}, {self.length}" if self.length else self.address

    @property
    def parameter(self) -> str:
        """The declaration of a named value, to match `argument`."""
        variable = f"{self.ctype} {'*' if self.shape else ''}{self.code}"
        return f"{variable}, {INT} {self.length}" if self.length else variable

    def named(self, name: str) -> "Value":
        """The same value, once it is held in the variable `name`."""
        return Value(name, self.ctype, self.shape, length=f"{name}_length" if self.length else "")

    def cast(self, ctype: str) -> "Value":
        """Convert a scalar."""
        if self.shape:
            raise KernelError("arithmetic takes scalars: loop over the array")
        return Value(self.code if ctype == self.ctype else f"(({ctype}){self.code})", ctype)

    def rows(self, first: "Value", count: "int | Value") -> "Value":
        """Slice the first axis."""
        if not self.shape or first.ctype != INT:
            raise KernelError("only arrays can be indexed, and only by integers")
        offset = f"{self.offset} + {first.code} * {math.prod(self.shape[1:])}"
        rows, length = (UNKNOWN, count.code) if isinstance(count, Value) else (count, "")
        shape = (rows, *self.shape[1:])
        return Value(self.code, self.ctype, shape, offset.removeprefix("0 + "), length)

    def row(self, index: "Value") -> "Value":
        """Index the first axis."""
        row = replace(self.rows(index, 1), shape=self.shape[1:])
        return row if row.shape else Value(f"{row.code}[{row.offset}]", row.ctype)


UNKNOWN = -1
"""The length of an axis that is only known when the program runs."""


def ctype_of(dtype: object) -> str:
    """Return the C type of a numpy dtype."""
    name = np.dtype(dtype).name  # type: ignore[call-overload]
    if name not in C_TYPES:
        raise KernelError(f"kernels take {', '.join(C_TYPES)}, not {name}")
    return C_TYPES[name]


def literal(number: object) -> Value:
    """Write a number exactly."""
    if isinstance(number, int | np.integer | np.bool_):
        return Value(f"({int(number)})" if number < 0 else str(int(number)), INT, weak=True)
    if not isinstance(number, float | np.floating):
        raise KernelError(f"a {type(number).__name__} has no value in C")
    text = repr(float(number)).replace("inf", "INFINITY").replace("nan", "NAN")
    if isinstance(number, np.float32):
        return Value(f"((float){text})", FLOAT)
    return Value(f"({text})", DOUBLE, weak=not isinstance(number, np.floating))


def unify(*values: Value, real: bool = False) -> list[Value]:
    """Cast scalars to their common type, which `real` forces to be floating-point."""
    strong = {value.ctype for value in values if not value.weak}
    if FLOAT in strong and DOUBLE not in strong:
        ctype = FLOAT
    else:
        ctype = DOUBLE if real or any(value.ctype == DOUBLE for value in values) else INT
    return [value.cast(ctype) for value in values]
