import shutil
import sqlite3
import tracemalloc

import numpy as np
import pytest
from mcap.writer import CompressionType, IndexType
from mcap.writer import Writer as McapWriter
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from vdp_control.errors import InputError
from vdp_control.messages.cdr import STRING, serialise, typestore
from vdp_control.recording.bag import SUFFIXES, Bag

PUBLIC = {"talker_mcap": 20, "split_mcap": 6074, "nometa_split_db3": 3177, "empty_db3": 0}
PUBLIC |= {"services_mcap": 10, "zstd_db3": 6, "turtlebot_a_db3": 6788}
MESSAGES = [
    ("/a" if k % 3 else "/b", k, serialise(STRING, {"data": f"{k:99}"})) for k in range(300)
]
MCAP_KINDS = {
    "zstd": {},
    "lz4": {"compression": CompressionType.LZ4},
    "plain": {"compression": CompressionType.NONE, "enable_crcs": False},
    "checksummed": {"compression": CompressionType.NONE},
    "unindexed": {"index_types": IndexType.NONE, "repeat_channels": False},
    "unchunked": {"use_chunking": False},
}


def read(path, topics=None):
    with Bag(path) as bag:
        messages = list(bag.messages(topics or bag.topics))
        return messages, sum(topic.count for topic in bag.topics.values()), bag.cut_short


def contents(folder):
    return {file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.iterdir()}


def write_mcap(path, messages=MESSAGES, **options):
    writer = McapWriter(str(path), chunk_size=2000, **options)
    writer.start("ros2")
    schema = writer.register_schema(STRING, "ros2msg", b"string data")
    channels = {topic: writer.register_channel(topic, "cdr", schema) for topic in ("/a", "/b")}
    for topic, time, raw in messages:
        writer.add_message(channels[topic], time, raw, time)
    writer.finish()
    return path


def write_rosbag(folder, storage=StoragePlugin.SQLITE3, mode=CompressionMode.NONE):
    writer = Writer(folder, version=9, storage_plugin=storage)
    writer.set_compression(mode, CompressionFormat.ZSTD)
    with writer:
        links = {t: writer.add_connection(t, STRING, typestore=typestore()) for t in ("/a", "/b")}
        for topic, time, raw in MESSAGES:
            writer.write(links[topic], time, raw)
    return next(file for file in folder.iterdir() if file.name.endswith(SUFFIXES))


@pytest.mark.parametrize(("name", "count"), PUBLIC.items())
def test_public_bags_open_unchanged_as_folders_and_as_files(shared, tmp_path, name, count):
    folder = shutil.copytree(
        shared / "bags" / name, tmp_path / "a b?#%", copy_function=shutil.copyfile
    )
    before = contents(folder)
    messages, counted, cut_short = read(folder)
    assert (len(messages), counted, cut_short) == (count, count, False)
    files = sorted(file for file in folder.iterdir() if file.name.endswith(SUFFIXES))
    assert [message for file in files for message in read(file)[0]] == messages
    assert contents(folder) == before


@pytest.mark.parametrize("storage", StoragePlugin)
@pytest.mark.parametrize("mode", ["NONE", "FILE", "MESSAGE"])
def test_each_storage_and_compression(tmp_path, storage, mode):
    file = write_rosbag(tmp_path / "bag", storage, CompressionMode[mode])
    for path in (file, file.parent, file.parent / "metadata.yaml"):
        assert read(path) == (MESSAGES, 300, False)
    assert read(file, ["/b"])[0] == MESSAGES[::3]


@pytest.mark.parametrize("options", MCAP_KINDS.values(), ids=MCAP_KINDS)
def test_an_mcap_file_cut_anywhere_gives_its_start(tmp_path, options):
    path = write_mcap(tmp_path / "a.mcap", **options)
    assert read(path) == (MESSAGES, 300, False)
    whole, counts = path.read_bytes(), []
    for size in np.linspace(0, len(whole) - 9, 60, dtype=int):
        path.write_bytes(whole[:size])
        messages, counted, cut_short = read(path)
        assert (messages, cut_short) == (MESSAGES[:counted], True)
        counts.append(counted)
    assert counts == sorted(counts) and counts[30] > 100 and counts[-1] == 300


@pytest.mark.parametrize("kind", ["zstd", "lz4", "checksummed"])
def test_a_damaged_byte_never_changes_a_message(tmp_path, kind):
    path = write_mcap(tmp_path / "a.mcap", **MCAP_KINDS[kind])
    whole, kept = path.read_bytes(), []
    for offset in np.random.default_rng(0).integers(8, len(whole), 60):
        path.write_bytes(whole[:offset] + bytes([whole[offset] ^ 0x55]) + whole[offset + 1 :])
        messages, _, cut_short = read(path)
        assert {m[1:] for m in messages} <= {m[1:] for m in MESSAGES}
        kept.append(len(messages) + 14 * cut_short)  # the messages of one chunk
    assert np.median(kept) >= 299


def test_large_messages_on_other_topics_are_never_held(tmp_path):
    messages = [("/b", 0, bytes(40 * 2**20)), *(m for m in MESSAGES if m[0] == "/a")]
    path = write_mcap(tmp_path / "a.mcap", messages, **MCAP_KINDS["plain"])
    tracemalloc.start()
    assert read(path, ["/a"])[0] == messages[1:]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 2**20


def test_a_killed_sqlite_recorder_leaves_messages_in_its_log(tmp_path):
    file = write_rosbag(tmp_path / "live")
    database = sqlite3.connect(file, isolation_level=None)
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("INSERT INTO messages VALUES (999, 1, 999, x'00010000')")
    killed = shutil.copytree(file.parent, tmp_path / "killed")
    database.close()
    before = contents(killed)
    assert read(killed) == ([*MESSAGES, ("/a", 999, b"\0\1\0\0")], 301, True)
    assert contents(killed) == before


def test_a_truncated_sqlite_file_gives_its_start(tmp_path):
    file = write_rosbag(tmp_path / "bag")
    file.write_bytes(file.read_bytes()[: -3 * 4096])
    messages, count, cut_short = read(file)
    assert cut_short and count > 100 and messages == MESSAGES[:count]


def test_without_usable_metadata_files_come_in_the_order_of_their_numbers(tmp_path):
    for k in range(12):
        write_mcap(tmp_path / f"run_{k}.mcap", MESSAGES[25 * k : 25 * k + 25])
    assert read(tmp_path) == (MESSAGES, 300, False)
    (tmp_path / "metadata.yaml").write_text("rosbag2_bagfile_information: [")
    assert read(tmp_path) == (MESSAGES, 300, False)


def list_files(folder, *names):
    text = f"rosbag2_bagfile_information: {{relative_file_paths: {list(names)}}}"
    (folder / "metadata.yaml").write_text(text)


def test_metadata_chooses_the_files_and_a_missing_one_is_noticed(tmp_path):
    write_mcap(tmp_path / "a.mcap")
    write_mcap(tmp_path / "copy.mcap")
    list_files(tmp_path, "old_folder/a.mcap", "lost.mcap")
    assert read(tmp_path) == (MESSAGES, 300, True)


def test_a_bag_cannot_reach_outside_its_folder(tmp_path):
    outside, folder = write_mcap(tmp_path / "outside.mcap"), tmp_path / "bag"
    folder.mkdir()
    for name in ("../outside.mcap", str(outside)):
        list_files(folder, name)
        with pytest.raises(InputError, match="outside the bag's folder"):
            Bag(folder)
    (folder / "link.mcap").symlink_to(outside)
    list_files(folder, "link.mcap")
    with pytest.raises(InputError, match="inside the bag's folder"):
        Bag(folder)


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.db3.zstd", "a.bag"])
def test_what_is_not_a_bag_is_named(tmp_path, name):
    (tmp_path / name).write_text("not a bag at all, " * 99)
    with pytest.raises(InputError, match=name):
        Bag(tmp_path / name)
