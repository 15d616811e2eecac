import numpy as np
import pytest

from evtrack.errors import DeviceError
from evtrack.events import CameraFrame
from evtrack.ingest.live import event_buffer
from evtrack.ingest.live.event_buffer import EventBuffer
from evtrack.ingest.live.source import LiveSource
from support.data import random_events, read_all, ring_recording, same_events
from support.streams import serving


def test_a_dark_frame_keeps_the_depth_of_the_brighter_ones_before_it():
    past = EventBuffer(4, 4)
    for t_us, level in enumerate([4000, 1000]):
        past.add_frame(CameraFrame(t_us, np.full((4, 4), level, np.uint16)))
    assert [past.latest_frame(t_us).rgb8().max() for t_us in (0, 1)] == [4000 >> 4, 1000 >> 4]


def test_a_closed_source_cannot_be_read(tmp_path):
    with serving(ring_recording(tmp_path)) as address, LiveSource(address) as source:
        assert not source.closed
    for read in (source.events, lambda: source.latest_frame(0)):
        with pytest.raises(DeviceError, match="closed"):
            read()


def test_any_span_of_what_is_kept_reads_back_across_blocks(monkeypatch):
    monkeypatch.setattr(event_buffer, "BLOCK_EVENTS", 100)
    monkeypatch.setattr(event_buffer, "MAX_KEPT_EVENTS", 1500)
    rng, events, past = np.random.default_rng(0), random_events(3000), EventBuffer(346, 260)
    for piece in np.split(events, np.unique(rng.integers(1, len(events), 50))):
        past.add_events(piece, 0)
        past.prepare_storage()
    kept = events[-len(read_all(past)) :]
    assert 1200 < len(kept) <= 1500 and sum(len(block.events) for block in past._blocks) < len(kept) + 100
    for start_us, end_us in np.sort(rng.integers(0, events["t_us"][-1] + 9, (50, 2))).tolist():
        assert same_events(read_all(past, start_us, end_us), kept[(start_us <= kept["t_us"]) & (kept["t_us"] < end_us)])
