"""What a conversion carries over besides events: assumptions, repairs and unread streams, or else their names."""

import warnings

import dv_processing as dv
import faery
import h5py
import numpy as np
import pytest

import evtrack
from evtrack.errors import EvtrackWarning
from evtrack.ingest.convert import convert
from evtrack.ingest.formats.aedat4 import copying
from support import formats
from support.data import FIXTURES, random_events, read_all, same_events, shared
from support.dv import dv_events, dv_store
from support.formats import WRITERS

EVENTS = random_events(6000)
SAMPLE_TIMES_US = range(2000, 200_000, 5000)


def converted(source, out, start_us=None, end_us=None, **options):
    """Returns the warnings."""
    with evtrack.open(source, **options) as recording, warnings.catch_warnings(record=True, action="always") as caught:
        convert(recording, out, start_us, end_us)
    return " ".join(str(warning.message) for warning in caught if warning.category is EvtrackWarning)


def assumptions(path):
    with evtrack.open(path) as recording:
        return recording.describe()["assumptions"]


@pytest.mark.parametrize("suffixes", [(".h5", ".aedat4"), (".aedat4", ".h5")])
def test_assumptions_and_repairs_survive_two_conversions(tmp_path, suffixes):
    stored = EVENTS.copy()
    stored["t_us"][3000] = stored["t_us"][2999] - 50
    WRITERS["rpg"](path := tmp_path / "données <1>.txt", stored)
    original = assumptions(path)
    assert {"The file states no time unit; s is assumed.", "Repaired small steps back: 1."} < set(original)
    for suffix in suffixes:
        converted(path, out := tmp_path / f"out{suffix}")
        assert assumptions(out) == [
            f"Converted from {path.name!r}, to which the next {len(assumptions(path))} lines apply.",
            *assumptions(path),
        ]
        path = out
    assert len(dv_events(dv.io.MonoCameraRecording(str(tmp_path / "out.aedat4")))) == len(EVENTS)
    assert len(faery.events_stream_from_file(tmp_path / "out.aedat4").to_array()) == len(EVENTS)


def test_a_converted_file_without_its_index_keeps_the_early_assumptions(tmp_path):
    WRITERS["rpg"](tmp_path / "a", EVENTS)
    converted(tmp_path / "a", out := tmp_path / "b.aedat4")
    out.write_bytes(out.read_bytes()[:-20])
    assert "The file states no time unit; s is assumed." in assumptions(out)


@pytest.mark.parametrize("suffix", [".h5", ".aedat4"])
def test_a_file_that_states_everything_gains_no_assumption(tmp_path, suffix):
    assert converted(FIXTURES / "recording-format-1.h5", tmp_path / f"a{suffix}") == ""
    assert assumptions(tmp_path / f"a{suffix}") == []


@pytest.mark.parametrize("name", ["converted-format-1.h5", "converted.aedat4"])
def test_stored_assumptions_still_open(name):
    found = assumptions(FIXTURES / name)
    assert (found[0], found[-1]) == (
        "Converted from 'events.txt', to which the next 4 lines apply.",
        "Repaired small steps back: 1.",
    )


def write_with_other_streams(path):
    config = dv.io.MonoCameraWriter.DAVISConfig("DAVIS346_1", (346, 260), dv.CompressionType.ZSTD)
    for add_stream in (config.addPoseStream, config.addBoundingBoxStream, config.addTimedKeyPointStream):
        add_stream()
    writer = dv.io.MonoCameraWriter(str(path), config)
    writer.setPackagingCount(7)
    writer.writeEvents(dv_store(EVENTS))
    for t_us in SAMPLE_TIMES_US:
        writer.writeImu(dv.IMU(t_us, 20, t_us, *[1.0] * 8))
        writer.writePose(dv.Pose(t_us, (t_us, 0, 0), (1, 0, 0, 0), "world", "camera"))
        writer.writeBoundingBox(dv.BoundingBox(t_us, t_us, 2, 3, 4, 1, "ring"))
        writer.writeTimedKeyPoint(dv.TimedKeyPoint((1, 2), t_us, 0, 1, 0, 0, t_us))
    del writer
    return path


def other_streams(path):
    """For each stream as dv-processing reads it: the samples' times, each with the value that was stored in it."""
    reader = dv.io.MonoCameraRecording(str(path))
    return [
        [(s.timestamp, s.accelerometerX) for batch in iter(reader.getNextImuBatch, None) for s in batch],
        [(s.timestamp, s.translation[0]) for s in iter(reader.getNextPose, None)],
        [(s.timestamp, s.topLeftX) for batch in iter(reader.getNextBoundingBox, None) for s in batch.elements],
        [(s.timestamp, s.size) for batch in iter(reader.getNextTimedKeyPoints, None) for s in batch.elements],
    ]


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize(("span_us", "offset_us"), [((None, None), 0), ((52_000, 122_000), 0), ((61_000, 99_000), 777)])
def test_unread_streams_are_copied_for_the_span(tmp_path, span_us, offset_us, has_index):
    path = write_with_other_streams(tmp_path / "a.aedat4")
    if not has_index:
        path.write_bytes(path.read_bytes()[:-20])
    assert converted(path, tmp_path / "b.aedat4", *span_us, time_offset_us=offset_us) == ""
    start_us, end_us = span_us if span_us[0] else (0, 10**6)
    wanted = [(t_us + offset_us, t_us) for t_us in SAMPLE_TIMES_US if start_us <= t_us + offset_us < end_us]
    assert other_streams(tmp_path / "b.aedat4") == [wanted] * 4
    by_index = dv.io.MonoCameraRecording(str(tmp_path / "b.aedat4")).getImuTimeRange(70_000, 90_000)
    assert [sample.timestamp for sample in by_index] == [t_us for t_us, _ in wanted if 70_000 <= t_us < 90_000]


def test_a_stream_of_an_unknown_type_is_copied_by_the_packet_unless_its_times_would_be_wrong(tmp_path, monkeypatch):
    monkeypatch.delitem(copying.SAMPLE_TIME_SLOTS, b"IMUS")
    path = write_with_other_streams(tmp_path / "a.aedat4")
    assert converted(path, tmp_path / "b.aedat4", 52_000, 99_000) == ""
    assert [t_us for t_us, _ in other_streams(tmp_path / "b.aedat4")[0]] == list(SAMPLE_TIMES_US[7:21])
    assert "the stream imu (IMU)" in converted(path, tmp_path / "c.aedat4", time_offset_us=5)


def test_a_real_imu_stream_is_copied(tmp_path):
    def samples(path):
        batches = iter(dv.io.MonoCameraRecording(str(path)).getNextImuBatch, None)
        return [(s.timestamp, s.temperature, s.accelerometerY, s.gyroscopeZ) for batch in batches for s in batch]

    converted(source := shared("formats/davis346.aedat4"), tmp_path / "a.aedat4")
    assert samples(tmp_path / "a.aedat4") == samples(source) != []


def write_stereo(path):
    configs = [dv.io.MonoCameraWriter.DVSConfig(name, (346, 260)) for name in ("DVX_left", "DVX_right")]
    writer = dv.io.StereoCameraWriter(str(path), *configs)
    for camera in (writer.left, writer.right):
        camera.writeEvents(dv_store(EVENTS))
        camera.writeImu(dv.IMU(5000, *[1.0] * 10))


def write_aedat2_with_imu(path):
    formats.aedat2(path, None, records=np.vstack([[[1 << 31 | 3 << 10 | 77, 26]], formats.aedat2_records(EVENTS)]))


def write_aedat3_with_imu(path):
    formats.aedat3(path, EVENTS)
    path.write_bytes(path.read_bytes() + formats.aedat3_packet(3, b"\1" * 36, 36))


def write_mvsec_with_imu(path):
    WRITERS["mvsec"](path, EVENTS)
    with h5py.File(path, "r+") as file:
        file["davis/left/imu"] = np.zeros((9, 6))


@pytest.mark.parametrize(
    ("write", "suffix", "named"),
    [
        (write_with_other_streams, ".h5", "the stream imu (IMU) of DAVIS346_1"),
        (write_stereo, ".aedat4", "the stream events (events) of DVX_right, the stream imu (IMU) of DVX_right."),
        (write_aedat2_with_imu, ".aedat4", "the IMU samples."),
        (write_aedat3_with_imu, ".aedat4", "the IMU samples."),
        (write_mvsec_with_imu, ".h5", "the dataset davis/left/imu, the dataset davis/right/events."),
        (lambda path: WRITERS["v2e text"](path, EVENTS), ".h5", "column 5."),
        (
            lambda path: formats.npy(lambda t, x, y, p: {"t": t, "x": x, "y": y, "p": p, "label": p})(path, EVENTS),
            ".h5",
            "the array label.",
        ),
    ],
)
def test_what_cannot_be_copied_is_named(tmp_path, monkeypatch, write, suffix, named):
    monkeypatch.setattr("evtrack.ingest.index_cache.MIN_CACHED_BYTES", 0)
    write(source := tmp_path / "source.aedat4")
    evtrack.open(source).close()
    out = tmp_path / f"out{suffix}"
    assert named in converted(source, out)
    with evtrack.open(out) as recording:
        assert same_events(read_all(recording), EVENTS)
        assert named in recording.assumptions[-1]
