"""The array type used throughout."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""A numpy array: float64 unless its docstring says otherwise."""


def concatenated(records: Iterable[Any]) -> list[Array]:
    """Join some dataclasses of arrays, field by field."""
    return [*map(np.concatenate, zip(*(vars(record).values() for record in records), strict=True))]


def constant(values: Iterable[Any], dtype: type = np.float64) -> Array:
    """Return a read-only array. A kernel compiles such an array into its code."""
    items = values if isinstance(values, np.ndarray) else list(values)
    array: Array = np.array(items, dtype, order="C")
    array.flags.writeable = False
    return array
