"""Reading text, EVT 3.0 and a ROS bag, against numpy.loadtxt, the evt3 package and rosbags' bare iteration."""

import os
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path

import evt3
import numpy as np
from common import best_seconds, one_lap
from rosbags import rosbag1

import evtrack
from evtrack.events import Events

WIDTH, HEIGHT, EVENTS_PER_S, MESSAGE_EVENTS = 1280, 720, 2_000_000, 10_000


def write_evt3(path: Path, events: Events) -> Path:
    t_us, x, y, on = (events[name].astype(np.int64) for name in ("t_us", "x", "y", "on"))
    words = np.stack([0x8000 | t_us >> 12, 0x6000 | t_us & 0xFFF, y, 0x2000 | on << 11 | x], axis=1)
    is_sent = np.diff(words, axis=0, prepend=-1) != 0
    is_sent[:, 3] = True
    path.write_bytes(
        f"% evt 3.0\n% geometry {WIDTH}x{HEIGHT}\n% end\n".encode() + words[is_sent].astype("<u2").tobytes()
    )
    return path


def write_bag(path: Path, events: Events, is_compressed: bool) -> Path:
    writer = rosbag1.Writer(path)
    if is_compressed:
        writer.set_compression(writer.CompressionFormat.LZ4)
    with writer:
        topic = writer.add_connection("/dvs/events", "dvs_msgs/msg/EventArray", msgdef="-", md5sum="*")
        for number, part in enumerate(np.split(events, len(events) // MESSAGE_EVENTS)):
            fields = part["x"], part["y"], part["t_us"] // 10**6, part["t_us"] % 10**6 * 1000, part["on"]
            records = np.rec.fromarrays(list(fields), np.dtype("<u2,<u2,<u4,<u4,u1"))
            writer.write(topic, number, struct.pack("<16x3I", HEIGHT, WIDTH, len(part)) + records.tobytes())
    return path


def iterate_bag(path: Path) -> None:
    with rosbag1.Reader(path) as reader:
        for _ in reader.messages():
            pass


def compare(title: str, path: Path, count: int, theirs: Callable[[Path], object]) -> None:
    def ours() -> None:
        with evtrack.open(path) as recording:
            assert sum(map(len, recording.events())) == count

    def first_time() -> None:
        # A file that has changed gets a new index.
        path.touch()
        ours()

    first_s, again_s, their_s = best_seconds(first_time, ours, lambda: theirs(path))
    print(
        f"{title}: {their_s / first_s:.2f}× as fast on first opening, {their_s / again_s:.2f}× later "
        f"({count / again_s / 1e6:.0f} Mev/s)",
        flush=True,
    )


if __name__ == "__main__":
    lap = one_lap(WIDTH, HEIGHT, EVENTS_PER_S)
    with tempfile.TemporaryDirectory() as scratch:
        folder, os.environ["XDG_CACHE_HOME"] = Path(scratch), scratch
        np.savetxt(folder / "a.csv", np.stack([lap[name] for name in ("x", "y", "on", "t_us")], axis=1), "%d", ",")
        compare("CSV against numpy.loadtxt", folder / "a.csv", len(lap), lambda path: np.loadtxt(path, delimiter=","))
        raw = write_evt3(folder / "a.raw", lap)
        compare("EVT 3.0 against evt3", raw, len(lap), lambda path: evt3.decode_file(str(path)))
        for name, is_compressed in (("dvs_msgs", False), ("dvs_msgs in LZ4", True)):
            compare(f"{name} against rosbags", write_bag(folder / name, lap, is_compressed), len(lap), iterate_bag)
