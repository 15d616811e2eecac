"""What is particular to ROS bags. The shared contract is tested with every other format's."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import evtrack
from evtrack.errors import EvtrackWarning, RecordingError
from evtrack.events import FALLING_EDGE, RISING_EDGE, make_events
from support import bags
from support.bags import Bag
from support.data import random_events, read_all, same_events
from support.formats import WRITERS, use_small_blocks

EVENTS = random_events(6000)
CONTAINERS = ["ros1", "mcap", "db3"]


def read(path, **options):
    with evtrack.open(path, **options) as recording:
        return read_all(recording)


def read_damaged(path):
    with pytest.warns(EvtrackWarning):
        return read(path)


@pytest.mark.parametrize("encoding", ["dvs_msgs", "libcaer"])
@pytest.mark.parametrize("letters", range(8))
def test_cdr_is_aligned_after_a_name_of_any_length(tmp_path, encoding, letters):
    bag = Bag("mcap", "a" * letters)
    bag.add_events("/events", EVENTS[:20], encoding, message_events=letters + 1)
    assert same_events(read(bag.write(tmp_path / "a")), EVENTS[:20])


@pytest.mark.parametrize(
    ("encoding", "start_us"), [("evt3", 2**24), ("libcaer", 2**31), ("mono", 1_700_000_000 * 10**6)]
)
def test_a_clock_that_rolls_over_inside_a_message(tmp_path, encoding, start_us):
    bags.writer("db3", encoding)(tmp_path / "a", events := random_events(1000, start_us=start_us - 100_000))
    assert same_events(read(tmp_path / "a"), events)


@pytest.mark.parametrize("container", CONTAINERS)
def test_each_camera_has_its_own_events_frames_and_triggers(tmp_path, monkeypatch, container):
    use_small_blocks(monkeypatch, 701, 9001)
    rng, bag = np.random.default_rng(0), Bag(container)
    grey, colour = rng.integers(2**16, size=(260, 346)).astype(">u2"), rng.integers(256, size=(260, 346, 3), dtype="u1")
    bag.add_events("/davis/right/events", EVENTS[1::2], "mono")
    bag.add_events("/davis/left/events", EVENTS[::2], "dvs_msgs")
    bag.add_events("/davis/right/a_trigger", make_events([5000, 6000], 0, 0, [1, 0]), "trigger")
    for t_us in (40_000, 80_000):
        bag.add_image("/davis/left/dvs_rendering", t_us + 1, colour, "rgb8")
        bag.add_image("/davis/left/image_raw", t_us, grey, "mono16")
        bag.add_image("/davis/right/image_raw", t_us + 2, colour, "bgr8", padding=2)
    with evtrack.open(bag.write(tmp_path / "a")) as left, evtrack.open(tmp_path / "a", camera="right") as right:
        assert same_events(read_all(left), EVENTS[::2]) and same_events(read_all(right), EVENTS[1::2])
        assert (left.frame_times_us, right.frame_times_us) == ([40_000, 80_000], [40_002, 80_002])
        assert np.array_equal(left.frame(1).pixels, grey) and np.array_equal(right.frame(1).pixels, colour[..., ::-1])
        assert (left.triggers().tolist(), right.triggers().tolist()) == (
            [],
            [(5000, RISING_EDGE), (6000, FALLING_EDGE)],
        )
        assert "the topic /davis/left/dvs_rendering (sensor_msgs/Image)" in left.unread_parts()


def test_a_bag_that_states_no_size(tmp_path):
    bags.writer("ros1", "dvs_msgs", size=(0, 0))(tmp_path / "a", EVENTS)
    with evtrack.open(tmp_path / "a") as recording:
        assert (recording.width, recording.height) == (346, 260)


def test_what_cannot_be_read_is_named(tmp_path):
    pictures, unknown = Bag("ros1"), Bag("mcap")
    pictures.add_image("/camera/image_raw", 5, np.zeros((2, 2), "u1"), "mono8")
    unknown.add_events("/events", EVENTS, "evt9")
    with pytest.raises(RecordingError, match=r"ROS bag without events.*/camera/image_raw \(sensor_msgs/Image\)"):
        read(pictures.write(tmp_path / "a"))
    with pytest.raises(RecordingError, match=r"/events .* the encoding 'evt9'"):
        read(unknown.write(tmp_path / "b"))
    with closing(sqlite3.connect(tmp_path / "c")) as database:
        database.execute("CREATE TABLE notes (text)")
    with pytest.raises(RecordingError, match="SQLite database lacks a bag's tables"):
        read(tmp_path / "c")


@pytest.mark.parametrize("name", [name for name in bags.WRITERS if "file" not in name and "folder" not in name])
def test_a_bag_that_is_cut_anywhere_gives_what_came_before(tmp_path, name):
    WRITERS[name](path := tmp_path / "a", EVENTS)
    data, counts = path.read_bytes(), []
    for share in (0.5, 0.63, 0.77, 0.9):
        path.write_bytes(data[: int(share * len(data))])
        found = read_damaged(path)
        assert same_events(found, EVENTS[: len(found)])
        counts.append(len(found))
    assert 1000 < counts[0] < counts[1] < counts[2] < counts[3]


@pytest.mark.parametrize("compression", [None, "LZ4", "BZ2"])
def test_a_killed_ros1_recorder_loses_nothing_of_its_open_chunk(tmp_path, compression):
    """It leaves no index, and zeros for the sizes of the last chunk."""
    bag = Bag("ros1")
    bag.add_events("/dvs/events", EVENTS, "dvs_msgs")
    data = bytearray(bag.write(tmp_path / "a", compression, chunk_bytes=30_000).read_bytes())
    data[data.index(b"index_pos=") + 10 : data.index(b"index_pos=") + 18] = bytes(8)
    sizes = data.rindex(b"\x09\0\0\0size=") + 9
    end = sizes + 8 + int.from_bytes(data[sizes + 4 : sizes + 8], "little")
    data[sizes : sizes + 8] = bytes(8)
    (tmp_path / "a").write_bytes(data[:end])
    assert same_events(read_damaged(tmp_path / "a"), EVENTS)


def test_a_channel_that_is_declared_again_under_a_damaged_name(tmp_path, monkeypatch):
    use_small_blocks(monkeypatch, 701, 9001)
    WRITERS["mcap dvs_msgs"](path := tmp_path / "a", EVENTS)
    # Without the footer's last byte, the summary is read after the messages.
    data = path.read_bytes()[:-1]
    half = len(data) // 2
    path.write_bytes(data[:half] + data[half:].replace(b"/dvs/events", b"/dvs/evQnts"))
    assert same_events(read_damaged(path), EVENTS)


def test_a_database_with_gaps_between_its_row_numbers(tmp_path, monkeypatch):
    use_small_blocks(monkeypatch, 701, 2000)
    monkeypatch.setattr("evtrack.ingest.formats.ros.reader.MIN_PEEKED_BYTES", 0)
    WRITERS["db3 libcaer"](tmp_path / "a", EVENTS)
    with closing(sqlite3.connect(tmp_path / "a", isolation_level=None)) as database:
        database.execute("UPDATE messages SET id = id * id * 1000000000000 WHERE id > 10")
    assert same_events(read(tmp_path / "a"), EVENTS)


def test_a_killed_ros2_recorder_loses_nothing_of_its_write_ahead_log(tmp_path):
    WRITERS["db3 libcaer"](tmp_path / "a", EVENTS)
    (folder := tmp_path / "killed").mkdir()
    with closing(sqlite3.connect(tmp_path / "a", isolation_level=None)) as database:
        later = database.execute("SELECT * FROM messages WHERE id > 10").fetchall()
        database.executescript("DELETE FROM messages WHERE id > 10; PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", later)
        for suffix in ("", "-wal"):
            shutil.copy(tmp_path / f"a{suffix}", folder / f"run_0.db3{suffix}")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert same_events(read(folder), EVENTS)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    "name", ["ros1 dvs_msgs", "ros1 lz4 evt3", "mcap dvs_msgs", "mcap zstd libcaer_cmp", "db3 libcaer"]
)
@pytest.mark.parametrize("size", [300, 4096])
def test_a_zeroed_stretch_costs_only_its_messages(tmp_path, name, size):
    WRITERS[name](path := tmp_path / "a", EVENTS)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + size] = bytes(size)
    path.write_bytes(data)
    found = read_damaged(path)
    assert 4500 < len(found) < len(EVENTS) and set(found.tolist()) <= set(EVENTS.tolist())
    assert same_events(found[-1000:], EVENTS[-1000:])


@pytest.mark.parametrize("name", ["mcap loose", "ros1 mono"])
def test_a_zeroed_stretch_gives_no_events_wherever_it_begins(tmp_path, name):
    WRITERS[name](path := tmp_path / "a", events := random_events(6000, start_us=1_700_000_000 * 10**6))
    data = path.read_bytes()
    for start in range(20_000, 26_000, 100):
        path.write_bytes(data[:start] + bytes(4000) + data[start + 4000 :])
        found = read_damaged(path)
        assert len(found) > 3000 and set(found.tolist()) < set(events.tolist())
        assert same_events(found[-1000:], events[-1000:])


def test_the_parts_of_a_folder(tmp_path):
    bags.folder(folder := tmp_path / "run", EVENTS)
    (folder / "run_11.mcap").touch()
    (folder / "run_4.mcap").unlink()
    with pytest.warns(EvtrackWarning), evtrack.open(folder) as recording:
        assert same_events(read_all(recording), np.delete(EVENTS, np.array_split(range(len(EVENTS)), 11)[4]))
        assert "lacks 1" in recording.assumptions[0] and "run_11.mcap is empty" in recording.assumptions[1]
    (folder / "run_11.mcap").rename(folder / "other_0.mcap")
    with pytest.raises(RecordingError, match="several bags"):
        read(folder)
