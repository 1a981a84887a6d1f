"""The sources' closed forms for gradient descent. All are estimates: they hold the kernel fixed.

Of the squared error at the start, `b` is the part that the kernel can learn and `a` is the rest.
`rate` is the smallest non-zero eigenvalue, n the number of samples, and t = k h the flow time
after k steps of size h on the loss ½‖v‖².
"""

import math

import numpy as np

from vdp_control.arrays import Array
from vdp_control.errors import InputError


def safe_step(largest: float, rate: float) -> float:
    """Return the largest h at which every mode shrinks by 1 - rate h / 2 a step or more."""
    return 2 / (largest + rate / 2)


def paper_error(a: float, b: float, rate: float, h: float, k: Array) -> Array:
    """Return the paper's curve for ‖v‖ after k steps (its equation 15, with k0 = 0)."""
    return np.hypot(math.sqrt(a), math.sqrt(b) * abs(1 - rate * h / 2) ** k)


def slides_squared_error(a: float, eigenvalues: Array, modes: Array, t: Array) -> Array:
    """Return μ(t), the slides' curve for ‖v‖², from the error's projections at the start."""
    return sum(
        (u**2 * np.exp(-rate * t) for rate, u in zip(eigenvalues, modes, strict=True)),
        start=np.full(t.shape, a),
    )


def phi(a: float, b: float, rate: float, t: Array) -> Array:
    """Return Φ(t), the integral from 0 of s = √(a + b exp(-rate t)).

    Written so that it neither overflows when rate t is large nor cancels when it is small.
    """
    root, start = math.sqrt(a), math.sqrt(a + b)
    if b == 0:
        return root * t
    s = np.sqrt(a + b * np.exp(-rate * t))
    fall = -b * np.expm1(-rate * t) / (start + s)
    logarithm = root * np.log1p(fall / (root + s)) if a else 0.0
    return np.asarray(root * t + 2 / rate * (fall - logarithm))


def population_loss(a: float, b: float, rate: float, n: int, t: Array) -> Array:
    """Return F(t) = 4 Φ(t) + μ(t) / n, with every mode decaying at `rate`."""
    return np.asarray(4 * phi(a, b, rate, t) + (a + b * np.exp(-rate * t)) / n)


def stopping_time(a: float, b: float, rate: float, n: int) -> float:
    """Return the flow time t >= 0 at which the slides' population curve F is least.

    `a` and `b` are the parts of the first squared error ‖v‖² that the tangent kernel cannot and
    can learn, `rate` is its smallest non-zero eigenvalue and n is the number of samples.

    The result is 0 unless rate b > 4 n √(a + b), as it is on most real runs. Report it, and stop
    training by a held-out loss instead.
    """
    kappa = _kappa(a, b, rate, n)
    turn = kappa * (kappa + math.hypot(kappa, 2 * math.sqrt(a))) / 2
    return math.log(b / turn) / rate if b > turn else 0.0


def published_stopping_time(a: float, b: float, rate: float, n: int) -> float:
    """Return the slides' form of `stopping_time`: right when a ≪ (4 n / rate)², and unclamped."""
    kappa = _kappa(a, b, rate, n)
    return (math.log(b) - math.log(a + kappa * kappa)) / rate if b else -math.inf


def _kappa(a: float, b: float, rate: float, n: int) -> float:
    if not (a >= 0 and b >= 0 and rate > 0 and n > 0 and math.isfinite(a + b + rate + n)):
        raise InputError(
            "a stopping time needs finite a >= 0, b >= 0, rate > 0 and n > 0, "
            f"not a = {a}, b = {b}, rate = {rate} and n = {n}"
        )
    return 4 * n / rate
