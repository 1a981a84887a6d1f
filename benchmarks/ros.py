"""The controller nodes beside a stock rclpy node that computes nothing, and a whole graph.

One client sends a state every 5 ms and times the command's return. The nodes take turns of 50
states. `echo` is our spin loop returning each message unread: the floor that the transport sets.
"""

import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import rclpy
from rclpy.qos import QoSProfile
from sensor_msgs.msg import JointState

import vdp_control as vc
from benchmarks.timing import percentiles, print_table
from vdp_control.messages.cdr import JOINT_STATE, NANO, STAMP, Decoder
from vdp_control.messages.ports import PortWriter
from vdp_control.messages.wiring import load_wiring
from vdp_control.nodes.graph import local_environment
from vdp_control.nodes.spin import Spinner

PERIOD, ROUNDS, WARM_UP, TURN = 0.005, 2000, 100, 50
STOCK = """
import rclpy
from sensor_msgs.msg import JointState

rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
node = rclpy.create_node("stock")
publisher = node.create_publisher(JointState, "command", 10)
answer = lambda state: publisher.publish(JointState(header=state.header, name=["u"], effort=[0.0]))
node.create_subscription(JointState, "state", answer, 10)
rclpy.spin(node)
"""
ECHO = """
import math, rclpy
from rclpy.qos import QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import JointState
from vdp_control.nodes.spin import Spinner

rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
spinner = Spinner()
spinner.attach(rclpy.create_node("echo"))
publish = spinner.advertise(JointState, "command", QoSProfile(depth=10))
spinner.subscribe(JointState, "state", lambda raw: publish(raw), qos_profile_sensor_data)
spinner.spin(lambda: math.inf)
"""
VDP = [sys.executable, "-m", "vdp_control"]
NODES = {
    "stock rclpy": [sys.executable, "-c", STOCK, "--ros-args"],
    "echo": [sys.executable, "-c", ECHO, "--ros-args"],
    "mpc_node": [*VDP, "node", "mpc", "--ros-args"],
    "nn_node": [*VDP, "node", "nn", "--ros-args", "-p", "model:=van_der_pol"],
}
PROBLEM = vc.load_problem("van_der_pol")
RUN = vc.simulate(PROBLEM, vc.MPC(PROBLEM), duration=1000)


@contextmanager
def started(name):
    """Start a node in a namespace of its own."""
    namespace = f"/bench_{uuid.uuid4().hex}"
    process = psutil.Popen([*NODES[name], "-r", f"__ns:={namespace}", "--log-level", "error"])
    process.namespace = namespace
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


class Client:
    """Replays a closed-loop run to some nodes in turn, and times each answer."""

    def __init__(self, processes, period):
        self.spinner, self.processes, self.period = Spinner(), processes, period
        self.spinner.attach(rclpy.create_node("client"))
        wiring, qos = load_wiring(None, PROBLEM), QoSProfile(depth=10)
        self.encoders = [PortWriter(port).encode for port in (*wiring.references, *wiring.states)]
        self.decode = Decoder(JOINT_STATE, STAMP).decode
        self.publishers = [
            [
                self.spinner.advertise(JointState, f"{process.namespace}/{topic}", qos)
                for topic in ("reference", "state")
            ]
            for process in processes
        ]
        for process in processes:
            self.spinner.subscribe(JointState, f"{process.namespace}/command", self.hear, qos)
        self.times = [[] for _ in processes]
        self.sent, self.due, self.awaited = 0, 0.0, None

    def hear(self, raw):
        now = time.perf_counter()
        if self.decode(raw) == self.awaited:
            self.times[self.turn].append(now - self.began)
            self.awaited = None
            self.due = time.monotonic() + self.period

    def run(self, rounds, watch=lambda answers: None):
        """Return each node's round trips in seconds, once each has answered `rounds` states."""

        def settle():
            if (answers := min(map(len, self.times))) >= rounds:
                self.spinner.stop()
            elif time.monotonic() >= self.due:
                assert not self.awaited or all(p.poll() is None for p in self.processes)
                watch(answers)
                self.send()
            return self.due

        self.spinner.spin(settle)
        self.spinner.detach()
        return self.times

    def send(self):
        self.turn = self.sent // TURN % len(self.times)
        self.sent += 1
        stamp, row = round(self.sent * PROBLEM.step * NANO), len(self.times[self.turn]) % len(RUN.x)
        publish_reference, publish_state = self.publishers[self.turn]
        if len(self.times[self.turn]) < 2 or RUN.ref[row] != RUN.ref[row - 1]:
            publish_reference(self.encoders[0](0, RUN.ref[row]))
            time.sleep(self.period)
        state, self.awaited = self.encoders[1](stamp, RUN.x[row]), divmod(stamp, NANO)
        self.due = time.monotonic() + (1 if self.times[self.turn] else 0.02)
        self.began = time.perf_counter()
        publish_state(state)


def idle_percent(processes, seconds=5):
    for process in processes:
        process.cpu_percent()
    time.sleep(seconds)
    return [process.cpu_percent() for process in processes]


def round_trips():
    with ExitStack() as stack:
        processes = [stack.enter_context(started(name)) for name in NODES]
        times = Client(processes, PERIOD).run(ROUNDS + WARM_UP)
        idle = idle_percent(processes)
    figures = [1e6 * percentiles(each[-ROUNDS:]) for each in times]
    rows = [
        [name, *own, *(own / figures[0])[:2], cpu]
        for name, own, cpu in zip(NODES, figures, idle, strict=True)
    ]
    headers = ["node", "p50", "p99", "max", "p50 / stock", "p99 / stock", "idle CPU, %"]
    print_table("ROS round trip, state to command, µs", headers, rows)


def lean_robot(steps):
    began, memory = time.monotonic(), {}
    with started("nn_node") as process:

        def watch(answers):
            if answers in (1, steps // 10, steps - 1) and answers not in memory:
                memory[answers] = time.monotonic() - began, process.memory_info().rss / 1e6

        Client([process], 0).run(steps, watch)
    (first, _), (_, early), (_, late) = memory.values()
    headers = ["first answer, s", f"MB at {steps // 10:,} steps", f"MB at {steps:,} steps"]
    print_table("nn_node with a warm cache", headers, [[first, early, late]])


def lockstep():
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        command = [*VDP, "run", "--duration", "1800", "--bag", Path(folder) / "bag"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        rows = [["3,600", time.monotonic() - began]]
    print_table("vdp run, recording, start-up included", ["steps", "seconds"], rows)


def main(steps=100_000):
    environment = local_environment()
    os.environ.clear()
    os.environ.update(environment)
    rclpy.init(args=[], signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
    round_trips()
    lean_robot(steps)
    lockstep()
    rclpy.shutdown()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
