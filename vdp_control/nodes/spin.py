"""The fast spin loop: the only module that uses rclpy's private names.

rclpy's executors build a wait set and a coroutine for every message, which costs far more than a
controller step. Here the topics have one wait set of their own and their callbacks are called
directly, while a stock executor on a second thread, idle nearly always, serves everything else:
parameters, services and /clock. Its tests run on both Jazzy and Kilted.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation as _rclpy
from rclpy.node import Node
from rclpy.qos import QoSProfile

LONGEST_WAIT = 0.05
"""Seconds. Python handles signals only between two waits, so this bounds the time to stop."""


class Spinner:
    """Calls a node's topic callbacks, and holds `lock` while it does.

    Attributes:
        lock: for service and parameter callbacks, which run on another thread, to take.
        woke: `time.monotonic()` when the messages being handled were noticed.
        info: what the middleware knows of the message being handled, such as `source_timestamp`.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.woke = time.monotonic()
        self.info: dict[str, Any] = {}
        self._running = True
        self._node: Node = None
        self._subscriptions: list[tuple[Any, Any, int, Callable[[bytes], None]]] = []
        self._ours = ReentrantCallbackGroup()
        self._ours.can_execute = lambda entity: False  # hides its members from the executor

    def attach(self, node: Node) -> None:
        """Take the node to spin."""
        self._node = node

    def detach(self) -> None:
        """Destroy the node, if there is one, so that its peers see it leave."""
        if self._node is not None:
            self._node.destroy_node()

    def stop(self) -> None:
        """End `spin`, from any thread or a signal handler, even before it has begun."""
        self._running = False

    def subscribe(
        self, message_type: Any, topic: str, callback: Callable[[bytes], None], qos: QoSProfile
    ) -> str:
        """Have `callback` called with each message, as CDR bytes. Call before `spin`.

        Topics that are ready together are handled in the order in which they were subscribed.
        Returns the topic's full name.
        """
        subscription = self._node.create_subscription(
            message_type, topic, callback, qos, callback_group=self._ours, raw=True
        )
        self._subscriptions.append((subscription.handle, message_type, qos.depth, callback))
        return str(subscription.topic_name)

    def advertise(self, message_type: Any, topic: str, qos: QoSProfile) -> Callable[[bytes], None]:
        """Return a function that publishes CDR bytes."""
        publisher = self._node.create_publisher(message_type, topic, qos)
        publish: Callable[[bytes], None] = publisher.handle.publish_raw
        return publish

    def spin(self, settle: Callable[[], float]) -> None:
        """Handle messages until `stop` is called.

        Args:
            settle: called once all waiting messages have been handled, and at least every
                `LONGEST_WAIT`. Returns the `time.monotonic()` by which to call it again.
        """
        subscriptions = self._subscriptions
        # A wait set may not be empty, and a node may have no subscriptions.
        never = _rclpy.GuardCondition(self._node.context.handle)
        wait_set = _rclpy.WaitSet(len(subscriptions), 1, 0, 0, 0, 0, self._node.context.handle)
        due = 0.0
        with self._serving():
            while self._running:
                wait_set.clear_entities()
                if not subscriptions:
                    wait_set.add_guard_condition(never)
                for subscription in subscriptions:
                    wait_set.add_subscription(subscription[0])
                wait_set.wait(int(1e9 * min(max(due - time.monotonic(), 0.0), LONGEST_WAIT)))
                self.woke = time.monotonic()
                with self.lock:
                    for i, (handle, message_type, depth, callback) in enumerate(subscriptions):
                        if wait_set.is_ready("subscription", i):
                            for _ in range(depth):  # so that a flood cannot trap us here
                                taken = handle.take_message(message_type, True)
                                if taken is None:
                                    break
                                raw, self.info = taken
                                callback(raw)
                    due = settle()

    @contextmanager
    def _serving(self) -> Iterator[None]:
        executor = SingleThreadedExecutor(context=self._node.context)
        executor.add_node(self._node)
        failures: list[Exception] = []

        def serve() -> None:
            try:
                while self._running:
                    executor.spin_once()
            except Exception as failure:  # a node that cannot be disabled must not carry on
                failures.append(failure)
                self._running = False

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._running = False
            executor.create_task(lambda: None)  # the one thing that ends a wait for work
            thread.join()
            executor.shutdown()
        if failures:
            raise failures[0]
