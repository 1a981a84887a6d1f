"""The array type used throughout."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""A numpy array: float64 unless its docstring says otherwise."""
