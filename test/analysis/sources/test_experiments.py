import numpy as np
import pytest

from vdp_control import MPC, load_problem
from vdp_control.analysis.sources import paper_imitation, slides_theory, sweep, twenty_points
from vdp_control.analysis.sources.findings import compare
from vdp_control.learning import paper
from vdp_control.simulation.result import Run

PROBLEM = load_problem("van_der_pol")


@pytest.fixture(scope="module")
def recording():
    return paper_imitation.record(MPC(PROBLEM), 2160, seed=0)


def test_the_plants_known_step():
    assert PROBLEM.advance([1, 0], [0.5]) == pytest.approx([0.9384, -0.2434], abs=1e-4)


@pytest.mark.parametrize(
    ("z", "u"),
    [
        ((1, 0, 0, 0), -0.26407),
        ((-0.3, 0, 0.5, 0), 0.62819),
        ((0.2, -0.1, 0.4, 0.3), 0.60413),
        ((0.5, 0, 0.5, 0.5), 0.5),
        ((0, 1, -1, 0), -1),
    ],
)
def test_the_mpcs_known_first_moves(z, u):
    assert MPC(PROBLEM)(z[:2], z[2:3], z[3:]) == pytest.approx([u], abs=1e-4)


def test_both_closed_loops_follow_the_test_references(monkeypatch):
    monkeypatch.setattr(paper, "EPOCHS", 50)
    mpc = MPC(PROBLEM)
    result = paper_imitation.imitate(paper_imitation.PAPER, mpc, seed=3)
    z, u = paper_imitation.record(mpc, 3600, seed=3)
    assert result.labels == pytest.approx(u[2880:])
    for run in (result.mpc, result.network):
        assert run.x[0].tolist() == [-0.3, 0]
        assert run.ref[:, 0].tolist() == z[2880:, 2].tolist()
    assert 0.19 < result.scores()["tracking RMSE, MPC"] < 0.35


def test_equation_15_holds_on_twenty_points_because_it_hardly_decays(recording):
    z, u = recording
    result = twenty_points.descend_on(z[::108], u[::108], np.random.default_rng(0))
    assert result.run.h == pytest.approx(1e-3)
    assert result.curve.vacuous and not result.curve.broken.any()
    assert result.scores()["equation 15 / error, last"] > 5


def test_mu_holds_on_a_linear_model_with_the_slides_spectrum():
    result = slides_theory.linear_run(np.random.default_rng(0))
    assert result.run.spectra[0].eigenvalues == pytest.approx([38, 8, 3])
    assert result.run.errors[[0, -1]] == pytest.approx([6.35, 1])
    assert not result.claims["slides"].broken.any()


def test_mu_fails_from_weights_near_zero_and_the_drift_bound_does_not(recording):
    rng = np.random.default_rng(0)
    runs = [slides_theory.relu_run(*recording, slides_theory.NEAR_ZERO, rng) for _ in range(6)]
    assert any(run.claims["slides"].broken.any() for run in runs)
    assert not any(run.claims["drift"].broken.any() for run in runs)
    assert [run.scores()["stopping time, corrected"] for run in runs] == [0] * 6


def test_overshoot_is_weighted_by_the_distance_to_go():
    x1 = np.array([0, 1.2, 1, 1, 0.5, 0.1, 0.1, -2.2, -2])
    ref = np.array([1.0, 1, 1, 0, 0, 0, -1.9, -1.9, -1.9])[:, None]
    run = Run(PROBLEM, np.column_stack([x1, x1]), ref, ref, ref, [], x1)
    assert sweep.overshoot(run) == pytest.approx((0.2 + 0 + 0.3) / (1 + 1 + 2))


def test_a_comparison_says_whether_our_runs_span_the_published_number():
    runs = [dict.fromkeys("abc", value) for value in (1, 2, 6)]
    table = compare(runs, {"a": 5, "b": 7})
    assert [c.spans_published for c in table.values()] == [True, False, None]
    assert table["a"].median == 2
