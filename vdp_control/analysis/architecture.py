"""The networks that gradient descent is run on: a plain one, and the slides' model."""

from dataclasses import dataclass

import numpy as np

from vdp_control.analysis.regression import NetworkRegression
from vdp_control.analysis.spectrum import check_size
from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.learning.perceptron import Activation, Perceptron
from vdp_control.problem.problem import Problem

LIMITS = (-1.0, 1.0)  # of a scaled command


@dataclass(frozen=True)
class Learner:
    """A network before training: its shape, its trainable `theta`, and any `frozen` parameters."""

    net: Perceptron
    theta: Array
    frozen: Array | None = None

    @property
    def is_slides_model(self) -> bool:
        return self.frozen is not None

    def training(self, s: Array, y: Array) -> NetworkRegression:
        """Return what descent minimises. The slides' model is trained without a clip."""
        if self.is_slides_model:
            return NetworkRegression(self.net, s, y, frozen=self.frozen)
        return self.scoring(s, y)

    def scoring(self, s: Array, y: Array) -> NetworkRegression:
        """Return the errors of the clipped output, which the population bounds need."""
        return NetworkRegression(self.net, s, y, frozen=self.frozen, clip=LIMITS)


def plain_network(net: Perceptron, rng: np.random.Generator) -> Learner:
    """Start as the paper does: every weight and bias trainable, and uniform in ±1/√fan_in."""
    theta = rng.uniform(-1, 1, net.p)
    for layer in net.layers(theta):
        layer /= np.sqrt(layer.shape[1] - 1)
    return Learner(net, theta)


def slides_model(net: Perceptron, rng: np.random.Generator, spread: float = 1.0) -> Learner:
    """Return f = Σ a_r σ(w_rᵀx) / √m, with a_r = ±1 frozen and w normal. It needs ‖x‖ <= 1."""
    frozen = np.zeros(net.p)
    w, a = (layer[:, :-1] for layer in net.layers(frozen))
    w[:] = np.nan
    a[:] = rng.choice([-1, 1], a.shape) / np.sqrt(len(w))
    return Learner(net, rng.normal(0, spread, w.size), frozen)


@dataclass(frozen=True)
class Architecture:
    """The user's choice of network. The default is the paper's."""

    width: int = 10
    depth: int = 1
    activation: Activation = "relu"
    slides: bool = False

    def check(self, problem: Problem, samples: int) -> Perceptron:
        """Return the network's shape, unless it cannot be analysed on so many samples."""
        if self.slides and self.depth != 1:
            raise InputError(f"the slides' model has one hidden layer, not {self.depth}")
        sizes = problem.nz + self.slides, *[self.width] * self.depth, problem.nu
        net = Perceptron(sizes, self.activation)
        check_size(samples * problem.nu, net.p)
        return net

    def learner(self, problem: Problem, samples: int, rng: np.random.Generator) -> Learner:
        return (slides_model if self.slides else plain_network)(self.check(problem, samples), rng)

    def inputs(self, s: Array) -> Array:
        """Give the slides' model unit inputs. A constant goes first, so that no length is lost."""
        return unit_rows(np.column_stack([np.ones(len(s)), s])) if self.slides else s


def unit_rows(s: Array) -> Array:
    """Scale each row to length 1."""
    return np.asarray(s / np.linalg.norm(s, axis=1, keepdims=True))
