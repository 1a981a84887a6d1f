import json
import shutil
from pathlib import Path

import pytest

from vdp_control.reading.files import bundled

BAG = Path(__file__).parents[1] / "recording" / "first_release_bag"


@pytest.fixture
def inspect(vdp):
    return lambda path: json.loads(vdp("inspect", path, "--json").stdout)


def test_a_problem(inspect, vdp):
    result = inspect("quadcopter")
    assert (result["kind"], len(result["states"]), result["deployable"]) == ("problem", 10, True)
    assert "horizon: 15" in vdp("inspect", "quadcopter").stdout


def test_a_wiring(inspect):
    result = inspect(bundled("config", "wiring", "turtlebot.yaml"))
    assert (result["kind"], result["references"]["x"]) == ("wiring", {"constant": 0})
    assert result["states"]["heading"] == {"topic": "/odom", "type": "Odometry", "field": "yaw"}
    assert inspect(bundled("config", "wiring", "standard.yaml")) == {"kind": "wiring"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("states: {x: {topic: /imu, type: Imu, field: yaww}}", "did you mean 'yaw'"),
        ("states: {x: {topik: /imu, type: Imu}}", "did you mean 'topic'"),
        ("state: {x: {topic: /x, type: Float64}}", "valid: states, references, inputs"),
        ("states: {x: {range: [0, 1]}}", "step: is missing"),
        ("states: {x: {range: [0, 1], scale: 2}}", "valid: range, limits, soft, angle, start"),
    ],
)
def test_a_faulty_file_is_judged_as_what_it_is_meant_to_be(vdp, tmp_path, text, complaint):
    (tmp_path / "file.yaml").write_text(text)
    result = vdp("inspect", tmp_path / "file.yaml")
    assert result.exit_code == 2 and complaint in result.stderr


def test_a_model(inspect):
    result = inspect("van_der_pol_paper.onnx")
    assert (result["kind"], result["parameters"], result["command"]) == ("model", 61, ["u"])
    assert result["problem"]["horizon"] == 5 and result["region"]["prev.u"] == [-1, 1]


def test_a_bag(inspect):
    result = inspect(BAG)
    assert result["topics"]["/sim/sample"] == result["rows"] == 40
    assert (result["problem"], result["cut_short"]) == ("van_der_pol", False)


def test_a_bag_that_was_cut_short(vdp, tmp_path):
    file = Path(shutil.copy(next(BAG.glob("*.mcap")), tmp_path))
    file.write_bytes(file.read_bytes()[:-200])
    result = vdp("inspect", tmp_path, "--json")
    assert result.exit_code == 0 and "cut short" in result.stderr
    assert json.loads(result.stdout).items() >= {"cut_short": True, "rows": 40}.items()


def test_a_public_bag(inspect, shared, tmp_path):
    shutil.copy(shared / "bags" / "turtlebot_a_db3" / "bag_list_0.db3", tmp_path)
    topics = inspect(tmp_path)["topics"]
    assert (topics["/cmd_vel"], topics["/events/write_split"], sum(topics.values())) == (
        43,
        0,
        6788,
    )


@pytest.mark.parametrize("name", ["", "absent", "absent.mcap", "absent.onnx", "absent.yaml"])
def test_what_is_not_there_is_bad_input(vdp, tmp_path, name):
    result = vdp("inspect", tmp_path / name)
    assert result.exit_code == 2 and str(tmp_path) in result.stderr


def test_a_missing_model_is_reported_as_a_missing_file(vdp):
    result = vdp("inspect", "absent.onnx")
    assert (result.exit_code, "absent.onnx: there is no such" in result.stderr) == (2, True)
