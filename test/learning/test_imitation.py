import json
from dataclasses import replace

import numpy as np
import pytest

import vdp_control as vc
from vdp_control.errors import InputError
from vdp_control.learning import imitation
from vdp_control.recording.recorder import Recorder
from vdp_control.recording.samples import Samples, read_samples
from vdp_control.scoring.clearance import check_cleared
from vdp_control.scoring.scores import Baseline


def record(folder, problem, duration):
    with Recorder(folder, problem) as recorder:
        vc.simulate(problem, vc.MPC(problem), duration=duration, observer=recorder)
    return folder


@pytest.fixture(scope="module")
def bag(lag, tmp_path_factory):
    return record(tmp_path_factory.mktemp("lag") / "bag", lag, 200)


def proportional(lag, n=500):
    """A recording of a controller that is not the MPC."""
    z = np.random.default_rng(0).uniform(*lag.layout.box.T, (n, 3))
    return Samples(lag, z, z[:, 1:2] - z[:, :1], np.arange(n), np.zeros(n, int), {}, False)


def test_the_papers_recipe_meets_the_papers_figures(vdp, tmp_path):
    problem = vc.load_problem("van_der_pol")
    bag, model = record(tmp_path / "bag", problem, 1800), tmp_path / "m.onnx"
    result = json.loads(vdp("train", bag, "-o", model, "--recipe", "paper", "--json").stdout)
    assert (result["parameters"], result["samples"]) == (61, 2160)
    assert result["test_rmse"] <= 0.04 and result["test_r2"] >= 0.995
    assert result["met"] and result["closed_loop"]["cost_ratio"] == pytest.approx(1, abs=0.05)
    controllers = vc.load_policy(model), vc.MPC(problem)
    runs = [vc.simulate(problem, c, duration=360, seed=1) for c in controllers]
    ours, theirs = (np.sqrt(np.mean(run.error**2)) for run in runs)
    assert ours == pytest.approx(theirs, rel=0.03)


def test_the_papers_recipe_takes_no_settings(vdp, bag, tmp_path):
    result = vdp("train", bag, "-o", tmp_path / "m.onnx", "--recipe", "paper", "--width", 5)
    assert result.exit_code == 2 and "--width" in result.stderr


def test_our_own_bag_needs_no_options(vdp, lag, bag, tmp_path):
    result = json.loads(vdp("train", bag, "-o", tmp_path / "m.onnx", "--json").stdout)
    assert result["rows"] == 1000 and result["exact_rest"]
    assert result["held_out"]["mse"] <= 0.0015**2 < result["held_out"]["bound"]
    loop = Baseline(vc.MPC(lag)).closed_loop(vc.load_policy(tmp_path / "m.onnx"))
    assert loop.cost_ratio == pytest.approx(1, abs=0.01)


def test_a_missed_tolerance_fails_and_keeps_the_model(vdp, lag, bag, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(imitation, "RestFinder", lambda *_: lambda _: None)
    monkeypatch.setattr(imitation, "ROUNDS", 3)
    options = ["--problem", tmp_path / "lag.yaml", "--wiring", "standard", "--tolerance", 1e-9]
    (tmp_path / "lag.yaml").write_text(lag.to_yaml())
    result = vdp("train", bag, "-o", tmp_path / "m.onnx", "--width", 4, *options)
    assert result.exit_code == 1 and "squared error lies at" in caplog.text
    assert "Command RMSE held out: u " in result.stdout
    assert not vc.load_policy(tmp_path / "m.onnx").model.training["met"]


def test_another_controller_is_copied_as_it_is(lag):
    policy = imitation.train(proportional(lag))
    assert policy([0.5], [0.5], [0.0]) == pytest.approx([0], abs=0.01)
    assert imitation.train(proportional(lag)).model.content == policy.model.content


def test_another_controller_may_cost_more_than_the_mpc(lag):
    training = imitation.train(proportional(lag)).model.training
    assert training["met"] and training["closed_loop"]["cost_ratio"] > 1.2


@pytest.mark.parametrize("trainer", [imitation.train, imitation.train_by_paper])
def test_a_network_that_does_not_control_the_plant_is_marked_and_refused(lag, trainer):
    samples = proportional(lag)
    model = trainer(replace(samples, u=-samples.z[:, 1:2] - samples.z[:, :1])).model
    assert not model.training["met"] and model.training["closed_loop"]["cost_ratio"] > 2
    with pytest.raises(InputError, match=r"sent to .* ends .* away.*missed_tolerance"):
        check_cleared(model, guarded=True, allow=[], option="{}")


def test_a_recording_too_poor_to_learn_from_fails_and_is_not_exported(vdp, tmp_path):
    bag, model = record(tmp_path / "bag", vc.load_problem("cart_pole"), 0.4), tmp_path / "m.onnx"
    result = vdp("train", bag, "-o", model, "--recipe", "paper")
    assert result.exit_code == 1 and "Closed loop" in result.stdout
    assert "diverges" in vdp("export", model, "-o", tmp_path / "c").stderr


def test_added_samples_never_mix_two_controllers(lag, monkeypatch, caplog):
    monkeypatch.setattr(imitation, "RestFinder", lambda *_: lambda _: None)
    policy = imitation.train(proportional(lag), augment=600, tolerance=0.005)
    assert "not this MPC's" in caplog.text
    assert policy.model.training["samples"] == 1000
    point = [0.1], [0.5], [0.0]
    assert policy(*point) == pytest.approx(vc.MPC(lag)(*point), abs=0.02)


@pytest.mark.parametrize("trainer", [imitation.train, imitation.train_by_paper])
def test_too_short_a_recording_is_refused(lag, trainer):
    with pytest.raises(InputError, match="at least 10"):
        trainer(proportional(lag, 9))


def test_a_recording_of_the_mpc_whose_imitation_falls_short_is_improved(lag, bag, monkeypatch):
    monkeypatch.setattr(imitation, "ROUNDS", 1)
    monkeypatch.setattr(imitation, "DEAREST", 1.01)
    monkeypatch.setattr(imitation, "_smallest", untrained(imitation._smallest))
    training = imitation.train(read_samples([bag]), width=8).model.training
    assert training["recipe"] == "closed_loop" and training["met"]
    assert training["closed_loop"]["cost_ratio"] <= 1.01


def untrained(train):
    def spoiled(*arguments):
        fit = train(*arguments)
        return replace(fit, theta=0 * fit.theta)

    return spoiled
