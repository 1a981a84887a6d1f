import subprocess
import sys
import time

import pytest
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from vdp_control.errors import InputError
from vdp_control.messages.cdr import STRING, serialise
from vdp_control.recording.bag import Bag
from vdp_control.recording.writer import BagWriter

RECORDER = """
import os, resource, sys, time
from vdp_control.errors import RunError
from vdp_control.messages.cdr import STRING
from vdp_control.recording.writer import BagWriter
"""


def count(folder):
    with Bag(folder) as bag:
        return len(list(bag.messages(bag.topics))), bag.cut_short


def test_other_readers_open_the_bag(write_bag):
    sent = [
        ("/a" if k % 2 else "/b", STRING, k, serialise(STRING, {"data": str(k)})) for k in range(9)
    ]
    folder = write_bag(sent)
    with AnyReader([folder]) as reader:
        read = [
            (c.topic, t, reader.deserialize(raw, c.msgtype).data) for c, t, raw in reader.messages()
        ]
        assert read == [(topic, k * 10**9, str(k)) for topic, _, k, _ in sent]
        assert reader.topics["/a"].msgcount == 4
    with (folder / "bag_0.mcap").open("rb") as file:
        assert len(list(make_reader(file, validate_crcs=True).iter_messages())) == 9


def test_an_empty_bag_is_whole(write_bag):
    assert count(write_bag([])) == (0, False)


def test_nothing_is_overwritten(write_bag):
    folder = write_bag([])
    with pytest.raises(InputError, match="never overwritten"):
        BagWriter(folder)


def test_messages_reach_the_disk_unasked_and_outlive_a_kill(tmp_path):
    script = """
writer = BagWriter(sys.argv[1])
for k in range(5000):
    writer.write("/a", STRING, k, os.urandom(20))
print(flush=True)
time.sleep(100)
"""
    command = [sys.executable, "-c", RECORDER + script, tmp_path / "bag"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        for _ in range(100):
            if count(tmp_path / "bag")[0] == 5000:
                break
            time.sleep(0.1)
        child.kill()
    assert count(tmp_path / "bag") == (5000, True)


def test_a_disk_that_refuses_more_costs_only_the_last_chunk(tmp_path):
    script = """
resource.setrlimit(resource.RLIMIT_FSIZE, (250_000, 250_000))
try:
    with BagWriter(sys.argv[1]) as writer:
        for k in range(2000):
            writer.write("/a", STRING, k, os.urandom(1000))
            if k % 100 == 99:
                time.sleep(0.3)
except RunError as error:
    print(error)
"""
    command = [sys.executable, "-Bc", RECORDER + script, tmp_path / "bag"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "can still be read" in done.stdout and not done.stderr
    messages, cut_short = count(tmp_path / "bag")
    assert messages >= 100 and cut_short
    assert not (tmp_path / "bag" / "metadata.yaml").exists()
