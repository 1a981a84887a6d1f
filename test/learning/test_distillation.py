import json
from pathlib import Path

import numpy as np
import pytest

import vdp_control as vc
from vdp_control.control.guard import fell_back
from vdp_control.errors import InputError
from vdp_control.learning import labelling, ladder, rest, sampling
from vdp_control.scoring.scores import Baseline
from vdp_control.simulation.episodes import draw_episodes, run_episodes

CART = """
step: 0.2
horizon: 5
states: {p: {range: [-2, 2]}, v: {range: [-0.5, 0.5], limits: [-0.6, 0.6]}}
inputs: {a: {limits: [-1, 1]}}
dynamics: {p: v, v: a}
cost: {track: {p: 1, v: 0.1}, effort: {a: 0.1}, terminal: {p: 3, v: 1}}
"""


@pytest.fixture
def solved_rest(monkeypatch):
    """Skip the symbolic search for the lag's resting point."""
    monkeypatch.setattr(rest, "equilibria", lambda _: [{"x": "{0}", "u": "sin({0})"}])


@pytest.fixture
def file(lag, tmp_path):
    path = tmp_path / "lag.yaml"
    path.write_text(lag.to_yaml())
    return path


def test_the_command_gives_a_network_that_controls_as_the_mpc_does(vdp, lag, file, tmp_path):
    result = vdp("distill", file, "-o", tmp_path / "m.onnx", "--json")
    assert result.exit_code == 0
    summary, policy = json.loads(result.stdout), vc.load_policy(tmp_path / "m.onnx")
    assert summary["met"] and summary["exact_rest"]

    scores = Baseline(vc.MPC(lag)).evaluate(policy)
    assert scores.trajectories.rmse[0] / 2 < min(0.0015, summary["held_out"]["bound"] ** 0.5)
    assert scores.closed_loop.cost_ratio == pytest.approx(1, abs=0.01)
    assert scores.steady.error < 1e-5
    assert sampling.inside(policy.model.region, scores.closed_loop.network.z).all()

    certificate = json.loads(vdp("certify", tmp_path / "m.onnx", "--no-proof", "--json").stdout)
    assert certificate["passed"]
    assert certificate["statistical"]["bound"] == summary["rare_events"]["bound"]


def test_a_looser_tolerance_takes_a_smaller_network(lag, solved_rest):
    loose, tight = (vc.distill(lag, tolerance=t).model for t in (0.02, 3e-4))
    assert loose.training["met"] and tight.training["met"]
    assert loose.parameter_count < tight.parameter_count


def test_an_interrupted_run_resumes_to_the_same_model(lag, solved_rest, store, monkeypatch):
    whole = vc.distill(lag, tolerance=0.02, seed=3).model.content
    parts = len(list(store.iterdir()))
    assert vc.distill(lag, tolerance=0.02, seed=4).model.content != whole
    for path in store.iterdir():
        path.unlink()

    written, write = [], labelling.write_cached

    def interrupt_once(path, content):
        write(path, content)
        written.append(path)
        if len(written) == parts - 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(labelling, "write_cached", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        vc.distill(lag, tolerance=0.02, seed=3)
    assert vc.distill(lag, tolerance=0.02, seed=3).model.content == whole
    assert len(written) == parts


def test_a_miss_is_located_and_the_best_model_is_kept(vdp, file, solved_rest, tmp_path):
    options = ["--tolerance", 1e-9, "--width", 4, "--json"]
    result = vdp("distill", file, "-o", tmp_path / "m.onnx", *options)
    assert result.exit_code == 1
    first, *places = json.loads(result.stdout)["misses"]
    assert "command RMSE on trajectories" in first
    assert "squared error lies at" in places[0] and "starts at x = " in places[2]
    assert vc.load_policy(tmp_path / "m.onnx").model.training["hidden"] == [4, 4]


def test_a_time_budget_cuts_training_short(lag, solved_rest):
    options = {"width": 3, "depth": 1, "activation": "relu"}
    training = vc.distill(lag, time_budget=1e-3, **options).model.training
    assert training["out_of_time"] and training["curve"]["epoch"][-1] == ladder.ROUNDS
    assert (training["hidden"], training["activation"]) == ([3], "relu")


def test_a_network_keeps_a_state_limit_that_the_mpc_rides_on(tmp_path):
    (tmp_path / "cart.yaml").write_text(CART)
    policy = vc.distill(tmp_path / "cart.yaml", width=8)
    problem, training = policy.problem, policy.model.training
    assert training["met"] and 0 < training["back_off"]["v"] < 0.01
    assert problem.x_limits[1].tolist() == [-0.6, 0.6]
    draw = draw_episodes(problem, 200, 60, np.random.default_rng(9))
    guarded = run_episodes(vc.Guard(policy), *draw, steps=60)
    assert np.mean(abs(guarded.z[..., 1]) > 0.58) > 0.03
    assert fell_back(guarded.codes).mean() < 0.05


@pytest.mark.parametrize(
    "option",
    [
        {"tolerance": 0},
        {"cost_tolerance": np.nan},
        {"time_budget": -1},
        {"target": 1},
        {"wiring": "standard"},
        {"width": 0},
        {"depth": 99},
        {"activation": "sine"},
        {"widht": 8},
    ],
)
def test_a_bad_option_is_named(lag, option):
    with pytest.raises(InputError, match=next(iter(option))):
        vc.distill(lag, **option)


def test_an_output_that_would_lose_something_is_refused_before_any_work(vdp, file, store):
    before = file.read_text()
    for output in (file, file / "m.onnx"):
        assert vdp("distill", file, "-o", output).exit_code == 2
    assert file.read_text() == before and not list(store.iterdir())


def test_a_cart_far_from_the_origin_of_its_map_settles_within_a_millimetre():
    policy = vc.distill(Path(__file__).parents[1] / "hard_cases" / "map_coordinates.yaml")
    run = vc.simulate(policy.problem, vc.Guard(policy), reference=3948993.2501, duration=40)
    assert policy.model.training["met"] and abs(run.x[-1, 0] - 3948993.2501) < 1e-3
