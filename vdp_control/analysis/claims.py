"""Each theoretical curve, held against the run that it speaks of."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from vdp_control.analysis import closed_forms
from vdp_control.analysis.architecture import Learner
from vdp_control.analysis.descent import Descent, forecast
from vdp_control.analysis.regression import NetworkRegression
from vdp_control.analysis.spectrum import Spectrum
from vdp_control.arrays import Array
from vdp_control.scoring import bounds

Kind = Literal["bound", "estimate"]
LEAST_FALL = 0.1  # an error curve that falls by less than this share says nothing of training


@dataclass(frozen=True)
class PublishedClaim:
    """A curve that should lie above what really happened, at some steps of a run.

    A "bound" is proved under assumptions that the run meets, and an "estimate" is not.
    At or above the level `useless` the curve is vacuous: true or not, it tells nothing.
    """

    kind: Kind
    steps: Array
    values: Array
    actual: Array
    useless: float

    @property
    def broken(self) -> Array:
        """For each step, whether the run lay above the curve by more than rounding."""
        return np.asarray(self.actual > self.values * (1 + 1e-6) + 1e-9 * self.actual[0])

    @property
    def vacuous(self) -> bool:
        """Whether the curve is vacuous at the end of a run."""
        return bool(self.values[-1] >= self.useless)

    @property
    def ratio(self) -> Array:
        """The curve over the run, at each step: 1 where both are 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self.values == self.actual, 1, self.values / self.actual)

    def summary(self, checkpoints: Array) -> dict[str, Any]:
        shown = np.isin(self.steps, checkpoints)
        return {
            "kind": self.kind,
            "broken": bool(self.broken.any()),
            "broken_at": self.steps[self.broken][0] if self.broken.any() else None,
            "vacuous": self.vacuous,
            "vacuous_above": self.useless,
            "least_ratio": self.ratio.min(),
            "last_ratio": self.ratio[-1],
            "values": self.values[shown],
            "actual": self.actual[shown],
        }


def levels(spectrum: Spectrum) -> tuple[float, float, float]:
    """Return the slides' A, B and λ_K, which are `a`, `b` and `rate` in `closed_forms`."""
    return spectrum.floor**2, spectrum.learnable**2, float(spectrum.eigenvalues[-1])


def error_claims(run: Descent) -> dict[str, PublishedClaim]:
    """Return the curves for the training error ‖v‖, at every step."""
    first, h, k = run.spectra[0], run.h, run.steps
    a, b, rate = levels(first)
    with np.errstate(over="ignore", invalid="ignore"):
        curves = {
            "paper": closed_forms.paper_error(a, b, rate, h, k),
            "slides": np.sqrt(_mu(run, k)),
            "forecast": forecast(first, h, k),
        }
        if first.rank == first.n:
            curves["linear_convergence"] = run.errors[0] * np.exp(-rate * h * k)
    useless = (1 - LEAST_FALL) * run.errors[0]
    claims = {
        name: PublishedClaim("estimate", k, y, run.errors, useless) for name, y in curves.items()
    }
    return claims | {"drift": PublishedClaim("bound", k, run.drift_bound, run.errors, useless)}


def weight_claims(
    run: Descent, learner: Learner, training: NetworkRegression, zero_loss: float
) -> dict[str, PublishedClaim]:
    """Return the curves for the first layer's unit that has the largest weights, or moved most.

    A unit's gradient is at most gain ‖v‖. In the slides' model the gain is √(n/m). In any other
    it is √λ_1, for which the value at the start stands in.
    """
    first, k = run.spectra[0], run.checkpoints
    w = _first_layers(run, training)
    gain = np.sqrt(first.n / w.shape[1] if learner.is_slides_model else first.eigenvalues[0])
    moved = _largest_unit(w - w[0])
    curve = gain * closed_forms.phi(*levels(first), run.h * k)
    useless = gain * zero_loss / 4  # where 4 Φ, the curve's use, passes the loss of commanding 0
    claims = {
        "phi_as_published": PublishedClaim("estimate", k, curve, _largest_unit(w), useless),
        "phi_on_displacement": PublishedClaim("estimate", k, curve, moved, useless),
    }
    if learner.is_slides_model:
        summed = gain * run.h * np.concatenate([[0], np.cumsum(run.errors)])[k]
        claims["summed_errors"] = PublishedClaim("bound", k, summed, moved, useless)
    return claims


def published_population_claims(
    run: Descent, training: NetworkRegression, fresh_loss: Array, zero_loss: float
) -> dict[str, PublishedClaim]:
    """Return the slides' curves for the true mean squared error: with real weights, and with Φ."""
    first, k = run.spectra[0], run.checkpoints
    w, fit = _first_layers(run, training), _mu(run, k) / first.n
    curves = {
        "rademacher_as_published": 4 * np.sqrt(w.shape[1] / first.n) * _largest_unit(w) + fit,
        "rademacher_with_phi": closed_forms.population_loss(*levels(first), first.n, run.h * k),
    }
    return {
        name: PublishedClaim("estimate", k, y, fresh_loss, zero_loss) for name, y in curves.items()
    }


def rademacher(training: NetworkRegression, theta: Array, n: int, radius: float) -> float:
    """Return the corrected Rademacher bound of one ReLU layer, by its worst output's path norm."""
    w, a = training.layers(theta)
    path_norm = (abs(a) @ np.append(np.linalg.norm(w, axis=1), 1)).max()
    return bounds.rademacher_bound(training.mse(theta), n, path_norm, radius)


def _mu(run: Descent, k: Array) -> Array:
    first = run.spectra[0]
    return closed_forms.slides_squared_error(
        first.floor**2, first.eigenvalues, first.modes, run.h * k
    )


def _first_layers(run: Descent, training: NetworkRegression) -> Array:
    return np.array([training.layers(theta)[0] for theta in run.thetas])


def _largest_unit(w: Array) -> Array:
    return np.asarray(np.linalg.norm(w, axis=-1).max(axis=-1))
