"""Mutate small valid files and read them. `python -m support.fuzzing SECONDS FOLDER [FORMAT...]` keeps what fails."""

import faulthandler
import signal
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np

import evtrack
from evtrack.events import RISING_EDGE, CameraFrame, make_triggers
from evtrack.ingest import scanned
from evtrack.ingest.formats import text
from evtrack.ingest.formats.ecf import decode_chunk
from evtrack.ingest.formats.ros import reader as ros_reader
from support.bags import Bag
from support.data import FIXTURES, random_events, write_aedat4
from support.formats import WRITERS, columns, ecf_chunk, nmnist

SEEDS = [
    "aedat2",
    "aedat3",
    "aedat4",
    "aedat4 converted",
    "evt2",
    "evt3",
    "dat",
    "event stream",
    "npy matrix",
    "npz",
    "rpg",
    "spreadsheet",
    "ecf",
    "evt2.1",
    "nmnist",
    "matlab5 td",
    "matlab5 matrix",
    "gzip",
    "zip",
    "jaer text",
    "celex",
    "ros1 dvs_msgs",
    "ros1 lz4 evt3",
    "mcap dvs_msgs",
    "mcap zstd libcaer_cmp",
    "mcap loose",
    "db3 libcaer",
    "db3 zstd messages",
    "frames ros1 libcaer_cmp",
    "frames mcap libcaer",
    "frames db3 evt3",
]
EXTREMES = [
    b"\xff\xff\xff\x7f",
    b"\xff" * 8,
    b"\0\0\0\x80",
    bytes(200),
    b"99999999999999999999",
    b"1e999",
    b"nan",
    b"-",
    b'"',
    b"\n",
]


def seed_file(name, folder):
    path, events = folder / "seed", random_events(1200)
    if name == "aedat4":
        frames = [CameraFrame(5000, np.zeros((260, 346), np.uint8))]
        write_aedat4(path, events, frames=frames, triggers=make_triggers([7000], RISING_EDGE), packet_events=300)
    elif name == "aedat4 converted":
        return (FIXTURES / "converted.aedat4").read_bytes()
    elif name == "ecf":
        return ecf_chunk(*columns(events[:600]), mode=0)
    elif name.startswith("frames "):
        _, container, encoding = name.split()
        bag, events = Bag(container), random_events(1200, 34, 26)
        bag.add_events("/dvs/events", events, encoding, size=(34, 26))
        bag.add_events("/dvs/trigger", events[::100], "trigger")
        for t_us in events["t_us"][::400].tolist():
            bag.add_image("/dvs/image_raw", t_us, np.full((26, 34), 9, np.uint8), "mono8")
        bag.write(path)
    elif name == "celex":
        t_us, x, y, p = columns(events)
        np.savetxt(path, np.stack([y, x, 7 * x, (2 * p - 1) * (y % 5 > 0), t_us], axis=1), "%d", ",")
    elif name == "nmnist":
        nmnist(path, random_events(1200, 34, 34))
    else:
        WRITERS[name](path, events)
    return path.read_bytes()


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        # Headers and indexes lie at the ends.
        place = int(len(data) * rng.choice([rng.random() ** 4, rng.random(), 1 - rng.random() ** 6])) % max(
            1, len(data)
        )
        patch = [rng.bytes(1), rng.bytes(int(rng.integers(2, 64))), EXTREMES[rng.integers(len(EXTREMES))], b""][
            rng.integers(4)
        ]
        replaced = rng.choice([len(patch), 0, rng.integers(16), len(data)], p=[0.7, 0.1, 0.15, 0.05])
        data[place : place + replaced] = patch
    return bytes(data)


def exercise(path):
    """Whatever is read must keep the contract; anything else must be one of our own errors.

    ECF is tried as a bare chunk, because the HDF5 round it is not our parser.
    """
    if "ecf" in path.name:
        try:
            return "read" if len({len(column) for column in decode_chunk(path.read_bytes())}) == 1 else "ragged"
        except (IndexError, ValueError):
            return "refused"
    try:
        with warnings.catch_warnings(action="ignore"), evtrack.open(path) as recording:
            latest_us = recording.t_first_us
            for chunk in recording.events():
                assert latest_us <= chunk["t_us"][0] and (np.diff(chunk["t_us"]) >= 0).all()
                assert chunk["x"].view("u2").max() < recording.width and chunk["y"].view("u2").max() < recording.height
                assert chunk["on"].view("u1").max() <= 1
                latest_us = chunk["t_us"][-1]
            assert latest_us is None or latest_us <= recording.t_last_us
            assert all(frame.pixels.shape[:2] == (recording.height, recording.width) for frame in recording.frames())
            recording.triggers()
            recording.unread_parts()
    except evtrack.EvtrackError:
        return "refused"
    return "read"


def main(seconds, failures, *names):
    Path(failures).mkdir(exist_ok=True)
    # A hang is counted in processor time, so that a busy machine does not pass for one.
    faulthandler.register(signal.SIGPROF, chain=True)
    for name in names or SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            data, rng, runs, seen = seed_file(name, Path(folder)), np.random.default_rng(), 0, set()
            # Written before it is read, so that a hang or a hard crash leaves its file behind.
            path, deadline = Path(failures) / f"current-{name}", time.process_time() + float(seconds)
            while time.process_time() < deadline:
                path.write_bytes(mutated(rng, data))
                # Every other file is indexed as a large one is, and half of those in several blocks.
                scanned.MAX_KEPT_FILE_BYTES = ros_reader.MIN_PEEKED_BYTES = runs % 2 * 2**24
                ros_reader.BLOCK_BYTES = text.BLOCK_BYTES = 2**19 if runs % 4 else 2**13
                signal.setitimer(signal.ITIMER_PROF, 60)
                try:
                    exercise(path)
                except Exception as error:
                    if (place := traceback.extract_tb(error.__traceback__)[-1][:2]) not in seen:
                        seen.add(place)
                        print(path.rename(path.with_name(f"{name}-{runs}")), repr(error)[:200], place, flush=True)
                runs += 1
                if runs % 500 == 0:
                    print(f"{name}: {runs:,} files in {time.process_time():.0f} s", flush=True)
            path.unlink(missing_ok=True)
            print(f"{name}: {runs:,} files, {len(seen)} faults", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
