import numpy as np
import pytest

from vdp_control.learning import sampling


def test_the_region_has_a_margin_on_the_states_and_every_previous_command(lag):
    region = sampling.region_around(lag, np.array([[-1.0, -0.8, 0.0], [3.0, 0.2, 0.1]]))
    assert region == pytest.approx(np.array([[-1.4, 3.4], [-0.8, 0.3], [-2, 2]]))


@pytest.mark.parametrize("transients", [False, True])
def test_a_path_is_the_history_of_a_step_before_the_episode_left_the_region(transients):
    z = np.array([0, 1, 2, 3, 9, 4, np.nan])[None, :, None]
    paths = sampling.pick(
        z, np.array([[0, 5]]), 50, 3, np.random.default_rng(0), transients=transients
    )
    assert set(map(tuple, paths[..., 0])) == {(0, 0, 0), (0, 0, 1), (0, 1, 2), (1, 2, 3)}


def test_picks_can_favour_the_transient():
    z = np.exp(-np.arange(200.0) / 3)[None, :, None]
    ends = sampling.pick(z, np.array([[0, 1]]), 100, 1, np.random.default_rng(0), transients=True)
    assert np.mean(ends > 0.01) > 0.7


def test_neighbours_part_gradually_and_stay_in_the_region(lag):
    region = np.tile([-0.01, 10.0], (3, 1))
    paths = sampling.around(lag.layout, np.zeros((5, 10, 3)), 200, region, np.random.default_rng(0))
    assert sampling.inside(region, paths).all()
    assert paths[:, 0].max() == pytest.approx(paths[:, -1].max() / 10)
