"""Reading a rosbag2 SQLite file, whole or not, without writing to it or beside it."""

import shutil
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from vdp_control.errors import InputError
from vdp_control.messages.definitions import MAX_TEXT
from vdp_control.recording.storage import LARGEST_MESSAGE, Message, Topic

SIDE_FILES = ("-wal", "-journal")


class SqliteFile:
    """A .db3 file. If its recorder left a journal, a copy in `scratch` is recovered and read."""

    def __init__(self, path: Path, scratch: Path) -> None:
        sides = (path.with_name(path.name + suffix) for suffix in SIDE_FILES)
        journals = [s for s in sides if s.is_file() and not s.is_symlink() and s.stat().st_size]
        self.cut_short = bool(journals)
        self._uri = f"{path.resolve().as_uri()}?immutable=1"
        if journals:
            for file in [path, *journals]:
                shutil.copyfile(file, scratch / file.name)
            self._uri = (scratch / path.name).as_uri()
        try:
            with self._connect() as database:
                listed = "SELECT name FROM sqlite_master WHERE type = 'table'"
                tables = {name for (name,) in database.execute(listed)}
                if not {"topics", "messages"} <= tables:
                    raise InputError(
                        "it is not a bag: the tables of topics and messages are absent"
                    )
                rows = database.execute("SELECT id, name, type FROM topics").fetchall()
        except sqlite3.Error as error:
            raise InputError(str(error)) from error
        self._names = {key: str(name) for key, name, _ in rows}
        stored = self._definitions() if "message_definitions" in tables else {}
        self.topics = {
            str(name): Topic(str(msgtype), 0, *stored.get(str(msgtype), ("", "")))
            for _, name, msgtype in rows
        }
        counts = Counter(self._rows("SELECT topic_id FROM messages"))  # count(*) fails as a whole
        for key, name in self._names.items():
            self.topics[name].count += counts[key,]

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """Yield the messages of some topics, in the order in which they were recorded."""
        keys = [key for key, name in self._names.items() if name in topics]
        query = (
            "SELECT topic_id, CAST(timestamp AS INTEGER), "
            f"iif(typeof(data) = 'blob' AND length(data) <= {LARGEST_MESSAGE}, data, x'') "
            f"FROM messages WHERE topic_id IN ({', '.join('?' * len(keys))}) ORDER BY id"
        )
        for key, time, raw in self._rows(query, keys):
            yield self._names[key], time or 0, raw

    def _definitions(self) -> dict[str, tuple[str, str]]:
        """Return the encoding and the text of each type's definition."""
        query = (
            "SELECT topic_type, encoding, "
            f"substr(CAST(encoded_message_definition AS BLOB), 1, {MAX_TEXT + 1}) "
            "FROM message_definitions"
        )
        return {
            str(msgtype): (str(encoding), (text or b"").decode(errors="replace"))
            for msgtype, encoding, text in self._rows(query)
        }

    def _rows(self, query: str, arguments: Collection[int] = ()) -> Iterator[tuple[Any, ...]]:
        try:
            with self._connect() as database:
                yield from database.execute(query, tuple(arguments))
        except sqlite3.Error:
            self.cut_short = True

    def _connect(self) -> closing[sqlite3.Connection]:
        database = sqlite3.connect(self._uri, uri=True)
        # Without this, SQLite refuses the whole of a file that is shorter than its header says.
        database.execute("PRAGMA writable_schema = ON")
        return closing(database)
