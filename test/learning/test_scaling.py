import numpy as np
import pytest

from vdp_control.learning.loss import Pass
from vdp_control.learning.perceptron import Perceptron
from vdp_control.learning.scaling import Scaling
from vdp_control.network.features import Features
from vdp_control.network.file import build_model
from vdp_control.network.runtime import open_session


def setup(problem, rest):
    rng = np.random.default_rng(0)
    z = rng.uniform(*problem.layout.box.T, (300, problem.nz))
    scaling = Scaling.fitted(Features.of_mpc(problem), z, 2 * z[:, :1] + 0.3, rest, mpc=True)
    net = Perceptron((scaling.size, 5, 1))
    return scaling, net, 4 * net.initial(rng), z


@pytest.mark.parametrize("rest", [None, {"x": "x", "u": "sin(x)"}])
@pytest.mark.parametrize(
    "change", [{"inputs": {"u": {"rate": 3}}}, {"cost": {"move": None, "effort": {"u": 1}}}]
)
def test_the_model_file_computes_what_was_trained(lag, rest, change):
    problem = lag.replace(**change)
    scaling, net, theta, z = setup(problem, rest)
    network = scaling.network(net, theta, scaling.feature_box(z, problem.layout.box))
    model = build_model(problem, network, problem.layout.box, {})
    (commands,) = open_session(model).run(None, {"input": z.astype(np.float32)})
    assert commands == pytest.approx(scaling.commands(net, theta, z), abs=1e-5)
    assert scaling.size == (3 if "inputs" in change else 2)


def test_an_output_beyond_the_limit_or_rate_that_its_label_is_on_is_no_error(lag):
    scaling, net, theta, z = setup(lag.replace(inputs={"u": {"rate": 3}}), None)
    u = scaling.commands(net, theta, z)
    assert np.isclose(abs(u - z[:, -1:]), 0.6).mean() > 0.3
    run = Pass(net, net.layers(theta), scaling.examples(z, u, np.ones(len(z))))
    assert abs(run.error).max() < 1e-5
