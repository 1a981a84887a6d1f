"""Training one network, stopped by its error on held-out episodes."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from vdp_control.arrays import Array
from vdp_control.learning.labelled import Labelled
from vdp_control.learning.loss import Loss
from vdp_control.learning.optimiser import minimise
from vdp_control.learning.perceptron import Perceptron
from vdp_control.learning.scaling import Scaling
from vdp_control.native.program import cores
from vdp_control.scoring.bounds import DELTA, held_out_bound

CHECKPOINTS = 2000
"""No run looks at more networks than this, so the held-out bound holds for all of them at once."""
PATIENCE = 30
"""Training stops unless the held-out RMSE falls by the share `PROGRESS` in this many rounds."""
PROGRESS = 0.03
WATCHED = 4000
"""The curve's training error is measured on at most this many of the training samples."""
CURVE_POINTS = 200


@dataclass(frozen=True)
class Fit:
    """The checkpoint with the least held-out error. Errors are of commands scaled to [-1, 1]."""

    net: Perceptron
    theta: Array
    samples: int
    train_mse: float
    held_out_mse: float
    episodes: int
    last: Array
    """The parameters after the last round, from which training can go on."""
    curve: list[tuple[float, float]]
    """The training and held-out RMSE after each round, in the units of the commands."""

    def summary(self, curve: list[tuple[float, float]], held_out: str) -> dict[str, Any]:
        """Return the model file's record, given the whole run's `curve` and what was held out."""
        shown = np.unique(np.linspace(0, len(curve) - 1, CURVE_POINTS).astype(int))
        train, validation = np.array(curve)[shown].T.tolist()
        bound = held_out_bound(self.held_out_mse, self.episodes, checkpoints=CHECKPOINTS)
        return {
            "recipe": "default",
            "hidden": list(self.net.hidden),
            "activation": self.net.activation,
            "samples": self.samples,
            "train_mse": self.train_mse,
            "held_out": {
                "of": held_out,
                "mse": self.held_out_mse,
                "bound": bound,
                "confidence": 1 - DELTA,
                "episodes": self.episodes,
                "checkpoints": CHECKPOINTS,
            },
            "curve": {"epoch": (shown + 1).tolist(), "train": train, "validation": validation},
        }


def fit(
    scaling: Scaling,
    net: Perceptron,
    theta: Array,
    train: Labelled,
    held_out: Labelled,
    *,
    rounds: int,
    rng: np.random.Generator,
    enough: Callable[[float], bool],
) -> Fit:
    """Train from `theta` for at most `rounds`, and keep the least held-out bound.

    The bound rises with the held-out error, the mean over episodes of each one's mean. Nothing
    held out steers the steps: it only picks among them. `enough` is told the least RMSE so far
    after each round, and can end the training.
    """
    half_span = np.ptp(scaling.problem.u_limits, axis=1) / 2
    _, episode, lengths = np.unique(held_out.episode, return_inverse=True, return_counts=True)
    held_out_share = 1 / (lengths[episode] * len(lengths))
    watched = train[:: -(-len(train) // WATCHED)]

    def errors(theta: Array, samples: Labelled, share: Array) -> tuple[float, float]:
        """Return the scaled mean squared error, and the RMSE in the commands' units."""
        by_input = share @ (scaling.commands(net, theta, samples.z) - samples.u) ** 2
        return float(np.mean(by_input / half_span**2)), float(np.sqrt(by_input.mean()))

    least: list[float] = []
    curve = []
    with threadpool_limits(1), ThreadPoolExecutor(cores()) as pool:
        loss = Loss(net, scaling.examples(train.z, train.u, train.weight), pool)
        for last, _ in minimise(loss, theta, rng):
            train_mse, train_rmse = errors(last, watched, watched.weight / watched.weight.sum())
            mse, rmse = errors(last, held_out, held_out_share)
            curve.append((train_rmse, rmse))
            if not least or mse < least[-1]:
                best = last, len(train), train_mse, mse
            least.append(best[-1])
            stalled = (
                len(least) > PATIENCE and least[-1] >= (1 - PROGRESS) ** 2 * least[-1 - PATIENCE]
            )
            if enough(least[-1] ** 0.5) or stalled or len(least) >= rounds:
                break
    return Fit(net, *best, len(lengths), last, curve)
