"""The one module that uses rclpy's private names. Run this on every ROS release we support."""

import threading
import time
from contextlib import contextmanager
from math import inf

import pytest

pytest.importorskip("rclpy")

from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from std_msgs.msg import Int32
from std_srvs.srv import Trigger

from vdp_control.nodes.spin import Spinner

QOS = QoSProfile(depth=100)


@pytest.fixture
def node(rclpy, robot):
    node = rclpy.create_node("fast", namespace=robot.namespace)
    yield node
    node.destroy_node()


@pytest.fixture
def spinner(node):
    spinner = Spinner()
    spinner.attach(node)
    return spinner


@contextmanager
def spinning(spinner, settle=lambda: inf):
    thread = threading.Thread(target=spinner.spin, args=[settle], daemon=True)
    thread.start()
    try:
        yield
    finally:
        spinner.stop()
        thread.join(60)
    assert not thread.is_alive()


def test_echoes_raw_messages_in_order_on_its_own_thread(robot, spinner):
    publish, threads = spinner.advertise(Int32, "out", QOS), set()

    def echo(raw):
        assert spinner.lock.locked()
        threads.add(threading.get_ident())
        publish(raw)

    assert spinner.subscribe(Int32, "in", echo, QOS) == f"{robot.namespace}/in"
    heard, publisher = robot.listen(Int32, "out"), robot.publisher(Int32, "in", 100)
    with spinning(spinner, lambda: threads.add(threading.get_ident()) or inf):
        robot.until(lambda: heard, lambda: publisher.publish(Int32(data=0)))
        for n in range(1, 51):
            publisher.publish(Int32(data=n))
        robot.until(lambda: heard[-1].data == 50)
    assert [message.data for message in heard if message.data] == list(range(1, 51))
    assert len(threads) == 1


def test_handles_waiting_topics_in_the_order_subscribed_and_then_settles(robot, spinner):
    events, publishers = [], [robot.publisher(Int32, topic) for topic in ("a", "b")]
    for topic in ("a", "b"):
        spinner.subscribe(Int32, topic, lambda m: events.append(deserialize_message(m, Int32)), QOS)
    robot.until(lambda: all(publisher.get_subscription_count() for publisher in publishers))
    for n, publisher in [(3, publishers[1]), (1, publishers[0]), (2, publishers[0])]:
        publisher.publish(Int32(data=n))
        assert publisher.wait_for_all_acked()
    spinner.spin(lambda: spinner.stop() or inf)
    assert [event.data for event in events] == [1, 2, 3]


def test_parameter_services_keep_working(robot, node, spinner):
    node.declare_parameter("gain", 1.0)
    with spinning(spinner):
        assert robot.set_parameter("fast", "gain", 2.0).successful
        assert robot.get_parameters("fast", "gain") == [2.0]


def test_sleeps_while_idle_and_wakes_when_due(spinner):
    calls, due = [], time.monotonic() + 0.3

    def settle():
        calls.append(time.monotonic())
        if calls[-1] >= due:
            spinner.stop()
        return due

    spinner.spin(settle)
    assert calls[-1] >= due
    assert len(calls) < 20


def test_a_stop_before_spinning_is_not_lost(spinner):
    spinner.stop()
    spinner.spin(lambda: pytest.fail("it spun"))


def test_a_failing_service_ends_the_spin(robot, node, spinner):
    node.create_service(Trigger, "fail", lambda request, response: 1 / 0)
    client = robot.node.create_client(Trigger, "fail")
    robot.until(client.service_is_ready)
    client.call_async(Trigger.Request())
    with pytest.raises(ZeroDivisionError):
        spinner.spin(lambda: inf)
