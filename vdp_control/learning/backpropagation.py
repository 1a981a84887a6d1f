"""A perceptron and its derivatives as float32 kernels, for a few samples at a time."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.perceptron import Perceptron
from vdp_control.network import layers

PANEL = 6 * layers.LANES
"""A product is summed for at most this many columns at once, which fit in registers."""


class Backpropagation:
    """Keeps the activations of `steps` passes, each of `rows` samples, a multiple of 4.

    Attributes:
        weights, gradient: flat and padded. `pack` and `unpack` convert from and to the net's theta.
        inputs: (steps, rows, padded inputs). Fill a step's before `forward`.
        outputs: (steps, rows, padded outputs).
        by_output, by_input: the derivative that `backward` takes, and the one that it leaves.
    """

    def __init__(self, net: Perceptron, steps: int, rows: int) -> None:
        sizes = [-(-size // layers.LANES) * layers.LANES for size in net.sizes]
        length = sum((n + 1) * m for n, m in pairwise(sizes))
        self.weights, self.gradient = np.zeros(2 * length, np.float32), np.zeros(length, np.float32)
        activations = [np.zeros((steps, rows, size), np.float32) for size in sizes]
        deltas = [np.zeros((rows, size), np.float32) for size in sizes]
        self.inputs, self.outputs = activations[0], activations[-1]
        self.by_input, self.by_output = deltas[0], deltas[-1]

        self._layers, places, start = [], [], 0
        for i, (n, m) in enumerate(pairwise(sizes)):
            span = slice(start, start + (n + 1) * m)
            kind = net.activation if i < len(sizes) - 2 else None
            transposed = self.weights[length + start :][: n * m].reshape(m, n)
            arrays = (
                self.weights[span].reshape(-1, m),
                transposed,
                self.gradient[span].reshape(-1, m),
            )
            self._layers.append(_Layer(kind, *arrays, *activations[i : i + 2], *deltas[i : i + 2]))
            real, units = [*range(net.sizes[i]), n], np.arange(net.sizes[i + 1])[:, None]
            mirror = np.where(
                np.less(real, n), length + start + units * n + real, start + n * m + units
            )
            places.append(np.array([start + np.multiply(real, m) + units, mirror]).reshape(2, -1))
            start = span.stop
        self._places, self._reversed = np.hstack(places), self._layers[::-1]

    def pack(self, theta: Array, weights: Array) -> None:
        """Write the parameters (p,) into a program's copy of `weights`."""
        weights[self._places] = theta

    def unpack(self, gradient: Array) -> Array:
        """Return a program's copy of `gradient` in the order of theta, (p,)."""
        return np.asarray(gradient[self._places[0]], float)

    def forward(self, step: int) -> None:
        for layer in self._layers:
            layer.forward(step)

    def backward(self, step: int, learn: bool) -> None:
        """Take `by_output` back to `by_input`. If `learn`, add to the `gradient` on the way."""
        for layer in self._reversed:
            layer.backward(step, learn)


class _Layer:
    """W is (in + 1, out), with the bias last. `a` and `b` are its inputs and outputs by step."""

    def __init__(self, activation: str | None, *arrays: Array) -> None:
        self.W, self.Wt, self.G, self.a, self.b, self.by_a, self.by_b = arrays
        self.tanh, self.relu = activation == "tanh", activation == "relu"
        (rows, n), m = self.by_a.shape, self.W.shape[1]
        self.n, self.units = n, self.b.reshape(len(self.b), -1)
        self.by_units = self.by_b.reshape(-1)
        self.product, self.pull = _product(rows, n, m), _product(rows, m, n)
        self.outer = _product(n, rows, m, transposed=True)

    def forward(self, step: int) -> None:
        for r in range(len(self.by_b)):
            self.b[step, r] = self.W[self.n]
        self.product(self.a[step], self.W, self.b[step])
        units = self.units[step]
        for j in range(len(units)):
            if self.tanh:
                units[j] = layers.tanh(units[j])
            elif self.relu:
                units[j] = max(units[j], np.float32(0))

    def backward(self, step: int, learn: bool) -> None:
        units = self.units[step]
        for j in range(len(units)):
            if self.tanh:
                self.by_units[j] *= 1 - units[j] * units[j]
            elif self.relu:
                self.by_units[j] = self.by_units[j] if units[j] > 0 else np.float32(0)
        if learn:
            self.outer(self.a[step], self.by_b, self.G)
            for r in range(len(self.by_b)):
                for j in range(self.by_b.shape[1]):
                    self.G[self.n, j] += self.by_b[r, j]
        for r in range(len(self.by_a)):
            self.by_a[r] = 0.0
        self.pull(self.by_b, self.Wt, self.by_a)


def _product(
    rows: int, inner: int, columns: int, *, transposed: bool = False
) -> Callable[..., None]:
    """Return the kernel `add(a, b, out)` that adds a @ b, or a.T @ b, of these sizes to `out`."""

    def panel(first: int, width: int) -> Callable[..., None]:
        block = 2 if width > PANEL // 2 else 8 if width <= layers.LANES and not rows % 8 else 4

        def add_panel(a: Array, b: Array, out: Array) -> None:
            for top in range(0, rows, block):
                sums = np.zeros((block, width), np.float32)
                for i in range(inner):
                    for j in range(width):
                        for r in range(block):
                            factor = a[i, top + r] if transposed else a[top + r, i]
                            sums[r, j] += factor * b[i, first + j]
                for r in range(block):
                    for j in range(width):
                        out[top + r, first + j] += sums[r, j]

        return add_panel

    parts = np.array_split(np.arange(0, columns, layers.LANES), -(-columns // PANEL))
    panels = [panel(int(part[0]), layers.LANES * len(part)) for part in parts]

    def add(a: Array, b: Array, out: Array) -> None:
        for add_panel in panels:
            add_panel(a, b, out)

    return add
