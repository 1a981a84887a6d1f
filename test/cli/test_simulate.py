import json
import re
import sys

import numpy as np
import pytest

import vdp_control as vc
from benchmarks.networks import random_model
from vdp_control.cli.simulate import command
from vdp_control.recording.samples import read_samples
from vdp_control.simulation.scenario import Scenario


@pytest.fixture
def simulate(vdp):
    def run(*args):
        result = vdp("simulate", *args, "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return run


def test_every_setting_is_an_option_with_the_same_default():
    options = command.make_context("simulate", []).params
    assert Scenario(**{name: options[name] for name in Scenario.model_fields}) == Scenario()


def test_it_gives_the_numbers_of_the_python_call(simulate):
    options = "--seed 3 --duration 20 --start -1,0.5 --noise x1=0.01 --noise x2=0.02 --delay 0.5"
    settings = {"seed": 3, "duration": 20, "start": [-1, 0.5], "noise": [0.01, 0.02], "delay": 0.5}
    run = vc.simulate("van_der_pol", vc.MPC(vc.load_problem("van_der_pol")), **settings)
    untimed = {"compute_time": None}
    assert simulate(*options.split()) | untimed == run.summary() | untimed


@pytest.mark.parametrize(
    ("options", "source"),
    [([], "mpc"), (["--guard", "safe"], "safe"), (["--guard", "off"], "network")],
)
def test_a_model_is_guarded_by_default(simulate, tmp_path, options, source):
    random_model().save(tmp_path / "model.onnx")
    outside = ["--reference", 5, "--duration", 2]
    assert simulate("--model", tmp_path / "model.onnx", *outside, *options)["sources"] == {
        source: 4
    }


def test_the_bag_holds_what_the_controller_saw_and_is_never_overwritten(simulate, vdp, tmp_path):
    bag = tmp_path / "bag"
    simulate("--bag", bag, "--disturbance", 0.1, "--estimate-disturbance")
    assert vdp("simulate", "--bag", bag).exit_code == 2
    samples = read_samples(bag)
    assert (samples.problem, len(samples.z)) == (vc.load_problem("van_der_pol"), 120)
    np.testing.assert_allclose(
        samples.u, vc.MPC(samples.problem).solve_batch(samples.z)[0], atol=1e-4
    )


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["van_der_poll"], "did you mean 'van_der_pol'"),
        (["--duration", "nan"], "duration: expected a number"),
        (["--start", "x3=1"], "start: unknown name 'x3'"),
        (["--reference", "square"], "reference: expected random"),
    ],
)
def test_bad_input_is_status_2_and_leaves_no_bag(vdp, tmp_path, args, message):
    result = vdp("simulate", *args, "--bag", tmp_path / "bag")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not (tmp_path / "bag").exists()


def test_divergence_is_status_1_and_the_bag_is_closed(vdp, tmp_path):
    result = vdp("simulate", "--start", "1e200,0", "--bag", tmp_path / "bag")
    assert result.exit_code == 1
    assert "diverged" in result.stderr
    assert (tmp_path / "bag" / "metadata.yaml").exists()


def test_a_failed_solve_is_status_1_after_the_summary(vdp):
    result = vdp("simulate", "cart_pole", "--start", "spin=100", "--duration", 0.04, "--json")
    assert (result.exit_code, json.loads(result.stdout)["sources"]) == (1, {"safe": 2})
    assert "at 2 of 2 steps the solve failed" in result.stderr


def test_a_guard_without_a_model_is_refused(vdp):
    result = vdp("simulate", "van_der_pol", "--guard", "safe")
    assert (result.exit_code, "needs a model" in result.stderr) == (2, True)


def test_the_page_of_a_run_with_signals_from_files(simulate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("t,x,y,obstacle_x,obstacle_y\n0,0,0,2,2\n1,0.5,0,2,1\n")
    options = "--reference a.csv --signals a.csv --plant-signals 0,0.2 --duration 1 -o run.html"
    summary = simulate("mobile_robot", *options.split())
    assert summary["limits_exceeded_by"] == {"distance": pytest.approx(0.3, abs=1e-3)}
    page = (tmp_path / summary["report"]).read_text(encoding="utf-8")
    chapters = ["Summary", "Path", "States and outputs", "Tracking errors", "Signals", "Commands"]
    assert re.findall("<h2.*?>(.*?)</h2>", page) == chapters


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["cart_pole", "--start", "spin=100", "--duration", 0.04], "the solve failed"),
        (["--start", "1e200,0"], "ended early: the plant diverged"),
    ],
)
def test_a_run_that_fails_still_gets_its_page(vdp, tmp_path, args, words):
    assert vdp("simulate", *args, "-o", tmp_path / "run.html").exit_code == 1
    assert words in (tmp_path / "run.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("verb", ["simulate", "run"])
@pytest.mark.parametrize(
    "args",
    ["a.csv", "--model a.csv", "--reference a.csv", "--signals x=1,y=a.csv", "--bag new.html"],
)
def test_the_page_replaces_no_other_file(vdp, tmp_path, monkeypatch, verb, args):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("0,1\n")
    (tmp_path / "a.html").symlink_to("a.csv")
    result = vdp(verb, *args.split(), "-o", "new.html" if "bag" in args else "a.html")
    assert (result.exit_code, "cannot write" in result.stderr) == (2, True)


def test_without_matplotlib_the_extra_is_named_before_the_run(vdp, tmp_path, monkeypatch):
    for name in ("vdp_control.report.run_page", "vdp_control.report.page"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    result = vdp("simulate", "--bag", tmp_path / "bag", "-o", tmp_path / "run.html")
    assert (result.exit_code, "] extra" in result.stderr) == (2, True)
    assert not [*tmp_path.iterdir()]
