"""The slides' example: 50 samples, their curves for error and weights, and the stopping time."""

from dataclasses import dataclass

import numpy as np

from vdp_control.analysis import claims, closed_forms
from vdp_control.analysis.architecture import slides_model, unit_rows
from vdp_control.analysis.claims import PublishedClaim
from vdp_control.analysis.descent import Descent, descend, schedule
from vdp_control.analysis.regression import NetworkRegression
from vdp_control.analysis.spectrum import TangentKernel
from vdp_control.arrays import Array
from vdp_control.learning.perceptron import Perceptron

POINTS, WIDTH = 50, 10
H, CHECKPOINTS = 0.005, schedule(1000)  # to a flow time of 5
NEAR_ZERO = 0.01
"""The spread of first weights that stands for the slides' w(0) ≈ 0."""

EIGENVALUES, FIRST_ERROR, FLOOR = (38.0, 8.0, 3.0), 6.35, 1.0
LEVELS = FLOOR**2, FIRST_ERROR**2 - FLOOR**2, EIGENVALUES[-1]
"""A, B and λ_K, as the slides print them."""
PUBLISHED = {
    **{f"eigenvalue {i}": value for i, value in enumerate(EIGENVALUES, 1)},
    "rank": 3,
    "first error": FIRST_ERROR,
    "floor": FLOOR,
}


@dataclass(frozen=True)
class SlidesRun:
    """A run with the curves that speak of it, by their names in `claims`."""

    run: Descent
    claims: dict[str, PublishedClaim]

    def curve_scores(self) -> dict[str, float]:
        ratio = self.claims["slides"].ratio[1:]
        return {"√μ / error, least": ratio.min(), "√μ / error, largest": ratio.max()}

    def scores(self) -> dict[str, float]:
        first = self.run.spectra[0]
        levels = claims.levels(first)
        return {
            **{f"eigenvalue {i + 1}": first.eigenvalues[i] for i in range(3)},
            "rank": first.rank,
            "first error": self.run.errors[0],
            "floor": first.floor,
            **self.curve_scores(),
            "weight curve / displacement, last": self.claims["phi_on_displacement"].ratio[-1],
            "F / true loss, last": self.claims["rademacher_with_phi"].ratio[-1],
            "stopping time, published form": closed_forms.published_stopping_time(*levels, POINTS),
            "stopping time, corrected": closed_forms.stopping_time(*levels, POINTS),
        }


def linear_run(rng: np.random.Generator) -> SlidesRun:
    """Train a linear model that is *built* to have the slides' spectrum, first error and floor."""
    directions = np.linalg.qr(rng.standard_normal((POINTS, 4)))[0]
    modes = np.sqrt(LEVELS[1]) * unit_rows(rng.standard_normal((1, 3)))
    y = directions @ np.append(modes, FLOOR)[:, None]
    s = directions[:, :3] * np.sqrt(EIGENVALUES)
    no_bias = np.array([np.nan, np.nan, np.nan, 0])
    training = NetworkRegression(Perceptron((3, 1)), s, y, frozen=no_bias)
    run = descend(TangentKernel(training, np.zeros(3)), H, CHECKPOINTS)
    return SlidesRun(run, claims.error_claims(run))


def relu_run(z: Array, u: Array, spread: float, rng: np.random.Generator) -> SlidesRun:
    """Train the slides' model on 50 random rows of a recording, as unit vectors (x1, x2, ref).

    All the rows stand for the population.
    """
    s, rows = unit_rows(z[:, :3]), rng.choice(len(z), POINTS, replace=False)
    learner = slides_model(Perceptron((3, WIDTH, 1), "relu"), rng, spread)
    training, population = learner.training(s[rows], u[rows]), learner.training(s, u)
    run = descend(TangentKernel(training, learner.theta), H, CHECKPOINTS)
    loss, zero_loss = np.array([*map(population.mse, run.thetas)]), float(np.mean(u**2))
    return SlidesRun(
        run,
        claims.error_claims(run)
        | claims.weight_claims(run, learner, training, zero_loss)
        | claims.published_population_claims(run, training, loss, zero_loss),
    )
