"""The controller nodes beside a stock rclpy node that computes nothing, and a whole graph.

One client sends a state every 5 ms and times the command's return. The nodes take turns of 50
states. `echo` is our spin loop returning each message unread: the floor that the transport sets.
A preview is sent as it is in a simulated graph: one more reference a step, stamped a horizon ahead.
"""

import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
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

PERIOD, ROUNDS, WARM_UP, TURN = 0.005, 1000, 100, 50
STOCK = """
import sys, rclpy
from sensor_msgs.msg import JointState

rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
node = rclpy.create_node("stock")
publisher = node.create_publisher(JointState, "command", 10)
names = sys.argv[1].split(",")
effort = [0.0] * len(names)
answer = lambda state: publisher.publish(JointState(header=state.header, name=names, effort=effort))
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
TUNER = """
import itertools, sys, time, rclpy
from rclpy.parameter import Parameter
from rclpy.parameter_client import AsyncParameterClient

rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
node = rclpy.create_node("tuner")
client = AsyncParameterClient(node, sys.argv[1] + "/mpc_node")
client.wait_for_services()
for weight in itertools.cycle([40.0, 60.0]):
    reply = client.set_parameters([Parameter(sys.argv[2], value=weight)])
    rclpy.spin_until_future_complete(node, reply, timeout_sec=2)
    assert not reply.done() or reply.result().results[0].successful
    time.sleep(0.5)
"""
VDP = [sys.executable, "-m", "vdp_control"]
NODES = ["stock rclpy", "echo", "mpc_node", "nn_node"]


@contextmanager
def started(name, problem, file=None):
    """Start a node in a namespace of its own, for a bundled problem or one in a file."""
    command = {
        "stock rclpy": [sys.executable, "-c", STOCK, ",".join(problem.inputs), "--ros-args"],
        "echo": [sys.executable, "-c", ECHO, "--ros-args"],
        "mpc_node": [*VDP, "node", "mpc", "--ros-args", "-p", f"problem:={file or problem.name}"],
        "nn_node": [*VDP, "node", "nn", "--ros-args", "-p", f"model:={problem.name}"],
    }[name]
    namespace = f"/bench_{uuid.uuid4().hex}"
    process = psutil.Popen([*command, "-r", f"__ns:={namespace}", "--log-level", "fatal"])
    process.namespace = namespace
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


class Client:
    """Replays a closed-loop run to some nodes in turn, and times each answer."""

    def __init__(self, processes, period, problem, by_the_clock=False):
        self.spinner, self.processes, self.period = Spinner(), processes, period
        self.spinner.attach(rclpy.create_node("client"))
        self.by_the_clock = by_the_clock  # or a period passes between an answer and the next state
        self.problem, self.step = problem, round(problem.step * NANO)
        self.replayed = vc.simulate(problem, vc.MPC(problem), duration=3000 * problem.step)
        wiring, qos = load_wiring(None, problem), QoSProfile(depth=100)
        ports = (*wiring.references, *wiring.signals, *wiring.states)
        self.encoders = {port.topic: PortWriter(port).encode for port in ports}
        self.decode = Decoder(JOINT_STATE, STAMP).decode
        self.publishers = [
            {
                topic: self.spinner.advertise(JointState, f"{process.namespace}/{topic}", qos)
                for topic in self.encoders
            }
            for process in processes
        ]
        for process in processes:
            self.spinner.subscribe(JointState, f"{process.namespace}/command", self.hear, qos)
        self.times = [[] for _ in processes]
        self.sent, self.due, self.origin, self.awaited = 0, 0.0, 0.0, None

    def hear(self, raw):
        now = time.perf_counter()
        if self.decode(raw) == self.awaited:
            self.times[self.turn].append(now - self.began)
            self.awaited = None
            self.due = time.monotonic() + self.period
            if self.by_the_clock:
                self.due = self.origin + self.sent * self.period
            self.brief()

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

    def brief(self, whole=False):
        """Send what the next answer needs besides its state: all of it, or what is new."""
        run, ahead, row = self.replayed, self.problem.layout.lookahead, self.row()
        publish, encode = self.publishers[self.turn], self.encoders
        if whole and self.problem.ns:
            publish["signals"](encode["signals"](0, run.signals[row]))
        if whole or not (ahead or (run.ref[row] == run.ref[row - 1]).all()):
            publish["reference"](encode["reference"](0, run.ref[row]))
        for k in range(1 if whole else max(ahead, 1), ahead + 1):
            stamp = (self.sent + 1 + k) * self.step
            publish["reference"](encode["reference"](stamp, run.ref[row + k]))

    def row(self):
        return len(self.times[self.turn]) % (len(self.replayed.x) - self.problem.horizon)

    def send(self):
        self.turn = self.sent // TURN % len(self.times)
        if (self.sent % TURN == 0 and len(self.times) > 1) or not self.times[self.turn]:
            self.brief(whole=True)
            time.sleep(self.period)
        if self.by_the_clock:  # the states that were due meanwhile are left out
            self.origin = self.origin or time.monotonic()
            self.sent = max(self.sent, int((time.monotonic() - self.origin) / self.period))
        self.sent += 1
        stamp = self.sent * self.step
        state = self.encoders["state"](stamp, self.replayed.x[self.row()])
        self.awaited = divmod(stamp, NANO)
        self.due = time.monotonic() + (1 if self.times[self.turn] else 0.02)
        self.began = time.perf_counter()
        self.publishers[self.turn]["state"](state)


def idle_percent(processes, seconds=5):
    for process in processes:
        process.cpu_percent()
    time.sleep(seconds)
    return [process.cpu_percent() for process in processes]


def round_trips(name):
    problem = vc.load_problem(name)
    with ExitStack() as stack:
        processes = [stack.enter_context(started(node, problem)) for node in NODES]
        times = Client(processes, PERIOD, problem).run(ROUNDS + WARM_UP)
        idle = idle_percent(processes)
    figures = [1e6 * percentiles(each[-ROUNDS:]) for each in times]
    rows = [
        [node, *own, *(own / figures[0])[:2], cpu]
        for node, own, cpu in zip(NODES, figures, idle, strict=True)
    ]
    headers = ["node", "p50", "p99", "max", "p50 / stock", "p99 / stock", "idle CPU, %"]
    print_table(f"ROS round trip on {name}, state to command, µs", headers, rows)


def kilohertz(name, tuned, steps=5000):
    """Send states by the clock at 1 kHz to mpc_node, whose step is 1 ms. Meanwhile, tune it."""
    problem = vc.load_problem(name, step=0.001, substeps=1)
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file, ExitStack() as stack:
        Path(file.name).write_text(problem.to_yaml())
        process = stack.enter_context(started("mpc_node", problem, file.name))
        if tuned:
            weight = f"cost.track.{problem.reference_names[0]}"
            tuner = psutil.Popen([sys.executable, "-c", TUNER, process.namespace, weight])
            stack.callback(tuner.wait)
            stack.callback(tuner.terminate)
        client = Client([process], 0.001, problem, by_the_clock=True)
        times = np.array(client.run(steps + 2000)[0][-steps:])
    return [name, "yes" if tuned else "no", *1e6 * percentiles(times), int(np.sum(times > 0.001))]


def lean_robot(steps):
    began, memory = time.monotonic(), {}
    with started("nn_node", problem := vc.load_problem("van_der_pol")) as process:

        def watch(answers):
            if answers in (1, steps // 10, steps - 1) and answers not in memory:
                memory[answers] = time.monotonic() - began, process.memory_info().rss / 1e6

        Client([process], 0, problem).run(steps, watch)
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
    round_trips("van_der_pol")
    round_trips("drone")
    rows = [kilohertz(name, tuned) for name in ("van_der_pol", "drone") for tuned in (False, True)]
    headers = ["problem", "tuned twice a second", "p50", "p99", "max", "over 1 ms, of 5,000"]
    print_table("mpc_node at 1 kHz, µs", headers, rows)
    lean_robot(steps)
    lockstep()
    rclpy.shutdown()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
