"""Our AEDAT4 layer against dv-processing, in both directions."""

import dv_processing as dv
import numpy as np
import pytest

import evtrack
from evtrack.events import FALLING_EDGE, RISING_EDGE, CameraFrame, make_triggers
from support.data import random_events, read_all, same_events, write_aedat4
from support.dv import dv_events, dv_store

EVENTS = random_events(3000)
RNG = np.random.default_rng(0)
PICTURES = {
    "grey": RNG.integers(0, 256, (260, 346), np.uint8),
    "grey 16": RNG.integers(0, 65536, (260, 346), np.uint16),
    "colour": RNG.integers(0, 256, (260, 346, 3), np.uint8),
}


def bgr(picture):
    return np.ascontiguousarray(picture[..., ::-1] if picture.ndim == 3 else picture)


@pytest.mark.parametrize("kind", PICTURES)
def test_dv_reads_ours(tmp_path, kind):
    triggers = make_triggers([2000, 3000], [RISING_EDGE, FALLING_EDGE])
    path = write_aedat4(tmp_path / "a.aedat4", EVENTS, frames=[CameraFrame(5000, PICTURES[kind])], triggers=triggers)
    theirs = dv.io.MonoCameraRecording(str(path))
    assert same_events(dv_events(theirs), EVENTS)
    assert len(theirs.getEventsTimeRange(50_000, 90_000)) == np.count_nonzero(
        (EVENTS["t_us"] >= 50_000) & (EVENTS["t_us"] < 90_000)
    )
    frame = theirs.getNextFrame()
    assert frame.timestamp == 5000
    assert np.array_equal(frame.image, bgr(PICTURES[kind]))
    assert [(row.timestamp, row.type.value) for row in theirs.getNextTriggerBatch()] == triggers.tolist()


@pytest.mark.parametrize("kind", PICTURES)
@pytest.mark.parametrize("compression", ["NONE", "LZ4", "LZ4_HIGH", "ZSTD", "ZSTD_HIGH"])
def test_we_read_dvs(tmp_path, compression, kind):
    config = dv.io.MonoCameraWriter.DAVISConfig("DAVIS346_1", (346, 260), getattr(dv.CompressionType, compression))
    config.addPoseStream()
    writer = dv.io.MonoCameraWriter(str(tmp_path / "a.aedat4"), config)
    writer.writeEvents(dv_store(EVENTS))
    writer.writeFrame(dv.Frame(5000, bgr(PICTURES[kind])))
    writer.writeImu(dv.IMU(6000, *[0.0] * 10))
    writer.writeTrigger(dv.Trigger(7000, dv.TriggerType.EXTERNAL_SIGNAL_RISING_EDGE))
    del writer
    with evtrack.open(tmp_path / "a.aedat4") as ours:
        assert same_events(read_all(ours), EVENTS)
        assert (ours.frame_times_us, ours.triggers().tolist(), ours.assumptions) == ([5000], [(7000, RISING_EDGE)], [])
        assert np.array_equal(ours.frame(0).pixels, PICTURES[kind])


def test_no_stray_memory_reaches_the_file(tmp_path):
    dirty = EVENTS.copy()
    dirty.view(np.uint8).reshape(-1, 16)[:, 13:] = 0xAB
    assert write_aedat4(tmp_path / "a", dirty).read_bytes() == write_aedat4(tmp_path / "b", EVENTS).read_bytes()


def test_either_camera_of_a_stereo_file(tmp_path):
    configs = [dv.io.MonoCameraWriter.EventOnlyConfig(name, (346, 260)) for name in ("DVX_left", "DVX_right")]
    writer = dv.io.StereoCameraWriter(str(tmp_path / "a.aedat4"), *configs)
    writer.left.writeEvents(dv_store(EVENTS))
    writer.right.writeEvents(dv_store(EVENTS[:100]))
    del writer
    for camera, count in ((None, 3000), ("right", 100), ("2", 100)):
        with evtrack.open(tmp_path / "a.aedat4", camera=camera) as recording:
            assert len(read_all(recording)) == count
            assert "DVX_left, DVX_right" in recording.assumptions[0]
