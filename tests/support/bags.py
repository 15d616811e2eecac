"""ROS bags, serialised and written by the rosbags library."""

import struct
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

SIZE = 346, 260
HEAD = "std_msgs/Header header\nuint32 height\nuint32 width\n"
PACKET = HEAD + "uint64 seq\nuint64 time_base\nstring encoding\nbool is_bigendian\nuint8[] events"
EVENT = "uint16 x\nuint16 y\nbuiltin_interfaces/Time ts\nbool polarity"
LISTS = ("dvs_msgs", "prophesee_event_msgs")
ROS1_EVENT = np.dtype([("x", "<u2"), ("y", "<u2"), ("s", "<u4"), ("ns", "<u4"), ("on", "u1")])


@cache
def typestore(is_ros1, definitions=()):
    """`definitions` are further pairs of a name and a text."""
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    usual = {"event_camera_msgs/msg/EventPacket": PACKET, "event_array_msgs/msg/EventArray": PACKET}
    for package in LISTS:
        usual[f"{package}/msg/Event"] = EVENT
        usual[f"{package}/msg/EventArray"] = HEAD + f"{package}/Event[] events"
    for name, text in (usual | dict(definitions)).items():
        store.register(get_types_from_msg(text, name))
    return store


def evt3_words(events):
    return [
        word
        for t, x, y, on in events.tolist()
        for word in (0x8000 | t >> 12 & 0xFFF, 0x6000 | t & 0xFFF, y, 0x2000 | on << 11 | x)
    ]


def libcaer_cmp_words(events, base_us):
    """Every other event is sent as a vector."""
    words = []
    for index, (t, x, y, on) in enumerate(events.tolist()):
        words += [t - base_us >> 12, 0x1000 | t - base_us & 0xFFF, 0x2000 | x]
        words += [0x4000 | on << 11 | y // 8 * 8, 0x5000 | 1 << y % 8] if index % 2 else [0x3000 | on << 11 | y]
    return words


def encode(events, encoding):
    """The bytes, and the time base in microseconds."""
    t, x, y, on = (events[name].astype(np.uint64) for name in ("t_us", "x", "y", "on"))
    base_us = int(t[0]) if len(t) else 0
    if encoding == "evt3":
        return np.array(evt3_words(events), "<u2"), 12345
    if encoding == "libcaer_cmp":
        return np.array(libcaer_cmp_words(events, base_us), "<u2"), base_us
    if encoding == "libcaer":
        return t % 2**31 << 32 | x << 17 | y << 2 | on << 1 | 1, base_us >> 31 << 31
    return on << 63 | y << 48 | x << 32 | (t - base_us) * 1000, base_us


class Bag:
    """Collects messages. The container is `ros1`, `mcap` or `db3`."""

    def __init__(self, container, frame_id="dvs", definitions=(), is_little_endian=True):
        self.container, self.frame_id, self.is_ros1, self.messages = container, frame_id, container == "ros1", []
        self.store = typestore(self.is_ros1, definitions)
        cdr = partial(self.store.serialize_cdr, little_endian=is_little_endian)
        self.serialise = self.store.serialize_ros1 if self.is_ros1 else cdr

    def time(self, t_us):
        return self.store.types["builtin_interfaces/msg/Time"](t_us // 10**6, t_us % 10**6 * 1000)

    def header(self, t_us):
        return self.store.types["std_msgs/msg/Header"](*[0] * self.is_ros1, self.time(t_us), self.frame_id)

    def add(self, topic, kind, t_us, *fields, tail=b""):
        data = bytes(self.serialise(self.store.types[kind](self.header(t_us), *fields), kind))
        self.messages.append((t_us, topic, kind, data[:-4] + tail if tail else data))

    def add_events(self, topic, events, encoding, message_events=150, size=SIZE):
        """`encoding` may also be the package of a list. The first message is empty."""
        for part in np.split(events, range(0, len(events), message_events)):
            t_us, kind = int((part if len(part) else events[:1])["t_us"][-1]), f"{encoding}/msg/EventArray"
            if encoding not in LISTS:
                words, base_us = encode(part, encoding)
                kind = "event_array_msgs/msg/EventArray" if self.is_ros1 else "event_camera_msgs/msg/EventPacket"
                self.add(topic, kind, t_us, *size[::-1], 0, 1000 * base_us, encoding, False, words.view("u1"))
            elif self.is_ros1 and len(part) > 1000:
                # The library takes seconds for a million events.
                fields = part["x"], part["y"], part["t_us"] // 10**6, part["t_us"] % 10**6 * 1000, part["on"]
                tail = len(part).to_bytes(4, "little") + np.rec.fromarrays(fields, ROS1_EVENT).tobytes()
                self.add(topic, kind, t_us, *size[::-1], [], tail=tail)
            else:
                event = self.store.types[f"{encoding}/msg/Event"]
                self.add(
                    topic, kind, t_us, *size[::-1], [event(x, y, self.time(t), on) for t, x, y, on in part.tolist()]
                )

    def add_image(self, topic, t_us, pixels, encoding, padding=0):
        rows = np.pad(pixels.reshape(len(pixels), -1).view("u1"), ((0, 0), (0, padding)))
        is_big_endian = pixels.dtype.byteorder == ">"
        self.add(
            topic,
            "sensor_msgs/msg/Image",
            t_us,
            *pixels.shape[:2],
            encoding,
            is_big_endian,
            rows.shape[1],
            rows.ravel(),
        )

    def write(self, path, compression=None, chunk_bytes=4000, is_sorted=True, keeps_folder=False):
        """`compression` is a format for ROS 1, and a mode for ROS 2. Usually only the storage file is kept."""
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            made = Path(folder) / "bag"
            if self.is_ros1:
                writer = rosbag1.Writer(made)
                writer.chunk_threshold = chunk_bytes
                if compression:
                    writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
            else:
                plugin = rosbag2.StoragePlugin.MCAP if self.container == "mcap" else rosbag2.StoragePlugin.SQLITE3
                writer = rosbag2.Writer(made, version=9, storage_plugin=plugin)
                if compression:
                    writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
            with writer:
                connections, unchunked_bytes = {}, 0
                for t_us, topic, kind, data in sorted(self.messages, key=lambda message: message[0] * is_sorted):
                    if topic not in connections:
                        connections[topic] = writer.add_connection(topic, kind, typestore=self.store)
                    if self.container == "mcap" and unchunked_bytes > chunk_bytes:
                        writer.storage.close_chunk()
                        unchunked_bytes = 0
                    writer.write(connections[topic], 1000 * t_us, data)
                    unchunked_bytes += len(data)
            (made if self.is_ros1 or keeps_folder else next(made.glob("bag*"))).replace(path)
        return path


def writer(container, encoding, compression=None, **options):
    def write(path, events):
        bag = Bag(container)
        bag.add_events("/dvs/events", events, encoding, **options)
        bag.write(path, compression)

    return write


def loose_mcap(path, events):
    """Without chunks or a summary, as the recorder's preset `fastwrite` may leave it."""
    bag = Bag("mcap")
    bag.add_events("/dvs/events", events, "mono")
    data, records, start = bag.write(path).read_bytes(), [], 8
    while data[start] != 0x0F:
        stop = start + 9 + int.from_bytes(data[start + 1 : start + 9], "little")
        records.append({0x01: data[start:stop], 0x06: data[start + 49 : stop]}.get(data[start], b""))
        start = stop
    path.write_bytes(data[:8] + b"".join(records) + data[start : start + 13] + struct.pack("<BQ20x", 2, 20) + data[:8])


def folder(path, events):
    """Eleven parts and no metadata.yaml, so that the order of their names is not that of their numbers."""
    path.mkdir()
    for number, part in enumerate(np.array_split(events, 11)):
        writer("mcap", "evt3")(path / f"run_{number}.mcap", part)


WRITERS = {
    "ros1 dvs_msgs": writer("ros1", "dvs_msgs"),
    "ros1 bz2 prophesee_event_msgs": writer("ros1", "prophesee_event_msgs", "BZ2"),
    "ros1 lz4 evt3": writer("ros1", "evt3", "LZ4"),
    "ros1 mono": writer("ros1", "mono"),
    "mcap dvs_msgs": writer("mcap", "dvs_msgs"),
    "mcap zstd libcaer_cmp": writer("mcap", "libcaer_cmp", "STORAGE"),
    "mcap loose": loose_mcap,
    "mcap zstd file": writer("mcap", "mono", "FILE"),
    "db3 libcaer": writer("db3", "libcaer"),
    "db3 zstd messages": writer("db3", "prophesee_event_msgs", "MESSAGE"),
    "db3 zstd file": writer("db3", "evt3", "FILE"),
    "ros2 folder": folder,
}
