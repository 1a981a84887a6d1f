import json
import math
import signal
from itertools import count
from pathlib import Path

import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data as best_effort
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64, Float64MultiArray
from std_srvs.srv import SetBool

import vdp_control as vc
from benchmarks.networks import random_model
from vdp_control.nodes.actuators import REPEATS
from vdp_control.nodes.mpc_node import MpcNode
from vdp_control.nodes.parameters import MpcParameters
from vdp_control.nodes.spin import Spinner

SAFE = 0.125
PROBLEM = vc.load_problem("van_der_pol", inputs={"u": {"safe": SAFE}})


class Peer:
    """The standard topics, seen from the robot."""

    def __init__(self, robot, qos=10):
        self.robot, self.clock = robot, count(100)
        self.state = robot.publisher(JointState, "state", qos)
        self.reference = robot.publisher(JointState, "reference", qos)
        self.commands = robot.listen(JointState, "command")
        self.samples = robot.listen(JointState, "sample")

    def send(self, x1=0.5, x2=0.0, t=None):
        self.reference.publish(self.robot.joint_state(x1=0.25))
        self.state.publish(self.robot.joint_state(t or next(self.clock), x2=x2, other=9, x1=x1))

    def answer(self, x1=0.5, x2=0.0):
        """Send a state until it is answered. Return the sample's source and values."""

        def answered():
            stamps = {self.robot.seconds(command) for command in self.commands}
            new = [sample for sample in self.samples if self.robot.seconds(sample) > since]
            return next((sample for sample in new if self.robot.seconds(sample) in stamps), None)

        since = next(self.clock)
        self.sample = sample = self.robot.until(answered, lambda: self.send(x1, x2))
        return sample.header.frame_id, dict(zip(sample.name, sample.position, strict=True))


def reported(robot, node, words, keep=lambda: None):
    return robot.until(lambda: [r for r in robot.reports(node) if words in r.message], keep)[-1]


@pytest.fixture
def problem_file(tmp_path):
    (tmp_path / "problem.yaml").write_text(PROBLEM.to_yaml())
    return tmp_path / "problem.yaml"


def saved(folder, name, *args, **options):
    random_model(*args, **options).save(folder / name)
    return str(folder / name)


def test_answers_best_effort_states_by_name_with_the_mpc_that_was_asked_for(robot, problem_file):
    node = robot.start("mpc", problem=problem_file, mu=2, horizon=5)
    peer = Peer(robot, best_effort)
    source, seen = peer.answer(0.3, -0.1)
    [u] = vc.MPC(PROBLEM.replace(parameters={"mu": 2}))([0.3, -0.1], [0.25], [seen["u_prev/u"]])
    assert source == "mpc"
    assert [seen["x/x1"], seen["x/x2"], seen["ref/x1"]] == [0.3, -0.1, 0.25]
    assert seen["u/u"] == pytest.approx(u, abs=1e-4)
    assert 0 < seen["time/compute"] < seen["time/latency"]
    command = next(c for c in peer.commands if c.header.stamp == peer.sample.header.stamp)
    assert (command.name, list(command.effort)) == (["u"], [seen["u/u"]])
    assert robot.get_parameters("mpc_node", "mu", "horizon") == [2.0, 5]
    assert not robot.set_parameter("mpc_node", "horizon", 7).successful

    wrong = robot.joint_state(1e6, x1=0, speed=0)
    robot.until(lambda: "expected 'x2'" in node.errors(), lambda: peer.state.publish(wrong))
    assert peer.answer()[0] == "mpc"


def test_each_fault_sends_the_safe_command_says_why_and_passes(robot, problem_file):
    node, peer = robot.start("mpc", problem=problem_file), Peer(robot)
    peer.answer()
    reported(robot, "mpc_node", "solved", peer.send)

    assert peer.answer(math.nan)[0] == "safe"
    assert reported(robot, "mpc_node", "state is not finite").level == DiagnosticStatus.ERROR
    assert peer.commands[-1].effort[0] == SAFE
    peer.samples.clear()
    peer.answer()
    resumed = next(sample for sample in peer.samples if sample.header.frame_id == "mpc")
    assert resumed.position[resumed.name.index("u_prev/u")] == SAFE

    robot.node.destroy_publisher(peer.state)  # the driver dies, and comes back with its clock reset
    robot.until(lambda: peer.commands[-1].effort[0] == SAFE)
    reported(robot, "mpc_node", "no new message on state")
    peer.state, peer.clock = robot.publisher(JointState, "state"), count(1)
    peer.samples.clear()
    robot.until(lambda: [s for s in peer.samples if s.header.frame_id == "mpc"], peer.send)

    robot.until(lambda: peer.commands[-1].effort[0] != SAFE, peer.send)
    node.send_signal(signal.SIGINT)
    node.send_signal(signal.SIGINT)  # as under `ros2 launch`
    reported(robot, "mpc_node", "shutdown", peer.send)
    robot.until(lambda: peer.commands[-1].effort[0] == SAFE)
    assert node.wait(60) == 0
    assert "Traceback" not in node.errors()


def test_answers_only_the_newest_of_a_flood(rclpy, robot):
    ros, spinner = rclpy.create_node("mpc_node", namespace=robot.namespace), Spinner()
    spinner.attach(ros)
    node, peer = MpcNode(ros, spinner, MpcParameters()), Peer(robot)
    robot.until(lambda: peer.state.get_subscription_count() and ros.count_subscribers("command"))
    for t in range(1, 101):  # within one process, each has arrived when `publish` returns
        peer.send(t=t)
    spinner.spin(lambda: spinner.stop() or node.settle())
    robot.until(lambda: peer.commands)
    spinner.detach()
    assert node.summary()["statuses"] == {"solved": 1}
    assert robot.seconds(peer.commands[0]) == 100


def test_disabled_it_is_silent_and_takes_only_a_fitting_model(robot, tmp_path):
    first, second = (saved(tmp_path, f"{n}.onnx", PROBLEM, seed=n) for n in (1, 2))
    unsafe = saved(tmp_path, "unsafe.onnx", PROBLEM.replace(inputs={"u": {"safe": None}}))
    faster = saved(tmp_path, "faster.onnx", PROBLEM.replace(step=0.25))
    (tmp_path / "cut.onnx").write_bytes(Path(second).read_bytes()[:200])
    node = robot.start("nn", model=first, enabled=False, require_safe=True, guard="off")
    peer = Peer(robot)

    def follows(model):
        assert robot.call(SetBool, "nn_node/enable", data=True).success
        source, seen = peer.answer()
        [u] = vc.load_policy(model)([0.5, 0], [0.25], [seen["u_prev/u"]])
        return source == "network" and seen["u/u"] == pytest.approx(u, abs=1e-6)

    reported(robot, "nn_node", "disabled", peer.send)
    for model, why in [(tmp_path / "cut.onnx", "cut.onnx"), (unsafe, "`safe`"), (faster, "step")]:
        refusal = robot.set_parameter("nn_node", "model", str(model))
        assert not refusal.successful
        assert why in refusal.reason
    assert robot.get_parameters("nn_node", "model", "enabled") == [first, False]
    assert not peer.commands
    assert follows(first)
    assert "disable" in robot.set_parameter("nn_node", "model", second).reason

    robot.until(lambda: peer.commands[-1].effort[0] != SAFE, peer.send)
    assert robot.call(SetBool, "nn_node/enable", data=False).message == "disabled"
    robot.until(lambda: [c.effort[0] for c in peer.commands[-1 - REPEATS :]] == [SAFE] * 11)
    robot.spin(0.5)
    sent, reports = len(peer.commands), len(robot.reports("nn_node"))
    robot.until(lambda: len(robot.reports("nn_node")) > reports + 1, peer.send)
    assert len(peer.commands) == sent
    assert robot.set_parameter("nn_node", "model", second).successful
    assert follows(second)
    assert f"disabled: call {robot.namespace}/nn_node/enable" in node.errors()


def test_the_network_is_guarded_by_default_and_the_node_is_lean(robot, tmp_path):
    node, peer = robot.start("nn", model=saved(tmp_path, "model.onnx", PROBLEM)), Peer(robot)
    assert peer.answer()[0] == "network"
    assert peer.answer(x1=2.5)[0] == "mpc"
    why = "x1 is outside the trained region"
    report = reported(robot, "nn_node", why, lambda: peer.send(2.5))
    assert report.level == DiagnosticStatus.WARN
    assert any(why in pair.key and int(pair.value) for pair in report.values)

    libraries = Path(f"/proc/{node.pid}/maps").read_text()
    assert "torch" not in libraries
    assert "matplotlib" not in libraries
    status = Path(f"/proc/{node.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 200_000
    node.terminate()
    assert json.loads(node.communicate(timeout=60)[0])["statuses"]["network"] >= 1


def test_wiring_joins_several_topics_and_watches_each(robot, problem_file, tmp_path):
    (tmp_path / "wiring.yaml").write_text("""
        states:
          x1: {topic: odom, type: Odometry, field: yaw, offset: -3}
          x2: {topic: speed, type: Float64, scale: 0.1}
        references:
          x1: {topic: wanted, type: Twist, field: angular.z}
        inputs:
          u: {topic: motor/commands, type: Float64MultiArray, index: 0, scale: 0.5}
    """)
    robot.start("mpc", problem=problem_file, wiring=tmp_path / "wiring.yaml")
    reported(robot, "mpc_node", "disabled")
    assert robot.call(SetBool, "mpc_node/enable", data=True).success
    odom, speed = robot.publisher(Odometry, "odom", best_effort), robot.publisher(Float64, "speed")
    wanted, samples = robot.publisher(Twist, "wanted"), robot.listen(JointState, "sample")
    commands = robot.listen(Float64MultiArray, "motor/commands")

    def send(yaw, with_speed=True):
        pose, twist = Odometry(), Twist()
        quaternion, twist.angular.z = pose.pose.pose.orientation, 0.2
        quaternion.z, quaternion.w = math.sin(yaw / 2), math.cos(yaw / 2)
        wanted.publish(twist)
        odom.publish(pose)
        if with_speed:
            speed.publish(Float64(data=2.0))

    def solved(x1):
        fresh = [s for s in samples if s.header.frame_id == "mpc"]
        return next((s for s in fresh if s.position[0] == pytest.approx(x1)), None)

    robot.until(lambda: commands and solved(0.1), lambda: send(3.1))
    sample = robot.until(lambda: solved(0.2), lambda: send(3.2 - math.tau))  # through ±π
    assert sample.position[1:3] == pytest.approx([0.2, 0.2])
    robot.until(lambda: [2 * sample.position[4]] in [list(c.data) for c in commands])
    reported(robot, "mpc_node", "no new message on speed", lambda: send(3.1, with_speed=False))
    robot.until(lambda: commands[-1].data[0] == 2 * SAFE)


def test_nodes_started_one_by_one_pass_on_preview_and_signals(robot):
    samples = robot.listen(JointState, "sample")
    for name in ("reference", "plant", "mpc"):
        robot.start(name, problem="mobile_robot")

    def previews():
        seen = [dict(zip(s.name, s.position, strict=True)) for s in samples[-1:]]
        return [each for each in seen if len({each[f"ref/x[{k}]"] for k in range(26)}) == 26]

    assert robot.until(previews)[0]["signals/obstacle_y"] == 0.6


def test_a_model_without_a_safe_value_is_not_deployed(robot, tmp_path):
    unsafe = saved(tmp_path, "unsafe.onnx", PROBLEM.replace(inputs={"u": {"safe": None}}))
    node = robot.start("nn", model=unsafe, require_safe=True, guard="off")
    assert node.wait(90) == 2
    assert "give a `safe` value to u" in node.errors()
    assert "Traceback" not in node.errors()
