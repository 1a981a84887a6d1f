"""`vdp identify`, from files to files."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.plant_logs import CASES, simulated_log, write_csv
from vdp_control import load_problem
from vdp_control.reading.files import bundled

BUNDLED = bundled("config", "problems", "van_der_pol.yaml")
TEXT = BUNDLED.read_text().replace("\n", "\r\n").replace("name: van_der_pol", "name: <b>&")
FIT = ("--problem", "plant.yaml", "--fit", "mu")


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    problem, log = simulated_log(CASES["van_der_pol"], 300, 0)
    write_csv("log.csv", problem, log)
    Path("plant.yaml").write_bytes(TEXT.replace("mu: 1.0", "mu: 3/2").encode())
    return log


def test_the_problem_file_is_rewritten_in_place_from_two_logs(vdp):
    write_csv("more.csv", *simulated_log(CASES["van_der_pol"], 200, 1))
    result = vdp("identify", "log.csv", "more.csv", *FIT, "-o", "plant.yaml", "--json")
    found = json.loads(result.stdout)
    mu = found["parameters"]["mu"]
    assert result.exit_code == 0 and (found["rows"], found["segments"]) == (500, 2)
    assert mu["interval"][0] < mu["value"] < mu["interval"][1]
    assert mu["value"] == pytest.approx(1, abs=0.002)
    assert Path("plant.yaml").read_bytes() == TEXT.replace("mu: 1.0", f"mu: {mu['value']}").encode()
    page = Path(found["report"]).read_text()
    assert "image/png" in page and "&lt;b&gt;&amp;" in page and "<b>&" not in page


def test_our_own_bag_and_a_bundled_problem(vdp):
    options = "--duration 100 --parameters mu=1.4 --noise 0.01 --bag bag".split()  # noqa: SIM905
    assert vdp("simulate", "van_der_pol", *options).exit_code == 0
    result = vdp("identify", "bag", "--problem", "van_der_pol", "--fit", "mu")
    assert "95% interval" in result.stdout and "Wrote fitted.yaml and fitted.html" in result.stdout
    assert load_problem("fitted.yaml").parameters["mu"] == pytest.approx(1.4, rel=0.02)


def test_a_failed_fit_writes_its_page_and_leaves_the_problem_alone(vdp, log):
    write_csv("log.csv", load_problem(BUNDLED), replace(log, readings=np.sin(log.t / 4)[:, None]))
    before = Path("plant.yaml").read_bytes()
    result = vdp("identify", "log.csv", *FIT, "-o", "plant.yaml")
    assert result.exit_code == 1 and "plant.yaml was not written" in result.stderr
    assert Path("plant.yaml").read_bytes() == before and "Failed" in Path("plant.html").read_text()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["-o", "log.csv"], "replace the input"),
        (["-o", "link.yaml"], "replace the input"),
        (["-o", BUNDLED], "replace the input"),
        (["--report", "plant.yaml"], "replace the input"),
        (["-o", "other.csv"], "ends in .yaml"),
        (["--fit", "x1"], "unknown parameter"),
        (["absent.csv"], "cannot read"),
        (["--wiring", "cart_pole"], "unknown state"),
    ],
)
def test_bad_options_lose_nothing(vdp, tmp_path, options, complaint):
    Path("link.yaml").symlink_to("log.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = vdp("identify", "log.csv", *FIT, *options)
    assert result.exit_code == 2 and complaint in result.stderr
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_the_lag_of_a_turtlebot(vdp, shared):
    shutil.copytree(shared / "bags" / "turtlebot_a_db3", "bag")
    Path("base.yaml").write_text("""
    {step: 0.1, horizon: 10, substeps: 4, parameters: {lag: 0.3, gain: 0.7},
     states: {v: {range: [-0.3, 0.3]}}, inputs: {speed: {limits: [-0.3, 0.3]}},
     dynamics: {v: (gain * speed - v) / lag}, cost: {track: {v: 1}}}""")
    Path("wiring.yaml").write_text("""
    states: {v: {topic: /odom, type: Odometry, field: twist.twist.linear.x}}
    inputs: {speed: {topic: /cmd_vel, type: Twist, field: linear.x}}""")
    result = vdp("identify", "bag", "--problem=base.yaml", "--fit=lag,gain", "--wiring=wiring.yaml")
    fitted = load_problem("fitted.yaml").parameters
    assert 0.1 < fitted["lag"] < 0.16 and fitted["gain"] == pytest.approx(1, abs=0.02)
    assert "not white noise" in result.stdout  # it ramps, which no first-order lag does
