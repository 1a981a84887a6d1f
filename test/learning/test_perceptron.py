import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vdp_control.learning.perceptron import Perceptron


@settings(max_examples=25)
@given(st.lists(st.integers(1, 5), min_size=3, max_size=5), st.sampled_from(["tanh", "relu"]))
def test_the_derivatives_match_finite_differences(sizes, activation):
    net, rng = Perceptron(tuple(sizes), activation), np.random.default_rng(0)
    theta, direction = net.initial(rng), rng.normal(size=net.p)
    s = np.vstack([rng.normal(size=(sizes[0], 7)), np.ones(7)])
    d = rng.normal(size=(sizes[-1], 7))

    def output(theta):
        return (d * net.forward(net.layers(theta), s)[1]).sum(axis=0)

    layers = net.layers(theta)
    inputs, _ = net.forward(layers, s)
    J = net.jacobian(layers, inputs, d)
    slopes = (output(theta + 1e-7 * direction) - output(theta - 1e-7 * direction)) / 2e-7
    assert direction @ J == pytest.approx(slopes, abs=1e-6)
    assert net.gradient(layers, inputs, d) == pytest.approx(J.sum(axis=1))
