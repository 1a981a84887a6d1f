"""SOAP: Adam in the eigenbasis of each layer's gradient covariance (Vyas et al., arXiv:2409.11321).

It suits gradients from small random batches, and undoes most of a small network's bad conditioning.
"""

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.perceptron import Perceptron

MOMENTUM, MEMORY = 0.95, 0.99
"""The share of the past in the running averages of the gradient, and of its squares."""
REFRESH = 25
"""The bases are recomputed after this many steps."""
OUTLIER = 3.0
"""A gradient is shortened to at most this many times the running average of their lengths."""


class Soap:
    """Improves `theta`, (p,), in place, one gradient at a time."""

    def __init__(self, net: Perceptron, theta: Array) -> None:
        self._net, self._steps, self._length = net, 0, 0.0
        self._layers = [_Layer(W) for W in net.layers(theta)]

    def step(self, gradient: Array, rate: float) -> None:
        """Take a step, unless the gradient is not finite. Each weight moves by about `rate`."""
        length = float(np.linalg.norm(gradient))
        if not 0 < length < np.inf:
            return
        kept = min(length, OUTLIER * self._length or length)
        self._steps += 1
        self._length += (kept - self._length) * max(1 - MEMORY, 1 / self._steps)
        for layer, G in zip(
            self._layers, self._net.layers(gradient * (kept / length)), strict=True
        ):
            layer.step(G, rate * min(self._steps / (4 * REFRESH), 1), self._steps)


class _Layer:
    def __init__(self, W: Array) -> None:
        self._W, self._mean, self._squares = W, np.zeros(W.shape), np.zeros(W.shape)
        self._covariances = [np.zeros((n, n)) for n in W.shape]
        self._bases = [np.eye(n) for n in W.shape]

    def step(self, G: Array, rate: float, steps: int) -> None:
        share = max(1 - MEMORY, 1 / steps)
        for covariance, latest in zip(self._covariances, (G @ G.T, G.T @ G), strict=True):
            covariance += share * (latest - covariance)
        if steps % REFRESH == 0 or steps < REFRESH / 2:
            new = [np.linalg.eigh(covariance)[1] for covariance in self._covariances]
            left, right = ((b.T @ a) ** 2 for a, b in zip(self._bases, new, strict=True))
            self._squares, self._bases = left @ self._squares @ right.T, new
        U, V = self._bases
        self._mean += max(1 - MOMENTUM, 1 / steps) * (G - self._mean)
        self._squares += share * ((U.T @ G @ V) ** 2 - self._squares)
        floor = 1e-12 * self._squares.max() + 1e-60
        self._W -= rate * (U @ (U.T @ self._mean @ V / np.sqrt(self._squares + floor)) @ V.T)
