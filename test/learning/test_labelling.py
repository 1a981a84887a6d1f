import os
import shutil
import signal
import socket

import numpy as np
import pytest

from vdp_control.control.mpc import MPC
from vdp_control.errors import InputError
from vdp_control.learning import labelling
from vdp_control.scoring.draws import uniform_points
from vdp_control.simulation.episodes import draw_episodes


def points(problem, n):
    return uniform_points(problem, n, np.random.default_rng(0))[:, None]


def test_labels_are_the_mpcs_commands_cold_or_along_a_path(lag, labeller):
    paths = points(lag, 600)
    expected = MPC(lag).solve_batch(paths[:, 0])[0]
    assert np.array_equal(labeller.label(lag, paths).u, expected)
    episodes = labeller.episodes(lag, *draw_episodes(lag, 3, 5, np.random.default_rng(0)), 5)
    assert np.array_equal(labeller.label(lag, episodes.z).u, episodes.u[:, -1])


def test_a_failed_solve_is_no_label(lag, labeller):
    paths = points(lag, 3)
    paths[1, 0, 0] = 1e308
    assert labeller.label(lag, paths).episode.tolist() == [0, 2]


def test_only_the_parts_that_were_lost_are_solved_again(lag, labeller, store):
    first = labeller.label(lag, points(lag, 1000))
    next(store.iterdir()).unlink()
    with labelling.open_labeller() as again:
        assert np.array_equal(again.label(lag, points(lag, 1000)).u, first.u)
    assert (again.solved, again.reused) == (250, 750)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:500] + bytes(8) + b[508:]]
)
def test_a_damaged_part_is_solved_and_stored_again(lag, labeller, store, damage):
    first = labeller.label(lag, points(lag, 500))
    part = next(store.iterdir())
    part.write_bytes(damage(part.read_bytes()))
    for solved in (250, 0):
        with labelling.open_labeller() as again:
            assert np.array_equal(again.label(lag, points(lag, 500)).u, first.u)
        assert again.solved == solved


def test_labelling_goes_on_without_a_writable_store(lag, labeller, store, caplog):
    expected = labeller.label(lag, points(lag, 500))
    shutil.rmtree(store)
    store.write_text("not a folder")
    with labelling.open_labeller() as homeless:
        assert np.array_equal(homeless.label(lag, points(lag, 500)).u, expected.u)
    assert caplog.text.count("Cannot write to") == 1


def test_another_solver_does_not_get_these_labels(lag, labeller, monkeypatch):
    labeller.label(lag, points(lag, 10))
    monkeypatch.setattr(labelling._follower(lag, 1), "fingerprint", "other code")
    labeller.label(lag, points(lag, 10))
    assert labeller.reused == 0


def test_another_problem_does_not_get_these_labels(lag, labeller):
    labeller.label(lag, points(lag, 10))
    labeller.label(lag.replace(cost={"effort": {"u": 0.05}}), points(lag, 10))
    assert labeller.reused == 0


def test_the_store_drops_its_oldest_parts(store, monkeypatch):
    monkeypatch.setattr(labelling, "STORE_BYTES", 25)
    for time in range(4):
        (store / f"{time}.npz").write_bytes(bytes(10))
        os.utime(store / f"{time}.npz", (time, time))
    with labelling.open_labeller():
        assert sorted(path.stem for path in store.iterdir()) == ["2", "3"]


def test_a_cluster_that_loses_a_worker_gives_the_same_labels(lag, labeller, store, monkeypatch):
    distributed = pytest.importorskip("distributed")
    paths, draw = points(lag, 10_000), draw_episodes(lag, 70, 60, np.random.default_rng(0))
    local = labeller.label(lag, paths), labeller.episodes(lag, *draw, 60)
    for path in store.iterdir():
        path.unlink()

    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, labelling.open_labeller(cluster.scheduler_address) as remote:
        victims, write = [cluster.workers[0].pid], labelling.write_cached

        def kill_then_write(*args):
            if victims:
                os.kill(victims.pop(), signal.SIGKILL)
            write(*args)

        monkeypatch.setattr(labelling, "write_cached", kill_then_write)
        assert np.array_equal(remote.label(lag, paths).u, local[0].u)
        assert np.array_equal(remote.episodes(lag, *draw, 60).z, local[1].z)
    assert (victims, remote.reused) == ([], 0)


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(labelling, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match=address), labelling.open_labeller(address):
            pass
