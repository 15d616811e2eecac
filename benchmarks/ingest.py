"""Decoding against dv-processing and h5py; and memory, opening and seeking in files of 50 and 500 million events."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dv_processing as dv
import h5py
import hdf5plugin
import numpy as np
from common import best_seconds, laps, one_lap, write_laps

import evtrack
from evtrack.events import Events
from evtrack.ingest.tabular import BLOCK_ROWS

WIDTH, HEIGHT, LAP_EVENTS = 1280, 720, 10_000_000

# In a fresh process, so that imports count and the peak is this file's alone.
PROBE = """
import json, sys, time
import numpy as np
import evtrack
from evtrack.representations.window_reader import Observer
from evtrack.representations.frames import Picture
from evtrack.settings import Filters
recording = evtrack.open(sys.argv[1])
def picture(t_us):
    began_s = time.perf_counter()
    Observer(recording, Filters()).at(t_us, t_us + 20_000).draw(Picture())
    return time.perf_counter() - began_s
picture(0)
shown_s = time.time()
seek_s = max(map(picture, np.random.default_rng(0).integers(recording.t_last_us, size=20).tolist()))
events = recording.describe()["events"]
peak_kb = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([shown_s, seek_s, events, peak_kb]))
"""


def write_dsec(path: Path, lap: Events, count: int) -> Path:
    with h5py.File(path, "w") as file:
        for name, field, dtype in (("t", "t_us", "u4"), ("x", "x", "u2"), ("y", "y", "u2"), ("p", "on", "u1")):
            column = file.create_dataset(
                f"events/{name}", count * len(lap), dtype, chunks=40_000, **hdf5plugin.Blosc("zstd", 1)
            )
            for index, events in enumerate(laps(lap, count)):
                column[index * len(lap) : (index + 1) * len(lap)] = events[field].astype(dtype)
    return path


def decoding(aedat4: Path, hdf5: Path, count: int) -> None:
    def ours(path: Path) -> None:
        with evtrack.open(path) as recording:
            assert sum(map(len, recording.events())) == count

    def with_dv() -> None:
        batches = iter(dv.io.MonoCameraRecording(str(aedat4)).getNextEventBatch, None)
        assert sum(len(batch.numpy()) for batch in batches) == count

    def with_h5py() -> None:
        with h5py.File(hdf5) as file:
            columns = [file[f"events/{name}"] for name in "txyp"]
            for first in range(0, count, BLOCK_ROWS):
                for column in columns:
                    column[first : first + BLOCK_ROWS]

    seconds = best_seconds(lambda: ours(aedat4), with_dv, lambda: ours(hdf5), with_h5py, rounds=3)
    for title, (own, theirs) in zip(
        ("AEDAT4 against dv-processing", "HDF5 against h5py"), np.reshape(seconds, (2, 2)), strict=True
    ):
        print(
            f"{title}: {count / own / 1e6:.0f} against {count / theirs / 1e6:.0f} Mev/s: {theirs / own:.2f}×",
            flush=True,
        )


def probe(path: Path) -> None:
    began_s = time.time()
    shown_s, seek_s, events, peak_kb = json.loads(subprocess.check_output([sys.executable, "-P", "-c", PROBE, path]))
    print(
        f"{path.suffix}, {events:,} events: first picture {shown_s - began_s:.2f} s, slowest seek "
        f"{1000 * seek_s:.0f} ms, peak {peak_kb / 1024:.0f} MiB",
        flush=True,
    )


if __name__ == "__main__":
    one = one_lap(WIDTH, HEIGHT, LAP_EVENTS // 2)
    for lap_count in map(int, sys.argv[1:] or (5, 50)):
        with tempfile.TemporaryDirectory() as scratch:
            files = (
                write_laps(Path(scratch) / "a.aedat4", one, lap_count, WIDTH, HEIGHT),
                write_dsec(Path(scratch) / "a.h5", one, lap_count),
            )
            if lap_count <= 5:
                decoding(*files, lap_count * LAP_EVENTS)
            for file in files:
                probe(file)
