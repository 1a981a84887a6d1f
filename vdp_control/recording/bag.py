"""Opening a bag: a folder or one of its files, MCAP or SQLite, compressed or not."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Self

import yaml
import zstandard
from tqdm import tqdm

from vdp_control.errors import InputError
from vdp_control.messages.definitions import Definitions, carried
from vdp_control.recording.mcap_file import McapFile
from vdp_control.recording.sqlite_file import SqliteFile
from vdp_control.recording.storage import LARGEST_MESSAGE, Message, Storage, Topic

SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
METADATA = "metadata.yaml"
_BATCH, _OVERHEAD = 2**20, 200  # bytes in a batch, and that Python adds to each message


def is_bag(path: Path) -> bool:
    """Tell by its name whether a path is meant as a bag."""
    return path.is_dir() or path.name.endswith(SUFFIXES) or path.name == METADATA


class Bag:
    """A bag that is open for reading, as a context manager. Nothing in its folder is changed.

    Topics and counts come from the data. metadata.yaml, if any, only says which files belong.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._incomplete = False
        self._scratch = tempfile.TemporaryDirectory(prefix="vdp_bag_")
        try:
            self.files = self._find_files()
            self._storages = [self._open(file) for file in self.files]
        except BaseException:
            self._scratch.cleanup()
            raise
        self.topics: dict[str, Topic] = {}
        for storage in self._storages:
            for name, topic in storage.topics.items():
                self.topics.setdefault(name, replace(topic, count=0)).count += topic.count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    @property
    def cut_short(self) -> bool:
        """Whether a part is missing or damaged, as far as the bag has been read."""
        return self._incomplete or any(storage.cut_short for storage in self._storages)

    def batches(
        self, topics: Collection[str], *, progress: bool = False
    ) -> Iterator[list[Message]]:
        """Yield the messages of some topics, in the order in which they were recorded."""
        total = sum(self.topics[topic].count for topic in topics)
        stored = chain.from_iterable(s.messages(topics) for s in self._storages if total)
        with tqdm(desc="reading", total=total, leave=False, delay=1, disable=not progress) as bar:
            batch, size = [], 0
            for message in stored:
                if message[2].startswith(zstandard.FRAME_HEADER):
                    message = *message[:2], _expanded(message[2])
                batch.append(message)
                size += len(message[2]) + _OVERHEAD
                if size > _BATCH:
                    yield batch
                    bar.update(len(batch))
                    batch, size = [], 0
            if batch:
                yield batch

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """Yield the messages of `batches` one by one."""
        return chain.from_iterable(self.batches(topics))

    def matches(self, name: str, msgtype: str) -> list[str]:
        """Return the topics that hold messages of a type under a name, in any namespace.

        A name that starts with a slash must match in full.
        """
        return [
            topic
            for topic, content in self.topics.items()
            if content.count and content.msgtype == msgtype
            if (full := "/" + topic.lstrip("/")) == name or full.endswith(f"/{name}")
        ]

    def find(self, name: str, msgtype: str, advice: str = "") -> str:
        """Return the one topic that `matches`, or raise an error that lists what the bag has."""
        found = self.matches(name, msgtype)
        if len(found) == 1:
            return found[0]
        listed = [f"  {name} ({t.msgtype}): {t.count}" for name, t in sorted(self.topics.items())]
        raise InputError(
            f"{self.path} has {'several topics' if found else 'no messages on a topic'} {name!r} "
            f"of type {msgtype}{' (it was cut short)' if self.cut_short else ''}.{advice} "
            + ("\n".join(["It has:", *listed]) if listed else "It has no topics.")
        )

    def definitions(self, topic: str) -> Definitions:
        """Return the definitions by which to read a topic: the bag's own, where it has them."""
        content = self.topics[topic]
        try:
            return carried(content.msgtype, content.encoding, content.definition)
        except InputError as error:
            raise InputError(f"{self.path}: cannot read {topic}: {error}") from error

    def _find_files(self) -> list[Path]:
        if not self.path.exists():
            raise InputError(f"{self.path}: no such bag")
        if self.path.is_file() and self.path.name.endswith(SUFFIXES):
            return [self.path]
        if not self.path.is_dir() and self.path.name != METADATA:
            raise InputError(f"{self.path} is not a bag: give a folder, or a .mcap or .db3 file")
        folder = self.path if self.path.is_dir() else self.path.parent
        present = {file.name for file in folder.iterdir() if file.name.endswith(SUFFIXES)}
        present -= {f"{name}.zstd" for name in present}  # its compression was interrupted
        listed = _listed_files(folder)
        names = [name for name in listed if name in present] or sorted(present, key=_by_number)
        self._incomplete = bool(present & {*listed}) and not present >= {*listed}
        if not names:
            raise InputError(f"{folder} is not a bag: it holds no .mcap or .db3 file")
        return [_inside(folder, name) for name in names]

    def _open(self, path: Path) -> Storage:
        scratch, file = Path(tempfile.mkdtemp(dir=self._scratch.name)), path
        try:
            if path.suffix == ".zstd":
                file = scratch / path.stem
                with zstandard.open(path) as packed, file.open("wb") as plain:
                    shutil.copyfileobj(packed, plain)
            if file.suffix == ".mcap" or not file.stat().st_size:  # reads as cut short if empty
                return McapFile(file)
            return SqliteFile(file, scratch)
        except (InputError, OSError, zstandard.ZstdError) as error:
            raise InputError(f"cannot read {path}: {error}") from error


def _listed_files(folder: Path) -> list[str]:
    """Return the file names in metadata.yaml, or none if it is absent or broken."""
    if not (folder / METADATA).exists():
        return []
    with _inside(folder, METADATA).open("rb") as file:
        text = file.read(LARGEST_MESSAGE)
    try:
        information = yaml.safe_load(text)["rosbag2_bagfile_information"]
        paths = [PurePosixPath(name) for name in information["relative_file_paths"]]
    except (yaml.YAMLError, KeyError, TypeError, ValueError, RecursionError):
        return []
    for path in paths:
        if path.is_absolute() or ".." in path.parts:
            raise InputError(f"{folder / METADATA} names {str(path)!r}, outside the bag's folder")
    return list(dict.fromkeys(path.name for path in paths))  # old versions include the folder


def _inside(folder: Path, name: str) -> Path:
    path = folder / name
    if not path.is_file() or not path.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{path} is not a regular file inside the bag's folder")
    return path


def _by_number(name: str) -> list[str]:
    return [part.zfill(20) for part in re.split(r"(\d+)", name)]


def _expanded(raw: bytes) -> bytes:
    """Undo the compression of a single message. What cannot be undone reads as malformed."""
    try:
        return zstandard.ZstdDecompressor().stream_reader(raw).read(LARGEST_MESSAGE)
    except zstandard.ZstdError:
        return b""
