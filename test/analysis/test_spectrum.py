import tracemalloc

import numpy as np
import pytest

from vdp_control.analysis import regression
from vdp_control.analysis.architecture import plain_network
from vdp_control.analysis.spectrum import TangentKernel, check_size
from vdp_control.errors import InputError
from vdp_control.learning.perceptron import Perceptron


def kernel_of(n, sizes=(4, 10, 1)):
    rng = np.random.default_rng(0)
    learner = plain_network(Perceptron(sizes, "relu"), rng)
    s, y = rng.uniform(-2, 2, (n, sizes[0])), rng.uniform(-1, 1, (n, sizes[-1]))
    return TangentKernel(learner.training(s, y), learner.theta)


@pytest.mark.parametrize(("n", "sizes"), [(500, (4, 10, 1)), (200, (3, 6, 6, 2)), (20, (4, 99, 1))])
def test_it_matches_the_dense_kernel(n, sizes, monkeypatch):
    monkeypatch.setattr(regression, "CHUNK", 128)
    kernel = kernel_of(n, sizes)
    spectrum, v = kernel.spectrum, kernel.regression.residual(kernel.theta)
    j = np.vstack(list(kernel.regression.jacobian(kernel.theta)))
    eigenvalues, vectors = np.linalg.eigh(j @ j.T)
    eigenvalues, vectors = eigenvalues[::-1], vectors[:, ::-1][:, : spectrum.rank]

    assert spectrum.rank == np.sum(eigenvalues > 1e-10 * eigenvalues[0])
    assert spectrum.eigenvalues == pytest.approx(eigenvalues[: spectrum.rank], abs=1e-11)
    assert abs(spectrum.modes) == pytest.approx(abs(v @ vectors), abs=1e-7)
    assert spectrum.floor == pytest.approx(np.linalg.norm(v - vectors @ (v @ vectors)), abs=1e-7)
    assert abs(kernel.project(vectors.T)) == pytest.approx(np.eye(spectrum.rank), abs=1e-6)


def test_each_relu_unit_costs_one_rank_and_the_samples_no_more_than_their_own_memory():
    n = 100_000
    tracemalloc.start()
    spectrum = kernel_of(n).spectrum
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert spectrum.rank == 61 - 10
    assert peak < n * 61 * 8 / 2, "not even the Jacobian is held whole"


def test_a_threshold_moves_small_modes_to_the_floor():
    spectrum = kernel_of(100).spectrum
    cut = spectrum.above(1.0)
    assert cut.rank < spectrum.rank
    assert cut.floor**2 + cut.learnable**2 == pytest.approx(
        spectrum.floor**2 + spectrum.learnable**2
    )


def test_the_size_limit():
    check_size(10**6, 4096)
    check_size(20, 100_000)
    with pytest.raises(InputError, match="at most 4,096 parameters, or at most 167 labels"):
        check_size(1000, 100_000)
