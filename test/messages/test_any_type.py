"""Types beyond the standard ones, from an installed package or from a bag, and quaternions."""

import math
import uuid

import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from vdp_control.errors import InputError
from vdp_control.messages.cdr import serialise, typestore
from vdp_control.messages.definitions import carried
from vdp_control.messages.ports import PortReader, PortWriter
from vdp_control.messages.wiring import load_wiring
from vdp_control.problem.loading import load_problem
from vdp_control.recording.bag import Bag
from vdp_control.recording.streams import read_streams

VEHICLE = """# As PX4 writes them.
uint32 MESSAGE_VERSION = 0
uint64 timestamp\t\t# microseconds
uint8 MODE_HOVER = 3
uint8 mode
string<=8 label "none"
float32[4] q
float32[3] velocity
int16[<=2] pwm
Wheel[] wheels
"""
WHEEL = "bool slips\nfloat64 speed 1.5\n"
X2 = "x2: {topic: /speed, type: Float64}"
DRONE = load_problem("drone")


@pytest.fixture
def wire(problem, tmp_path):
    def load(text, problem=problem):
        (tmp_path / "robot.yaml").write_text(text)
        return load_wiring(tmp_path / "robot.yaml", problem)

    return load


class Package:
    """A package of two messages, which is not installed, and rosbags' store of them."""

    def __init__(self):
        self.name = f"p{uuid.uuid4().hex}_msgs"
        self.type, self.store = f"{self.name}/msg/Vehicle", get_typestore(Stores.EMPTY)
        self.text = f"{VEHICLE}{'=' * 80}\nMSG: {self.name}/Wheel\n{WHEEL}"
        self.store.register(get_types_from_msg(self.text, self.type))

    def message(self, microseconds=5, q=(1, 0, 0, 0)):
        wheels = [self.store.types[f"{self.name}/msg/Wheel"](True, speed) for speed in (7, 8)]
        arrays = np.array(q, "f4"), np.array([1, 2, 3], "f4"), np.array([-4, 5], "i2")
        message = self.store.types[self.type](microseconds, 3, "label", *arrays, wheels)
        return bytes(self.store.serialize_cdr(message, self.type))

    def entry(self, keys):
        return f"{{topic: /v, type: {self.name}/Vehicle, {keys}}}"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    package = Package()
    folder = tmp_path / "install" / "share" / package.name / "msg"
    folder.mkdir(parents=True)
    (folder / "Vehicle.msg").write_text(VEHICLE)
    (folder / "Wheel.msg").write_text(WHEEL)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "install"))
    return package


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ("field: mode", 3),
        ("field: pwm, index: 0", -4),
        ("field: 'wheels[1].speed'", 8),
        ("field: wheels.speed, index: 0", 7),
        ("field: yaw", math.pi / 2),
        ("field: q.z", math.sqrt(0.5)),
        ("field: 'q[0]'", math.sqrt(0.5)),
        ("field: velocity, index: 0, world: true", -2),
    ],
)
def test_the_fields_of_an_installed_type(wire, installed, keys, value):
    port = wire(f"states: {{x1: {installed.entry(keys)}, {X2}}}").states[0]
    raw = installed.message(q=-np.sqrt([0.5, 0, 0, 0.5]))
    assert PortReader(port).read(raw) == (5000, pytest.approx([value], rel=1e-6))


def test_a_command_has_its_time_whole_numbers_fixed_members_and_no_rotation(wire, installed):
    keys = (
        "field: pwm, index: 1, scale: 0.01, fixed: {mode: MODE_HOVER, velocity: .nan, 'pwm[0]': 9}"
    )
    (port,) = wire(f"inputs: {{u: {installed.entry(keys)}}}").inputs
    sent = installed.store.deserialize_cdr(PortWriter(port).encode(7000, [0.127]), installed.type)
    assert (sent.timestamp, sent.mode, list(sent.pwm)) == (7, 3, [9, 13])
    assert list(sent.q) == [1, 0, 0, 0] and np.isnan(sent.velocity).all()


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("field: pwm, index: 2", "from 0 to 1"),
        ("field: mode", "uint8 cannot hold"),
        ("field: velocity, index: 0", "nothing goes to 1 in `velocity`"),
        ("field: 'wheels[1].speed'", "nothing goes to 0 in `wheels`"),
        ("field: 'pwm[0]', fixed: {mode: MODE_HOOVER}", "did you mean 'MODE_HOVER'"),
        ("field: 'pwm[0]', fixed: {mode: 300}", "cannot be 300"),
        ("field: 'pwm[0]', timeout: 1", "only a reference or a signal or a sensor"),
    ],
)
def test_a_command_that_would_be_wrong_is_refused(wire, installed, keys, complaint):
    with pytest.raises(InputError, match=complaint):
        PortWriter(wire(f"inputs: {{u: {installed.entry(keys)}}}").inputs[0])


@pytest.mark.parametrize(
    ("part", "u", "z"), [("yaw", 0.8, math.sin(0.4)), ("w", 0.3, 0), ("w", 0, 0)]
)
def test_a_commands_quaternion_has_unit_length(wire, part, u, z):
    (port,) = wire(f"inputs: {{u: {{topic: /a, type: Pose, field: orientation.{part}}}}}").inputs
    q = typestore().deserialize_cdr(PortWriter(port).encode(0, [u]), port.msgtype).orientation
    assert (q.x, q.y, q.z, q.w) == pytest.approx((0, 0, z, math.sqrt(1 - z * z)))


def test_a_flag_can_be_fixed(wire, installed):
    keys = "field: 'wheels[0].speed', fixed: {'wheels[0].slips': true}"
    (port,) = wire(f"inputs: {{u: {installed.entry(keys)}}}").inputs
    sent = installed.store.deserialize_cdr(PortWriter(port).encode(0, [0.5]), installed.type)
    assert [(wheel.slips, wheel.speed) for wheel in sent.wheels] == [(True, 0.5)]


def test_the_drone_has_a_world_velocity_and_a_quaternion_that_never_jumps():
    (port,) = load_wiring("drone", DRONE).states
    rng, raws, expected = np.random.default_rng(0), [], []
    for k, angle in enumerate(np.linspace(0.1, 13, 40)):
        q = np.append(np.sin(angle / 2) * np.array([0.6, 0, 0.8]), np.cos(angle / 2))
        body, sign = rng.normal(size=3), rng.choice([-1, 1]) if k else -1
        members = {f"pose.pose.orientation.{a}": sign * v for a, v in zip("xyzw", q, strict=True)}
        members |= {f"twist.twist.linear.{a}": v for a, v in zip("xyz", body, strict=True)}
        raws.append(serialise(port.msgtype, members))
        expected.append([*Rotation.from_quat(q).apply(body), *np.roll(q, 1)])
    live = np.array([values for _, values in map(PortReader(port).read, raws)])
    assert live[:, 3:10] == pytest.approx(np.array(expected))
    assert np.array_equal(PortReader(port).read_all(raws)[1], live)


def test_the_first_quaternion_has_the_sign_that_suits_the_ranges():
    upside_down = DRONE.replace(states={"qw": {"range": [-1, -0.9], "start": -1}})
    (port,) = load_wiring("drone", upside_down).states
    assert (
        PortReader(port).read(serialise(port.msgtype, {"pose.pose.orientation.w": 1}))[1][6] == -1
    )


def recorded(folder, storage, msgtype, definition, raws, port):
    with Writer(folder, version=9, storage_plugin=storage) as writer:
        link = writer.add_connection("/v", msgtype, msgdef=definition, rihs01="RIHS01_" + "0" * 64)
        for k, raw in enumerate(raws):
            writer.write(link, k, raw)
    with Bag(folder) as bag:
        return read_streams(bag, [(port, 0)], progress=False)[0]


@pytest.mark.parametrize("storage", StoragePlugin)
def test_a_bag_defines_a_type_that_is_not_installed(wire, tmp_path, storage, vdp, caplog):
    package = Package()
    port = wire(f"states: {{x1: {package.entry('field: q.w')}, {X2}}}").states[0]
    inspected = vdp("inspect", tmp_path / "robot.yaml")
    assert inspected.exit_code == 0 and "not checked" in inspected.stderr + caplog.text
    with pytest.raises(InputError, match="is not installed; install its package"):
        PortReader(port)
    raws = [package.message(k, (sign, 0, 0, 0)) for k, sign in [(1, -1), (2, 1)]]
    stream = recorded(tmp_path / "bag", storage, package.type, package.text, raws, port)
    assert (stream.stamps.tolist(), stream.values.tolist()) == ([1000, 2000], [[1], [1]])
    with pytest.raises(InputError, match=r"cannot read /v: the definition of .* is damaged"):
        recorded(tmp_path / "bad", storage, package.type, "float32[ q", raws, port)


@pytest.mark.parametrize("storage", StoragePlugin)
def test_the_bags_definition_wins(wire, tmp_path, storage):
    port = wire(f"states: {{x1: {{topic: /v, type: Range, field: range}}, {X2}}}").states[0]
    text, _ = typestore("humble").generate_msgdef(port.msgtype, ros_version=2)
    raw = serialise(port.msgtype, {"range": 2})[:-4]  # Humble's has no `variance`
    assert recorded(tmp_path / "bag", storage, port.msgtype, text, [raw], port).values == [[2]]
    assert "variance" not in carried(port.msgtype, "", "").leaves(port.msgtype)


def test_a_definition_in_idl():
    text = "module a { module msg { struct B { float x[2]; sequence<int16, 3> y; }; }; };"
    leaves = carried("a/msg/B", "ros2idl", f"{'=' * 80}\nIDL: a/msg/B\n{text}").leaves("a/msg/B")
    assert leaves == {"x": ("float32", 2, 2), "y": ("int16", 0, 3)}


def nested(levels, members):
    lines = "".join(f"T{{0}} m{k}\n" for k in range(members))
    parts = [f"{lines.format(k)}{'=' * 80}\nMSG: a/T{k}\n" for k in range(levels)]
    return "".join(parts) + "int8 end\n"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("B[] again", "contains itself"),
        ("other_msgs/Absent m", "not installed"),
        ("wstring text", "wstring"),
        ("float64[999999999] m", "members"),
        (nested(30, 2), "members"),
        (nested(200, 1), "nested"),
        ("int8 m\n" * 10**5, "too long"),
    ],
    ids=lambda text: text[:12],
)
def test_a_definition_that_cannot_be_used_says_why(text, complaint):
    with pytest.raises(InputError, match=complaint):
        carried("a/msg/B", "ros2msg", text)
