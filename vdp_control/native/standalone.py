"""Kernels as C that runs without Python: on memory that the caller provides, with only libm."""

from collections.abc import Callable, Mapping

import numpy as np

from vdp_control.arrays import Array
from vdp_control.native.unit import Unit
from vdp_control.native.values import Value

Call = tuple[Callable[..., object], tuple[Value, ...]]
"""A kernel and its arguments."""
_RESTORED = 0x7664705F63746C21
"""Marks memory that has been restored. Neither zeros nor garbage will hold it."""


class Standalone:
    """A portable unit for some calls, in which the arrays that they never store in are constants.

    So weights and settings can stay in flash, and the compiler can fold them.

    Attributes:
        calls: the C of each call by its name, and of two more: "restore" gives all the memory the
            values that it has now in Python, and "is_restored" tells whether that has been done.
    """

    def __init__(self, tag: str, calls: Mapping[str, Call]) -> None:
        survey = Unit()
        for kernel, args in calls.values():
            survey.call(kernel, *args)
        constants = survey.unwritten
        self.unit = Unit(portable=True, tag=tag, constants=constants)
        fixed = set(map(id, constants))
        changing = [array.ravel(order="K") for array, _ in survey.memory if id(array) not in fixed]
        self._initial = [(array, _initial(array)) for array in changing if array.size]
        self._mark = np.zeros(1, np.int64)
        every = {**calls, "restore": (self._restore, ()), "is_restored": (self._is_restored, ())}
        self.calls = {name: self.unit.call(f, *args).code for name, (f, args) in every.items()}

    def _restore(self) -> None:
        for array, values in self._initial:
            array[:] = values
        self._mark[0] = _RESTORED

    def _is_restored(self) -> bool:
        return bool(self._mark[0] == _RESTORED)

    @property
    def memory_bytes(self) -> int:
        """The size of the struct, on a target that aligns a double to 8 bytes."""
        fields = sum(max(array.nbytes, array.itemsize) for array, _ in self.unit.memory)
        return 8 + -(-fields // 8) * 8  # with `failed`

    @property
    def constant_bytes(self) -> int:
        """The size of the tables, some of which a compiler will fold into the code."""
        every = sum(array.nbytes for array, _ in self.unit.arrays.values())
        return every - sum(array.nbytes for array, _ in self.unit.memory)


def _initial(array: Array) -> Array | np.generic:
    """Return a constant copy of a flat array, or the one value that fills it."""
    if array.tobytes() == array[:1].tobytes() * len(array):
        return array.flat[0]  # type: ignore[no-any-return]
    copy = array.copy()
    copy.flags.writeable = False
    return copy
