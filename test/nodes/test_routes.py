"""Paths, timeouts, the plan and other message types, between real nodes."""

from itertools import count

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PointStamped, PoseStamped, TwistStamped
from nav_msgs.msg import Odometry, Path
from rclpy.serialization import deserialize_message, serialize_message
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64
from trajectory_msgs.msg import JointTrajectory, MultiDOFJointTrajectory

import vdp_control as vc
from vdp_control.messages.ports import PortReader, PortWriter
from vdp_control.messages.wiring import load_wiring
from vdp_control.reading.files import bundled


def line(poses, frame):
    path = Path(poses=[PoseStamped() for _ in range(poses)])
    path.header.frame_id = frame
    for pose, x in zip(path.poses, np.linspace(0, 6, poses), strict=True):
        pose.pose.position.x = x
    return serialize_message(path)


def test_a_base_waits_for_what_it_needs_follows_a_long_path_and_shows_its_plan(robot, tmp_path):
    text = bundled("config", "wiring", "mobile_robot.yaml").read_text().replace(": /", ": ")
    (tmp_path / "wiring.yaml").write_text(text.replace("point.x", "point.x, timeout: 1"))
    settings = {"problem": "mobile_robot", "enabled": "true", "use_sim_time": "true"}
    robot.start("mpc", "-r", "/clock:=clock", wiring=tmp_path / "wiring.yaml", **settings)
    kinds = {"clock": Clock, "odom": Odometry, "plan": Path, "obstacle": PointStamped}
    topics = {name: robot.publisher(kind, name) for name, kind in kinds.items()}
    commands, samples = robot.listen(TwistStamped, "cmd_vel"), robot.listen(JointState, "sample")
    odom, obstacle, ticks = Odometry(child_frame_id="base"), PointStamped(), count(1)
    odom.header.frame_id, odom.pose.pose.position.x, obstacle.point.y = "odom", 2.0, 3.0

    def tick():
        odom.header.stamp = robot.joint_state(next(ticks) / 10).header.stamp
        topics["clock"].publish(Clock(clock=odom.header.stamp))
        topics["odom"].publish(odom)

    def tracked():
        topics["obstacle"].publish(obstacle)
        tick()

    def reported(words, keep):
        since = len(robot.reports("mpc_node"))
        found = lambda: [r for r in robot.reports("mpc_node")[since:] if words in r.message]  # noqa: E731
        return robot.until(found, keep)[-1]

    reported("nothing is commanded before a message on plan and obstacle", tick)
    reported("in the frame 'map'", lambda: (topics["plan"].publish(line(2, "map")), tick()))
    assert not commands
    robot.until(lambda: topics["plan"].get_subscription_count() == 2, tick)
    topics["plan"].publish(line(10_000, "odom"))  # once
    robot.until(lambda: commands and commands[-1].twist.linear.x > 0.5, tracked)
    waiting = pytest.approx(2.5)  # the base has not moved
    robot.until(lambda: samples and samples[-1].position[3] == waiting, tracked)

    plans = robot.listen(JointTrajectory, "mpc_node/plan")
    paths = robot.listen(Path, "mpc_node/plan_path")
    robot.until(lambda: plans and paths, tracked)
    assert plans[0].joint_names[:2] == ["x", "y"] and plans[0].points[0].positions[0] == 2
    assert paths[0].header.frame_id == "odom" and paths[0].poses[-1].pose.position.x > 3

    fault = reported("no new message on obstacle within its timeout of 1 s", tick)
    assert fault.level == DiagnosticStatus.ERROR
    robot.until(lambda: commands[-1].twist.linear.x == 0, tick)
    robot.until(lambda: commands[-1].twist.linear.x > 0, tracked)


def test_rclpy_reads_and_writes_a_nested_installed_type_as_we_do(tmp_path):
    entry = "{topic: a, type: MultiDOFJointTrajectory, field: 'points[0].transforms[0].%s'}"
    (tmp_path / "w.yaml").write_text(f"inputs: {{u: {entry % 'translation.y'}}}")
    (port,) = load_wiring(tmp_path / "w.yaml", vc.load_problem("van_der_pol")).inputs
    message = deserialize_message(PortWriter(port).encode(3, [0.5]), MultiDOFJointTrajectory)
    (transform,) = message.points[0].transforms
    assert (transform.translation.y, transform.rotation.w) == (0.5, 1)
    message.joint_names = ["base"]
    assert PortReader(port).read(serialize_message(message)) == (3, (0.5,))


def test_a_sensor_with_a_timeout_is_missed_though_another_paces_the_loop(robot, tmp_path):
    sensors = {name: {"formula": "x1", "noise": 0.01} for name in ("fast", "slow")}
    problem = vc.load_problem("van_der_pol", sensors=sensors, inputs={"u": {"safe": 0}})
    (tmp_path / "problem.yaml").write_text(problem.to_yaml())
    (tmp_path / "wiring.yaml").write_text(
        "sensors: {fast: {topic: fast, type: Float64}, slow: {topic: slow, type: Float64, "
        "timeout: 0.5}}\nreferences: {x1: {constant: 0}}"
    )
    files = {name: tmp_path / f"{name}.yaml" for name in ("problem", "wiring")}
    robot.start("mpc", enabled="true", **files)
    fast, slow = (robot.publisher(Float64, name) for name in sensors)

    def is_missed():
        return any("slow within its timeout" in r.message for r in robot.reports("mpc_node")[-1:])

    robot.until(is_missed, lambda: fast.publish(Float64()))
    robot.until(lambda: not is_missed(), lambda: [each.publish(Float64()) for each in (fast, slow)])
