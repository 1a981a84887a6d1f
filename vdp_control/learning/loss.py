"""The training loss, with its gradient and its Gauss-Newton matrix."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import reduce

import numpy as np

from vdp_control.arrays import Array
from vdp_control.learning.perceptron import Perceptron

CHUNK = 4096
"""A thread takes this many samples at once, so that sums do not depend on the core count."""
HUBER = 0.2
"""An error beyond this counts linearly, so that a jump in the control law spoils little else."""

CROSSING = 20.0
"""How much more an error counts once it leaves its `margin`, toward a hard limit."""


@dataclass(frozen=True)
class Examples:
    """Scaled samples, as the columns of float32 arrays.

    Attributes:
        s: the network's input, (inputs + 1, n).
        s_rest: its input at the resting point, whose output is subtracted; (0, n) without one.
        low, high: the outputs that count as right, (outputs, n). They are equal, except that an
            output beyond a limit is right where the label is on that limit.
        weight: of each squared error, (n,).
        normal, margin: (limits, outputs, n) and (limits, n). An error e keeps the next y clear
            of its nearest limits as long as normal·e <= margin.
    """

    s: Array
    s_rest: Array
    low: Array
    high: Array
    weight: Array
    normal: Array | None = None
    margin: Array | None = None

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, columns: Array | slice) -> "Examples":
        arrays = (array for array in vars(self).values() if array is not None)
        return Examples(*(np.ascontiguousarray(array[..., columns]) for array in arrays))

    def chunks(self, size: int) -> list["Examples"]:
        """Cut into an even number of nearly equal parts, of at most `size` samples."""
        size = math.ceil(len(self) / (2 * math.ceil(len(self) / (2 * size))))
        return [self[start : start + size] for start in range(0, len(self), size)]


class Pass:
    """The network evaluated on some examples. `error` has shape (outputs, n)."""

    def __init__(self, net: Perceptron, layers: list[Array], examples: Examples) -> None:
        self._net, self._layers, self._examples = net, layers, examples
        self.inputs, y = net.forward(layers, examples.s)
        self._at_rest = None
        if len(examples.s_rest):
            self._at_rest, y_rest = net.forward(layers, examples.s_rest)
            y -= y_rest
        self.error: Array = y - np.clip(y, examples.low, examples.high)

    def residuals(self) -> tuple[Array, Array]:
        """Return the errors, then the crossings: (rows, n), and the weight of each, 0 if idle."""
        examples = self._examples
        residuals = self.error
        weights = (self.error != 0) | (examples.low == examples.high)
        if examples.normal is not None:
            crossing = np.maximum((examples.normal * self.error).sum(axis=1) - examples.margin, 0)
            residuals = np.vstack([residuals, crossing])
            weights = np.vstack([weights, np.float32(CROSSING) * (crossing > 0)])
        return residuals, weights * examples.weight

    def loss(self) -> tuple[float, Array]:
        """Return the weighted sum of the Huber losses, and its gradient, (p,)."""
        residuals, weights = self.residuals()
        slope = np.clip(residuals, -HUBER, HUBER)
        d = slope * weights
        value = float(np.vdot(d, residuals - slope / 2))
        return value, self.pull_back(self._net.gradient, self.by_output(d))

    def by_output(self, d: Array) -> Array:
        """Turn a derivative by the residuals, (rows, n), into that by the outputs."""
        normal, outputs = self._examples.normal, len(self.error)
        if normal is None:
            return d
        return np.asarray(
            d[:outputs] + (normal * d[outputs:, None]).sum(axis=0) * (self.error != 0)
        )

    def pull_back(self, derivative: Callable[..., Array], d: Array) -> Array:
        """Apply the perceptron's `gradient` or `jacobian` to the difference g(s) - g(s_rest)."""
        result = derivative(self._layers, self.inputs, d)
        if self._at_rest is not None:
            result -= derivative(self._layers, self._at_rest, d)
        return result


class Loss:
    """The weighted mean Huber loss of a network on examples, computed on a pool of threads."""

    def __init__(self, net: Perceptron, examples: Examples, pool: Executor) -> None:
        self.net, self.examples, self._pool = net, examples, pool
        self._chunks = examples.chunks(CHUNK)
        self._total = float(examples.weight.sum())

    def __call__(self, theta: Array) -> tuple[float, Array]:
        """Return the loss and its gradient, (p,)."""
        layers = self.net.layers(theta.astype(np.float32))

        def part(examples: Examples) -> tuple[float, Array]:
            return Pass(self.net, layers, examples).loss()

        values, gradients = zip(*self._pool.map(part, self._chunks), strict=True)
        return sum(values) / self._total, np.sum(gradients, axis=0, dtype=float) / self._total

    def gauss_newton(self, theta: Array, n: int, rng: np.random.Generator) -> Array:
        """Estimate the Gauss-Newton matrix, (p, p) float32, from `n` random samples.

        Each sample gives one row of the Jacobian, a sum of its outputs' rows with random signs.
        The estimate is unbiased, and costs no more for several outputs than for one.
        """

        def part(draw: tuple[Pass, Array]) -> Array:
            J = draw[0].pull_back(self.net.jacobian, draw[1])
            return J @ J.T

        return np.asarray(reduce(np.add, self._pool.map(part, self._draw(theta, n, rng))))

    def kronecker_factors(
        self, theta: Array, n: int, rng: np.random.Generator
    ) -> list[tuple[Array, Array]]:
        """Estimate each layer's block of that matrix as a product: outputs' ⊗ inputs' moments."""
        layers = self.net.layers(theta.astype(np.float32))
        draws = self._draw(theta, n, rng)
        deltas = zip(*(self.net.backward(layers, run.inputs, d) for run, d in draws), strict=True)
        inputs = zip(*(run.inputs for run, _ in draws), strict=True)
        return [
            (δ @ δ.T, a @ a.T / a.shape[1])
            for δ, a in zip(map(np.hstack, deltas), map(np.hstack, inputs), strict=True)
        ]

    def _draw(self, theta: Array, n: int, rng: np.random.Generator) -> list[tuple[Pass, Array]]:
        """Return passes over a random subset, and the weighted random signs of their outputs."""
        layers = self.net.layers(theta.astype(np.float32))
        subset = self.examples[rng.permutation(len(self.examples))[:n]]
        total = float(subset.weight.sum())
        draws = []
        for examples in subset.chunks(CHUNK):
            run = Pass(self.net, layers, examples)
            residuals, weights = run.residuals()
            curvature = weights * HUBER / np.maximum(abs(residuals), HUBER) / total
            d = rng.choice([-1, 1], residuals.shape) * np.sqrt(curvature)
            draws.append((run, run.by_output(d.astype(np.float32))))
        return draws
