"""A recording in someone else's program: closed, cut, threaded, forked, pickled, and beside their own h5py."""

import errno
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack

import h5py
import numpy as np
import pytest

import evtrack
from evtrack.errors import RecordingError
from support.checkpoints import save_pictures
from support.data import random_events, read_all, same_events
from support.formats import WRITERS, use_small_blocks

EVENTS = random_events(6000)
FILES = [
    "aedat2",
    "aedat3",
    "aedat4",
    "evt2",
    "evt3",
    "dat",
    "event stream",
    "dsec",
    "prophesee ecf",
    "npy matrix",
    "rpg",
    "matlab5 matrix",
    "ros1 dvs_msgs",
    "mcap zstd libcaer_cmp",
    "db3 libcaer",
]
FORMATS = [*FILES, "npz", "ev-imo2", "npz folder", "matlab73 td", "gzip", "ros2 folder", "images"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    use_small_blocks(monkeypatch, 701, 9001)


def written(folder, name):
    if name == "images":
        pictures = np.full((5, 20, 30, 3), 255, np.uint8)
        pictures[:, 3, 4:9] = 220, 30, 30
        save_pictures(folder / name, pictures)
    else:
        WRITERS[name](folder / name, EVENTS)
    return folder / name


@pytest.mark.parametrize("name", FORMATS)
def test_a_closed_recording_raises(tmp_path, name):
    with evtrack.open(written(tmp_path, name)) as recording:
        begun, not_begun = recording.events(), recording.events()
        next(begun)
        recording.latest_frame(0)
        assumptions = recording.assumptions
    recording.close()
    assert (recording.closed, recording.assumptions) == (True, assumptions)
    reads = [recording.events, recording.frames, recording.triggers, recording.describe, begun.__next__]
    for read in [*reads, not_begun.__next__, lambda: recording.latest_frame(0), lambda: pickle.dumps(recording)]:
        with pytest.raises(RecordingError, match="has been closed"):
            read()


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_while_open_raises(tmp_path, name):
    WRITERS[name](path := tmp_path / "a", random_events(12_000))
    with evtrack.open(path) as recording:
        os.truncate(path, path.stat().st_size // 3)
        with pytest.raises(RecordingError, match="cut short while it was open"):
            read_all(recording)


@pytest.mark.parametrize("name", FORMATS)
def test_threads_may_read_side_by_side_after_a_change_of_folder(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with evtrack.open(written(tmp_path, name).name) as recording, ThreadPoolExecutor(3) as pool:
        wanted = read_all(recording)
        monkeypatch.chdir(tmp_path.parent)
        assert all(same_events(found, wanted) for found in pool.map(read_all, [recording] * 12))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")
@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize("name", FORMATS)
def test_forked_workers_read_everything_while_the_parent_reads_too(tmp_path, name):
    def read_often():
        assert all(same_events(read_all(recording), wanted) for _ in range(8))

    def read_until_stopped():
        while not stop.is_set():
            assert same_events(read_all(recording), wanted)

    stop = threading.Event()
    with evtrack.open(written(tmp_path, name)) as recording, ThreadPoolExecutor(1) as pool:
        wanted = read_all(recording)
        parent = pool.submit(read_until_stopped)
        workers = [multiprocessing.get_context("fork").Process(target=read_often) for _ in range(3)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(60)
            worker.kill()
        stop.set()
        parent.result()
    assert [worker.exitcode for worker in workers] == [0, 0, 0]


def test_spawned_workers_take_a_recording_with_its_options(tmp_path):
    with ExitStack() as stack, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for name in FORMATS:
            recording = stack.enter_context(evtrack.open(written(tmp_path, name), invert_polarity=True))
            assert pool.submit(type(recording).describe, recording).result() == recording.describe()


def test_none_leaves_an_end_of_the_span_open(tmp_path):
    with evtrack.open(written(tmp_path, "aedat4")) as recording:
        assert same_events(read_all(recording, None, 50_000), EVENTS[EVENTS["t_us"] < 50_000])
        assert same_events(read_all(recording, 50_000, None), EVENTS[EVENTS["t_us"] >= 50_000])


@pytest.mark.parametrize("options", [{}, {"mode": "r+"}, {"locking": False}, {"locking": True}, {"swmr": True}])
def test_an_hdf5_file_that_the_caller_has_open(tmp_path, options):
    with h5py.File(path := written(tmp_path, "dsec"), **options) as theirs:
        with evtrack.open(path) as recording:
            assert same_events(read_all(recording), EVENTS)
        assert np.array_equal(theirs["events/x"][:], EVENTS["x"])


def test_the_caller_may_open_an_hdf5_file_after_us(tmp_path):
    with evtrack.open(path := written(tmp_path, "dsec")) as recording:
        with h5py.File(path) as theirs:
            assert len(theirs["events/x"]) == len(EVENTS)
        assert same_events(read_all(recording), EVENTS)


def test_an_hdf5_file_that_another_process_has_locked(tmp_path):
    holder = "import h5py, sys; file = h5py.File(sys.argv[1], 'r+'); print(flush=True); sys.stdin.read()"
    path, pipes = written(tmp_path, "dsec"), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", holder, path], **pipes) as other:
        other.stdout.readline()
        with evtrack.open(path) as recording:
            assert same_events(read_all(recording), EVENTS)


@pytest.mark.parametrize("fault", ["no folder", "full", "damaged"])
def test_the_index_cache_never_stops_a_read(tmp_path, monkeypatch, fault):
    def no_space(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    path, cache = written(tmp_path, "evt2"), tmp_path / "cache"
    monkeypatch.setattr("evtrack.ingest.index_cache.MIN_CACHED_BYTES", 0)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: cache)
    if fault == "no folder":
        cache.touch()
    elif fault == "full":
        monkeypatch.setattr(np, "savez", no_space)
    else:
        evtrack.open(path).close()
        (index,) = cache.glob("indexes/*")
        index.write_bytes(index.read_bytes()[:100] + bytes(200) + index.read_bytes()[300:])
    with evtrack.open(path) as recording:
        assert same_events(read_all(recording), EVENTS)
    assert fault == "damaged" or not list(cache.glob("indexes/*"))
