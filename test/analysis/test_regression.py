import numpy as np
import pytest

from vdp_control.analysis import regression
from vdp_control.analysis.architecture import slides_model, unit_rows
from vdp_control.analysis.regression import NetworkRegression
from vdp_control.learning.perceptron import Perceptron


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("rest", [False, True])
def test_derivatives_match_differences(activation, rest, monkeypatch):
    monkeypatch.setattr(regression, "CHUNK", 16)
    rng = np.random.default_rng(0)
    net = Perceptron((3, 5, 4, 2), activation)
    frozen = np.where(rng.random(net.p) < 0.8, np.nan, 0.5)
    s, y = rng.normal(size=(40, 3)), rng.uniform(-1, 1, (40, 2))
    fit = NetworkRegression(
        net, s, y, clip=(-1, 1), frozen=frozen, s_rest=s[::-1] if rest else None, unit=[1, 3]
    )
    theta = rng.normal(size=np.isnan(frozen).sum())
    steps = 1e-6 * np.eye(len(theta))
    differences = [(fit.residual(theta + d) - fit.residual(theta - d)) / 2e-6 for d in steps]

    j = np.vstack(list(fit.jacobian(theta)))
    v, gradient = fit.residual_and_gradient(theta)
    assert j == pytest.approx(np.transpose(differences), abs=1e-7)
    assert gradient == pytest.approx(v @ j)
    assert 0 < np.sum(~j.any(axis=1)) < len(j), "some outputs are clipped, and give zero rows"
    assert sorted(fit.errors(theta).ravel()) == sorted(v)


def test_the_slides_model_has_the_slides_kernel():
    rng = np.random.default_rng(0)
    x, m = unit_rows(rng.normal(size=(12, 3))), 10
    learner = slides_model(Perceptron((3, m, 1), "relu"), rng)
    j = np.vstack(list(learner.training(x, np.zeros((12, 1))).jacobian(learner.theta)))
    active = (x @ learner.theta.reshape(m, 3).T > 0).astype(float)
    assert j @ j.T == pytest.approx(x @ x.T * (active @ active.T) / m)
