"""A made-up controller numbers its steps, so a row is true if it reads k, -k, r(k), k - 1, k."""

import shutil

import numpy as np
import pytest

from vdp_control.errors import InputError
from vdp_control.messages.cdr import JOINT_STATE, serialise
from vdp_control.messages.ports import PortWriter
from vdp_control.messages.wiring import load_wiring
from vdp_control.problem.loading import parse_problem
from vdp_control.reading.files import bundled
from vdp_control.recording.samples import read_samples

STEPS = 200
UNSTAMPED = """
references: {x1: {topic: /goal, type: Float64}}
inputs: {u: {topic: /drive, type: Float64}}
"""
NO_STAMPS = UNSTAMPED + "states: {x1: {topic: /a, type: Float64}, x2: {topic: /b, type: Float64}}"
UNICYCLE = """
step: 0.5
horizon: 5
states: {x: {range: [-3, 3]}, y: {range: [-3, 3]}, heading: {range: [-4, 4]}}
inputs: {speed: {limits: [-0.22, 0.22]}, turn: {limits: [-2, 2]}}
references: {x: {range: [-1, 1], hold: 10}, y: {range: [-1, 1], hold: 10}}
dynamics: {x: speed * cos(heading), y: speed * sin(heading), heading: turn}
cost: {track: {x: 1, y: 1}, move: {speed: 1, turn: 1}}
"""


@pytest.fixture
def plant(problem):
    return problem.replace(inputs={"u": {"limits": [-1e4, 1e4]}})


@pytest.fixture
def wire(plant, tmp_path):
    def load(text):
        (tmp_path / "robot.yaml").write_text(text)
        return load_wiring(tmp_path / "robot.yaml", plant)

    return load


def recording(wiring, *, first=0, speed=1.0, reference_every=20, jitter=0.0):
    rng, messages = np.random.default_rng(first), []
    for k in range(first, first + STEPS):
        stamp = 10**9 + 500_000_000 * (k - first)
        parts = [(wiring.states, [k, -k], 0), (wiring.inputs, [k], 0.002)]
        if k % reference_every == 0:
            parts.append((wiring.references, [k // 20], -0.1))
        for ports, vector, delay in parts:
            for port in ports:
                seconds = (1000 + 0.5 * k + delay) / speed + rng.uniform(0, jitter)
                raw = PortWriter(port).encode(stamp, vector)
                messages.append((port.topic, port.msgtype, seconds, raw))
    return messages


def true_steps(samples):
    k = samples.u[:, 0]
    assert np.array_equal(samples.z, np.column_stack([k, -k, k // 20, k - 1]))
    assert len(set(k)) == len(k)
    return k.astype(int).tolist()


@pytest.mark.parametrize(
    ("text", "speed"), [("states:", 1), ("states:", 500), (UNSTAMPED, 3), (NO_STAMPS, 1)]
)
def test_a_clean_recording_loses_only_its_first_step(plant, wire, write_bag, text, speed):
    wiring = wire(text)
    samples = read_samples(write_bag(recording(wiring, speed=speed)), plant, wiring)
    assert true_steps(samples) == list(range(1, STEPS))
    assert samples.dropped == {"no command one step before": 1}


def test_stamps_pair_topics_that_were_recorded_out_of_order(plant, wire, write_bag):
    wiring = wire("states:")
    lag = {"state": 0.03, "reference": 0.05, "command": 0}
    messages = recording(wiring, speed=500, reference_every=1)
    folder = write_bag([(topic, kind, t + lag[topic], raw) for topic, kind, t, raw in messages])
    assert true_steps(read_samples(folder, plant, wiring)) == list(range(1, STEPS))


@pytest.mark.parametrize("text", ["states:", UNSTAMPED, NO_STAMPS])
@pytest.mark.parametrize("seed", range(4))
def test_losses_repeats_races_and_restarts_make_no_false_row(plant, wire, write_bag, text, seed):
    wiring, rng = wire(text), np.random.default_rng(seed)
    runs = [recording(wiring, first=k, reference_every=1, jitter=0.003) for k in (0, 240)]
    kept = [message for run in runs for message in run if rng.random() > 0.05]
    repeats = [(topic, kind, t + 0.001, raw) for topic, kind, t, raw in kept if rng.random() < 0.1]
    messages = [*kept, *repeats]
    samples = read_samples(write_bag(messages), plant, wiring)
    assert len(true_steps(samples)) > STEPS
    commands = sum(message[0] == wiring.inputs[0].topic for message in messages)
    assert len(samples.z) + sum(samples.dropped.values()) == commands


@pytest.mark.parametrize("text", ["states:", UNSTAMPED, NO_STAMPS])
def test_a_reference_may_have_changed_during_an_outage(plant, wire, write_bag, text):
    wiring = wire(text)
    messages = [m for m in recording(wiring) if not 1018.7 < m[2] < 1021.2]  # steps 38 to 42
    samples = read_samples(write_bag(messages), plant, wiring)
    assert true_steps(samples) == [*range(1, 38), *range(60, STEPS)]


@pytest.mark.parametrize("text", ["states:", UNSTAMPED, NO_STAMPS])
def test_the_recorders_own_clock_can_restart(plant, wire, write_bag, text):
    wiring = wire(text)
    first = sorted(recording(wiring), key=lambda message: message[2])
    second = [
        (topic, kind, t - 120.001, raw) for topic, kind, t, raw in recording(wiring, first=240)
    ]
    messages = first + sorted(second, key=lambda message: message[2])
    samples = read_samples(write_bag(messages, order=lambda _: 0), plant, wiring)
    assert true_steps(samples) == [*range(1, STEPS), *range(260, 240 + STEPS)]


def test_a_bag_stored_topic_by_topic_keeps_its_runs_apart(plant, wire, write_bag):
    wiring = wire("states:")
    messages = recording(wiring) + recording(wiring, first=240)
    samples = read_samples(write_bag(messages, order=lambda message: message[0]), plant, wiring)
    assert len(true_steps(samples)) > 1.8 * STEPS


def test_fast_states_and_a_command_on_two_topics(plant, wire, write_bag):
    plant = plant.replace(inputs={"v": {"limits": [-50, 0]}})
    file = write_bag([], "scratch") / "robot.yaml"
    file.write_text("""
references: {x1: {constant: 0.5}}
inputs: {u: {topic: /u, type: Float64}, v: {topic: /v, type: Float64}}""")
    wiring = load_wiring(file, plant)
    encode, number = PortWriter(wiring.states[0]).encode, "std_msgs/msg/Float64"
    messages = [("/robot/state", JOINT_STATE, k / 20, encode(0, [k, 0])) for k in range(1000)]
    for k in range(100):
        messages += [("/u", number, k / 2 + 0.01, serialise(number, {"data": k}))]
        messages += [("/v", number, k / 2 + 0.012, serialise(number, {"data": -k}))] * (k != 7)
    samples = read_samples(write_bag(messages), plant, wiring)
    k = np.array([*range(1, 7), *range(9, 51)])
    assert np.array_equal(samples.z, np.column_stack([10 * k, 0 * k, 0 * k + 0.5, k - 1, 1 - k]))
    assert np.array_equal(samples.u, np.column_stack([k, -k]))
    assert samples.dropped["command beyond the limits"] == 49


def test_a_wiring_that_does_not_fit_is_explained(plant, wire, write_bag):
    folder = write_bag(recording(wire("states:")))
    with pytest.raises(InputError, match=r"'/goal'.*It has:\n  command"):
        read_samples(folder, plant, wire(UNSTAMPED))
    with pytest.raises(InputError, match="1 values in `velocity`, got 0"):
        read_samples(
            folder, plant, wire("inputs: {u: {topic: command, type: JointState, field: velocity}}")
        )
    with pytest.raises(InputError, match=r"every 0\.5 s.*step is 0\.1 s"):
        read_samples(folder, plant.replace(step=0.1), wire("states:"))


def test_a_turtlebot_recording_obeys_the_unicycle(shared, tmp_path):
    problem = parse_problem(UNICYCLE, "unicycle")
    bag = shutil.copy(shared / "bags" / "turtlebot_a_db3" / "bag_list_0.db3", tmp_path)
    text = bundled("config", "wiring", "turtlebot.yaml").read_text()
    before_jazzy = text.replace("TwistStamped, field: twist.", "Twist, field: ")
    (tmp_path / "wiring.yaml").write_text(before_jazzy)
    samples = read_samples(bag, problem, tmp_path / "wiring.yaml")
    assert samples.summary()["rows"] == 40 and sum(samples.dropped.values()) == 3
    x, _, u_prev = problem.split(samples.z)
    assert np.array_equal(u_prev[1:], samples.u[:-1])
    errors = np.abs(problem.advance(x[:-1], samples.u[:-1]) - x[1:]).max(axis=1)
    # A step moves 0.1. The real robot lags when the command changes, but by less than half of it.
    assert np.median(errors) < 0.003 and errors.max() < 0.05
