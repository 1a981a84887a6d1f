import math

import numpy as np
import pytest

from vdp_control.errors import InputError
from vdp_control.messages.cdr import JOINT_STATE, BadMessage, serialise, typestore
from vdp_control.messages.ports import PortReader, PortWriter
from vdp_control.messages.wiring import load_wiring
from vdp_control.problem.loading import load_problem

X2 = "x2: {topic: /speed, type: Float64}"


@pytest.fixture
def wire(problem, tmp_path):
    def load(text, problem=problem):
        (tmp_path / "robot.yaml").write_bytes(text.encode())
        return load_wiring(tmp_path / "robot.yaml", problem)

    return load


def test_the_standard_topics_carry_values_both_ways(problem):
    wiring = load_wiring(None, problem)
    assert wiring == load_wiring("standard", problem)
    ports = (*wiring.states, *wiring.references, *wiring.inputs)
    assert [port.topic for port in ports] == ["state", "reference", "command"]
    raw = PortWriter(ports[0]).encode(7_000_000_005, np.array([0.1, 0.2]))
    assert PortReader(ports[0]).read(raw) == (7_000_000_005, (0.1, 0.2))
    command = typestore().deserialize_cdr(PortWriter(ports[2]).encode(0, [0.3]), JOINT_STATE)
    assert (command.name, list(command.position), list(command.effort)) == (["u"], [], [0.3])


def test_the_ros2_control_example():
    wiring = load_wiring("cart_pole", load_problem("cart_pole"))
    members = {"name": ["hinge", "lamp", "slider"], "position": [3, 0, 1], "velocity": [4, 0, 2]}
    _, x = PortReader(wiring.states[0]).read(serialise(JOINT_STATE, members))
    assert x == [1, 3 - math.pi, 2, 4]
    (port,) = wiring.inputs
    assert list(
        typestore().deserialize_cdr(PortWriter(port).encode(0, [5]), port.msgtype).data
    ) == [5]


def test_scale_and_offset_are_undone_for_a_command(wire):
    text = (
        "inputs: {u: {topic: /v, type: geometry_msgs/Twist, field: angular.z, scale: 2, offset: 1}}"
    )
    (port,) = wire(text).inputs
    raw = PortWriter(port).encode(0, [7.0])
    assert typestore().deserialize_cdr(raw, port.msgtype).angular.z == 3
    assert PortReader(port).read(raw) == (0, [7])


@pytest.mark.parametrize(
    ("kind", "path"), [("Imu", "orientation"), ("Odometry", "pose.pose.orientation")]
)
def test_yaw_is_unwrapped_even_across_a_bad_reading(wire, kind, path):
    port = wire(f"states: {{x1: {{topic: /a, type: {kind}, field: yaw}}, {X2}}}").states[0]
    reader = PortReader(port)
    for yaw in np.arange(0, 20, 0.9):
        members = {f"{path}.z": 3 * math.sin(yaw / 2), f"{path}.w": 3 * math.cos(yaw / 2)}
        assert reader.read(serialise(port.msgtype, members))[1] == pytest.approx([yaw])
        assert math.isnan(reader.read(serialise(port.msgtype, {}))[1][0])


def test_roll_pitch_and_yaw_agree_with_scipy(wire):
    from scipy.spatial.transform import Rotation

    angles = {"roll": 0.3, "pitch": -0.7, "yaw": 2.5}
    quaternion = Rotation.from_euler("xyz", list(angles.values())).as_quat()
    for name, angle in angles.items():
        port = wire(f"states: {{x1: {{topic: /a, type: Quaternion, field: {name}}}, {X2}}}").states[
            0
        ]
        raw = serialise(port.msgtype, dict(zip("xyzw", quaternion, strict=True)))
        assert PortReader(port).read(raw)[1] == pytest.approx([angle])


def test_a_shared_topic_passes_over_other_publishers(wire, problem):
    entry = "{topic: /joint_states, type: JointState, shared: true}"
    ports = wire(f"states: {{x1: {entry}, x2: {entry}}}").states
    raw = serialise(JOINT_STATE, {"name": ["x2"], "position": [4]})
    assert [PortReader(port).read(raw) for port in ports] == [None, (0, (4,))]
    with pytest.raises(BadMessage, match="x1"):
        PortReader(load_wiring(None, problem).states[0]).read(raw)


def test_no_actuator_is_sent_a_zero_by_omission(wire):
    (port,) = wire("inputs: {u: {topic: /a, type: Float64MultiArray, index: 1}}").inputs
    with pytest.raises(InputError, match="nothing goes to 0 in `data`"):
        PortWriter(port)


@pytest.mark.parametrize(
    ("kind", "field", "flag", "lacks"),
    [
        ("Imu", "yaw", {"orientation_covariance": [-1]}, "orientation"),
        ("Imu", "orientation.w", {"orientation_covariance": [-1]}, "orientation"),
        ("Imu", "angular_velocity.z", {"angular_velocity_covariance": [-1]}, "angular_velocity"),
        ("NavSatFix", "latitude", {"status.status": -1}, "fix"),
    ],
)
def test_a_value_that_the_sensor_marks_as_absent_is_not_finite(wire, kind, field, flag, lacks):
    port = wire(f"states: {{x1: {{topic: /a, type: {kind}, field: {field}}}, {X2}}}").states[0]
    reader = PortReader(port)
    good, bad = (serialise(port.msgtype, {"orientation.w": 1} | extra) for extra in ({}, flag))
    assert math.isfinite(reader.read(good)[1][0]) and not reader.lacks
    assert math.isnan(reader.read(bad)[1][0]) and reader.lacks == lacks
    assert np.isnan(reader.read_all([good, bad])[1][:, 0]).tolist() == [False, True]


def test_a_gyro_without_orientation_still_gives_its_rates(wire):
    entry = "{topic: /a, type: Imu, field: angular_velocity.z}"
    port = wire(f"states: {{x1: {entry}, {X2}}}").states[0]
    members = {"orientation_covariance": [-1], "angular_velocity.z": 2}
    assert PortReader(port).read(serialise(port.msgtype, members))[1] == [2]


@pytest.mark.parametrize(
    ("entry", "frame"),
    [
        ("TwistStamped, field: twist.linear.x", "base_link"),
        ("TwistStamped, field: twist.linear.x, frame: hull", "hull"),
        ("PoseStamped, field: pose.position.z", "odom"),
    ],
)
def test_a_stamped_command_has_a_frame_and_a_pose_has_a_rotation(wire, entry, frame):
    (port,) = wire(f"inputs: {{u: {{topic: /a, type: {entry}}}}}").inputs
    message = typestore().deserialize_cdr(PortWriter(port, "odom").encode(0, [2]), port.msgtype)
    assert message.header.frame_id == frame
    assert "Pose" not in entry or message.pose.orientation.w == 1


def test_part_of_a_quaternion_is_refused(wire):
    (port,) = wire("inputs: {u: {topic: /a, type: Pose, field: orientation.z}}").inputs
    with pytest.raises(InputError, match=r"wire `orientation\.w` too"):
        PortWriter(port)


def test_signals_come_from_their_standard_topic_another_or_a_constant(wire):
    robot = load_problem("mobile_robot")
    assert [port.topic for port in wire("states:", robot).signals] == ["signals"]
    entry = "{topic: /obstacle, type: PointStamped, field: point.x}"
    wiring = wire(f"signals: {{obstacle_x: {entry}, obstacle_y: {{constant: 3}}}}", robot)
    assert ([port.slots for port in wiring.signals], wiring.constant_signals) == ([[0]], {1: 3})


def test_files_as_people_save_them(wire):
    clean = "references:\n  x1: {topic: /goal, type: Float64, scale: 0.001}\n"
    typed = "\ufeff" + clean.replace("\n", "\r\n").replace("0.001", "1e-3")
    assert wire(typed) == wire(clean)
    assert wire("references: {x1: {constant: pi/4}}").constants == {0: math.pi / 4}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("state: {}", "did you mean 'states'"),
        (f"states: {{{X2}}}", "'x1' is missing"),
        (f"states: {{{X2}, {X2}}}", "repeated"),
        ("inputs: {uu: {topic: /a, type: Float64}}", "did you mean 'u'"),
        ("inputs: {u: {topic: /a}}", "inputs.u: give `topic` and `type`"),
        ("inputs: {u: {topic: a b, type: Float64}}", "not a ROS name"),
        ("inputs: {u: {topic: /a, type: Twsit}}", "did you mean 'Twist'"),
        ("inputs: {u: {topic: /a, type: Twist}}", "give `field`, one of: linear.x"),
        ("inputs: {u: {topic: /a, type: Twist, field: linear_x}}", "did you mean 'linear.x'"),
        ("inputs: {u: {topic: /a, type: Imu, field: yaw}}", "unknown field 'yaw'"),
        ("inputs: {u: {topic: /a, type: Float64MultiArray}}", "give `index`"),
        ("inputs: {u: {topic: /a, type: Float64, index: 0}}", "remove `index`"),
        ("inputs: {u: {topic: /a, type: Float64, joint: j}}", "JointState only"),
        ("inputs: {u: {topic: /a, type: Float64, scale: 0}}", "must not be 0"),
        ("inputs: {u: {topic: state, type: Float64}}", "is both"),
        ("inputs: {u: {topic: /a, type: Float64, scale: }}", "`scale:` is blank"),
        ("inputs: {u: {topic: /a, type: Float64, frame: map}}", "has no header"),
        ("inputs: {u: {constant: 1}}", "only a reference"),
    ],
)
def test_a_mistake_names_the_file_and_the_fix(wire, text, complaint):
    with pytest.raises(InputError, match=rf"robot\.yaml.*{complaint}"):
        wire(text)
