"""Reading an MCAP file, whole or not.

The `mcap` package builds an object for every message, wanted or not, and gives up at the first
damage. Here unwanted messages are stepped over unread, and a damaged chunk costs only itself.
"""

import io
import struct
import tempfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

import lz4.frame
import numpy as np
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Channel
from mcap.writer import MCAP0_MAGIC

from vdp_control.errors import InputError
from vdp_control.messages.definitions import MAX_TEXT
from vdp_control.recording.storage import LARGEST_MESSAGE, Message, Topic

_RECORD = struct.Struct("<BQ")  # opcode, length
_OPENING = struct.Struct("<BQH")  # the same, then a message's channel
_MESSAGE = struct.Struct("<BQH4xQ8x")  # the same, then its log time
_CHUNK = struct.Struct("<16xQII")  # size and checksum of the content, length of the codec's name
_INDEX = struct.Struct("<HI")  # channel, length of its (time, offset) pairs
_RUN, _BLOCK, _IN_MEMORY = 2**14, 2**20, 2**26  # bytes
_DAMAGE = (McapError, struct.error, ValueError, EOFError, zstandard.ZstdError, RuntimeError)


class _Record(NamedTuple):
    """A record, or a run of message records."""

    opcode: int
    start: int  # of the content, after opcode and length
    end: int
    messages: Mapping[int, int] = {}  # in a run: the channel of the record at each position

    def positions(self, channels: Collection[int]) -> list[int]:
        return [position for position, channel in self.messages.items() if channel in channels]


class McapFile:
    """An MCAP file. Only its data is trusted, so it needs neither a summary nor an end."""

    def __init__(self, path: Path) -> None:
        self._path, self._size = path, path.stat().st_size
        self._schemas: dict[int, Topic] = {}
        self._channels: dict[int, Channel] = {}
        self._counts: Counter[int] = Counter()
        self._indexes: dict[int, dict[int, tuple[int, int]]] = {}  # chunk: channel: start, length
        self.cut_short = False
        with path.open("rb") as file:
            if not MCAP0_MAGIC.startswith(file.read(len(MCAP0_MAGIC))):
                raise InputError("it is not an MCAP file")
            self._survey(file)
        self.topics: dict[str, Topic] = {}
        for key, channel in self._channels.items():
            topic = replace(self._schemas.get(channel.schema_id, Topic("unknown")))
            self.topics.setdefault(channel.topic, topic).count += self._counts[key]

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """Yield the messages of some topics, in the order in which they were recorded."""
        wanted = {key: c.topic for key, c in self._channels.items() if c.topic in topics}
        with self._path.open("rb") as file:
            for record in _records(file, len(MCAP0_MAGIC), self._size):
                with self._tolerating_damage():
                    if record.opcode == Opcode.MESSAGE:
                        yield from _read(file, record.positions(wanted), self._size, wanted)
                    elif record.opcode == Opcode.CHUNK:
                        yield from self._chunk_messages(file, record, wanted)

    def _survey(self, file: IO[bytes]) -> None:
        """Find the channels and count their messages, by the chunks' indexes where they exist."""
        chunks, record = [], None
        for record in _records(file, len(MCAP0_MAGIC), self._size):
            with self._tolerating_damage():
                if record.opcode == Opcode.CHUNK:
                    chunks.append(record)
                elif record.opcode == Opcode.MESSAGE_INDEX and chunks:
                    channel, length = _INDEX.unpack(file.read(_INDEX.size))
                    index = self._indexes.setdefault(chunks[-1].start, {})
                    index[channel] = file.tell(), max(0, min(length, record.end - file.tell()))
                else:
                    self._note(file, record, self._size)
        if record is None or record.opcode != Opcode.FOOTER or record.end > self._size:
            self.cut_short = True
            if chunks:  # the last chunk's indexes may not all have been written
                self._indexes.pop(chunks[-1].start, None)
        for chunk in chunks:
            index = self._indexes.get(chunk.start, {})
            if index and index.keys() <= self._channels.keys():
                self._counts.update({key: length // 16 for key, (_, length) in index.items()})
                continue
            with self._tolerating_damage(), self._open_chunk(file, chunk) as (stream, start, end):
                for record in _records(stream, start, end):
                    self._note(stream, record, end)

    def _note(self, stream: IO[bytes], record: _Record, end: int) -> None:
        self._counts.update(record.messages.values())
        if record.end > end:
            raise ValueError("the record is incomplete")
        if record.opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
            content = stream.read(min(record.end - record.start, LARGEST_MESSAGE))
            data = ReadDataStream(io.BytesIO(content))
            if record.opcode == Opcode.SCHEMA:
                key, name = data.read2(), data.read_prefixed_string()
                encoding = data.read_prefixed_string()
                text = data.read(min(data.read4(), MAX_TEXT + 1)).decode(errors="replace")
                self._schemas[key] = Topic(name, 0, encoding, text)
            else:
                channel = Channel.read(data)
                self._channels[channel.id] = channel

    def _chunk_messages(
        self, file: IO[bytes], chunk: _Record, wanted: dict[int, str]
    ) -> Iterator[Message]:
        index = self._indexes.get(chunk.start, {})
        if index and index.keys().isdisjoint(wanted):
            return
        offsets: list[int] = []
        for position, length in (index[key] for key in index.keys() & wanted):
            file.seek(position)
            offsets += np.frombuffer(file.read(length), "<u8")[1::2].tolist()
        with self._open_chunk(file, chunk) as (stream, start, end):
            indexed = (start + offset for offset in sorted(offsets))
            walked = (p for run in _records(stream, start, end) for p in run.positions(wanted))
            yield from _read(stream, indexed if index else walked, end, wanted)

    @contextmanager
    def _open_chunk(self, file: IO[bytes], chunk: _Record) -> Iterator[tuple[IO[bytes], int, int]]:
        """Give a stream, and where the chunk's records start and end in it."""
        file.seek(chunk.start)
        size, checksum, length = _CHUNK.unpack(file.read(_CHUNK.size))
        codec = file.read(min(length, 64) + 8)[:-8]
        if not codec and not (checksum and chunk.end <= self._size):
            yield file, file.tell(), min(file.tell() + size, self._size)
            return
        source: IO[bytes] = file
        if codec == b"zstd":
            source = zstandard.ZstdDecompressor().stream_reader(
                file, read_across_frames=True, closefd=False
            )
        elif codec == b"lz4":
            source = lz4.frame.open(file)
        elif codec:
            raise ValueError("unknown compression")
        with io.BytesIO() if size <= _IN_MEMORY else tempfile.TemporaryFile() as content:
            found = 0
            while block := source.read(min(_BLOCK, size - content.tell())):
                found = zlib.crc32(block, found) if checksum else 0
                content.write(block)
            if (content.tell(), found) != (size, checksum):
                raise ValueError("the chunk is incomplete, or its checksum is wrong")
            yield content, 0, size

    @contextmanager
    def _tolerating_damage(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE:
            self.cut_short = True


def _records(stream: IO[bytes], position: int, end: int) -> Iterator[_Record]:
    """Yield each record with the stream at its content. The last may reach beyond `end`."""
    while position + _RECORD.size <= end:
        stream.seek(position)
        opcode, length = _RECORD.unpack(stream.read(_RECORD.size))
        if not opcode:  # zeros, as a power cut leaves them
            return
        record = _Record(opcode, position + _RECORD.size, position + _RECORD.size + length)
        if opcode == Opcode.MESSAGE and record.end <= end and length >= 2:
            record = _run(stream, position, end)
        yield record
        position = record.end


def _run(stream: IO[bytes], first: int, end: int) -> _Record:
    """Step through the whole messages that begin in one block."""
    stream.seek(first)
    block, messages, offset = stream.read(_RUN), {}, 0
    unpack, message, last = _OPENING.unpack_from, int(Opcode.MESSAGE), len(block) - _OPENING.size
    while offset <= last:
        opcode, length, channel = unpack(block, offset)
        position = first + offset
        if opcode != message or position + 9 + length > end:
            break
        messages[position] = channel
        offset += 9 + length
    return _Record(message, first + _RECORD.size, first + offset, messages)


def _read(
    stream: IO[bytes], positions: Iterable[int], end: int, wanted: dict[int, str]
) -> Iterator[Message]:
    """Yield the messages whose records begin at `positions`."""
    seek, read, unpack = stream.seek, stream.read, _MESSAGE.unpack
    head, message = _MESSAGE.size, int(Opcode.MESSAGE)
    for position in positions:
        seek(min(position, end))
        opcode, length, channel, time = unpack(read(head))
        size = length + _RECORD.size - head
        if opcode != message or channel not in wanted or not 0 <= size <= end - position - head:
            raise ValueError("the index or the message is damaged")
        yield wanted[channel], time, read(size) if size <= LARGEST_MESSAGE else b""
