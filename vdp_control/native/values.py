"""The values of a kernel as C sees them: typed scalars, and arrays of known shape."""

import ctypes
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from vdp_control.arrays import Array

BOOL, INT, FLOAT, DOUBLE = "bool", "int64_t", "float", "double"
C_TYPES = {"bool": BOOL, "int64": INT, "float32": FLOAT, "float64": DOUBLE}
INT_MIN, INT_MAX = -(2**63), 2**63 - 1
UNKNOWN = -1
"""The length of an axis that is only known when the program runs."""


class KernelError(TypeError):
    """A kernel strays outside the subset of Python that can be translated."""


@dataclass(frozen=True)
class Value:
    """A C expression without side effects.

    An array is flat: the pointer `code`, an `offset` into it, and a shape.
    """

    code: str
    ctype: str
    shape: tuple[int, ...] = ()
    offset: str = "0"
    length: str = ""
    """The expression for the length of the first axis, where `shape` says it is UNKNOWN."""
    weak: bool | None = False
    """True for a Python number, which takes the precision of a numpy operand. None: either."""
    low: int = INT_MIN
    high: int = INT_MAX
    """Bounds on an integer, or on an array's elements. They make most checks unnecessary."""
    fits_float32: bool = False
    """A constant that float32 holds exactly."""
    factors: tuple[str, ...] = ()
    """The two operands of a product, while `code` is that product."""
    writable: bool = True
    storage: str = ""
    """Names the block of memory that an array lies in, where that is known."""
    alignment: int = 0
    """The array's offset in its `storage` is a multiple of this many elements."""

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
        return replace(self, code=name, offset="0", length=f"{name}_length" if self.length else "")

    def general(self) -> "Value":
        """Keep only what is true of every value of this type and shape."""
        unbounded = replace(self, low=INT_MIN, high=INT_MAX, fits_float32=False, factors=())
        return replace(unbounded, storage="", alignment=0)

    def within(self, low: int, high: int) -> bool:
        """Tell whether an integer is certain to lie in [low, high]."""
        return low <= self.low and self.high <= high

    def cast(self, ctype: str) -> "Value":
        """Convert a scalar as C does."""
        if self.shape:
            raise KernelError("arithmetic and conditions take scalars: loop over the array")
        if ctype == self.ctype:
            return self
        cast = Value(f"(({ctype}){self.code})", ctype, weak=self.weak)
        return replace(cast, low=0, high=1) if (self.ctype, ctype) == (BOOL, INT) else cast


def replace(value: Value, **changes: Any) -> Value:
    """Do what `dataclasses.replace` does, several times as fast: every start calls it often."""
    changed = object.__new__(Value)
    vars(changed).update(vars(value), **changes)
    return changed


def known(*items: Any) -> bool:
    """Tell whether these are Python objects, not values computed in C."""
    return not any(isinstance(item, Value) for item in items)


def constant(item: Any) -> bool:
    """Tell whether nothing in an object can change as the program runs."""
    if isinstance(item, np.ndarray):
        return not item.flags.writeable and constant(item.base)
    if isinstance(item, tuple | list):
        return all(map(constant, item))
    return known(item)


def ctype_of(dtype: np.dtype[Any]) -> str:
    """Return the C type of a numpy dtype."""
    if dtype.name not in C_TYPES or not dtype.isnative:
        raise KernelError(f"kernels take {', '.join(C_TYPES)}, not {dtype}")
    return C_TYPES[dtype.name]


def literal(number: object) -> Value:
    """Write a number exactly."""
    if not isinstance(number, int | float | np.number | np.bool_):
        raise KernelError(f"a {type(number).__name__} has no value in C")
    weak = not isinstance(number, np.generic)
    if isinstance(number, np.generic):
        ctype_of(number.dtype)
    if isinstance(number, bool | np.bool_):
        return Value("true" if number else "false", BOOL, weak=weak)
    if isinstance(number, int | np.integer):
        n = int(number)
        if not INT_MIN <= n <= INT_MAX:
            raise KernelError(f"{n} does not fit in 64 bits")
        text = "INT64_MIN" if n == INT_MIN else f"({n}LL)" if n < 0 else f"{n}LL"
        return Value(text, INT, weak=weak, low=n, high=n, fits_float32=abs(n) <= 2**24)
    x = float(number)
    text = repr(x).replace("inf", "(double)INFINITY").replace("nan", "(double)NAN")
    if isinstance(number, np.float32):
        return Value(f"((float){text})", FLOAT)
    fits = not math.isfinite(x) or ctypes.c_float(x).value == x
    return Value(f"({text})", DOUBLE, weak=weak, fits_float32=fits)


def locate(array: Array) -> tuple[Array, int]:
    """Return the array that owns a view's data, and the view's offset in it, in elements."""
    if not (array.flags.c_contiguous and array.ndim):
        raise KernelError("a kernel's arrays must be contiguous, and have an axis")
    owner = array
    while isinstance(owner.base, np.ndarray) and owner.base.dtype == array.dtype:
        owner = owner.base
    return owner, (array.ctypes.data - owner.ctypes.data) // array.itemsize if array.size else 0
