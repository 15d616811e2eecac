"""Reading text, EVT 3.0 and ROS bags, against numpy.loadtxt, the evt3 package and rosbags' bare iteration.

The arguments are words that choose among the simulated cases, or the paths of recordings to time instead.
"""

import os
import shutil
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import evt3
import numpy as np
from common import best_seconds, one_lap
from rosbags import rosbag1, rosbag2

import evtrack
from evtrack.evaluation.rings import LAP_US
from evtrack.events import Events

WIDTH, HEIGHT = 1280, 720
LISTS, PACKETS = "dvs_msgs/msg/EventArray", "event_camera_msgs/msg/EventPacket"


def evt3_words(events: Events) -> bytes:
    t_us, x, y, on = (events[name].astype(np.int64) for name in ("t_us", "x", "y", "on"))
    words = np.stack([0x8000 | t_us >> 12, 0x6000 | t_us & 0xFFF, y, 0x2000 | on << 11 | x], axis=1)
    is_sent = np.diff(words, axis=0, prepend=-1) != 0
    is_sent[:, 3] = True
    return words[is_sent].astype("<u2").tobytes()


def write_evt3(path: Path, events: Events) -> None:
    path.write_bytes(f"% evt 3.0\n% geometry {WIDTH}x{HEIGHT}\n% end\n".encode() + evt3_words(events))


def write_csv(path: Path, events: Events) -> None:
    path.write_text("".join(f"{x},{y},{on:d},{t_us}\n" for t_us, x, y, on in events.tolist()))


def write_rpg(path: Path, events: Events) -> None:
    path.write_text("".join(f"{t_us / 1e6:.9f} {x} {y} {on:d}\n" for t_us, x, y, on in events.tolist()))


def serialise(events: Events, kind: str, is_cdr: bool) -> bytes:
    head = struct.pack("<2B10xI4x2I", 0, 1, 1, HEIGHT, WIDTH) if is_cdr else struct.pack("<16x2I", HEIGHT, WIDTH)
    if kind == PACKETS:
        return head + struct.pack("<16xI8sI", 5, b"evt3", len(words := evt3_words(events))) + words
    fields = events["x"], events["y"], events["t_us"] // 10**6, events["t_us"] % 10**6 * 1000, events["on"]
    offsets, size = ([0, 2, 6, 10, 14], 16) if is_cdr else ([0, 2, 4, 8, 12], 13)
    dtype = {
        "names": list("xysnp"),
        "formats": ["<u2", "<u2", "<u4", "<u4", "u1"],
        "offsets": offsets,
        "itemsize": size,
    }
    records = np.rec.fromarrays(list(fields), np.dtype(dtype)).tobytes()  # type: ignore[call-overload]
    # CDR's first event is not padded.
    return head + struct.pack("<I", len(events)) + (records[:4] + records[6:-1] if is_cdr else records)


def write_bag(path: Path, events: Events, storage: str, message_events: int, kind: str = LISTS) -> None:
    """`storage` is ROS 1's `bag`, `lz4` or `bz2`, or ROS 2's `mcap`, `zstd` or `db3`."""
    writer: rosbag1.Writer | rosbag2.Writer
    if is_cdr := storage in ("mcap", "zstd", "db3"):
        plugin = rosbag2.StoragePlugin["SQLITE3" if storage == "db3" else "MCAP"]
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        if storage == "zstd":
            writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
    else:
        writer = rosbag1.Writer(path)
        if storage != "bag":
            writer.set_compression(writer.CompressionFormat[storage.upper()])
    with writer:
        digest = {"rihs01" if is_cdr else "md5sum": "*"}
        topic = writer.add_connection("/dvs/events", kind, msgdef="-", **digest)  # type: ignore[arg-type]
        for number, part in enumerate(np.split(events, len(events) // message_events)):
            writer.write(topic, number, serialise(part, kind, is_cdr))


def iterate_bag(path: Path) -> None:
    with (rosbag2.Reader if path.is_dir() or path.suffix in (".db3", ".mcap") else rosbag1.Reader)(path) as reader:
        for _ in reader.messages():
            pass


PEERS: dict[str, Callable[[Path], object]] = {
    ".csv": partial(np.loadtxt, delimiter=","),
    ".txt": np.loadtxt,
    ".raw": lambda path: evt3.decode_file(str(path)),
    **dict.fromkeys((".bag", ".db3", ".mcap"), iterate_bag),
}


def cases() -> Iterator[tuple[str, int, Callable[[Path, Events], None], Callable[[Path], object]]]:
    """Each one's title, count of events, writer, and the other reader."""
    for count in (100_000, 400_000, 2_000_000):
        yield "CSV against numpy.loadtxt", count, write_csv, PEERS[".csv"]
        yield "RPG text against numpy.loadtxt", count, write_rpg, np.loadtxt
    for count in (200_000, 4_000_000):
        yield "EVT 3.0 against evt3", count, write_evt3, PEERS[".raw"]
    for kind, storages in ((LISTS, ("bag", "lz4", "bz2", "mcap", "zstd", "db3")), (PACKETS, ("mcap",))):
        for storage in storages:
            for size in (200, 10_000):
                write = partial(write_bag, storage=storage, message_events=size, kind=kind)
                title = f"{kind.partition('/')[0]} of {size:,} events in {storage} against rosbags"
                yield title, 4_000_000, write, iterate_bag


def compare(title: str, path: Path, count: int, theirs: Callable[[Path], object]) -> None:
    files = list(path.iterdir()) if path.is_dir() else [path]

    def ours() -> None:
        with evtrack.open(path) as recording:
            assert sum(map(len, recording.events())) == count

    def touch() -> None:
        # A file that has changed gets a new index.
        for file in files:
            file.touch()

    _, first_s, again_s, their_s = best_seconds(touch, ours, ours, lambda: theirs(path))
    print(
        f"{title}, {sum(file.stat().st_size for file in files) / 1e6:.2g} MB: {first_s / their_s:.2f}× the time on "
        f"first opening, {again_s / their_s:.2f}× later ({count / again_s / 1e6:.0f} Mev/s)",
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        for source in filter(Path.is_file, map(Path, sys.argv[1:])):
            with evtrack.open(path := Path(shutil.copy(source, cache))) as recording:
                compare(path.name, path, sum(map(len, recording.events())), PEERS[path.suffix])
        for title, count, write, theirs in cases():
            if all(word in title for word in sys.argv[1:]):
                with tempfile.TemporaryDirectory() as scratch:
                    write(path := Path(scratch) / "events", one_lap(WIDTH, HEIGHT, count * 1_000_000 // LAP_US))
                    compare(title, path, count, theirs)
