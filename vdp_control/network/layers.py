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


def padded(size: int) -> int:
    """Round a length up to whole vectors, unless it is too short to gain by them."""
    if 2 * size <= LANES:
        return size
    vectors = -(-size // LANES)
    # GCC unrolls a loop of 16 before it would vectorise it, and then runs it at half the speed.
    return (vectors + (vectors % (BLOCK // LANES) == 2)) * LANES


class WideLayer:
    """out = a @ weights + bias, with the weights (n, m) in panels that are read from end to end.

    `bias` and `out` have `width` entries, m or more. `store` places an array in the program.
    """

    def __init__(self, weights: Array, width: int, store: Callable[[Array], Array]) -> None:
        n, m = weights.shape
        weights = np.pad(weights, ((0, 0), (0, width - m)))
        blocks = width // BLOCK
        self.edge = blocks * BLOCK
        self.panels = store(weights[:, : self.edge].reshape(n, blocks, BLOCK).swapaxes(0, 1))
        self.last = store(weights[:, self.edge :])

    def dense(self, a: Array, bias: Array, out: Array) -> None:
        for k in range(len(self.panels)):
            j = k * BLOCK
            _panel(self.panels[k], a, bias[j : j + BLOCK], out[j : j + BLOCK])
        if self.edge < len(out):
            _panel(self.last, a, bias[self.edge :], out[self.edge :])


def _panel(weights: Array, a: Array, bias: Array, out: Array) -> None:
    n, width = weights.shape
    half = n // 2 if width <= 6 * LANES else 0  # with registers to spare, two sums run side by side
    first, second = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for i in range(half):
        for j in range(width):
            first[j] += a[i] * weights[i, j]
            second[j] += a[half + i] * weights[half + i, j]
    for i in range(2 * half, n):
        for j in range(width):
            first[j] += a[i] * weights[i, j]
    for j in range(width):
        out[j] = first[j] + (second[j] + bias[j])


class NarrowLayer:
    """The same with too few outputs to fill a vector, as in a last layer: a dot product each."""

    def __init__(self, weights: Array, store: Callable[[Array], Array]) -> None:
        self.rows = store(weights.T)

    def dense(self, a: Array, bias: Array, out: Array) -> None:
        m, n = self.rows.shape
        whole = n - n % LANES
        for j in range(m):
            sums = np.zeros(LANES, np.float32)
            for i in range(0, whole, LANES):
                for k in range(LANES):
                    sums[k] += a[i + k] * self.rows[j, i + k]
            total = np.float32(0)
            for i in range(whole, n):
                total += a[i] * self.rows[j, i]
            for k in range(LANES // 2):
                total += sums[k] + sums[k + LANES // 2]
            out[j] = total + bias[j]


def pack(weights: Array, width: int, store: Callable[[Array], Array]) -> WideLayer | NarrowLayer:
    """Return the layer that suits weights of this shape."""
    n, m = weights.shape
    return NarrowLayer(weights, store) if 2 * m <= LANES <= n else WideLayer(weights, width, store)
