"""A deployed controller among drivers that misbehave."""

import os
import signal
import time

import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data as best_effort
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu, JointState
from std_srvs.srv import SetBool

import vdp_control as vc
from benchmarks.networks import random_model
from vdp_control.network.file import build_model, read_network
from vdp_control.nodes.base import LATCHED

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
SAFE, STEP = 0.125, 0.1
PROBLEM = vc.load_problem("van_der_pol", step=STEP, inputs={"u": {"safe": SAFE}})
WIRING = """
states:
  x1: {topic: odom, type: Odometry, field: pose.pose.position.x}
  x2: {topic: imu, type: Imu, field: yaw}
references:
  x1: {topic: goal, type: PoseStamped, field: pose.position.x}
inputs:
  u: {topic: cmd_vel, type: TwistStamped, field: twist.linear.x}
"""


def stamped(message, seconds, frame=""):
    message.header.stamp, message.header.frame_id = Time(seconds=seconds).to_msg(), frame
    return message


class Base:
    """A mobile base that stands still, whose clock is `clock`, under a wired mpc_node."""

    def __init__(self, robot, listens=TwistStamped, goal_qos=10, **parameters):
        (problem := robot.folder / "problem.yaml").write_text(PROBLEM.to_yaml())
        (wiring := robot.folder / "wiring.yaml").write_text(WIRING)
        self.robot, self.clock, self.imu = robot, time.time, Imu()
        self.odometry_out = robot.publisher(Odometry, "odom", best_effort)
        self.imu_out = robot.publisher(Imu, "imu", best_effort)
        self.goal_out = robot.publisher(PoseStamped, "goal", goal_qos)
        self.commands = robot.listen(listens, "cmd_vel")
        self.samples = robot.listen(JointState, "sample")
        self.goal = self.aim(0.5)
        self.node = robot.start("mpc", problem=problem, wiring=wiring, enabled=True, **parameters)

    def aim(self, x, seconds=0, frame="odom"):
        self.goal = stamped(PoseStamped(), seconds, frame)
        self.goal.pose.position.x = x
        return self.goal

    def send(self):
        if self.goal:
            self.goal_out.publish(self.goal)
        self.imu_out.publish(stamped(self.imu, self.clock(), "imu_link"))
        odometry = stamped(Odometry(child_frame_id="base_footprint"), self.clock(), "odom")
        self.odometry_out.publish(odometry)

    def until(self, condition):
        return self.robot.until(condition, self.send)

    def says(self, level, words):
        """Wait for a new report of this level and wording."""
        seen = len(self.robot.reports("mpc_node"))

        def report():
            new = self.robot.reports("mpc_node")[seen:]
            return next((r for r in new if r.level == level and words in r.message), None)

        return self.until(report)

    def is_safe(self):
        return self.commands and self.commands[-1].twist.linear.x == SAFE

    def drives(self):
        self.until(lambda: self.commands and not self.is_safe())

    def followed(self):
        return {s.position[2] for s in self.samples if s.header.frame_id == "mpc"}


@pytest.mark.parametrize("name", ["SIGHUP", "SIGQUIT", "SIGTSTP"])
def test_a_signal_leaves_the_safe_command_repeated_with_fresh_stamps(robot, name):
    base = Base(robot)
    base.clock = lambda: time.time() - 3600
    report = base.says(OK, "steady lag of 3.6e+03 s")
    assert float({v.key: v.value for v in report.values}["lag of odom, s"]) > 3599
    base.drives()
    base.node.send_signal(getattr(signal, name))
    base.until(lambda: base.node.poll() is not None)
    robot.until(lambda: [c.twist.linear.x for c in base.commands[-5:]] == [SAFE] * 5)
    assert base.node.returncode == 0
    assert all(abs(robot.seconds(command) - time.time()) < 600 for command in base.commands)
    assert base.commands[-1].header.frame_id == "base_footprint"


def test_late_states_and_a_missing_orientation_are_faults(robot):
    base = Base(robot)
    base.drives()
    base.imu.orientation_covariance[0] = -1.0
    base.says(ERROR, "imu has no orientation")
    base.until(base.is_safe)
    base.imu.orientation_covariance[0] = 0.0
    base.drives()

    base.node.send_signal(signal.SIGSTOP)
    frozen = time.time()
    base.until(lambda: time.time() > frozen + 2)
    base.node.send_signal(signal.SIGCONT)
    base.until(lambda: robot.seconds(base.samples[-1]) > frozen + 2.5)
    answered = [robot.seconds(s) - frozen for s in base.samples if s.header.frame_id == "mpc"]
    assert not [t for t in answered if 0.1 < t < 2 - 4 * STEP]

    began = time.time()
    base.clock = lambda: began + (time.time() - began) / 1000
    base.says(ERROR, "is stale")
    base.until(base.is_safe)


def test_doubtful_references_are_named_and_not_obeyed(robot):
    base = Base(robot, goal_qos=LATCHED)
    base.goal_out.publish(base.aim(0.25))
    base.goal = None
    base.until(lambda: base.followed() == {0.25})
    base.aim(0.75, frame="map")
    base.says(WARN, "in the frame 'map', but the state x1 is in 'odom'")
    base.goal_out.publish(base.aim(0.6, time.time() + 3600))
    base.goal = None
    base.says(WARN, "s ahead of the state's")
    assert base.followed() == {0.25}
    base.aim(500.0)
    base.says(WARN, "approached in stages")
    base.until(lambda: base.followed() == {0.25, 3.0})


def test_a_command_that_nobody_hears_or_that_has_a_rival_is_an_error(robot):
    base = Base(robot, listens=Twist)
    base.says(ERROR, "no subscriber of geometry_msgs/msg/TwistStamped (one expects")
    robot.node.destroy_subscription(
        next(s for s in robot.node.subscriptions if s.msg_type is Twist)
    )
    robot.listen(TwistStamped, "cmd_vel")
    base.says(OK, "solved")
    robot.publisher(TwistStamped, "cmd_vel")
    base.says(ERROR, "more than one publisher (mpc_node, robot)")


def test_a_slow_simulator_is_no_fault_and_a_missing_clock_is_named(robot):
    base = Base(robot, use_sim_time=True)
    began, clock, send = time.time(), robot.publisher(Clock, "/clock"), base.send
    base.clock = lambda: 5 + (time.time() - began) / 10
    base.says(ERROR, "nothing advances /clock")
    base.until(base.is_safe)

    def tick():  # far more coarsely than the states
        clock.publish(Clock(clock=Time(seconds=base.clock() // 0.04 * 0.04).to_msg()))
        send()

    base.send = tick
    base.drives()
    first = len(base.commands)
    base.until(lambda: len(base.commands) > first + 3)
    assert SAFE not in [command.twist.linear.x for command in base.commands[first:]]
    assert abs(robot.seconds(base.commands[-1]) - base.clock()) < 5
    base.aim(0.1, time.time())
    base.says(WARN, "s ahead of the state's")
    base.send = send
    base.says(ERROR, "nothing advances /clock")


def test_states_with_no_stamps_between_coarse_ticks_are_no_fault(robot):
    base = Base(robot, use_sim_time=True)
    began, clock, send = time.time(), robot.publisher(Clock, "/clock"), base.send
    base.clock = lambda: 0

    def tick():
        clock.publish(Clock(clock=Time(seconds=5 + (time.time() - began) // 0.5 * 0.5).to_msg()))
        send()

    base.send = tick
    base.until(lambda: [c.twist.linear.x != SAFE for c in base.commands[-20:]] == [True] * 20)
    assert robot.seconds(base.commands[-1]) - robot.seconds(base.commands[-20]) < 30 * STEP


def test_without_a_compiler_a_slow_controller_says_so(robot, tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "CC", "absent")
    monkeypatch.setitem(os.environ, "XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "quick.yaml").write_text(PROBLEM.replace(step=1e-3, horizon=40).to_yaml())
    robot.start("mpc", problem=tmp_path / "quick.yaml")
    state, reference = (robot.publisher(JointState, topic) for topic in ("state", "reference"))
    commands = robot.listen(JointState, "command")

    def send():
        reference.publish(robot.joint_state(x1=0.5))
        state.publish(robot.joint_state(time.time(), x1=0, x2=0))

    def complaints():
        return [r for r in robot.reports("mpc_node") if "install a C compiler" in r.message]

    assert robot.until(complaints, send)[0].level == ERROR
    assert {command.effort[0] for command in robot.until(lambda: commands, send)} == {SAFE}


def test_a_home_that_cannot_be_written_does_not_stop_a_node(robot, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    for name in ("ROS_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setitem(os.environ, name, str(tmp_path / "file" / "folder"))
    monkeypatch.delitem(os.environ, "ROS_LOG_DIR", raising=False)
    base = Base(robot)
    base.drives()
    assert "Traceback" not in base.node.errors()


def test_a_quality_of_service_that_would_be_ignored_stops_the_start(robot, tmp_path):
    text = "/**: {ros__parameters: {qos_overrides: {TOPIC: {publisher: {depth: 1}}}}}"
    (tmp_path / "qos.yaml").write_text(text.replace("TOPIC", f"{robot.namespace}/command"))
    node = robot.start("mpc", "--params-file", tmp_path / "qos.yaml")
    assert (node.wait(90), "qos_overrides" in node.errors()) == (2, True)


def test_a_model_that_missed_its_tolerance_is_deployed_only_by_name(robot, tmp_path):
    good, path = random_model(PROBLEM), tmp_path / "missed.onnx"
    build_model(PROBLEM, read_network(good), good.region, {"misses": ["cost 59"]}).save(path)
    refused = robot.start("nn", model=path)
    assert refused.wait(90) == 2
    assert "cost 59. To use it all the same, give allow:=missed_tolerance" in refused.errors()
    robot.start("nn", model=path, allow="[missed_tolerance]")
    assert robot.call(SetBool, "nn_node/enable", data=False).success


@pytest.mark.parametrize("name", ["nn", "timing"])
def test_a_summary_does_not_replace_the_model(robot, tmp_path, name):
    model, path = random_model(PROBLEM), tmp_path / "model.onnx"
    model.save(path)
    node = robot.start(name, summary=path, **({"model": path} if name == "nn" else {}))
    assert (node.wait(90), path.read_bytes()) == (2, model.content)
    assert "model.onnx" in node.errors()
