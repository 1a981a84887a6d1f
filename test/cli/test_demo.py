import json

import pytest


def test_the_whole_job_over_ros_beside_an_earlier_bag(vdp, tmp_path):
    pytest.importorskip("rclpy")
    (tmp_path / "bag_1").mkdir()
    result = vdp("demo", "-o", tmp_path, "--duration", 400, "--json")
    assert result.exit_code == 0, result.stderr
    demo = json.loads(result.stdout)
    assert demo["bag"] == str(tmp_path / "bag_2") and not any((tmp_path / "bag_1").iterdir())
    assert (demo["rows"], demo["dropped"]) == (800, {}) and demo["test_r2"] > 0.95
    mpc, paper, ours = (run["tracking_rmse"] for run in demo["over_ros"].values())
    assert paper == pytest.approx(mpc, rel=0.1) and ours == pytest.approx(mpc, rel=0.01)
    assert paper != mpc != ours
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") >= 10
    assert vdp("inspect", tmp_path / "model.onnx").exit_code == 0
