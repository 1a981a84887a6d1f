"""What it means to keep a limit."""

from collections.abc import Callable
from typing import Any

LIMIT_TOLERANCE = 1e-6
"""A hard limit is broken when it is exceeded by more than this share of its quantity's range.

It is the accuracy of the solver, so a plan that rests on a limit does not break it.
"""


def clip_command(
    u: Any,
    u_prev: Any,
    max_change: Any,
    low: Any,
    high: Any,
    smaller: Callable[[Any, Any], Any] = min,
    larger: Callable[[Any, Any], Any] = max,
) -> Any:
    """Bring a command within its rate of `u_prev`, and last within its limits, which so prevail.

    This is a kernel on numbers. For arrays, give `np.minimum` and `np.maximum`.
    """
    return smaller(larger(smaller(larger(u, u_prev - max_change), u_prev + max_change), low), high)
