import pytest

from vdp_control.problem.loading import load_problem
from vdp_control.recording.writer import BagWriter


@pytest.fixture(scope="session")
def problem():
    return load_problem("van_der_pol")


@pytest.fixture
def write_bag(tmp_path):
    """Write (topic, type, seconds, bytes) tuples to a new bag, by default in order of time."""

    def write(messages, name="bag", order=lambda message: message[2]):
        with BagWriter(tmp_path / name) as writer:
            for topic, msgtype, seconds, raw in sorted(messages, key=order):
                writer.write(topic, msgtype, round(1e9 * seconds), raw)
        return tmp_path / name

    return write
