"""Gradient descent on the user's samples, with everything that the theory says of the run."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from vdp_control.analysis import claims, closed_forms
from vdp_control.analysis.architecture import Architecture, Learner
from vdp_control.analysis.claims import Kind, PublishedClaim
from vdp_control.analysis.data import Data, scaled
from vdp_control.analysis.descent import Descent, descend, schedule
from vdp_control.analysis.regression import NetworkRegression
from vdp_control.analysis.spectrum import TangentKernel
from vdp_control.arrays import Array
from vdp_control.errors import InputError
from vdp_control.scoring import bounds

STEP_FRACTION = 0.25
"""The default step is this over the largest eigenvalue, which leaves that room to grow."""


@dataclass(frozen=True)
class Study:
    """A run, and the curves for its training `errors`, its `weights` and its `population` loss.

    Commands are scaled to [-1, 1]. The held-out rule stops at the checkpoint numbered `best`, and
    `held_out` has its bounds.
    """

    data: Data
    learner: Learner
    run: Descent
    errors: dict[str, PublishedClaim]
    weights: dict[str, PublishedClaim]
    population: dict[str, PublishedClaim]
    best: int
    held_out: dict[str, Any]

    @property
    def claims(self) -> dict[str, PublishedClaim]:
        return self.errors | self.weights | self.population

    def stopping(self) -> dict[str, float]:
        """Return the flow times t = k h at which each rule would stop, and the slides' inputs."""
        first, run = self.run.spectra[0], self.run
        a, b, rate = claims.levels(first)
        return {
            "a": a,
            "b": b,
            "rate": rate,
            "n": first.n,
            "published": closed_forms.published_stopping_time(a, b, rate, first.n),
            "corrected": closed_forms.stopping_time(a, b, rate, first.n),
            "held_out_rule": run.h * float(run.checkpoints[self.best]),
            "held_out_rule_step": int(run.checkpoints[self.best]),
        }

    def summary(self) -> dict[str, Any]:
        """Return every result, ready for JSON. Lists over training follow `checkpoints`."""
        run, net, first = self.run, self.learner.net, self.run.spectra[0]
        return {
            "problem": self.data.problem.name,
            "network": {
                "sizes": net.sizes,
                "activation": net.activation,
                "slides_model": self.learner.is_slides_model,
                "parameters": len(self.learner.theta),
            },
            "samples": len(self.data.train),
            "steps": len(run.errors) - 1,
            "step_size": run.h,
            "largest_safe_step": min(spectrum.safe_step for spectrum in run.spectra),
            "diverged": run.diverged,
            "full_rank": first.rank == first.n,
            "checkpoints": run.checkpoints,
            "error": run.errors[run.checkpoints],
            "kernel": [spectrum.summary() for spectrum in run.spectra],
            "spectral_bias": {
                "eigenvalues_over_n": first.eigenvalues / first.n,
                "first": abs(run.first_modes[0]),
                "last": abs(run.first_modes[-1]),
            },
            "curves": {name: claim.summary(run.checkpoints) for name, claim in self.claims.items()},
            "held_out": self.held_out,
            "stopping_time": self.stopping(),
        }


def study(
    data: Data,
    architecture: Architecture,
    *,
    steps: int,
    step_size: float | None = None,
    seed: int = 0,
    progress: bool = False,
) -> Study:
    """Descend on ½‖v‖² for `steps` steps, with the problem's ranges scaled to [-1, 1]."""
    problem = data.problem
    if step_size is not None and not 0 < step_size < math.inf:
        raise InputError(f"the step size must be a positive number, not {step_size}")
    learner = architecture.learner(problem, len(data.train), np.random.default_rng(seed))
    parts = [
        (architecture.inputs(scaled(part.z, problem.layout.box)), data.labels(part))
        for part in (data.train, data.held_out, data.fresh)
    ]
    training = learner.training(*parts[0])
    kernel = TangentKernel(training, learner.theta)
    if not kernel.spectrum.rank:
        raise InputError(
            "the first kernel is zero, since every unit is off or every output is clipped: "
            "try another seed or a wider network"
        )
    h = step_size or STEP_FRACTION / float(kernel.spectrum.eigenvalues[0])
    planned = schedule(steps)
    run = descend(kernel, h, planned, progress=progress)

    held_out, fresh = (learner.scoring(*part) for part in parts[1:])
    reports = [data.held_out_bounds(held_out.errors(theta), len(planned)) for theta in run.thetas]
    bound = np.array([report["kl"] for report in reports])
    loss, zero_loss = np.array([*map(fresh.mse, run.thetas)]), float(np.mean(parts[2][1] ** 2))
    kind: Kind = "bound" if data.simulated else "estimate"
    population = {"held_out": PublishedClaim(kind, run.checkpoints, bound, loss, zero_loss)}

    scoring, n = learner.scoring(*parts[0]), len(np.unique(data.train.episode))
    occam = np.array([_occam(scoring, fresh, theta, n) for theta in run.thetas]).T
    population["occam"] = PublishedClaim(kind, run.checkpoints, occam[0], occam[1], zero_loss)
    if len(learner.net.hidden) == 1 and learner.net.activation == "relu":
        if learner.is_slides_model:
            radius = 1.0
        else:  # nothing bounds the inputs beforehand, so the longest one seen stands in
            longest = max(np.linalg.norm(s, axis=1).max() for s, _ in parts)
            radius, kind = math.hypot(longest, 1), "estimate"
        curve = np.array([claims.rademacher(scoring, theta, n, radius) for theta in run.thetas])
        population["rademacher"] = PublishedClaim(kind, run.checkpoints, curve, loss, zero_loss)
    population |= claims.published_population_claims(run, training, loss, zero_loss)

    best = int(bound.argmin())
    weights = claims.weight_claims(run, learner, training, zero_loss)
    errors = claims.error_claims(run)
    return Study(data, learner, run, errors, weights, population, best, reports[best])


def _occam(
    training: NetworkRegression, fresh: NetworkRegression, theta: Array, n: int
) -> tuple[float, float]:
    """Return Occam's bound for the network rounded to float16, and that network's fresh loss."""
    largest = np.finfo(np.float16).max
    rounded = theta.clip(-largest, largest).astype(np.float16).astype(float)
    return bounds.occam_bound(training.mse(rounded), n, len(theta)), fresh.mse(rounded)
