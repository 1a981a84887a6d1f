"""Writing a standard rosbag2 MCAP bag that outlives its writer."""

import os
import threading
from collections import Counter
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import yaml
from mcap.writer import Writer

from vdp_control.errors import InputError, RunError
from vdp_control.messages.cdr import typestore
from vdp_control.reading.files import write_atomically

FLUSH_PERIOD = 0.25  # seconds: what a crash can cost


def check_new(folder: str | os.PathLike[str]) -> None:
    """Refuse a path where something already is."""
    if os.path.lexists(folder):
        raise InputError(f"{folder} exists, and a bag is never overwritten: choose a new folder")


class BagWriter:
    """Records serialised messages in a new folder. Use it as a context manager, or close it.

    A thread puts what has been written on the disk every FLUSH_PERIOD, as a whole chunk with a
    checksum. After a failure to write, the file is left as it is and every call raises RunError.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        check_new(folder)
        self.folder = Path(folder)
        self.counts: Counter[str] = Counter()
        self._path = self.folder / f"{self.folder.name}_0.mcap"
        try:
            self.folder.mkdir(parents=True)
            self._file = self._path.open("xb")
        except OSError as error:
            raise InputError(f"cannot create the bag {folder}: {error.strerror}") from error
        self._mcap: Any = Writer(self._file)  # partly untyped
        self._mcap.start(profile="ros2")
        self._channels: dict[str, int] = {}
        self._types: dict[str, str] = {}
        self._first, self._last = 2**63 - 1, 0
        self._failure: OSError | None = None
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._flusher = threading.Thread(target=self._keep_flushing, daemon=True)
        self._flusher.start()

    def write(self, topic: str, msgtype: str, time: int, raw: bytes) -> None:
        """Add a message of a standard type, received at `time` nanoseconds."""
        with self._lock:
            self.check()
            try:
                channel = self._channels.get(topic) or self._add_topic(topic, msgtype)
                self._mcap.add_message(channel, time, raw, time)
            except OSError as error:
                self._failure = error
                self.check()
        self.counts[topic] += 1
        self._first, self._last = min(self._first, time), max(self._last, time)

    def check(self) -> None:
        """Raise RunError if the disk has refused a write."""
        if self._failure:
            raise RunError(
                f"cannot write {self._path}: {self._failure.strerror}; "
                "what was recorded until then can still be read"
            )

    def close(self) -> None:
        """Write the index and metadata.yaml. A second call does nothing."""
        if self._closing.is_set():
            return
        self._closing.set()
        self._flusher.join()
        try:
            self.check()
            self._mcap.finish()
            self._file.flush()
            os.fsync(self._file.fileno())
            write_atomically(self.folder / "metadata.yaml", self._metadata())
        except OSError as error:
            self._failure = error
            self.check()
        except InputError as error:
            raise RunError(f"{error}; the bag can be read without it") from error
        finally:
            with suppress(OSError):
                self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _add_topic(self, topic: str, msgtype: str) -> int:
        definition, _ = typestore().generate_msgdef(msgtype, ros_version=2)
        schema = self._mcap.register_schema(msgtype, "ros2msg", definition.encode())
        qos = {"offered_qos_profiles": ""}
        channel: int = self._mcap.register_channel(topic, "cdr", schema, qos)
        self._channels[topic], self._types[topic] = channel, msgtype
        return channel

    def _keep_flushing(self) -> None:
        while not self._closing.wait(FLUSH_PERIOD) and not self._failure:
            with self._lock:
                try:
                    self._mcap.flush()
                except OSError as error:  # noted under the lock, so that no write follows it
                    self._failure = error
            try:
                os.fsync(self._file.fileno())
            except OSError as error:
                self._failure = error

    def _metadata(self) -> str:
        count = self.counts.total()
        span = {
            "starting_time": {"nanoseconds_since_epoch": self._first if count else 0},
            "duration": {"nanoseconds": self._last - self._first if count else 0},
            "message_count": count,
        }
        topics = [
            {
                "topic_metadata": {
                    "name": topic,
                    "type": msgtype,
                    "serialization_format": "cdr",
                    "offered_qos_profiles": "",
                    "type_description_hash": typestore().hash_rihs01(msgtype),
                },
                "message_count": self.counts[topic],
            }
            for topic, msgtype in self._types.items()
        ]
        information = {
            "version": 8,
            "storage_identifier": "mcap",
            **span,
            "topics_with_message_count": topics,
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._path.name],
            "files": [{"path": self._path.name, **deepcopy(span)}],  # or YAML writes aliases
            "custom_data": None,
            "ros_distro": os.environ.get("ROS_DISTRO", ""),
        }
        return str(yaml.safe_dump({"rosbag2_bagfile_information": information}, sort_keys=False))
