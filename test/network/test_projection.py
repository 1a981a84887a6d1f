import math

import numpy as np
import pytest

import vdp_control as vc
from vdp_control.network.file import build_model, read_network
from vdp_control.network.network import Network
from vdp_control.network.runtime import open_session

POWER = vc.load_problem(
    {
        "step": 0.1,
        "horizon": 2,
        "states": {"a": {"range": [-1, 1]}, "b": {"range": [-1, 1]}},
        "inputs": {"u": {"limits": [-2, 2]}, "v": {"limits": [-2, 2], "rate": 1}},
        "outputs": {"power": {"formula": "u^2 + v^2", "range": [0, 1], "limits": [-math.inf, 1]}},
        "dynamics": {"a": "u", "b": "v"},
        "cost": {"track": {"a": 1, "b": 1}, "effort": {"u": 1, "v": 1}},
    }
)


def test_a_command_is_moved_inside_a_limit_that_uses_it_and_otherwise_left_alone():
    distances, zero, one = np.array([[0, 0], [0, 0], [0, 0.002]]), np.zeros(2), np.ones(2)
    layers = [np.eye(4, 2)], [zero], "tanh"
    network = Network(*layers, np.zeros(4), np.ones(4), zero, one, projection=distances)
    model = build_model(POWER, network, POWER.layout.box, {})
    rng = np.random.default_rng(0)
    angle, radius = rng.uniform(-1, 1, 2000), rng.uniform(0.8, 1.1, 2000)
    wanted = (radius[:, None] * np.c_[np.cos(angle), np.sin(angle)]).astype(np.float32)
    z = np.hstack([wanted, wanted + rng.uniform(-0.1, 0.1, wanted.shape)])

    u = vc.Policy(model).batch(z)
    inside = radius**2 < 0.998
    assert u[inside] == pytest.approx(wanted[inside], abs=1e-6)
    power = (u**2).sum(axis=1)
    assert power.max() <= 1
    assert (0.998 - power <= radius**2 - 0.998 + 1e-6)[~inside].all(), (
        "no further in than it was out"
    )
    assert abs(u - z[:, 2:])[:, 1].max() <= 0.1 + 1e-9
    assert open_session(model).run(None, {"input": np.float32(z)})[0] == pytest.approx(u, abs=1e-4)
    assert (read_network(model).projection == distances).all()
