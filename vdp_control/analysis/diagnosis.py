"""Whether a trained model's error calls for more training, more data or a larger network."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from vdp_control.analysis.data import Data
from vdp_control.analysis.regression import NetworkRegression
from vdp_control.analysis.spectrum import Kernel, Spectrum, within_limit
from vdp_control.arrays import Array
from vdp_control.learning.fitting import Labelled, fit
from vdp_control.learning.form import Form
from vdp_control.learning.perceptron import Perceptron
from vdp_control.model.file import Model, read_network

ROUNDS = 40
WIDER = 2
WORTHWHILE = 1.1
"""A remedy that divides the RMSE by less than this is none."""
NOTHING = "none of them"


@dataclass(frozen=True)
class Diagnosis:
    """A model's errors, and those of two trials. Each is the RMSE of commands scaled to [-1, 1].

    Attributes:
        trained: on the model's own training samples, if its file says.
        fresh: on fresh samples.
        retrained: on those, after training the same network further, on new samples.
        widened: likewise, with twice the units in each layer.
        spectrum: of the model's kernel on the new samples, unless it is too large.
        held_out: the model's population bounds.
    """

    model: Model
    samples: int
    trained: float | None
    fresh: float
    retrained: float
    widened: float
    spectrum: Spectrum | None
    held_out: dict[str, Any]

    @property
    def gains(self) -> dict[str, float]:
        """The factor by which each remedy divides the RMSE: an estimate, from the trials.

        Of what retraining gains, the part down to the model's own training error is owed to new
        samples, and only the rest to the optimiser.
        """
        retrained = min(self.retrained, self.fresh)
        if self.trained is None:
            gains = {"more training or more data": _ratio(self.fresh, retrained)}
        else:
            middle = min(max(self.trained, retrained), self.fresh)
            gains = {
                "more training": _ratio(middle, retrained),
                "more data": _ratio(self.fresh, middle),
            }
        return gains | {"a larger network": _ratio(retrained, min(self.widened, retrained))}

    @property
    def verdict(self) -> str:
        """The remedy that gains most."""
        remedy, gain = max(self.gains.items(), key=lambda item: item[1])
        return remedy if gain >= WORTHWHILE else NOTHING

    def summary(self) -> dict[str, Any]:
        """Return every result, ready for JSON."""
        return {
            "problem": self.model.problem.name,
            "parameters": self.model.parameter_count,
            "samples": self.samples,
            "verdict": self.verdict,
            "gains": self.gains,
            "rmse": {k: getattr(self, k) for k in ("trained", "fresh", "retrained", "widened")},
            "kernel": self.spectrum and self.spectrum.summary(),
            "held_out": self.held_out,
        }


def trial_samples(model: Model) -> int:
    """Return how many new samples keep the wider trial from overfitting."""
    return int(np.clip(40 * model.parameter_count, 10_000, 100_000))


def diagnose(model: Model, data: Data, *, seed: int = 0, progress: bool = False) -> Diagnosis:
    """Try the remedies on `data`, which the model must not have been trained on."""
    form, net, theta = _unpack(model)
    rng = np.random.default_rng(seed)

    def regression(net: Perceptron, part: Labelled) -> NetworkRegression:
        s, s_rest, base = form.inputs(part.z)
        labels = np.clip(part.u, *model.problem.u_limits.T)
        y, low, high = ((u - base) / form.u_scale for u in (labels, *form.bounds(part.z)))
        unit = 2 * form.u_scale / np.ptp(model.problem.u_limits, axis=1)
        at_rest = s_rest[:-1].T if len(s_rest) else None
        return NetworkRegression(net, s[:-1].T, y, clip=(low, high), s_rest=at_rest, unit=unit)

    def trial(net: Perceptron, theta: Array, title: str) -> float:
        def tick(_: float) -> bool:
            bar.update()
            return False

        with tqdm(total=ROUNDS, desc=title, unit="round", disable=not progress) as bar:
            best = fit(
                form, net, theta, data.train, data.held_out, rounds=ROUNDS, rng=rng, enough=tick
            )
        return float(np.sqrt(regression(net, data.fresh).mse(best.theta)))

    wide = replace(net, sizes=(net.sizes[0], *(WIDER * m for m in net.hidden), net.sizes[-1]))
    trained = model.training.get("train_mse")
    small = within_limit(data.train.u.size, net.p)
    return Diagnosis(
        model=model,
        samples=len(data.train),
        trained=trained**0.5 if isinstance(trained, int | float) and trained >= 0 else None,
        fresh=regression(net, data.fresh).mse(theta) ** 0.5,
        retrained=trial(net, theta, "retraining"),
        widened=trial(wide, wide.grown(net, theta, rng), "widening"),
        spectrum=Kernel(regression(net, data.train), theta).spectrum if small else None,
        held_out=data.held_out_bounds(regression(net, data.held_out).errors(theta)),
    )


def _unpack(model: Model) -> tuple[Form, Perceptron, Array]:
    """Return a model as the trainer sees it. An input whose weights are all 0 is not read."""
    network = read_network(model)
    read = np.flatnonzero(network.weights[0].any(axis=1))
    weights = [network.weights[0][read], *network.weights[1:]]
    scaling = network.z_offset, network.z_scale, network.u_offset, network.u_scale
    net = Perceptron((len(read), *map(len, network.biases)), network.activation)
    layers = [np.column_stack([W.T, b]) for W, b in zip(weights, network.biases, strict=True)]
    theta = np.concatenate([layer.ravel() for layer in layers])
    return Form(model.problem, read, *scaling, network.rest), net, theta


def _ratio(before: float, after: float) -> float:
    """Errors below float32's rounding all count as equal."""
    return max(before, 1e-7) / max(after, 1e-7)
