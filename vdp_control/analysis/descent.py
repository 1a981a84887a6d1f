"""Plain gradient descent, recorded with its kernel and audited by the measured-drift bound."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from tqdm import tqdm

from vdp_control.analysis.spectrum import Spectrum, TangentKernel, remainder
from vdp_control.arrays import Array

CHECKPOINTS = 50
DIVERGED = 1e6  # times the first error
BUFFER = 2**21  # residuals' entries held at once, to be projected together


@dataclass(frozen=True)
class Descent:
    """A run of θ ← θ - h Jᵀv, with T checkpoints.

    Attributes:
        h: the step size.
        errors: ‖v_k‖ for every step k, from 0.
        drift_bound: an upper bound on each of them.
        diverged: whether the run was ended early, because the error blew up.
        checkpoints: the steps at which the kernel was taken, (T,).
        thetas: the parameters there, (T, p).
        spectra: the kernel's spectrum there.
        first_modes: the error there, projected on the eigenvectors of step 0, (T, K).
    """

    h: float
    errors: Array
    drift_bound: Array
    diverged: bool
    checkpoints: Array
    thetas: Array
    spectra: list[Spectrum]
    first_modes: Array

    @property
    def steps(self) -> Array:
        return np.arange(len(self.errors))


def schedule(steps: int) -> Array:
    """Return checkpoints from 0 to `steps`, denser at first, when the kernel moves most."""
    return np.unique(np.round(steps * np.linspace(0, 1, CHECKPOINTS) ** 3).astype(int))


def descend(
    first: TangentKernel, h: float, checkpoints: Array, *, progress: bool = False
) -> Descent:
    """Run from the θ of the `first` kernel. `checkpoints` rise from 0, and anchor the bound."""
    kernel, regression, theta = first, first.regression, first.theta
    v, gradient = regression.residual_and_gradient(theta)
    errors = [float(np.linalg.norm(v))]
    bounds = errors.copy()
    marks = [(0, theta, first.spectrum, first.spectrum.modes)]
    diverged = False
    bar = tqdm(total=int(checkpoints[-1]), desc="descending", unit="step", disable=not progress)
    with bar, np.errstate(over="ignore", invalid="ignore"):
        for start, stop in pairwise(checkpoints):
            drift = DriftBound(kernel, h)
            changes = []
            for _ in range(start, stop):
                trial = theta - h * gradient
                after, gradient = regression.residual_and_gradient(trial)
                error = float(np.linalg.norm(after))
                if diverged := not error <= DIVERGED * errors[0]:
                    break
                changes.append(after - v)
                errors.append(error)
                theta, v = trial, after
                if len(changes) * len(v) >= BUFFER:
                    bounds += drift.follow(changes)
                    changes = []
                bar.update()
            if changes:
                bounds += drift.follow(changes)
            if len(errors) - 1 > start:
                kernel = TangentKernel(regression, theta)
                marks.append((len(errors) - 1, theta, kernel.spectrum, first.project(v)))
            if diverged:
                break
    steps, thetas, spectra, modes = zip(*marks, strict=True)
    return Descent(
        h=h,
        errors=np.array(errors),
        drift_bound=np.array(bounds),
        diverged=diverged,
        checkpoints=np.array(steps),
        thetas=np.array(thetas),
        spectra=list(spectra),
        first_modes=np.array(modes),
    )


class DriftBound:
    """An upper bound on ‖v‖ from an anchor on, whatever the model and the step size.

    The drift d = v' - v + h H v is how far a step departs from the anchor's kernel H. By the
    triangle inequality, each mode is at most c_i ← |1 - h λ_i| c_i + |U_iᵀd|, and the part off the
    eigenvectors at most q ← q + ‖d - U Uᵀd‖. It audits a run and predicts nothing.
    """

    def __init__(self, anchor: TangentKernel, h: float) -> None:
        self._anchor = anchor
        self._pull = h * anchor.spectrum.eigenvalues
        self._modes = anchor.spectrum.modes
        self._c, self._q = abs(self._modes), anchor.spectrum.floor

    def follow(self, changes: list[Array]) -> list[float]:
        """Return the bound after each of the next steps, given their v' - v, (n,) each."""
        stacked = np.array(changes)
        projections = self._anchor.project(stacked)
        factor, bounds = abs(1 - self._pull), []
        # H v lies on the eigenvectors, so off them the drift is the change itself.
        for along, across in zip(projections, remainder(stacked, projections), strict=True):
            self._c = factor * self._c + abs(along + self._pull * self._modes)
            self._q += across
            self._modes = self._modes + along
            bounds.append(float(np.sqrt(self._c @ self._c + self._q**2)))
        return bounds


def forecast(spectrum: Spectrum, h: float, k: Array) -> Array:
    """Return ‖v‖ after k steps if the kernel stayed fixed. It is exact for a linear model only."""
    squared = np.full(k.shape, spectrum.floor**2)
    for eigenvalue, mode in zip(spectrum.eigenvalues, spectrum.modes, strict=True):
        squared += mode**2 * abs(1 - h * eigenvalue) ** (2 * k)
    return np.asarray(np.sqrt(squared))
