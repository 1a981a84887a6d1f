"""The eigenvalues of the tangent kernel H = J Jᵀ, and the error's share in each, without H."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from vdp_control.analysis.closed_forms import safe_step
from vdp_control.arrays import Array
from vdp_control.errors import InputError

CUTOFF = 1e-10  # of the largest eigenvalue: rounding lies near 1e-16, true values above 1e-8
MOST_ENTRIES = 2**24  # of the largest matrix


class Regression(Protocol):
    """A model f with p trainable parameters θ, and n labels y to fit."""

    def residual(self, theta: Array) -> Array:
        """Return v = f - y, (n,)."""

    def residual_and_gradient(self, theta: Array) -> tuple[Array, Array]:
        """Return v, and the gradient Jᵀv of ½‖v‖², (p,)."""

    def jacobian(self, theta: Array) -> Iterator[Array]:
        """Yield the rows of J = ∂f/∂θ in order, in blocks of shape (rows, p)."""


@dataclass(frozen=True)
class Spectrum:
    """The K kept eigenpairs (λ_i, U_i) of the kernel at one θ, and the error v there.

    Attributes:
        n: the number of labels.
        eigenvalues: (K,), largest first.
        modes: U_iᵀv, (K,).
        floor: the norm of the rest of v, which this kernel cannot learn.
    """

    n: int
    eigenvalues: Array
    modes: Array
    floor: float

    @property
    def rank(self) -> int:
        return len(self.eigenvalues)

    @property
    def learnable(self) -> float:
        """The norm of the part of v on the kept eigenvectors."""
        return float(np.linalg.norm(self.modes))

    @property
    def safe_step(self) -> float:
        """The largest step h for this kernel, on the loss ½‖v‖²."""
        return safe_step(*self.eigenvalues[[0, -1]].tolist()) if self.rank else np.inf

    def above(self, threshold: float) -> "Spectrum":
        """Return the spectrum with the eigenvalues up to `threshold` counted as zero."""
        kept = self.eigenvalues > threshold
        floor = float(np.hypot(self.floor, np.linalg.norm(self.modes[~kept])))
        return Spectrum(self.n, self.eigenvalues[kept], self.modes[kept], floor)

    def summary(self) -> dict[str, Any]:
        return {
            "rank": self.rank,
            "largest_safe_step": self.safe_step,
            "learnable": self.learnable,
            "floor": self.floor,
            "eigenvalues_over_n": self.eigenvalues / self.n,
            "modes": abs(self.modes),
        }


class TangentKernel:
    """The tangent kernel at one θ, in memory that grows with n only by the residual.

    With JᵀJ = W Λ Wᵀ, the kernel's eigenvectors are U = J W Λ^(-1/2). They are never stored.
    """

    def __init__(self, regression: Regression, theta: Array) -> None:
        self.regression, self.theta = regression, theta
        v = regression.residual(theta)
        if len(v) < len(theta):
            j = np.vstack(list(regression.jacobian(theta)))
            w, singular, _ = np.linalg.svd(j.T, full_matrices=False)
            eigenvalues, gradient = singular**2, v @ j
        else:
            gram, gradient = np.zeros((len(theta), len(theta))), np.zeros(len(theta))
            for rows, j in self._blocks():
                gram += j.T @ j
                gradient += v[rows] @ j
            eigenvalues, w = (part[..., ::-1] for part in np.linalg.eigh(gram))
        kept = eigenvalues > CUTOFF * eigenvalues[0]
        self._basis = w[:, kept] / np.sqrt(eigenvalues[kept])
        modes = gradient @ self._basis
        self.spectrum = Spectrum(len(v), eigenvalues[kept], modes, float(remainder(v, modes)))

    def project(self, vectors: Array) -> Array:
        """Return Uᵀv, (..., K), for vectors v of shape (..., n)."""
        return np.asarray(sum(vectors[..., rows] @ j for rows, j in self._blocks()) @ self._basis)

    def _blocks(self) -> Iterator[tuple[slice, Array]]:
        start = 0
        for j in self.regression.jacobian(self.theta):
            yield slice(start, start + len(j)), j
            start += len(j)


def within_limit(n: int, p: int) -> bool:
    """Tell whether the kernel of p parameters on n labels is small enough to compute."""
    return min(n, p) * p <= MOST_ENTRIES


def check_size(n: int, p: int) -> None:
    """Refuse a kernel that is not `within_limit`."""
    if not within_limit(n, p):
        raise InputError(
            f"the kernel of {p:,} parameters on {n:,} labels is too large: use at most "
            f"{MOST_ENTRIES**0.5:,.0f} parameters, or at most {MOST_ENTRIES // p:,} labels"
        )


def remainder(vectors: Array, modes: Array) -> Array:
    """Return ‖v - U Uᵀv‖ for vectors (..., n), given their projections Uᵀv (..., K)."""
    squared = np.square(vectors).sum(axis=-1) - np.square(modes).sum(axis=-1)
    full_rank = modes.shape[-1] == vectors.shape[-1]
    return np.asarray(np.sqrt(np.maximum(squared, 0.0)) * (not full_rank))
