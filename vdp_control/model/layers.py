"""The float32 kernels of a network's layers, written so that a C compiler vectorises them."""

from collections.abc import Callable

import numpy as np

from vdp_control.arrays import Array

TANH_ERROR = 1e-6
"""Bounds the absolute error of `tanh` below, and of onnxruntime's, at every float32."""

LANES = 8
"""Floats in a vector register of AVX2, or in two of NEON."""
BLOCK = 8 * LANES
"""Outputs that a dense layer sums at once: enough to hide latency, few enough for registers."""


def tanh(a: float) -> float:
    """A rational minimax fit on [-9, 9], within 5e-8 of tanh before rounding. It has no branch."""
    x = min(max(a, -9.0), 9.0)
    s = x * x
    p = (((1.3337821e-08 * s + 2.0595917e-05) * s + 0.0034947484) * s + 0.1338031) * s + 1.0
    q = (((7.7693625e-07 * s + 0.0003284288) * s + 0.025873754) * s + 0.46713626) * s + 1.0
    return x * p / q


def padded(size: int, lanes: int) -> int:
    """Round a length up to whole vectors, unless it is too short to gain by them."""
    return size if 2 * size <= lanes else -(-size // lanes) * lanes


def dense(
    weights: Array, a: Array, bias: Array, out: Array, store: Callable[[Array], Array]
) -> Callable[[], None]:
    """Return the kernel of out = a @ weights + bias. `bias` and `out` may be padded alike.

    The weights (n, m) are repacked into panels that are read from end to end, and placed by `store`.
    """
    n, m = weights.shape
    if 2 * m <= LANES <= n:
        return _narrow(store(weights.T), a, bias, out)
    wide = np.pad(weights, ((0, 0), (0, len(out) - m)))
    blocks = len(out) // BLOCK
    edge = blocks * BLOCK
    panels = store(wide[:, :edge].reshape(n, blocks, BLOCK).swapaxes(0, 1))
    last = store(wide[:, edge:])

    def layer() -> None:
        for k in range(blocks):
            j = k * BLOCK
            _panel(panels[k], a, bias[j : j + BLOCK], out[j : j + BLOCK])
        if edge < len(out):
            _panel(last, a, bias[edge:], out[edge:])

    return layer


def _panel(weights: Array, a: Array, bias: Array, out: Array) -> None:
    total = np.zeros(len(out), np.float32)
    for i in range(len(weights)):
        for j in range(len(out)):
            total[j] += a[i] * weights[i, j]
    for j in range(len(out)):
        out[j] = total[j] + bias[j]


def _narrow(rows: Array, a: Array, bias: Array, out: Array) -> Callable[[], None]:
    """A layer with too few outputs to fill a vector, such as the last: one dot product each."""
    m, n = rows.shape
    whole = n - n % LANES

    def layer() -> None:
        for j in range(m):
            sums = np.zeros(LANES, np.float32)
            for i in range(0, whole, LANES):
                for k in range(LANES):
                    sums[k] += a[i + k] * rows[j, i + k]
            total = np.float32(0)
            for i in range(whole, n):
                total += a[i] * rows[j, i]
            for k in range(LANES // 2):
                total += sums[k] + sums[k + LANES // 2]
            out[j] = total + bias[j]

    return layer
