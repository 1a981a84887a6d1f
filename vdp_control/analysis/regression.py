"""A perceptron on fixed samples, as the least-squares problem that the theory speaks of."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from vdp_control.arrays import Array
from vdp_control.learning.loss import CHUNK, Examples, Pass
from vdp_control.learning.perceptron import Perceptron


class NetworkRegression:
    """A `Regression` in float64, with one label for each output of each sample.

    Args:
        net: the network's shape.
        s: its inputs, (samples, inputs).
        y: the labels, (samples, outputs).
        clip: the least and the largest output, each of a shape that broadcasts to that of `y`.
            A clipped output gives a zero row of the Jacobian.
        frozen: all the parameters, (net.p,), with NaN for those that θ holds. By default it
            holds all.
        s_rest: inputs at the resting point, whose output is subtracted.
        unit: what each output's error is multiplied by, (outputs,).
    """

    def __init__(
        self,
        net: Perceptron,
        s: Array,
        y: Array,
        *,
        clip: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf),
        frozen: Array | None = None,
        s_rest: Array | None = None,
        unit: ArrayLike = 1.0,
    ) -> None:
        self.net = net
        self._frozen = np.full(net.p, np.nan) if frozen is None else frozen
        self._trained = slice(None) if frozen is None else np.isnan(frozen)
        self._unit = np.reshape(unit, (-1, 1))
        low, high = (np.broadcast_to(limit, y.shape) for limit in clip)
        self._chunks = []
        for start in range(0, len(y), CHUNK):
            rows = slice(start, start + CHUNK)
            labels = y[rows].T
            at_rest = labels[:0] if s_rest is None else _columns(s_rest[rows])
            examples = Examples(_columns(s[rows]), at_rest, labels, labels, np.ones(len(y[rows])))
            self._chunks.append((examples, low[rows].T - labels, high[rows].T - labels))

    def layers(self, theta: Array) -> list[Array]:
        """Return the network's layers, frozen parameters included."""
        parameters = self._frozen.copy()
        parameters[self._trained] = theta
        return self.net.layers(parameters)

    def residual(self, theta: Array) -> Array:
        return np.concatenate([v.ravel() for _, v, _ in self._passes(theta)])

    def errors(self, theta: Array) -> Array:
        """Return the residual by sample, (samples, outputs)."""
        return np.hstack([v for _, v, _ in self._passes(theta)]).T

    def mse(self, theta: Array) -> float:
        return float(np.mean(self.residual(theta) ** 2))

    def residual_and_gradient(self, theta: Array) -> tuple[Array, Array]:
        residuals, gradient = [], np.zeros(self.net.p)
        for run, v, slope in self._passes(theta):
            residuals.append(v.ravel())
            gradient += run.pull_back(self.net.gradient, slope * v)
        return np.concatenate(residuals), gradient[self._trained]

    def jacobian(self, theta: Array) -> Iterator[Array]:
        for run, _, slope in self._passes(theta):
            for output in np.eye(len(slope)):
                yield run.pull_back(self.net.jacobian, slope * output[:, None])[self._trained].T

    def _passes(self, theta: Array) -> Iterator[tuple[Pass, Array, Array]]:
        """Yield each chunk's pass, its residual, and the residual's slope in the output."""
        layers = self.layers(theta)
        for examples, below, above in self._chunks:
            run = Pass(self.net, layers, examples)
            error = np.minimum(np.maximum(run.error, below), above)
            yield run, self._unit * error, self._unit * (error == run.error)


def _columns(s: Array) -> Array:
    return np.ascontiguousarray(np.vstack([s.T, np.ones(len(s))]))
