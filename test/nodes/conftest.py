"""Real nodes in their own processes, and a stock rclpy node that plays the robot."""

import os
import subprocess
import sys
import time
import uuid
from unittest import mock

import pytest

from vdp_control.nodes.graph import local_environment

PATIENCE = 90  # seconds: only a failing test waits this long


@pytest.fixture(scope="session")
def rclpy():
    """rclpy, which like every process started from here discovers only this host."""
    module = pytest.importorskip("rclpy")
    with mock.patch.dict(os.environ, local_environment(), clear=True):
        module.init(args=[], signal_handler_options=module.signals.SignalHandlerOptions.NO)
        yield module
        module.shutdown()


class Robot:
    """Starts nodes in a namespace of its own, and talks to them."""

    def __init__(self, rclpy, folder):
        from diagnostic_msgs.msg import DiagnosticArray

        self.namespace = f"/test_{uuid.uuid4().hex}"
        self.node = rclpy.create_node("robot", namespace=self.namespace)
        self.executor = rclpy.executors.SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.folder, self.processes = folder, []
        self._diagnostics = self.listen(DiagnosticArray, "/diagnostics")

    def vdp(self, *arguments, **options):
        """Start `vdp`. The process has `errors()`, which returns its stderr so far."""
        log = self.folder / f"stderr{len(self.processes)}"
        with log.open("w") as stderr:
            process = subprocess.Popen(
                [sys.executable, "-m", "vdp_control", *map(str, arguments)],
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                **options,
            )
        process.errors = log.read_text
        self.processes.append(process)
        return process

    def start(self, name, *arguments, **parameters):
        pairs = [word for item in parameters.items() for word in ("-p", "{}:={}".format(*item))]
        namespace = ("-r", f"__ns:={self.namespace}")
        return self.vdp("node", name, "--json", "--ros-args", *namespace, *pairs, *arguments)

    def listen(self, message_type, topic):
        messages = []
        self.node.create_subscription(message_type, topic, messages.append, 5000)
        return messages

    def publisher(self, message_type, topic, qos=10):
        return self.node.create_publisher(message_type, topic, qos)

    def reports(self, node):
        """The statuses of one node on /diagnostics so far."""
        statuses = [status for message in self._diagnostics for status in message.status]
        return [status for status in statuses if status.name == f"{self.namespace}/{node}"]

    def spin(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.executor.spin_once(timeout_sec=left)

    def until(self, condition, keep=lambda: None, period=0.02):
        """Call `keep` every `period` until `condition` gives something true, and return that."""
        end = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < end, [process.errors() for process in self.processes]
            keep()
            self.spin(period)
        return result

    def call(self, service_type, name, **request):
        """Call a service. A reply can be lost just after discovery, so the call is repeated."""
        client = self.node.create_client(service_type, name)
        self.until(client.service_is_ready)
        replies = []
        for _ in range(PATIENCE // 5):
            replies.append(client.call_async(service_type.Request(**request)))
            self.executor.spin_until_future_complete(replies[-1], timeout_sec=5)
            if done := [reply for reply in replies if reply.done()]:
                return done[0].result()
        raise AssertionError(f"no reply from {name}")

    def set_parameter(self, node, name, value):
        from rcl_interfaces.srv import SetParameters
        from rclpy.parameter import Parameter

        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, f"{node}/set_parameters", parameters=parameters).results[0]

    def get_parameters(self, node, *names):
        from rcl_interfaces.srv import GetParameters
        from rclpy.parameter import parameter_value_to_python

        values = self.call(GetParameters, f"{node}/get_parameters", names=names).values
        return [parameter_value_to_python(value) for value in values]

    @staticmethod
    def joint_state(seconds=0.0, **positions):
        from sensor_msgs.msg import JointState

        message = JointState(name=list(positions), position=list(map(float, positions.values())))
        stamp = message.header.stamp
        stamp.sec, stamp.nanosec = divmod(round(seconds * 1e9), 10**9)
        return message

    @staticmethod
    def seconds(message):
        return message.header.stamp.sec + message.header.stamp.nanosec / 1e9

    def close(self):
        for process in self.processes:
            process.kill()
            process.communicate()
        self.executor.shutdown()
        self.node.destroy_node()


@pytest.fixture
def robot(rclpy, tmp_path):
    robot = Robot(rclpy, tmp_path)
    yield robot
    robot.close()
