import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from rosbags.rosbag2 import Writer

from vdp_control.control.controller import Outcome, Status
from vdp_control.errors import InputError
from vdp_control.messages.cdr import JOINT_STATE, STRING, serialise, typestore
from vdp_control.messages.sample_message import SampleEncoder, source_of
from vdp_control.problem.loading import load_problem
from vdp_control.recording.samples import read_samples

ROWS = np.random.default_rng(0).uniform(-1, 1, (20, 5))


@pytest.fixture
def steps(problem):
    """Make the messages of a recording in which the k-th sample holds ROWS[rows[k]]."""

    def make(rows, *, stamps=None, sources=None, carried=problem, values=ROWS):
        encode = SampleEncoder(problem).encode
        messages = []
        if carried:
            messages += [
                ("/sim/problem", STRING, 0, serialise(STRING, {"data": carried.to_yaml()}))
            ]
        for k, row in enumerate(rows):
            stamp, source = 500_000_000 * (stamps or rows)[k], (sources or {}).get(k, "mpc")
            raw = encode(stamp, source, [*values[row], k * 1e-6, 1e-4])
            messages.append(("/sim/sample", JOINT_STATE, k, raw))
        return messages

    return make


def table(samples):
    return np.hstack([samples.z, samples.u])


def test_rows_come_back_bit_for_bit_with_their_problem(problem, steps, write_bag):
    samples = read_samples(write_bag(steps(range(20))))
    assert samples.problem == problem
    assert np.array_equal(table(samples), ROWS) and np.array_equal(samples.t, np.arange(20) / 2)
    assert samples.summary() == {"rows": 20, "segments": 1, "dropped": {}, "cut_short": False}


def test_only_finished_solves_are_labels(steps, write_bag):
    outcomes = [Outcome.SOLVED, Outcome.INFEASIBLE, Outcome.OUT_OF_ITERATIONS, Outcome.FAILED]
    outcomes += [Outcome.NETWORK, Outcome.SAFE]
    sources = {k: source_of(Status(outcome)) for k, outcome in enumerate(outcomes)}
    values = ROWS.copy()
    values[6, 1] = np.nan
    messages = steps(range(7), sources=sources, values=values)
    samples = read_samples(write_bag([*messages, ("/sim/sample", JOINT_STATE, 9, b"\0\1\0\0")]))
    assert np.array_equal(table(samples), ROWS[:2])
    others = ["network's command", "safe command", "not finite", "malformed"]
    assert samples.dropped == {"failed solve": 2, **dict.fromkeys(others, 1)}


def test_gaps_repeats_and_restarts(steps, write_bag):
    folder = write_bag(steps([0, 1, 1, 2, 0, 7, 8, 9, 10], stamps=[0, 1, 1, 2, 0, 7, 8, 0, 1]))
    samples = read_samples([folder, folder])
    assert np.array_equal(table(samples), ROWS[[0, 1, 2, 7, 8, 9, 10]])
    assert samples.segment.tolist() == [0, 0, 0, 1, 1, 2, 2]
    assert samples.dropped == {"repeated": 11}


def test_a_bag_cut_short_says_so(steps, write_bag, caplog):
    file = write_bag(steps(range(20))) / "bag_0.mcap"
    file.write_bytes(file.read_bytes()[:-100])
    samples = read_samples(file)
    assert samples.cut_short and len(samples.z) == 20 and "cut short" in caplog.text


def test_a_stock_recording_needs_the_problem(steps, tmp_path):
    with Writer(tmp_path / "bag", version=8) as writer:
        connection = writer.add_connection("/robot/sample", JOINT_STATE, typestore=typestore())
        for *_, k, raw in steps(range(20), carried=None):
            writer.write(connection, k, raw)
    with pytest.raises(InputError, match="give --problem"):
        read_samples(tmp_path / "bag")
    assert np.array_equal(table(read_samples(tmp_path / "bag", "van_der_pol")), ROWS)
    with pytest.raises(InputError, match=r"does not fit.*x/position"):
        read_samples(tmp_path / "bag", "cart_pole")


def test_labels_of_another_mpc_are_refused(problem, steps, write_bag):
    first = write_bag(steps(range(5)))
    second = write_bag(steps(range(5, 9), carried=problem.replace(horizon=9)), "second")
    with pytest.raises(InputError, match=r"differs .* in horizon,"):
        read_samples([first, second])
    same_law = problem.replace(name="mine", states={"x1": {"range": [-3, 3]}})
    assert read_samples(first, same_law).problem == same_law


def test_errors_say_what_the_bag_has(steps, write_bag):
    with pytest.raises(InputError, match=r"--wiring. It has:\n  /sim/problem \(std_msgs.*: 1"):
        read_samples(write_bag(steps([])))
    with pytest.raises(InputError, match="network's command: 1"):
        read_samples(write_bag(steps([0], sources={0: "network"}), "second"))


def test_the_stored_bag_of_the_first_release_still_opens():
    samples = read_samples(Path(__file__).with_name("first_release_bag"))
    assert samples.problem.z_names == load_problem("van_der_pol").z_names
    assert samples.summary() == {"rows": 40, "segments": 1, "dropped": {}, "cut_short": False}
    x, _, u_prev = samples.problem.split(samples.z)
    assert x[0].tolist() == [1, 0] and np.array_equal(u_prev[1:], samples.u[:-1])
    assert np.allclose(samples.problem.advance(x[:-1], samples.u[:-1]), x[1:])


def test_what_a_controller_imports_is_light():
    script = "import sys, vdp_control.messages.ports, vdp_control.messages.sample_message\n"
    script += "print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "matplotlib", "scipy", "mcap", "rosbags", "sqlite3"} & set(modules)
