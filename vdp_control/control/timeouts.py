"""Topics that must not fall silent for longer than their wiring says."""

import math


class Timeouts:
    """Watches the topics that it is told of. Times are seconds on the loop's clock.

    Attributes:
        due: when the first of them will be overdue.
    """

    def __init__(self) -> None:
        self._topics: dict[str, tuple[float, float]] = {}  # when it is overdue, and its timeout
        self.due = math.inf

    def expect(self, topic: str, timeout: float, now: float) -> None:
        """Start the wait for a topic's first message, unless that has come."""
        if topic not in self._topics:
            self.heard(topic, timeout, now)

    def heard(self, topic: str, timeout: float, now: float) -> None:
        """Take note of a usable message."""
        self._topics[topic] = now + timeout, timeout
        self.due = min(self._topics.values())[0]

    @property
    def fault(self) -> str:
        """Word the fault that begins when `due` has come."""
        topic = min(self._topics, key=self._topics.__getitem__)
        return f"no new message on {topic} within its timeout of {self._topics[topic][1]:g} s"
