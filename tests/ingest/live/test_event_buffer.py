import numpy as np
import pytest

from evtrack.errors import DeviceError
from evtrack.events import CameraFrame
from evtrack.ingest.live.event_buffer import EventBuffer
from evtrack.ingest.live.source import LiveSource
from support.data import ring_recording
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
