import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vdp_control.analysis import claims, descent
from vdp_control.analysis.architecture import plain_network, slides_model, unit_rows
from vdp_control.analysis.descent import descend, forecast, schedule
from vdp_control.analysis.regression import NetworkRegression
from vdp_control.analysis.spectrum import TangentKernel
from vdp_control.learning.perceptron import Perceptron


class Circle:
    """f(θ) = (cos θ, sin θ) and y = (2, 0). The eigenvalues stay 1 and 0; their vectors turn."""

    def residual(self, theta):
        return np.array([np.cos(theta[0]) - 2, np.sin(theta[0])])

    def residual_and_gradient(self, theta):
        return self.residual(theta), self.residual(theta) @ next(self.jacobian(theta))

    def jacobian(self, theta):
        yield np.array([-np.sin(theta), np.cos(theta)])


def samples(n, rng, outputs=1):
    s = unit_rows(rng.normal(size=(n, 3)))
    return s, np.sin(3 * s[:, :outputs])


def output_layer_only(rng):
    net = Perceptron((3, 8, 1), "tanh")
    frozen = net.initial(rng)
    net.layers(frozen)[-1][:] = np.nan
    return TangentKernel(NetworkRegression(net, *samples(30, rng), frozen=frozen), np.zeros(9))


def test_the_circle_breaks_the_papers_theorem_but_not_the_drift_bound():
    run = descend(TangentKernel(Circle(), np.array([np.pi / 3])), 0.1, schedule(2000))
    curves = claims.error_claims(run)

    assert [s.eigenvalues.tolist() for s in run.spectra] == [[pytest.approx(1)]] * len(run.spectra)
    assert run.spectra[0].floor == pytest.approx(0, abs=1e-7)
    assert run.errors[-1] == pytest.approx(1)
    assert curves["paper"].values[-1] < 1e-6
    assert curves["paper"].broken[-1] and curves["slides"].broken[-1]
    assert not curves["drift"].broken.any()
    later = zip(run.checkpoints, run.spectra, strict=True)
    assert all(spectrum.floor < 1 for k, spectrum in later if k < 50), "no later k0 mends it"


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from([5, 60]),
    st.sampled_from([(3, 6, 1), (3, 4, 4, 2)]),
    st.sampled_from(["relu", "tanh"]),
    st.floats(0.01, 10),
    st.sampled_from([1, 7, 56]),
)
def test_the_drift_bound_holds_at_any_step_size(seed, n, sizes, activation, boldness, spacing):
    rng = np.random.default_rng(seed)
    learner = plain_network(Perceptron(sizes, activation), rng)
    kernel = TangentKernel(learner.training(*samples(n, rng, sizes[-1])), learner.theta)
    h = boldness / kernel.spectrum.eigenvalues.max(initial=1)
    run = descend(kernel, h, np.arange(0, 57, spacing))
    assert (run.errors <= run.drift_bound * (1 + 1e-6)).all()


def test_the_drift_bound_is_its_recurrence_however_it_is_buffered(monkeypatch):
    monkeypatch.setattr(descent, "BUFFER", 200)
    rng, h = np.random.default_rng(1), 0.01
    learner = plain_network(Perceptron((3, 4, 1), "relu"), rng)
    fit, theta = learner.training(*samples(60, rng)), learner.theta
    run = descend(TangentKernel(fit, theta), h, np.array([0, 30]))

    U, singular, _ = np.linalg.svd(np.vstack(list(fit.jacobian(theta))))
    U, eigenvalues = U[:, : run.spectra[0].rank], singular[: run.spectra[0].rank] ** 2
    Q, v = np.eye(60) - U @ U.T, fit.residual(theta)
    c, q = abs(v @ U), np.linalg.norm(Q @ v)
    for k in range(1, 31):
        theta = theta - h * v @ np.vstack(list(fit.jacobian(theta)))
        d = fit.residual(theta) - v + h * U @ (eigenvalues * (v @ U))
        c, q = abs(1 - h * eigenvalues) * c + abs(d @ U), q + np.linalg.norm(Q @ d)
        v = fit.residual(theta)
        assert run.errors[k] == pytest.approx(np.linalg.norm(v))
        assert run.drift_bound[k] == pytest.approx(np.sqrt(c @ c + q * q))


def test_forecast_and_bound_are_exact_for_a_linear_model():
    kernel = output_layer_only(np.random.default_rng(0))
    h = 0.9 * kernel.spectrum.safe_step
    run = descend(kernel, h, np.array([0, 300]))
    assert forecast(kernel.spectrum, h, run.steps) == pytest.approx(run.errors)
    assert run.drift_bound == pytest.approx(run.errors, rel=1e-5)
    decay = (1 - h * kernel.spectrum.eigenvalues) ** 300
    assert run.first_modes[-1] == pytest.approx(decay * run.first_modes[0], abs=1e-9)


def test_just_past_the_safe_step_a_run_diverges_and_is_ended():
    kernel = output_layer_only(np.random.default_rng(0))
    run = descend(kernel, 1.05 * kernel.spectrum.safe_step, schedule(10_000))
    assert run.diverged
    assert run.checkpoints[-1] == len(run.errors) - 1 < 1000
    assert np.isfinite(run.drift_bound).all()


def test_a_wide_network_converges_linearly_to_zero():
    rng = np.random.default_rng(0)
    learner = slides_model(Perceptron((3, 10_000, 1), "relu"), rng)
    kernel = TangentKernel(learner.training(*samples(6, rng)), learner.theta)
    run = descend(kernel, 0.2, np.array([0, 400, 800]))
    assert (kernel.spectrum.rank, kernel.spectrum.floor) == (6, 0)
    assert run.errors[-1] < 1e-3 * run.errors[0]
    measured = np.log(run.errors[400] / run.errors[800]) / (0.2 * 400)
    assert measured == pytest.approx(kernel.spectrum.eigenvalues[-1], rel=0.1)
    assert "linear_convergence" in claims.error_claims(run)


@pytest.mark.parametrize("outputs", [1, 2])
def test_phi_covers_the_displacement_but_not_the_norm(outputs):
    rng = np.random.default_rng(0)
    learner = slides_model(Perceptron((3, 10, outputs), "relu"), rng)
    fit = learner.training(*samples(50, rng, outputs))
    run = descend(TangentKernel(fit, learner.theta), 0.005, schedule(400))
    curves = claims.weight_claims(run, learner, fit, zero_loss=0.36)
    assert curves["phi_as_published"].broken[0]
    assert not curves["phi_on_displacement"].broken.any()
    assert not curves["summed_errors"].broken.any()
    first_step = 0.005 * np.sqrt(50 * outputs / 10) * run.errors[0]
    assert curves["summed_errors"].values[:2] == pytest.approx([0, first_step])
