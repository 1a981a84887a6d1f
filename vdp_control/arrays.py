"""The array type used throughout."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""A numpy array: float64 unless its docstring says otherwise."""


def constant(values: Iterable[Any], dtype: type = np.float64) -> Array:
    """Return a read-only array. A kernel compiles such an array into its code."""
    array: Array = np.array(values if isinstance(values, np.ndarray) else list(values), dtype)
    array.flags.writeable = False
    return array
