"""Cut, zeroed and oversized files."""

import gzip
import io
import pickle
import struct
import tracemalloc
import zipfile
from functools import partial
from types import SimpleNamespace

import h5py
import lz4.frame
import numpy as np
import pytest

import evtrack
from evtrack.errors import EvtrackWarning, RecordingError
from evtrack.ingest.formats.aedat4 import payloads
from evtrack.ingest.formats.aedat4.header import MAGIC, Stream, encode_header
from evtrack.ingest.formats.aedat4.writer import Aedat4Writer
from support import bags, formats
from support.data import FIXTURES, random_events, read_all, same_events, write_aedat4
from support.formats import WRITERS
from support.fuzzing import SEEDS, exercise, mutated, seed_file

EVENTS = random_events(20_000, length_us=400_000)


def read_damaged(path):
    with pytest.warns(EvtrackWarning), evtrack.open(path) as recording:
        return read_all(recording), " ".join(recording.assumptions)


def lost_stretch(found):
    """Where `found` departs from EVENTS, provided that it is EVENTS less one stretch."""
    differs = np.flatnonzero(found != EVENTS[: len(found)])
    first, count = differs[0] if len(differs) else len(found), len(EVENTS) - len(found)
    assert same_events(found[first:], EVENTS[first + count :])
    return first, count


@pytest.mark.parametrize(
    "name",
    [
        "aedat4",
        "aedat3",
        "aedat2",
        "evt2",
        "evt3",
        "dat",
        "evt2.1",
        "event stream",
        "npy records",
        "rpg",
        "gzip",
        "zip",
    ],
)
def test_a_cut_file_gives_its_first_half_and_says_so(tmp_path, name):
    WRITERS[name](path := tmp_path / "a", EVENTS)
    data = path.read_bytes()
    cut = data.index(b"\n", len(data) // 2) - 3 if name == "rpg" else len(data) - (len(data) // 80 * 40 + 3)
    path.write_bytes(data[:cut])
    found, said = read_damaged(path)
    assert 8500 < lost_stretch(found)[0] == len(found) < 11_000
    assert "cut" in said or "incomplete" in said


@pytest.mark.parametrize("row", ["{x},{y},{p},{t}\n", "{t} {x} {y} {wrapped}\n"])
def test_text_that_is_cut_inside_its_last_number_loses_that_row(tmp_path, row):
    events = EVENTS[: np.flatnonzero(~EVENTS["on"])[-1] + 1]
    text = "".join(row.format(t=t, x=x, y=y, p=int(p), wrapped=1 if p else 255) for t, x, y, p in events.tolist())
    (path := tmp_path / "a").write_text(text[:-1])
    with evtrack.open(path) as recording:
        assert same_events(read_all(recording), events)
    path.write_text(text[:-2])
    assert same_events(read_damaged(path)[0], events[:-1])


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_cut_zip_gives_the_whole_rows_of_its_table(tmp_path, is_streamed, method):
    """A writer that cannot seek puts each size after the data."""
    text, memory = "".join(f"{t},{p:d},{x},{y}\n" for t, x, y, p in EVENTS[:3000].tolist()), io.BytesIO()
    stream = SimpleNamespace(write=memory.write, flush=memory.flush) if is_streamed else memory
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.writestr("calib.txt", "1 2 3 4 5")
        archive.writestr("run.csv", f"t_us,p,x,y\n{text}")
    for size in range(memory.tell() // 2, memory.tell() // 2 + 12):
        (tmp_path / "a").write_bytes(memory.getvalue()[:size])
        found, _ = read_damaged(tmp_path / "a")
        assert len(found) > 1200 and same_events(found, EVENTS[: len(found)])


@pytest.mark.parametrize("name", ["aedat4", "aedat3", "aedat2", "dat", "rpg"])
def test_a_zeroed_stretch_costs_only_itself(tmp_path, name):
    WRITERS[name](path := tmp_path / "a", EVENTS)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 4096] = bytes(4096)
    path.write_bytes(data)
    found, said = read_damaged(path)
    assert 18_000 <= len(found) < 20_000
    assert same_events(found[:8000], EVENTS[:8000])
    assert same_events(found[-8000:], EVENTS[-8000:])
    assert np.isin(found.tolist(), EVENTS.tolist()).all() if name == "aedat3" else lost_stretch(found)
    assert "skipped" in said


def test_without_an_index_the_packets_after_damage_are_found(tmp_path):
    with (path := tmp_path / "a").open("wb") as file:
        writer = Aedat4Writer(file, 346, 260, "killed")
        for part in np.split(EVENTS, 20):
            writer.write_events(part)
    assert same_events(read_damaged(path)[0], EVENTS)
    data = bytearray(path.read_bytes())
    data[50_000:70_000] = bytes(20_000)
    path.write_bytes(data)
    found, said = read_damaged(path)
    assert lost_stretch(found)[1] in (2000, 3000, 4000)
    assert "not closed properly" in said


def test_a_cut_index_costs_nothing(tmp_path):
    path = write_aedat4(tmp_path / "a", EVENTS)
    path.write_bytes(path.read_bytes()[:-40])
    with evtrack.open(path) as recording:
        assert same_events(read_all(recording), EVENTS)


def test_a_damaged_hdf5_chunk_costs_only_itself(tmp_path):
    with h5py.File(path := tmp_path / "a", "w") as file:
        formats.group(
            file, "events", "t x y p", formats.columns(EVENTS), "i8 u2 u2 u1", chunks=1000, compression="gzip"
        )
        offset = file["events/x"].id.get_chunk_info(7).byte_offset
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(100))
    found, said = read_damaged(path)
    assert lost_stretch(found) == (7000, 1000)
    assert "Rows 7,000 to 8,000" in said


def aedat4_with(width=346, payload=b""):
    return (
        encode_header([Stream(0, payloads.EVENTS, "c", width, 260)], -1) + struct.pack("<ii", 0, len(payload)) + payload
    )


def zip_bomb():
    with zipfile.ZipFile(memory := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.npy", bytes(100))
    data = bytearray(memory.getvalue())
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, 2**32 - 2)
    return bytes(data)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"", "is empty"),
        (lambda: b"\x89PNG\r\n\x1a\n" + bytes(100), "not a recording"),
        (lambda: b"Dear reader,\nthis is a letter.\n", "not a recording"),
        (lambda: b"#!AER-DAT1.0\r\n", "AEDAT of a version"),
        (lambda: MAGIC + struct.pack("<I", 2**31), "limit of 16 MiB"),
        (lambda: aedat4_with(width=30_000), "limit is 8192"),
        (lambda: b"#!AER-DAT2.0\r\n" + b"# more\r\n" * 2_200_000, "limit of 16 MiB"),
        (lambda: b"1" * 200_000, "limit of 64 KiB"),
        (zip_bomb, "limit of 200 times"),
        (lambda: b"% evt 4.0\n% end\n", "names 4.0"),
        (lambda: b"% format HISTO3D;height=320;width=320\n% end\n\0\0", "names HISTO3D"),
        (lambda: b"#ROSBAG V1.2\n", "ROS bag of a version before 2.0"),
        (lambda: b"\x89MCAP0\r\n", "no ROS bag that evtrack can read"),
        (lambda: b"rosbag2_bagfile_information:\n  version: 9\n", "choose the folder"),
        (lambda: b"192,263,38\n184,194,307\n", "three columns, as a CeleX"),
        (lambda: b"192,263,7031,7038\n184,194,7290,7307\n", "no polarity, as a CeleX"),
        (lambda: struct.pack("<5I", 0, 1, 4, 0, 7) + b"events\0" + bytes(32), "MATLAB file of version 4"),
        (lambda: "t,x,y,p\n".encode("utf-16"), "UTF-16"),
        (lambda: pickle.dumps({"t": [1]}), "pickle"),
        (lambda: gzip.compress(MAGIC + bytes(100)), "unpack it first"),
        (lambda: formats.dataset_zip(b"1 2 3 1\n")[:20], "archive that is cut"),
        (lambda: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda: np.random.default_rng(0).bytes(5000), "not a recording"),
    ],
)
def test_foreign_and_oversized_files_are_refused(tmp_path, content, message):
    (tmp_path / "a").write_bytes(content())
    with pytest.raises(RecordingError, match=message):
        evtrack.open(tmp_path / "a")


def test_a_packet_that_would_unpack_past_the_limit_is_never_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(payloads, "MAX_PAYLOAD_BYTES", 2**20)
    (tmp_path / "a").write_bytes(aedat4_with(payload=lz4.frame.compress(struct.pack("<I", 2**26) + bytes(2**26))))
    tracemalloc.start()
    found, _ = read_damaged(tmp_path / "a")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(found), peak < 2**23) == (0, True)


def test_pickled_arrays_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"t": 1}], object))
    with pytest.raises(RecordingError, match="could run code"):
        evtrack.open(tmp_path / "a.npy")


@pytest.mark.parametrize("name", ["aedat4", "dat", "tum-vie", "npy records", "matlab5 matrix", "ros1"])
def test_memory_does_not_grow_with_the_file(tmp_path, name):
    def peak_bytes(count):
        events = random_events(count, length_us=2 * count)
        (tmp_path / "a").unlink(missing_ok=True)
        writers = WRITERS | {
            "aedat4": partial(write_aedat4, packet_events=50_000),
            "ros1": bags.writer("ros1", "dvs_msgs", message_events=20_000),
        }
        writers[name](tmp_path / "a", events)
        with evtrack.open(tmp_path / "a") as recording:
            # Builds the index, and loads the kernels.
            next(recording.events())
        tracemalloc.start()
        with evtrack.open(tmp_path / "a") as recording:
            assert recording.describe()["events"] == count
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(6_000_000) < 1.5 * peak_bytes(600_000)


def test_an_index_is_built_once_with_progress_and_again_when_the_file_changes(tmp_path, monkeypatch):
    from evtrack.ingest.opening import open_recording

    monkeypatch.setattr("evtrack.ingest.index_cache.MIN_CACHED_BYTES", 0)

    def opened(count):
        shares = []
        with open_recording(tmp_path / "a", progress=shares.append) as recording:
            assert len(read_all(recording)) == count
        return bool(shares)

    WRITERS["evt2"](tmp_path / "a", EVENTS)
    assert (opened(20_000), opened(20_000)) == (True, False)
    WRITERS["evt2"](tmp_path / "a", EVENTS[:500])
    assert opened(500)


@pytest.mark.parametrize("name", SEEDS)
def test_fuzzed_files_keep_the_contract_or_are_refused(tmp_path, name):
    rng, data, path = np.random.default_rng(0), seed_file(name, tmp_path), tmp_path / name
    path.write_bytes(data)
    assert exercise(path) == "read"
    outcomes = set()
    for _ in range(60 if name in ("rpg", "spreadsheet") else 250):
        path.write_bytes(mutated(rng, data))
        outcomes.add(exercise(path))
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("path", sorted((FIXTURES / "fuzzed").iterdir()), ids=lambda path: path.name)
def test_files_that_fuzzing_found_keep_the_contract(path):
    assert exercise(path) == "read"
