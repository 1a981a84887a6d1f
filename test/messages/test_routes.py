"""Paths and trajectories, serialised by rosbags, and the plan, read back by it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vdp_control.errors import InputError
from vdp_control.messages.cdr import BadMessage, typestore
from vdp_control.messages.leads import JOINT_TRAJECTORY, PATH
from vdp_control.messages.plan_messages import PathEncoder, TrajectoryEncoder, pose_leads
from vdp_control.messages.routes import RouteReader
from vdp_control.messages.wiring import load_wiring
from vdp_control.problem.loading import load_problem

ROBOT, ARM, SECOND = load_problem("mobile_robot"), load_problem("arm"), 10**9
DATE = 1_800_000_000 * SECOND
PATHS = RouteReader(load_wiring("mobile_robot", ROBOT).references[0])
TRAJECTORIES = RouteReader(load_wiring("arm", ARM).references[0])


def make(name, *members):
    return typestore().types[name.replace("/", "/msg/")](*members)


def header(stamp, frame):
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(stamp, SECOND)), frame)


def path(points, stamps=None, stamp=0, frame="odom", frames=None, little_endian=True):
    """A point is x, y and perhaps a yaw."""
    poses = []
    for k, (x, y, *yaw) in enumerate(points):
        z, w = (np.sin(yaw[0] / 2), np.cos(yaw[0] / 2)) if yaw else (0, 0)
        parts = make("geometry_msgs/Point", x, y, 0), make("geometry_msgs/Quaternion", 0, 0, z, w)
        head = header(stamps[k] if stamps else 0, frames[k] if frames else "")
        poses.append(make("geometry_msgs/PoseStamped", head, make("geometry_msgs/Pose", *parts)))
    message = make("nav_msgs/Path", header(stamp, frame), poses)
    return bytes(typestore().serialize_cdr(message, PATH, little_endian=little_endian))


def trajectory(names, points, stamp=0):
    """A point is seconds, positions and perhaps velocities."""
    built = []
    for seconds, *arrays in points:
        arrays = [np.array(each, float) for each in [*arrays, [], [], []][:4]]
        when = make("builtin_interfaces/Duration", *divmod(round(seconds * SECOND), SECOND))
        built.append(make("trajectory_msgs/JointTrajectoryPoint", *arrays, when))
    message = make("trajectory_msgs/JointTrajectory", header(stamp, "world"), names, built)
    return bytes(typestore().serialize_cdr(message, JOINT_TRAJECTORY))


@pytest.fixture
def reader(tmp_path):
    def build(kind, first, second):
        entries = [f"{{topic: /a, type: {kind}, {keys}}}" for keys in (first, second)]
        (tmp_path / "w.yaml").write_text("references: {{x: {}, y: {}}}".format(*entries))
        return RouteReader(load_wiring(tmp_path / "w.yaml", ROBOT).references[0])

    return build


@given(st.text("abc", min_size=1, max_size=9), st.lists(st.booleans(), max_size=40), st.booleans())
def test_every_pose_is_read_whichever_of_them_name_the_frame(frame, named, little_endian):
    points = np.arange(2.0 * len(named)).reshape(-1, 2)
    frames = [frame * each for each in named]
    found, waypoints = PATHS.read(path(points, None, 0, frame, frames, little_endian))
    assert np.array_equal(waypoints.values, points) and found == frame * bool(named)


@pytest.mark.parametrize(
    ("stamps", "stamp", "start", "times"),
    [
        ([0, 0, 0], DATE, 0, None),
        ([DATE] * 3, DATE, 0, None),
        ([DATE, DATE + 9000, DATE + 20000], DATE, 0, None),  # as each was written
        ([DATE, DATE, DATE - SECOND], DATE, 0, None),  # the goal has kept its own
        ([DATE, DATE + SECOND, DATE + 3 * SECOND], 0, DATE, [0, 1, 3]),
        ([0, SECOND, 3 * SECOND], 0, 0, [0, 1, 3]),
        ([SECOND, 2 * SECOND, 3 * SECOND], DATE, DATE, [1, 2, 3]),
    ],
)
def test_which_stamps_are_times(stamps, stamp, start, times):
    _, waypoints = PATHS.read(path([(0, 0), (1, 0), (2, 0)], stamps, stamp))
    assert waypoints.start == start
    assert waypoints.times is None if times is None else waypoints.times == pytest.approx(times)


def test_a_heading_is_the_poses_own_or_the_direction_of_travel(reader):
    raw = path([(0, 0, 1), (0, 0, 2), (0, 1), (-1, 1, -2)])
    _, waypoints = reader("Path", "field: yaw", "field: direction").read(raw)
    assert waypoints.values[:, 0] == pytest.approx([1, 2, np.pi, -2])
    assert waypoints.values[:, 1] == pytest.approx(np.pi * np.array([0.5, 0.5, 1, 1]))


def test_joints_are_taken_by_name_and_velocities_are_slopes(reader):
    raw = trajectory(["tip_z", "grip", "tip_x"], [(0.5, [1, 2, 3], [4, 5, 6])], stamp=DATE)
    frame, found = TRAJECTORIES.read(raw)
    assert (frame, found.start, found.times.tolist()) == ("", DATE, [0.5])
    assert (found.values.tolist(), found.slopes.tolist()) == ([[3, 1]], [[6, 4]])
    both = reader("JointTrajectory", "joint: j, scale: 2", "joint: j, field: velocities")
    assert both.read(trajectory(["j"], [(1, [1])]))[1].derived == ((1, 0, 0.5),)
    assert not len(both.read(trajectory([], []))[1].values)


@pytest.mark.parametrize(
    ("names", "points", "complaint"),
    [
        (["tip_x"], [(0, [1])], "'tip_z' once in `joint_names`"),
        (["tip_x", "tip_z"], [(0, [1])], "2 `positions`"),
        (["tip_x", "tip_z"], [(0, [1, 2]), (1, [])], "`positions` in every point"),
        (["tip_x", "tip_z"], [(1, [1, 2]), (1, [1, 2])], "to rise"),
    ],
)
def test_a_bad_trajectory_says_what_was_expected(names, points, complaint):
    with pytest.raises(BadMessage, match=complaint):
        TRAJECTORIES.read(trajectory(names, points))


def test_poses_in_two_frames_and_too_many_poses_are_refused():
    with pytest.raises(BadMessage, match="one frame"):
        PATHS.read(path([(0, 0), (1, 0)], frames=["odom", "base"]))
    with pytest.raises(BadMessage, match="at most 100000 poses"):
        PATHS.read(path([])[:-4] + (10**6).to_bytes(4, "little"))


@given(st.integers(0, 250), st.binary(max_size=4), st.booleans())
def test_damage_raises_nothing_but_bad_message(offset, junk, is_path):
    raw = trajectory(["tip_x", "tip_z"], [(k, [1, 2], [3, 4]) for k in range(3)])
    reader, raw = (PATHS, path([(0, 0), (1, 0), (2, 0)])) if is_path else (TRAJECTORIES, raw)
    try:
        _, waypoints = reader.read(raw[:offset] + junk + raw[offset + len(junk) :] * bool(junk))
    except BadMessage as error:
        assert "expected" in str(error)
    else:
        assert waypoints.values.shape[1] == 2


@pytest.mark.parametrize(
    ("kind", "first", "second", "complaint"),
    [
        ("Path", "field: x, speed: 1", "field: y, speed: 2", "already has the speed 1"),
        ("Path", "field: x, speed: 0", "field: y", "speed"),
        ("Path", "field: x", "field: heading", "unknown field 'heading'"),
        ("Path", "field: x", "field: 'poses[0].pose.position.y'", "single points"),
        ("Point", "field: x, speed: 1", "field: y", "for a Path"),
    ],
)
def test_mistakes_in_the_wiring(reader, kind, first, second, complaint):
    with pytest.raises(InputError, match=complaint):
        reader(kind, first, second)


def test_the_plan_as_a_trajectory_and_as_a_path():
    y, u = np.arange(104.0).reshape(26, 4) / 50, np.ones((26, 2))
    raw = TrajectoryEncoder(ROBOT, 0.05).encode(DATE, y, u)
    plan = typestore().deserialize_cdr(raw, JOINT_TRAJECTORY)
    assert plan.joint_names == ["x", "y", "heading", "distance", "speed", "turn"]
    assert np.array_equal([point.positions for point in plan.points], np.hstack([y, u]))
    assert plan.points[2].time_from_start.nanosec == 250_000_000

    parts = pose_leads(ROBOT, load_wiring("mobile_robot", ROBOT), ROBOT)
    raw = PathEncoder(ROBOT, 0, parts, "odom").encode(DATE, y)
    frame, waypoints = PATHS.read(raw)
    assert (frame, waypoints.start) == ("odom", DATE) and np.array_equal(waypoints.values, y[:, :2])
    last = typestore().deserialize_cdr(raw, PATH).poses[-1].pose.orientation
    assert 2 * np.arctan2(last.z, last.w) == pytest.approx(y[-1, 2])
    assert not pose_leads(ARM, load_wiring("arm", ARM), ARM)
