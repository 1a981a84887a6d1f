"""How the nodes of a simulated graph keep together, over two topics of std_msgs/Header.

On `progress/plant` the plant repeats the stamp of its last step. On `progress/nodes` each other
node repeats its name, and the stamp up to which it has done its work. So the plant starts when
all are there, never outruns a queue, ends when all have finished, and can name who holds it up.
"""

import time
from typing import Any

from std_msgs.msg import Header

from vdp_control.errors import RunError
from vdp_control.messages.cdr import NANO, Decoder, Encoder, Field
from vdp_control.nodes.base import BaseNode

PERIOD = 0.1
"""Seconds between two reports."""
START_TIMEOUT = 120.0
"""Seconds allowed for the other nodes to start, and to compile."""
ENDLESS = (2**31 - 1) * NANO
"""The latest stamp there is."""

_HEADER = "std_msgs/msg/Header"
_STAMP = (Field("stamp.sec"), Field("stamp.nanosec"))


class Progress:
    """One node's end of the two topics. In a live graph it does nothing.

    Attributes:
        heard: the stamp last reported by each node at the other end, by name.
    """

    def __init__(self, node: BaseNode[Any], *, is_plant: bool = False) -> None:
        self.heard: dict[str, int] = {}
        self._node, self._is_plant = node, is_plant
        self._due, self._heard_at = 0.0, time.monotonic()
        if node.simulated:
            mine, theirs = ("plant", "nodes") if is_plant else ("nodes", "plant")
            self._encode = Encoder(_HEADER, _STAMP, {"frame_id": node.ros.get_name()}).encode
            self._decode = Decoder(_HEADER, [*_STAMP, Field("frame_id")]).decode
            self._publish = node.advertise(Header, f"progress/{mine}")
            node.subscribe(Header, f"progress/{theirs}", self._hear)

    @property
    def end(self) -> int:
        """The stamp of the plant's last step, as far as it is known."""
        return min(self.heard.values(), default=ENDLESS)

    def report(self, stamp: int) -> None:
        """Publish `stamp` if it is time to. Raise RunError if the plant has gone silent."""
        now = self._node.spinner.woke
        if now < self._due or not self._node.simulated:
            return
        self._due = now + PERIOD
        if self._is_plant or self.heard:
            self._publish(self._encode(*divmod(stamp, NANO)))
        if not self._is_plant:
            self.check_stall("plant_node", self._heard_at)

    def check_stall(self, name: str, since: float) -> None:
        """Raise RunError if the node `name` has been awaited for too long."""
        limit = self._node.parameters.stall_timeout
        if name not in self.heard and (self._is_plant or not self.heard):
            limit = max(limit, START_TIMEOUT)
        if self._node.spinner.woke > since + limit:
            raise RunError(f"the run has stalled: waited {limit:g} s for {name}")

    def _hear(self, raw: bytes) -> None:
        seconds, nanoseconds, name = self._decode(raw)
        self.heard[name.decode(errors="replace")] = seconds * NANO + nanoseconds
        self._heard_at = self._node.spinner.woke
