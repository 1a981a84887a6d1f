"""A multilayer perceptron on one flat parameter vector, with its derivatives."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from vdp_control.arrays import Array

Activation = Literal["tanh", "relu"]
GAIN = 1.5
"""The first weights are scaled by this. Above 1 the units start curved, which shortens training."""


@dataclass(frozen=True)
class Perceptron:
    """The shape of a network: `sizes` are its inputs, its hidden widths and its outputs.

    A layer is one (out, in + 1) matrix, whose last column is the bias. Samples are columns, and a
    layer's input ends with a row of ones. The arithmetic is in the precision of the arguments.
    """

    sizes: tuple[int, ...]
    activation: Activation = "tanh"

    def __str__(self) -> str:
        return "-".join(map(str, self.sizes))

    @property
    def hidden(self) -> tuple[int, ...]:
        return self.sizes[1:-1]

    @property
    def p(self) -> int:
        """The number of parameters."""
        return sum((n + 1) * m for n, m in pairwise(self.sizes))

    def layers(self, theta: Array) -> list[Array]:
        """Return the layers as views of `theta`, (p,)."""
        layers, start = [], 0
        for n, m in pairwise(self.sizes):
            layers.append(theta[start : start + (n + 1) * m].reshape(m, n + 1))
            start += (n + 1) * m
        return layers

    def initial(self, rng: np.random.Generator) -> Array:
        """Draw parameters, (p,), for inputs of unit variance."""
        theta = rng.standard_normal(self.p)
        layers = self.layers(theta)
        for W in layers:
            W *= GAIN / np.sqrt(W.shape[1])
        layers[-1] *= 0.1
        return theta

    def forward(self, layers: list[Array], s: Array) -> tuple[list[Array], Array]:
        """Return each layer's input, and the output (outputs, n), for `s`, (inputs + 1, n)."""
        inputs = [s]
        for W in layers[:-1]:
            a = np.empty((len(W) + 1, s.shape[1]), s.dtype)
            units, a[-1] = a[:-1], 1
            np.matmul(W, inputs[-1], out=units)
            if self.activation == "tanh":
                np.tanh(units, out=units)
            else:
                np.maximum(units, 0, out=units)
            inputs.append(a)
        return inputs, layers[-1] @ inputs[-1]

    def backward(self, layers: list[Array], inputs: list[Array], d: Array) -> list[Array]:
        """Return the derivative of d·output by each layer's sums, for `d` of shape (outputs, n)."""
        deltas = [d]
        for W, a in zip(layers[:0:-1], inputs[:0:-1], strict=True):
            d = W[:, :-1].T * d if len(W) == 1 else W[:, :-1].T @ d
            if self.activation == "tanh":
                slope = np.square(a[:-1])
                d *= np.subtract(1, slope, out=slope)
            else:
                d *= a[:-1] > 0
            deltas.append(d)
        return deltas[::-1]

    def gradient(self, layers: list[Array], inputs: list[Array], d: Array) -> Array:
        """Return the gradient of d·output, summed over the samples, (p,)."""
        deltas = self.backward(layers, inputs, d)
        return np.concatenate([(δ @ a.T).ravel() for δ, a in zip(deltas, inputs, strict=True)])

    def jacobian(self, layers: list[Array], inputs: list[Array], d: Array) -> Array:
        """Return the gradient of d·output at each sample, (p, n)."""
        J, start = np.empty((self.p, d.shape[1]), d.dtype), 0
        for δ, a in zip(self.backward(layers, inputs, d), inputs, strict=True):
            rows = J[start : start + len(δ) * len(a)]
            np.multiply(δ[:, None], a, out=rows.reshape(len(δ), *a.shape))
            start += len(rows)
        return J
