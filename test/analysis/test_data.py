import numpy as np
import pytest

from vdp_control import MPC, load_problem
from vdp_control.analysis import data
from vdp_control.errors import InputError
from vdp_control.recording.samples import Samples
from vdp_control.scoring import bounds

PROBLEM = load_problem("van_der_pol")


def recording(n):
    t = np.arange(n, dtype=float)
    return Samples(PROBLEM, np.tile(t[:, None], 4), np.zeros((n, 1)), t, np.zeros(n), {}, False)


def test_simulated_samples_are_the_mpcs_and_one_an_episode():
    result = data.simulated_data(PROBLEM, 1200, seed=0)
    assert len(np.unique(result.train.episode)) == len(result.train) == 1200
    assert len(np.unique(result.held_out.episode)) == len(result.held_out)
    assert MPC(PROBLEM).solve_batch(result.train.z)[0] == pytest.approx(result.train.u, abs=1e-4)
    references = [set(part.z[:, 2]) for part in (result.train, result.held_out, result.fresh)]
    assert len(set.union(*references)) == sum(map(len, references))


def test_large_sets_take_several_steps_an_episode(monkeypatch):
    monkeypatch.setattr(data, "MOST_EPISODES", 100)
    train = data.simulated_data(PROBLEM, 300, seed=0).train
    assert np.bincount(train.episode).tolist() == [3] * 100


def test_a_recording_is_split_in_time_and_gives_only_estimates():
    result = data.recorded_data(recording(1000), 250, seed=0)
    assert len(result.train) == 250
    assert result.train.z.max() < 600 == result.held_out.z.min()
    assert result.held_out.z.max() < 800 == result.fresh.z.min()
    report = result.held_out_bounds(np.full((200, 1), 0.1), checkpoints=5)
    assert (report["kind"], report["episodes"], report["miss_rate"]) == ("estimate", 10, 1)
    assert report["kl"] == pytest.approx(bounds.held_out_bound(0.01, 10, checkpoints=5))


def test_a_recording_can_be_too_short():
    with pytest.raises(InputError, match="at least 10 samples, and the recording has 9"):
        data.recorded_data(recording(9), 250, seed=0)
