"""Arrays in a kernel: their elements, slices and stores, with numpy's meaning."""

import math

from vdp_control.arrays import Array
from vdp_control.native import intrinsics
from vdp_control.native.arithmetic import convert
from vdp_control.native.frame import Frame
from vdp_control.native.values import INT, UNKNOWN, KernelError, Value, ctype_of, literal, replace

MAX_LENGTH = 2**48
"""No array has more rows."""
MAX_LOCAL_BYTES = 2**20
"""A local array is on the stack."""
SHORT = 64
"""Up to this many elements, a copy through a local array is quicker than a call to memmove."""


def length(array: Value) -> Value:
    """Translate `len`."""
    if not array.shape:
        raise KernelError("a scalar has no length and no elements")
    if array.length:
        return Value(array.length, INT, weak=True, low=0, high=MAX_LENGTH)
    return literal(array.shape[0])


def allocate(frame: Frame, like: Array) -> Value:
    """Reserve a local array."""
    if not like.ndim or like.nbytes > MAX_LOCAL_BYTES:
        raise KernelError(f"a local array has an axis, and at most {MAX_LOCAL_BYTES} bytes")
    return _local(frame, ctype_of(like.dtype), like.shape)


def _local(frame: Frame, ctype: str, shape: tuple[int, ...]) -> Value:
    name = f"local_{len(frame.declarations)}"
    frame.declarations.append(f"{ctype} {name}[{max(math.prod(shape), 1)}];")
    return Value(name, ctype, shape, storage=name)


def row(frame: Frame, array: Value, index: Value) -> Value:
    """Translate `array[index]`."""
    n = length(array)
    _check_integer(index)
    if index.within(-n.low, -1) and index.low == index.high:
        index = literal(_only_value(frame, index) + n.low)
    if not index.within(0, n.low - 1):
        index = frame.snapshot(index.general(), "index")
        i, size = index.code, f"(uint64_t){n.code}"
        inside = f"LIKELY((uint64_t){i} < {size})"
        from_the_end = f"({i} < 0 && ({i} += {n.code}) >= 0)"
        frame.require(f"{inside} || {from_the_end}", IndexError, "an index is out of range")
    found = replace(_from(array, index), shape=array.shape[1:], length="")
    if found.shape:
        return found
    element = Value(f"{found.code}[{found.offset}]", array.ctype, writable=array.writable)
    return replace(element, low=array.low, high=array.high, storage=array.storage)


def rows(frame: Frame, array: Value, first: Value, last: Value) -> Value:
    """Translate `array[first:last]`."""
    n = length(array)
    _check_integer(first)
    _check_integer(last)
    if all(x.low == x.high for x in (first, last, n)):
        span = range(n.low)[_only_value(frame, first) : _only_value(frame, last)]
        return replace(_from(array, literal(span.start)), shape=(len(span), *array.shape[1:]))
    count = last.high - first.high  # a[i : i + count] has a known length, if it is always inside
    inside = first.within(0, n.low) and last.within(0, n.low) and count >= 0
    if inside and last.code == f"({first.code} + {literal(count).code})":
        return replace(_from(array, first), shape=(count, *array.shape[1:]), length="")
    first, last = _clamp(frame, first, n), _clamp(frame, last, n)
    size = Value(f"({last.code} > {first.code} ? {last.code} - {first.code} : 0)", INT)
    shape = (UNKNOWN, *array.shape[1:])
    return replace(_from(array, first), shape=shape, length=frame.snapshot(size, "length").code)


def _only_value(frame: Frame, index: Value) -> int:
    """Return the one value that an integer's bounds allow."""
    if index.code != literal(index.low).code:
        frame.effects.append(f"(void){index.code}")  # or a compiler warns of an unused variable
    return index.low


def _check_integer(index: Value) -> None:
    if index.shape or index.ctype != INT:
        raise KernelError("an index is an integer: not a bool, a float or an array")


def _clamp(frame: Frame, end: Value, n: Value) -> Value:
    """Bring an end of a slice into [0, n]."""
    if end.code == n.code or end.within(0, n.low):
        return end
    i = frame.brief(end).code
    code = f"({i} >= 0 ? ({i} < {n.code} ? {i} : {n.code}) : {i} > -{n.code} ? {i} + {n.code} : 0)"
    return frame.snapshot(Value(code, INT), "end")


def _from(array: Value, first: Value) -> Value:
    """Move an array's start on by `first` rows."""
    stride = math.prod(array.shape[1:])
    term = first.code if stride == 1 else f"{first.code} * {stride}"
    alignment = math.gcd(array.alignment, stride * (first.low if first.low == first.high else 1))
    return replace(
        array, offset=f"{array.offset} + {term}".removeprefix("0 + "), alignment=alignment
    )


def store(frame: Frame, target: Value, value: Value) -> None:
    """Store a scalar in an element, or a scalar or an array in every element of an array."""
    if not target.writable:
        raise KernelError("cannot store in a read-only array")
    frame.unit.note_store(target)
    if value.shape:
        _copy(frame, target, value)
        return
    value = convert(frame, value, target.ctype)
    if not target.shape:
        frame.effects.append(f"{target.code} = {value.code}")
    elif math.prod(target.shape):
        frame.effects.append(frame.unit.call(intrinsics.fill, _flat(target), value).code)


def _copy(frame: Frame, target: Value, source: Value) -> None:
    """Copy as numpy does: as if all of the source were read before any of the target is written."""
    unknown = bool(target.shape and (target.length or source.length))
    if target.shape[unknown:] != source.shape[unknown:]:
        raise KernelError(f"cannot store shape {source.shape} in shape {target.shape}")
    if unknown:
        same = f"{length(target).code} == {length(source).code}"
        frame.require(same, ValueError, "an array is stored in one of another length")
    size = math.prod(target.shape)
    if not size or not math.prod(source.shape):
        return
    target, source = _flat(target), _flat(source)
    if _may_overlap(target, source):
        if unknown or size > SHORT:
            frame.effects.append(_move(frame, target, source))
            return
        original, source = source, _local(frame, source.ctype, source.shape)
        frame.effects.append(frame.unit.call(intrinsics.copy, source, original).code)
    frame.effects.append(frame.unit.call(intrinsics.copy, target, source).code)


def _move(frame: Frame, target: Value, source: Value) -> str:
    """Return the C that copies between flat arrays which may overlap."""
    if not frame.unit.portable:
        frame.unit.headers.add("string.h")
        size = f"{length(target).code} * sizeof({target.ctype})"
        return f"memmove({target.address}, {source.address}, {size})"
    up, down = (frame.unit.call(f, target, source) for f in (intrinsics.copy, intrinsics.copy_back))
    return f"((uintptr_t){target.address} < (uintptr_t){source.address} ? {up.code} : {down.code})"


def _flat(array: Value) -> Value:
    if not array.length:
        return replace(array, shape=(math.prod(array.shape),))
    return replace(
        array, shape=(UNKNOWN,), length=f"({array.length} * {math.prod(array.shape[1:])})"
    )


def _may_overlap(a: Value, b: Value) -> bool:
    """Tell whether two flat arrays may share some elements without being the same."""
    if a.ctype != b.ctype or a.shape == (1,):
        return False
    if not (a.storage and b.storage):
        return True
    if a.storage != b.storage:  # an argument may be any array but one of this function's own
        return not (a.storage.startswith("local") or b.storage.startswith("local")) and not (
            a.storage.startswith("array") and b.storage.startswith("array")
        )
    return bool(a.length or b.length or math.gcd(a.alignment, b.alignment) % a.shape[0])
