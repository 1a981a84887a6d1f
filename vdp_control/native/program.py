"""A kernel made callable: as machine code where there is a compiler, as Python where not."""

import copy
import ctypes
import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from vdp_control.arrays import Array
from vdp_control.native.compiler import FLAGS, WHERE_KNOWN
from vdp_control.native.entry import entry_points
from vdp_control.native.library import load_library
from vdp_control.native.unit import Unit
from vdp_control.native.values import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT,
    INT_MAX,
    INT_MIN,
    literal,
    locate,
)

ALIGNMENT = 64
"""Bytes. Each array starts on a cache line, which suits every vector unit."""
_CTYPES = {BOOL: ctypes.c_bool, INT: ctypes.c_int64, FLOAT: ctypes.c_float, DOUBLE: ctypes.c_double}


class Program:
    """A compiled kernel (see `unit` for what a kernel is), with its own copy of its memory.

    `examples` fix the types of the arguments: numbers, or arrays whose first axis may have any
    length in later calls.

    The kernel's writable arrays are copied when the program is made: from then on, read and write
    them through `view`. One program serves one thread at a time; `clone` makes another.
    """

    def __init__(self, kernel: Callable[..., Any], *examples: Any) -> None:
        self._kernel = kernel
        unit = Unit()
        source, returns = entry_points(unit, kernel, examples, ALIGNMENT)
        self.fingerprint = hashlib.sha256(f"{FLAGS + WHERE_KNOWN}{source}".encode()).hexdigest()
        """Changes whenever the code does, or the flags that it is compiled with."""
        library = load_library(source)
        self.compiled = library is not None
        self._arrays = [array for array, _ in unit.memory]
        self._offsets, size = {}, 0
        for array in self._arrays:
            self._offsets[id(array)] = size
            size += -(-max(array.nbytes, 1) // ALIGNMENT) * ALIGNMENT
        if library is None:
            return
        self._allocate(size + ALIGNMENT)  # the last line holds `failed` and `escape`
        for array in self._arrays:
            self.view(array.ravel(order="K"))[:] = array.ravel(order="K")
        self._shapes = [np.shape(example)[1:] for example in examples]
        self._integers = [i for i, x in enumerate(examples) if _ctypes(x) == [ctypes.c_int64]]
        self._entry = library["entry"]
        self._entry.argtypes = [ctypes.c_void_p, *(t for x in examples for t in _ctypes(x))]
        self._with_gil = ctypes.PyDLL(library._name, handle=library._handle)
        self._bare_entry = self._with_gil["bare_entry" if unit.failures else "entry"]
        self._entry.restype = self._bare_entry.restype = _CTYPES.get(returns)

    def _allocate(self, size: int) -> None:
        padded = np.zeros(size + 2 * ALIGNMENT, np.uint8)
        self._memory = padded[-padded.ctypes.data % ALIGNMENT :][:size]
        self._address = self._memory.ctypes.data_as(ctypes.c_void_p)
        self._failed = self._memory[-ALIGNMENT:].data.cast("i")

    def __call__(self, *args: Any) -> Any:
        """Run the kernel. Other Python threads keep running meanwhile."""
        if not self.compiled:
            with np.errstate(all="ignore"):
                return self._kernel(*args)
        passed = []
        for arg, shape in zip(args, self._shapes, strict=True):
            if np.shape(arg)[1:] != shape:
                raise ValueError(f"expected rows of shape {shape}, not {np.shape(arg)[1:]}")
            passed += [arg, len(arg)] if isinstance(arg, np.ndarray) else [arg]
        for i in self._integers:
            if not INT_MIN <= args[i] <= INT_MAX:
                raise OverflowError(f"{args[i]} does not fit in 64 bits")
        result = self._entry(self._address, *passed)
        if self._failed[0]:
            self._with_gil.raise_failure(self._address)
        return result

    def bare(self) -> Callable[[], Any]:
        """Return the quickest way to run a kernel that takes no arguments."""
        return partial(self._bare_entry, self._address) if self.compiled else self

    def view(self, array: Array) -> Array:
        """Return the program's live copy of one of the kernel's writable arrays."""
        owner, offset = locate(array)
        if not self.compiled or id(owner) not in self._offsets:
            return array
        start = self._offsets[id(owner)] + offset * array.itemsize
        return self._memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)

    def clone(self) -> "Program":
        """Return the same code with its own copy of the memory. Without a compiler it is shared."""
        twin = copy.copy(self)
        if self.compiled:
            twin._allocate(len(self._memory))
            twin._memory[:] = self._memory
        return twin

    def map_rows(self, *args: Any) -> None:
        """Run the kernel on all cores, each call on a slice of the rows of every array."""
        rows = len(next(arg for arg in args if isinstance(arg, np.ndarray)))
        workers = min(cores(), rows) if self.compiled else 1
        if workers <= 1:
            self.clone()(*args)
            return
        idle: SimpleQueue[Program] = SimpleQueue()
        for _ in range(workers):
            idle.put(self.clone())
        size = min(-(-rows // (8 * workers)), 4096)  # small enough to balance, and to interrupt

        def run(start: int) -> None:
            program = idle.get()
            try:
                program(
                    *(x[start : start + size] if isinstance(x, np.ndarray) else x for x in args)
                )
            finally:
                idle.put(program)

        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(run, range(0, rows, size)))


def cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _ctypes(example: Any) -> list[Any]:
    if isinstance(example, np.ndarray):
        return [np.ctypeslib.ndpointer(example.dtype, example.ndim, flags="C"), ctypes.c_int64]
    return [_CTYPES[literal(example).ctype]]
