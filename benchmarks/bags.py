"""Writing a bag of a million steps, and loading training rows from it."""

import multiprocessing
import os
import sqlite3
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from mcap.writer import CompressionType, Writer

from benchmarks.timing import print_table
from vdp_control.messages.cdr import JOINT_STATE
from vdp_control.messages.ports import PortWriter
from vdp_control.messages.sample_message import SampleEncoder
from vdp_control.messages.wiring import load_wiring
from vdp_control.problem.loading import load_problem
from vdp_control.recording.bag import Bag
from vdp_control.recording.samples import read_samples
from vdp_control.recording.writer import BagWriter

STEPS = 1_000_000
IMAGE, MESSAGES_AN_IMAGE = 2**20, 2000
TOPICS = dict.fromkeys(["/reference", "/state", "/command", "/sample"], JOINT_STATE)
TOPICS["/camera"] = "sensor_msgs/msg/Image"


def record(folder, problem):
    """Write four topics a step, and return the messages written a second."""
    wiring, sample = load_wiring(None, problem), SampleEncoder(problem)
    state, reference, command = map(PortWriter, wiring.states + wiring.references + wiring.inputs)
    rng, start = np.random.default_rng(0), time.perf_counter()
    with BagWriter(folder) as bag:
        for k in range(1, STEPS + 1):
            stamp, row = round(k * problem.step * 1e9), rng.uniform(-0.5, 0.5, 99).tolist()
            bag.write("/reference", JOINT_STATE, stamp, reference.encode(stamp, row))
            bag.write("/state", JOINT_STATE, stamp, state.encode(stamp, row))
            bag.write("/command", JOINT_STATE, stamp, command.encode(stamp, row))
            raw = sample.encode(stamp, "mpc", row[: problem.nz + problem.nu + 2])
            bag.write("/sample", JOINT_STATE, stamp, raw)
    return 4 * STEPS / (time.perf_counter() - start)


def stock_messages(source):
    """Yield a bag's messages, with camera images between them."""
    image = os.urandom(IMAGE)
    with Bag(source) as bag:
        for k, message in enumerate(bag.messages(bag.topics)):
            yield message
            if k % MESSAGES_AN_IMAGE == 0:
                yield "/camera", message[1], image


def copy_to_mcap(source, file, **options):
    """Store them as `ros2 bag record` does: not compressed, with no checksums."""
    writer = Writer(str(file), compression=CompressionType.NONE, enable_crcs=False, **options)
    writer.start("ros2")
    channels = {
        topic: writer.register_channel(topic, "cdr", writer.register_schema(kind, "ros2msg", b""))
        for topic, kind in TOPICS.items()
    }
    for topic, stamp, raw in stock_messages(source):
        writer.add_message(channels[topic], stamp, raw, stamp)
    writer.finish()


def copy_to_sqlite(source, file):
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("CREATE TABLE topics (id INTEGER PRIMARY KEY, name, type)")
        database.execute(
            "CREATE TABLE messages (id INTEGER PRIMARY KEY, topic_id, timestamp, data)"
        )
        keys = {topic: key for key, topic in enumerate(TOPICS)}
        database.executemany(
            "INSERT INTO topics VALUES (?, ?, ?)", [(keys[t], t, TOPICS[t]) for t in keys]
        )
        rows = ((keys[topic], *rest) for topic, *rest in stock_messages(source))
        database.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows)


STOCK = {
    "plain.mcap": copy_to_mcap,
    "unchunked.mcap": partial(copy_to_mcap, use_chunking=False),
    "sqlite.db3": copy_to_sqlite,
}


def load(*arguments):
    """Return the rows, the seconds, the CPU seconds and the process's peak megabytes."""
    start, cpu = time.perf_counter(), time.process_time()
    rows = len(read_samples(*arguments).z)
    seconds = time.perf_counter() - start, time.process_time() - cpu
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return f"{rows:,}", *seconds, int(peak) * 1024 / 1e6


def measure(label, file, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return [label, file.stat().st_size / 1e6, *fresh.submit(load, file, *arguments).result()]


def main():
    rows, rates = [], []
    for name in ("van_der_pol", "quadcopter"):
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "bag", "bag_0.mcap")
            rates.append([name, record(file.parent, load_problem(name))])
            rows.append(measure(name, file, name))
            rows.append(measure(f"{name}, through a wiring", file, name, "standard"))
            for kind, copy in STOCK.items() if name == "van_der_pol" else ():
                copy(file, other := Path(scratch, kind))
                rows.append(measure(f"{name}, with 2 GB of images, {kind}", other, name))
                other.unlink()
            os.truncate(file, file.stat().st_size * 999 // 1000)
            rows.append(measure(f"{name}, cut short", file, name))
    print_table("Writing a bag", ["Problem", "Messages a second"], rates)
    headers = ["Bag", "File, MB", "Rows", "Seconds", "CPU seconds", "Peak MB"]
    print_table("Loading a million steps (target: 10 s, 500 MB)", headers, rows)


if __name__ == "__main__":
    main()
