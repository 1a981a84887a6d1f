"""From continuous time to steps."""

from collections.abc import Callable
from typing import Any


def rk4(f: Callable[[Any], Any], x: Any, h: float) -> Any:
    """Take one classical Runge-Kutta step of `h` seconds along x' = f(x).

    `x` and `f(x)` are anything that can be added, and multiplied by a float on the right.
    """
    k1 = f(x)
    k2 = f(x + k1 * (h / 2))
    k3 = f(x + k2 * (h / 2))
    k4 = f(x + k3 * h)
    return x + (k1 + (k2 + k3) * 2.0 + k4) * (h / 6)
