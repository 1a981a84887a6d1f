from dataclasses import replace

import numpy as np
import pytest

from vdp_control import load_policy, load_problem
from vdp_control.analysis import diagnosis
from vdp_control.analysis.data import simulated_data
from vdp_control.analysis.diagnosis import diagnose
from vdp_control.learning.fitting import fit
from vdp_control.learning.perceptron import Perceptron
from vdp_control.learning.scaling import Scaling
from vdp_control.network.features import Features
from vdp_control.network.file import build_model

PROBLEM = load_problem("van_der_pol")


@pytest.fixture(scope="module")
def seen():
    return simulated_data(PROBLEM, 4000, seed=1)


@pytest.fixture(scope="module")
def unseen():
    return simulated_data(PROBLEM, 4000, seed=0)


def trained(data, width, samples, rounds):
    rng, net, train = np.random.default_rng(0), Perceptron((4, width, 1)), data.train[:samples]
    scaling = Scaling.fitted(Features.of_mpc(PROBLEM), train.z, train.u, None, mpc=True)
    theta = net.initial(rng)
    best = fit(scaling, net, theta, train, train, rounds=rounds, rng=rng, enough=lambda _: False)
    network = scaling.network(net, best.theta, scaling.feature_box(train.z, PROBLEM.layout.box))
    return build_model(PROBLEM, network, PROBLEM.layout.box, {"train_mse": best.train_mse})


@pytest.mark.parametrize(
    ("width", "samples", "rounds", "verdict"),
    [(16, 4000, 1, "more training"), (16, 80, 60, "more data"), (2, 4000, 60, "a larger network")],
)
def test_each_shortage_is_named(seen, unseen, width, samples, rounds, verdict):
    result = diagnose(trained(seen, width, samples, rounds), unseen)
    assert result.verdict == verdict
    assert sum(result.shares.values()) == pytest.approx(1)
    if verdict != "a larger network":
        assert replace(result, trained=None).verdict == "more training or more data"


@pytest.mark.parametrize("name", ["van_der_pol", "van_der_pol_paper"])
def test_the_errors_are_those_of_the_model_file(unseen, name, monkeypatch):
    monkeypatch.setattr(diagnosis, "ROUNDS", 1)
    policy = load_policy(name)
    result = diagnose(policy.model, unseen)
    errors = policy.batch(unseen.train.z) - unseen.train.u
    spectrum = result.spectrum
    assert np.hypot(spectrum.floor, spectrum.learnable) == pytest.approx(
        np.linalg.norm(errors), rel=1e-3
    )
    assert result.fresh**2 < result.held_out["kl"]
