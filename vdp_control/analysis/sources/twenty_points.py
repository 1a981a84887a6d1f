"""The paper's Figures 4 and 5: gradient descent on 20 samples, and the floor of its error."""

from dataclasses import dataclass

import numpy as np

from vdp_control.analysis import closed_forms
from vdp_control.analysis.architecture import plain_network
from vdp_control.analysis.claims import LEAST_FALL, PublishedClaim, levels
from vdp_control.analysis.descent import Descent, descend
from vdp_control.analysis.spectrum import Spectrum, TangentKernel
from vdp_control.arrays import Array
from vdp_control.learning.perceptron import Perceptron

POINTS = 20
STEPS = 10_000  # the paper gives no count: this is that of its other experiment
LEARNING_RATE = 1e-2  # on the mean squared error
THRESHOLD = 1e-3
PUBLISHED = {"eigenvalues above 0.001": 11, "floor b": 0.04}


@dataclass(frozen=True)
class TwentyPoints:
    """A run, its spectra cut at the paper's threshold, and the paper's equation 15."""

    run: Descent
    spectra: list[Spectrum]
    curve: PublishedClaim

    def scores(self) -> dict[str, float]:
        first, floors = self.spectra[0], [spectrum.floor for spectrum in self.spectra]
        return {
            "eigenvalues above 0.001": first.rank,
            "floor b": first.floor,
            "change of that count within a run": np.ptp([s.rank for s in self.spectra]),
            "largest floor in a run / b": max(floors) / first.floor,
            "last error": self.run.errors[-1],
            "equation 15 / error, least": self.curve.ratio[1:].min(),
            "equation 15 / error, last": self.curve.ratio[-1],
            "largest safe step": first.safe_step,
            "drift bound / error, largest": (self.run.drift_bound / self.run.errors).max(),
        }


def descend_on(z: Array, u: Array, rng: np.random.Generator) -> TwentyPoints:
    """Train the paper's network on raw samples z (20, 4) and u (20, 1)."""
    learner = plain_network(Perceptron((4, 10, 1), "relu"), rng)
    h = 2 * LEARNING_RATE / len(z)
    run = descend(
        TangentKernel(learner.training(z, u), learner.theta), h, np.arange(0, STEPS + 1, 100)
    )
    spectra = [spectrum.above(THRESHOLD) for spectrum in run.spectra]
    a, b, _ = levels(spectra[0])
    curve = closed_forms.paper_error(a, b, THRESHOLD, h, run.steps)
    useless = (1 - LEAST_FALL) * run.errors[0]
    return TwentyPoints(
        run, spectra, PublishedClaim("estimate", run.steps, curve, run.errors, useless)
    )
