import json
import time

import pytest

pytest.importorskip("rclpy")

from sensor_msgs.msg import JointState
from std_msgs.msg import String

import vdp_control as vc
from vdp_control.messages.sample_message import SampleEncoder
from vdp_control.nodes.base import LATCHED


def test_measures_with_stamps_an_hour_off_and_names_the_machine(robot):
    problem = vc.load_problem("van_der_pol", step=0.05)
    node = robot.start("timing", deadline=100)
    robot.publisher(String, "problem", LATCHED).publish(String(data=problem.to_yaml()))
    state, command, sample = (
        robot.publisher(JointState, t) for t in ("state", "command", "sample")
    )

    def step(latency=2e-4):
        message = robot.joint_state(stamp := time.time() - 3600, x1=0, x2=0)
        state.publish(message)
        time.sleep(0.03)
        command.publish(message)
        values = [0, 0, 0, 0, 0, 1e-5, latency]
        sample.publish(SampleEncoder(problem).encode(int(stamp * 1e9), "mpc", values))

    def figures():
        return {pair.key: pair.value for r in robot.reports("timing_node") for pair in r.values}

    robot.until(lambda: {"jitter p99_us", "round_trip max_us"} <= figures().keys(), step)
    robot.until(lambda: int(figures()["steps"]) > 10, step)
    assert figures()["late_answers"] == "0"
    robot.spin(0.3)
    step(latency=101)
    robot.until(lambda: figures()["late_answers"] == "1")
    node.terminate()
    summary = json.loads(node.communicate(timeout=60)[0])
    assert summary["latency"]["p50_us"] == pytest.approx(200, rel=0.011)
    assert summary["latency"]["max_us"] == 101e6
    assert summary["compute"]["p99_us"] == 10
    assert summary["missed_deadlines"] == 1 + summary["skipped_steps"] > 1
    assert summary["round_trip"]["max_us"] < 1800e6  # the hour is in none of them
    assert summary["jitter"]["max_us"] < 1800e6
    assert summary["middleware"].startswith("rmw_")
    assert all(key in node.errors() for key in ("latency p99_us", "machine", "governor"))
