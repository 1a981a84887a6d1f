from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from vdp_control.learning import optimiser
from vdp_control.learning.loss import Examples, Loss, Pass
from vdp_control.learning.perceptron import Perceptron

NET = Perceptron((2, 10, 10, 2))


def examples(n=1000, *, anchored=False):
    x = np.random.default_rng(0).uniform(-1.5, 1.5, (2, n))
    s = np.vstack([x, np.ones(n)])
    y = np.stack([np.sin(2 * x[0]) * x[1], x[0] * np.cos(x[1])])
    arrays = s, s * [[0], [1], [1]] if anchored else s[:0], y, y, np.ones(n)
    return Examples(*(array.astype(np.float32) for array in arrays))


def trained(data, rounds, threads=1):
    rng = np.random.default_rng(1)
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        steps = optimiser.minimise(Loss(NET, data, pool), NET.initial(rng), rng)
        return list(islice(steps, rounds))[-1][0]


def rmse(theta, data):
    return np.sqrt(np.mean(Pass(NET, NET.layers(theta), data).error ** 2))


@pytest.mark.parametrize("anchored", [False, True])
def test_a_smooth_function_is_fitted_closely(anchored):
    data = examples(anchored=anchored)
    assert rmse(trained(data, 25), data) < 2e-3


def test_a_network_too_large_for_the_dense_matrix_is_fitted_too(monkeypatch):
    monkeypatch.setattr(optimiser, "DENSE", 0)
    assert rmse(trained(examples(), 25), examples()) < 1e-2


def test_the_number_of_threads_changes_no_bit():
    data = examples(9000)
    assert np.array_equal(trained(data, 2, threads=1), trained(data, 2, threads=3))


def test_a_few_wild_labels_spoil_little():
    clean, dirty = examples(), examples()
    dirty.low[:, ::50] = dirty.high[:, ::50] = 5
    assert rmse(trained(dirty, 25), clean) < 0.02


def test_the_sketched_matrix_is_the_gauss_newton_matrix_on_average():
    data, rng = examples(200), np.random.default_rng(0)
    theta = NET.initial(rng)
    layers = NET.layers(theta)
    inputs, data.low[:] = NET.forward(layers, data.s.astype(float))
    data.high[:] = data.low
    rows = [NET.jacobian(layers, inputs, np.tile(e[:, None], 200)) for e in np.eye(2)]
    exact = sum(J @ J.T for J in rows) / 200
    with ThreadPoolExecutor(1) as pool:
        mean = np.mean([Loss(NET, data, pool).gauss_newton(theta, 200, rng) for _ in range(50)], 0)
    assert np.linalg.norm(mean - exact) < 0.02 * np.linalg.norm(exact)
