"""Writing a bag of a million steps, and loading training rows from it."""

import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from mcap.writer import CompressionType, Writer

from benchmarks.timing import print_table
from vdp_control.problem.loading import load_problem
from vdp_control.recording.bag import Bag
from vdp_control.recording.cdr import JOINT_STATE
from vdp_control.recording.ports import PortWriter
from vdp_control.recording.sample_message import SampleEncoder
from vdp_control.recording.samples import read_samples
from vdp_control.recording.wiring import load_wiring
from vdp_control.recording.writer import BagWriter

STEPS = 1_000_000
IMAGE, STEPS_AN_IMAGE = 2**20, 500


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


def add_camera(source, file):
    """Copy the samples between images, stored as `ros2 bag record` does: plain, in chunks."""
    writer = Writer(str(file), compression=CompressionType.NONE, enable_crcs=False)
    writer.start("ros2")
    sample, camera = (
        writer.register_channel(topic, "cdr", writer.register_schema(kind, "ros2msg", b""))
        for topic, kind in [("/sample", JOINT_STATE), ("/camera", "sensor_msgs/msg/Image")]
    )
    image = os.urandom(IMAGE)
    with Bag(source) as bag:
        for k, (_, stamp, raw) in enumerate(bag.messages(["/sample"])):
            writer.add_message(sample, stamp, raw, stamp)
            if k % STEPS_AN_IMAGE == 0:
                writer.add_message(camera, stamp, image, stamp)
    writer.finish()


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
            file, camera = Path(scratch, "bag", "bag_0.mcap"), Path(scratch, "camera.mcap")
            rates.append([name, record(file.parent, load_problem(name))])
            rows.append(measure(name, file, name))
            rows.append(measure(f"{name}, through a wiring", file, name, "standard"))
            add_camera(file, camera)
            rows.append(measure(f"{name}, beside a camera", camera, name))
            os.truncate(file, file.stat().st_size * 999 // 1000)
            rows.append(measure(f"{name}, cut short", file, name))
    print_table("Writing a bag", ["Problem", "Messages a second"], rates)
    headers = ["Bag", "File, MB", "Rows", "Seconds", "CPU seconds", "Peak MB"]
    print_table("Loading a million steps (target: 10 s, 500 MB)", headers, rows)


if __name__ == "__main__":
    main()
