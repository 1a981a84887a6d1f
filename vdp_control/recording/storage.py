"""What the readers of MCAP and SQLite files have in common."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

Message: TypeAlias = tuple[str, int, bytes]
"""A topic, the nanoseconds at which the recorder received the message, and its bytes."""

LARGEST_MESSAGE = 16 * 2**20  # bytes, on the topics that are read; others may be any size


@dataclass
class Topic:
    """A topic's type, its number of messages, and the type's definition if the bag has it."""

    msgtype: str
    count: int = 0
    encoding: str = field(default="", compare=False)
    """Of the definition: ros2msg or ros2idl."""
    definition: str = field(default="", compare=False, repr=False)


class Storage(Protocol):
    """One file of a bag."""

    topics: dict[str, Topic]
    cut_short: bool
    """The file was not closed, or is damaged. Reading its messages can reveal this too."""

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """Yield the messages of some topics, in the order in which they were recorded."""
