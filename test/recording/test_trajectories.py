import math

import numpy as np
import pytest

import vdp_control as vc
from vdp_control.messages.cdr import JOINT_STATE
from vdp_control.messages.ports import PortWriter
from vdp_control.messages.sample_message import SOURCES, SampleEncoder
from vdp_control.messages.wiring import load_wiring
from vdp_control.recording.samples import read_samples
from vdp_control.recording.trajectories import read_trajectories
from vdp_control.simulation.schedule import Schedule

ROBOT = vc.load_problem("mobile_robot")
NAN = math.nan
WIRING = """
states:
  x: {topic: /odom, type: Odometry, field: pose.pose.position.x}
  y: {topic: /odom, type: Odometry, field: pose.pose.position.y}
  heading: {topic: /compass, type: Float64}
references:
  x: {topic: /goal, type: Point, field: x}
  y: {constant: 0.5}
signals:
  obstacle_x: {topic: /obstacle, type: Point, field: x}
  obstacle_y: {topic: /obstacle, type: Point, field: y}
"""


@pytest.fixture
def read(tmp_path):
    def read(text, problem=ROBOT):
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        (trajectory,) = read_trajectories(problem, [tmp_path / "a.csv"])
        return trajectory

    return read


@pytest.mark.parametrize(
    "text",
    [
        "t,x,y\n0,0,1\n0.3,0.6,\n0.3,2,\n0.55,2,-0.1\n",
        "0,0,1\n0.3,0.6,\n0.3,2,\n0.55,2,-0.1\n",
        "\ufeffLap 1\nTime (s);Y [m];ref.x;x;note\n0;1;0;9\n0,3;;0,6;9\n0,3;;2\n0,55;-0,1;2;9;end",
    ],
)
def test_a_file_means_what_it_does_to_a_simulation(read, text):
    trajectory = read(text)
    expected = [[0, 1], [0.2, 0.8], [0.4, 0.6], [2, 0.4], [2, 0.2], [2, 0]]
    np.testing.assert_allclose(trajectory.exogenous[:, :2], expected, atol=1e-5)
    simulated = Schedule.references(ROBOT, trajectory.source).rows(6)
    assert np.array_equal(trajectory.exogenous[:, :2], simulated)
    assert np.isnan(trajectory.exogenous[:, 2:]).all()


def test_a_name_is_the_state_only_beside_its_reference(read, caplog):
    found = read(
        "t,x,ref.x,y,heading,obstacle_y,speed,ref.heading,battery\n"
        "50,1,2,3,3.1,4,0,0,12\n50.2,1,2,3,-3.1,4,0,0,12\n"
    )
    np.testing.assert_allclose(found.exogenous, [[2, 3, NAN, 4]] * 3)
    np.testing.assert_allclose(found.x[1], [1, NAN, math.pi])
    assert caplog.messages[0].endswith("ignoring the columns ref.heading, battery")


def test_an_only_column_serves_for_an_only_reference(read, problem):
    assert read("t,value\n0,0\n1,1\n", problem).exogenous.tolist() == [[0], [0.5], [1]]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("t,heading,speed\n0,0,0\n1,1,1", "gives no reference or signal"),
        ("t,x\n0,0\n0.05,1", "no two steps"),
        ("t,x,obstacel_x\n0,0,0\n1,1,1", "did you mean 'obstacle_x'"),
        ("t,x,headng\n0,0,0\n1,1,1", "did you mean 'heading'"),
        ("t,x,x_ref\n0,0,0\n1,1,1", "did you mean 'ref.x'"),
        ("t,x,rf.x\n0,0,0\n1,1,1", "did you mean 'ref.x'"),
        ("t,x,heading (deg)\n0,0,0\n1,1,1", "in degrees"),
        ("t,x\n0,0\n1,inf", "line 3"),
        ("t,x\n0,nan\n1,nan", "is empty"),
        ("t,x\n0,-1e308\n1,1e308", "not finite"),
        ("t,x\n0,0\n1e8,1", "limit of 1,000,000 steps"),
        ("t,x\n-1e308,0\n0,1", "limit of 1,000,000 steps"),
    ],
)
def test_a_bad_file_is_refused_by_name(read, text, complaint):
    with pytest.raises(vc.InputError, match=rf"a\.csv: .*{complaint}"):
        read(text)


@pytest.mark.parametrize("name", ["mobile_robot", "race_car"])
def test_a_simulation_comes_back_from_its_bag(vdp, tmp_path, name):
    problem, bag = vc.load_problem(name), tmp_path / "bag"
    assert vdp("simulate", name, "--duration", 2, "--bag", bag).exit_code == 0
    seen = []
    run = vc.simulate(
        problem, vc.MPC(problem), duration=2, observer=lambda _, answer: seen.append([*answer.z])
    )
    assert np.array_equal(read_samples([bag]).z, seen)

    (standard := tmp_path / "standard.yaml").write_text("states:")
    exogenous = np.hstack([run.ref, run.signals])
    for wiring in (None, str(standard)):
        (found,) = read_trajectories(problem, [bag], wiring)
        assert np.array_equal(found.exogenous, exogenous) and np.array_equal(found.x, run.x)
    (finer,) = read_trajectories(problem.replace(step=problem.step / 2, horizon=5), [bag])
    np.testing.assert_allclose(finer.exogenous[::2], exogenous)
    with pytest.raises(vc.InputError, match="gives none of"):
        read_trajectories(vc.load_problem("van_der_pol"), [bag])


def test_samples_count_whoever_answered_and_part_at_a_gap(problem, write_bag):
    encode = SampleEncoder(problem).encode
    messages = [
        ("/sample", JOINT_STATE, k, encode(k * 500_000_000, SOURCES[k % 4], [0, 0, k, 0, 0, 0, 0]))
        for k in (0, 1, 2, 3, 6, 9, 10)
    ]
    found = read_trajectories(problem, [write_bag(messages)])
    assert [part.exogenous[:, 0].tolist() for part in found] == [[0, 1, 2, 3], [9, 10]]


def test_a_robot_needs_no_commands_and_no_particular_rate(tmp_path, write_bag, caplog):
    (path := tmp_path / "robot.yaml").write_text(WIRING)
    wiring = load_wiring(path, ROBOT)

    def message(port, t, values):
        raw = PortWriter(port).encode(round(1e9 * (7 + t)), values)
        return port.topic, port.msgtype, 1000 + t, raw

    odometry = [
        message(wiring.states[0], k / 50, [k / 50, 0]) for k in [*range(21), *range(90, 99)]
    ]
    goals = [message(wiring.references[0], t, [x]) for t, x in [(0.05, 1), (0.25, 2)]]
    first, second = read_trajectories(ROBOT, [write_bag(odometry + goals)], str(path))
    np.testing.assert_allclose(first.x, [[t, 0, NAN] for t in (0.1, 0.2, 0.3, 0.4)])
    np.testing.assert_allclose(first.exogenous, [[x, 0.5, NAN, NAN] for x in (1, 1, 2, 2)])
    np.testing.assert_allclose(second.x[:, 0], [1.8, 1.9])
    assert "no messages on /obstacle" in caplog.text

    spoilt = write_bag([*odometry, message(wiring.references[0], 0, [NAN])], "spoilt")
    with pytest.raises(vc.InputError, match=r"ref\.x is not finite"):
        read_trajectories(ROBOT, [spoilt], str(path))
    with pytest.raises(vc.InputError, match="give --wiring"):
        read_trajectories(ROBOT, [spoilt])
