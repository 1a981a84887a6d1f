"""Damped Gauss-Newton steps, each factorisation reused for a few steps of L-BFGS.

Levenberg-Marquardt spends nearly all its time forming JᵀJ. Here that matrix is a running average
over small subsets, and only preconditions. The loss and its gradient use every sample, so the
minimum is the same.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import blas, lapack

from vdp_control.arrays import Array
from vdp_control.learning.loss import Loss

STEPS = 8
"""A round takes this many steps of L-BFGS, between two estimates of the curvature."""
DENSE = 3000
"""Beyond this many parameters, the curvature is approximated by Kronecker products."""
MEMORY = 0.7
"""The earlier rounds have this share in the running average of the curvature."""
DAMPING, RIDGE = 0.05, 5e-4
"""The damping and the ridge are these multiples of the loss, so they fade as the fit improves. The
ridge keeps the weights moderate, which float32 and the formal certificate need."""
LARGE, EXCESS = 2.5, 30.0
LEAST_LOSS = 1e-12
"""A loss below this is lost in float32's rounding."""

Objective = Callable[[Array], tuple[float, Array]]
Preconditioner = Callable[[Array], Array]


def minimise(loss: Loss, theta: Array, rng: np.random.Generator) -> Iterator[tuple[Array, float]]:
    """Yield the parameters and their loss after each round, for as long as they are asked for."""
    curvature = _Dense(loss, rng) if loss.net.p <= DENSE else _Kronecker(loss, rng)
    value, gradient = loss(theta)
    while True:
        scale = max(value, LEAST_LOSS)
        solve = curvature.inverse(theta, DAMPING * scale)
        theta, value, gradient = _descend(loss, RIDGE * scale, solve, theta, value, gradient)
        yield theta, value


def _descend(
    loss: Objective, ridge: float, solve: Preconditioner, theta: Array, f: float, g: Array
) -> tuple[Array, float, Array]:
    """Take L-BFGS steps on the loss plus `ridge` times the size. `f` and `g` are the loss's."""
    pairs: list[tuple[Array, Array]] = []
    for _ in range(STEPS):
        size, pull = _size(theta)
        step = -_inverse_hessian(pairs, solve, g + ridge * pull)
        for _ in range(10):
            (f_new, g_new), (size_new, pull_new) = loss(theta + step), _size(theta + step)
            slope, change = (g + ridge * pull) @ step, f_new - f + ridge * (size_new - size)
            if change < 1e-4 * slope:
                break
            step *= min(0.5, max(0.1, -slope / (2 * (change - slope)))) if change > slope else 0.1
        else:
            break
        y = g_new - g + ridge * (pull_new - pull)
        if step @ y > 0:
            pairs.append((step, y))
        theta, f, g = theta + step, f_new, g_new
    return theta, f, g


def _size(theta: Array) -> tuple[float, Array]:
    """Return ‖θ‖²/2, with the part of each weight beyond `LARGE` counted more, and its gradient."""
    beyond = theta - np.clip(theta, -LARGE, LARGE)
    return (theta @ theta + EXCESS * beyond @ beyond) / 2, theta + EXCESS * beyond


def _inverse_hessian(pairs: list[tuple[Array, Array]], solve: Preconditioner, g: Array) -> Array:
    """The two-loop recursion of L-BFGS, over pairs of a step and its change of gradient."""
    alphas = []
    for s, y in reversed(pairs):
        alphas.append(s @ g / (s @ y))
        g = g - alphas[-1] * y
    q = solve(g)
    if pairs:
        s, y = pairs[-1]
        q *= s @ y / (y @ solve(y))
    for (s, y), alpha in zip(pairs, reversed(alphas), strict=True):
        q += (alpha - y @ q / (s @ y)) * s
    return q


class _Dense:
    def __init__(self, loss: Loss, rng: np.random.Generator) -> None:
        self._loss, self._rng = loss, rng
        self._G: Array | None = None

    def inverse(self, theta: Array, damping: float) -> Preconditioner:
        G = self._loss.gauss_newton(theta, max(2 * len(theta), 1000), self._rng)
        G = self._G = G if self._G is None else MEMORY * self._G + (1 - MEMORY) * G
        damping = max(damping, 1e-7 * float(G.diagonal().max()))  # above float32's rounding
        while True:
            damped = G.copy().T
            damped[np.diag_indices_from(G)] += damping
            R, failed = lapack.spotrf(damped, overwrite_a=True, clean=False)
            if not failed:
                return lambda g: np.asarray(blas.strsv(R, blas.strsv(R, g, trans=1)), float)
            damping *= 4


class _Kronecker:
    def __init__(self, loss: Loss, rng: np.random.Generator) -> None:
        self._loss, self._rng = loss, rng

    def inverse(self, theta: Array, damping: float) -> Preconditioner:
        factors = self._loss.kronecker_factors(theta, 8192, self._rng)
        bases = [[np.linalg.eigh(M.astype(float)) for M in pair] for pair in factors]

        def solve(g: Array) -> Array:
            blocks = [
                U @ (U.T @ G @ V / (abs(np.outer(a, b)) + damping)) @ V.T
                for G, ((a, U), (b, V)) in zip(self._loss.net.layers(g), bases, strict=True)
            ]
            return np.concatenate([block.ravel() for block in blocks])

        return solve
