"""Whatever the rosbags library writes, we read as it does."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from rosbags import rosbag2
from rosbags.highlevel import AnyReader

import evtrack
from evtrack.errors import RecordingError
from evtrack.events import make_events
from evtrack.ingest.formats.ros import event_lists
from evtrack.ingest.formats.ros.definitions import RULE, layout_of
from evtrack.ingest.formats.ros.storage import Topic
from support.bags import EVENT, HEAD, Bag
from support.data import random_events, read_all, same_events
from support.formats import use_small_blocks

EVENTS = random_events(600, start_us=1_700_000_000_999_000)
STORAGES = [
    *[("ros1", compression) for compression in (None, "LZ4", "BZ2")],
    *[("mcap", mode) for mode in (None, "FILE", "MESSAGE", "STORAGE")],
    *[("db3", mode) for mode in (None, "FILE", "MESSAGE")],
]
# The names of a list and of its event, and their definitions.
LAYOUTS = {
    "a port to ROS 2": (
        "prophesee_event_msgs/msg/EventArray",
        "prophesee_event_msgs/msg/Event",
        "std_msgs/Header header\nint32 width\nint32 height\nEvent[] events",
        "int32 x\nint32 y\nbool polarity\nbuiltin_interfaces/Time ts",
    ),
    "Prophesee's first": (
        "prophesee_event_msgs/msg/PropheseeEventBuffer",
        "prophesee_event_msgs/msg/PropheseeEvent",
        "PropheseeEvent[] events",
        "uint16 x\nuint16 y\nbool p\nint64 t",
    ),
    "iniVation's": ("dv_ros2_msgs/msg/EventArray", "dv_ros2_msgs/msg/Event", f"{HEAD}Event[] events", EVENT),
    "with further fields": (
        "lab/msg/Events",
        "lab/msg/Event",
        f"{HEAD}string note\nfloat64 gain\nuint8 mode\nEvent[] events",
        f"float64 weight\n{EVENT}\nuint8 label",
    ),
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    use_small_blocks(monkeypatch, 701, 1001)


def read(path):
    with evtrack.open(path) as recording:
        return read_all(recording)


def read_with_rosbags(path):
    with AnyReader([path]) as reader:
        lists = [reader.deserialize(data, topic.msgtype).events for topic, _, data in reader.messages()]
    rows = [(e.ts.sec * 10**6 + e.ts.nanosec // 1000, e.x, e.y, e.polarity) for events in lists for e in events]
    return make_events(*zip(*rows, strict=True))


def bag_of(container, array, event, *definitions, **options):
    """Messages of 0 to 33 events, each with the fields that its definition names."""
    bag = Bag(container, definitions=tuple(zip((array, event), definitions, strict=True)), **options)

    def build(kind, **values):
        return bag.store.types[kind](*(values.get(name, 7) for name, _ in bag.store.fielddefs[kind][1]))

    for part in np.split(EVENTS, np.cumsum(range(34))):
        events = [build(event, x=x, y=y, polarity=on, p=on, t=t, ts=bag.time(t)) for t, x, y, on in part.tolist()]
        t_us = int(part["t_us"].max(initial=0))
        message = build(array, header=bag.header(t_us), width=346, height=260, note="a" * len(part), events=events)
        bag.messages.append((t_us, "/events", array, bytes(bag.serialise(message, array))))
    return bag


@pytest.mark.parametrize("is_sorted", [True, False], ids=["in order", "shuffled"])
@pytest.mark.parametrize(("container", "compression"), STORAGES)
def test_every_storage_in_any_order(tmp_path, container, compression, is_sorted):
    bag = Bag(container)
    bag.add_events("/dvs/events", EVENTS, "dvs_msgs", message_events=25)
    np.random.default_rng(0).shuffle(bag.messages)
    name = "a.bag" if bag.is_ros1 else "a"
    path = bag.write(tmp_path / name, compression, chunk_bytes=1000, is_sorted=is_sorted, keeps_folder=True)
    assert same_events(read(path), EVENTS) and same_events(read_with_rosbags(path), EVENTS)


@pytest.mark.parametrize("plugin", rosbag2.StoragePlugin)
def test_ros1_messages_that_are_packed_in_a_ros2_bag_of_version_8(tmp_path, plugin):
    bag, writer = Bag("ros1"), rosbag2.Writer(tmp_path / "run.1_2", version=8, storage_plugin=plugin)
    bag.add_events("/dvs/events", EVENTS, "dvs_msgs")
    writer.set_compression(rosbag2.CompressionMode.MESSAGE, rosbag2.CompressionFormat.ZSTD)
    with writer:
        topic = writer.add_connection(*bag.messages[0][1:3], typestore=bag.store, serialization_format="ros1")
        for t_us, _, _, data in bag.messages:
            writer.write(topic, 1000 * t_us, data)
    assert same_events(read(writer.path), EVENTS)


def test_frames_and_triggers_are_kept_when_a_bag_is_sorted(tmp_path):
    bag, start_us = Bag("mcap"), int(EVENTS["t_us"][0])
    bag.add_events("/dvs/events", EVENTS, "libcaer_cmp", message_events=25)
    bag.add_events("/dvs/trigger", EVENTS[:3], "trigger")
    for level in (1, 2):
        bag.add_image("/dvs/image_raw", start_us + level, np.full((260, 346, 3), level, "<u2"), "rgb16")
    bag.messages.reverse()
    with evtrack.open(bag.write(tmp_path / "a", is_sorted=False)) as recording:
        assert same_events(read_all(recording), EVENTS) and "were sorted" in recording.assumptions[0]
        assert [(f.t_us - start_us, f.pixels[9, 9].tolist()) for f in recording.frames()] == [
            (1, [1] * 3),
            (2, [2] * 3),
        ]
        assert np.array_equal(recording.triggers()["t_us"], EVENTS["t_us"][:3])


def test_a_recorder_whose_clock_was_set_back_does_not_shuffle_the_events(tmp_path):
    bag = Bag("ros1")
    bag.add_events("/dvs/events", EVENTS, "dvs_msgs", message_events=25)
    bag.messages[12:] = [(t_us - 60_000, *rest) for t_us, *rest in bag.messages[12:]]
    assert same_events(read(bag.write(tmp_path / "a", is_sorted=False)), EVENTS)


@pytest.mark.parametrize(("container", "is_little_endian"), [("ros1", True), ("mcap", True), ("db3", False)])
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_list_is_read_by_its_definition(tmp_path, name, container, is_little_endian):
    bag = bag_of(container, *LAYOUTS[name], is_little_endian=is_little_endian)
    with evtrack.open(bag.write(tmp_path / "a")) as recording:
        assert same_events(read_all(recording), EVENTS) and (recording.width, recording.height) == (346, 260)


def test_a_time_in_no_known_unit_is_refused_although_its_size_is_the_usual(tmp_path):
    event = "uint16 x\nuint16 y\nint64 t\nbool polarity"
    bag = bag_of("ros1", "dvs_msgs/msg/EventArray", "dvs_msgs/msg/Event", f"{HEAD}Event[] events", event)
    with pytest.raises(RecordingError, match=r"without events .*/events \(dvs_msgs/EventArray\)"):
        read(bag.write(tmp_path / "a"))


def test_without_definitions_only_the_usual_layout_is_read(tmp_path):
    for name in ("iniVation's", "a port to ROS 2"):
        with closing(sqlite3.connect(bag_of("db3", *LAYOUTS[name]).write(tmp_path / name))) as database:
            database.execute("DROP TABLE message_definitions")
    assert same_events(read(tmp_path / "iniVation's"), EVENTS)
    with pytest.raises(RecordingError, match="without events"):
        read(tmp_path / "a port to ROS 2")


def test_a_definition_in_idl():
    files = {
        "Events": ('#include "lab/msg/Event.idl"', "uint32 width; sequence<lab::msg::Event> events;"),
        "Event": ("", "uint16 x; uint16 y; builtin_interfaces::msg::Time ts; boolean polarity;"),
    }
    definition = "".join(
        f"{RULE}IDL: lab/msg/{name}\n{head}\nmodule lab {{ module msg {{ struct {name} {{ {fields} }}; }}; }};\n"
        for name, (head, fields) in files.items()
    )
    layout = layout_of(Topic("/events", "lab/Events", True), definition)
    assert (layout.head, layout.element) == ((("width", "uint32"),), event_lists.USUAL_EVENT)


def test_packets_in_big_endian_cdr(tmp_path):
    bag = Bag("mcap", is_little_endian=False)
    bag.add_events("/events", EVENTS, "mono")
    assert same_events(read(bag.write(tmp_path / "a")), EVENTS)


@pytest.mark.parametrize("container", ["ros1", "mcap"])
def test_the_kernel_for_lists_equals_its_twin(tmp_path, monkeypatch, container):
    def both(batch, layout):
        fast = event_lists.decode_lists(batch, layout)
        assert same_events(fast, event_lists.decode_any_layout(batch, layout))
        counts.append(len(fast))
        return fast[:0]

    bag, rng, counts = Bag(container), np.random.default_rng(0), []
    time, event = (bag.store.types[name] for name in ("builtin_interfaces/msg/Time", "dvs_msgs/msg/Event"))
    for count in range(30):
        rows = rng.integers([8192, 8192, 2**31, 2**32, 2], size=(count, 5)).tolist()
        events = [event(x, y, time(s, ns), on) for x, y, s, ns, on in rows]
        bag.add("/events", "dvs_msgs/msg/EventArray", count, 260, 346, events)
    monkeypatch.setattr("evtrack.ingest.formats.ros.reader.decode_lists", both)
    monkeypatch.setattr("evtrack.ingest.scanned.MAX_KEPT_BYTES", 1)
    read(bag.write(tmp_path / "a"))
    assert sum(counts) == sum(range(30))


def test_zeros_amid_what_cannot_be_compressed_are_no_damage(tmp_path):
    bag, noise = Bag("ros1"), np.random.default_rng(0).integers(256, size=(1, 300_000), dtype="u1")
    noise[0, 150_000:150_260] = 0
    bag.add_events("/dvs/events", EVENTS, "dvs_msgs")
    bag.add_image("/camera/image_raw", int(EVENTS["t_us"][300]), noise, "mono8")
    assert bytes(256) in bag.write(tmp_path / "a", "LZ4", chunk_bytes=2**20).read_bytes()
    assert same_events(read(tmp_path / "a"), EVENTS)
