import numpy as np
import pytest

from vdp_control.learning import fitting
from vdp_control.learning.labelled import Labelled
from vdp_control.learning.perceptron import Perceptron
from vdp_control.learning.scaling import Scaling
from vdp_control.network.features import Features
from vdp_control.scoring.bounds import held_out_bound


def test_the_least_held_out_error_is_kept_and_bounded_by_episode(lag):
    rng = np.random.default_rng(0)
    z = rng.uniform(*lag.layout.box.T, (1050, 3))
    rows = Labelled(z, np.sin(z[:, :1]), np.ones(1050), np.arange(1050) // 5)
    train, held_out = rows[:50], rows[50:]
    train.u[:] += rng.normal(0, 0.2, (50, 1))
    scaling, net = (
        Scaling.fitted(Features.of_mpc(lag), train.z, train.u, None, mpc=False),
        Perceptron((3, 12, 12, 1)),
    )
    fit = fitting.fit(
        scaling, net, net.initial(rng), train, held_out, rounds=200, rng=rng, enough=lambda _: False
    )

    def mse(theta):
        return np.mean(((scaling.commands(net, theta, held_out.z) - held_out.u) / 2) ** 2)

    assert len(fit.curve) < 200
    assert mse(fit.theta) == pytest.approx(fit.held_out_mse)
    assert mse(fit.theta) < 0.8 * mse(fit.last)
    summary = fit.summary(fit.curve, "episodes")
    assert min(summary["curve"]["validation"]) == pytest.approx(2 * fit.held_out_mse**0.5)
    bound = held_out_bound(fit.held_out_mse, 200, checkpoints=fitting.CHECKPOINTS)
    assert summary["held_out"]["bound"] == bound
