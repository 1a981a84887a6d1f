"""Whether a trained model's error calls for more training, more data or a larger network."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from vdp_control.analysis.data import Data, scattered
from vdp_control.analysis.regression import NetworkRegression
from vdp_control.analysis.spectrum import Spectrum, TangentKernel, within_limit
from vdp_control.arrays import Array
from vdp_control.learning.fitting import fit
from vdp_control.learning.labelled import Labelled
from vdp_control.learning.perceptron import Perceptron
from vdp_control.learning.scaling import Scaling
from vdp_control.network.features import Features
from vdp_control.network.file import Model, read_network

ROUNDS = 60
TRAINING, DATA, SIZE = "more training", "more data", "a larger network"
EITHER = "more training or more data"
LEAST_ERROR = 1e-7  # float32's rounding


@dataclass(frozen=True)
class Diagnosis:
    """A model's errors, each the RMSE of commands scaled to [-1, 1].

    Attributes:
        trained: on the model's own training samples, if its file says.
        fresh: on fresh samples.
        retrained: on those, after training a copy further on new `samples`.
        spectrum: of the model's kernel on the new samples, unless it is too large.
        held_out: the model's population bounds.
    """

    model: Model
    samples: int
    trained: float | None
    fresh: float
    retrained: float
    spectrum: Spectrum | None
    held_out: dict[str, Any]

    @property
    def shares(self) -> dict[str, float]:
        """An estimate of the share of the squared error that calls for each remedy.

        What retraining leaves is put down to the network's size. Of the factor that it gains, the
        part down to the model's own training error is owed to the new samples, and the rest to
        the optimiser.
        """
        before = max(self.fresh, LEAST_ERROR)
        after = min(max(self.retrained, LEAST_ERROR), before)
        left = (after / before) ** 2
        if self.trained is None:
            return {EITHER: 1 - left, SIZE: left}
        middle = min(max(self.trained, after), before)
        owed = math.log(before / middle) / math.log(before / after) if left < 1 else 0.0
        return {TRAINING: (1 - left) * (1 - owed), DATA: (1 - left) * owed, SIZE: left}

    @property
    def verdict(self) -> str:
        """The remedy with the largest share."""
        return max(self.shares, key=self.shares.__getitem__)

    def summary(self) -> dict[str, Any]:
        """Return every result, ready for JSON."""
        return {
            "problem": self.model.problem.name,
            "parameters": self.model.parameter_count,
            "samples": self.samples,
            "verdict": self.verdict,
            "shares": self.shares,
            "rmse": {"trained": self.trained, "fresh": self.fresh, "retrained": self.retrained},
            "kernel": self.spectrum and self.spectrum.summary(),
            "held_out": self.held_out,
        }


def trial_samples(model: Model) -> int:
    """Return how many new samples to retrain on, so as not to overfit them."""
    return int(np.clip(40 * model.parameter_count, 10_000, 100_000))


def diagnose(model: Model, data: Data, *, seed: int = 0, progress: bool = False) -> Diagnosis:
    """Retrain a copy of the model on `data`, which must be new to it, and compare errors."""
    scaling, net, theta = _unpack(model)
    limits = model.problem.u_limits

    def regression(part: Labelled) -> NetworkRegression:
        s, s_rest, base = scaling.inputs(part.z)
        commands = np.clip(part.u, *limits.T), *scaling.bounds(part.z)
        y, low, high = ((u - base) / scaling.u_scale for u in commands)
        unit = 2 * scaling.u_scale / np.ptp(limits, axis=1)
        at_rest = s_rest[:-1].T if len(s_rest) else None
        return NetworkRegression(net, s[:-1].T, y, clip=(low, high), s_rest=at_rest, unit=unit)

    def tick(_: float) -> bool:
        bar.update()
        return False

    rng, train = np.random.default_rng(seed), data.train
    if data.simulated:  # or the copy could gain by giving up the states that episodes seldom visit
        train = Labelled.joined([train, scattered(model.problem, len(train) // 10 + 1, rng)])
    with tqdm(total=ROUNDS, desc="retraining", unit="round", disable=not progress) as bar:
        best = fit(scaling, net, theta, train, data.held_out, rounds=ROUNDS, rng=rng, enough=tick)
    fresh, trained = regression(data.fresh), model.training.get("train_mse")
    small = within_limit(data.train.u.size, net.p)
    return Diagnosis(
        model=model,
        samples=len(data.train),
        trained=trained**0.5 if isinstance(trained, int | float) and trained >= 0 else None,
        fresh=fresh.mse(theta) ** 0.5,
        retrained=fresh.mse(best.theta) ** 0.5,
        spectrum=TangentKernel(regression(data.train), theta).spectrum if small else None,
        held_out=data.held_out_bounds(regression(data.held_out).errors(theta)),
    )


def _unpack(model: Model) -> tuple[Scaling, Perceptron, Array]:
    """Return a model as the trainer sees it. An input whose weights are all 0 is not read."""
    network = read_network(model)
    features, read = network.features, np.asarray(network.weights[0].any(axis=1))
    if features is None:
        features = Features(model.problem, read)
    else:
        read[:] = True
    weights = [network.weights[0][read], *network.weights[1:]]
    moments = network.z_offset[read], network.z_scale[read], network.u_offset, network.u_scale
    net = Perceptron((len(weights[0]), *map(len, network.biases)), network.activation)
    layers = [np.column_stack([W.T, b]) for W, b in zip(weights, network.biases, strict=True)]
    theta = np.concatenate([layer.ravel() for layer in layers])
    return Scaling(features, *moments, network.rest), net, theta
