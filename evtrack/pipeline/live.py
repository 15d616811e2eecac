"""Track a live source: always the newest window, with a count of those skipped."""

import math
import threading
import time
from collections.abc import Iterator
from dataclasses import replace

from evtrack.boxes import Box
from evtrack.errors import DeviceError
from evtrack.ingest.live.source import LiveSource
from evtrack.pipeline.follower import Follower
from evtrack.pipeline.observer import Observer
from evtrack.results import Result, Timing
from evtrack.settings import ByDuration, Settings
from evtrack.trackers.models import Model

# Going through the past twice as fast as it came closes any lag in as long again, with the smallest jumps.
CATCH_UP_SPEED = 2
# In silence the clock runs on by the host's. If a paused source then resumes this far behind it, tracking rewinds.
REWIND_US = 500_000


def follow_live(
    source: LiveSource,
    box: Box,
    start_us: int,
    end_us: int | None,
    settings: Settings,
    model: Model,
    stop: threading.Event,
) -> Iterator[Result]:
    """A box in the past is followed up to the present first. Ends with the source, at `end_us`, or on `stop`."""
    assert isinstance(settings.windowing, ByDuration)
    length_us, stride_us = settings.windowing.length_us, settings.windowing.stride_us
    follower, observer = Follower(model, settings.raw), Observer(source, settings.filters)
    dropped, skipped, catching_up, started = source.dropped_events, 0, True, False
    while source.wait_until(start_us + length_us, stop):
        began_s, window_us = time.monotonic(), (start_us, start_us + length_us)
        if not started:
            if start_us < (source.t_first_us or start_us):
                raise DeviceError("The window with the box has left the live buffer; draw the box on a later one.")
            result, started = follower.start(observer.at(*window_us, follower.reach), box), True
        elif source.is_in_gap(*window_us):
            result = Result(*window_us, None, 0.0, "lost")
        else:
            result = follower.step(observer.at(*window_us, follower.reach))
        done_s, dropped_before, dropped = time.monotonic(), dropped, source.dropped_events
        delay_us = round((done_s - (source.arrival_s(*window_us) or began_s)) * 1e6)
        yield replace(
            result,
            timing=Timing(time.time(), delay_us, round((done_s - began_s) * 1e6), skipped, dropped - dropped_before),
        )
        lag_us = (source.t_last_us or 0) - window_us[1]
        strides = max(1, lag_us // stride_us) if lag_us > -REWIND_US else lag_us // stride_us
        if catching_up := catching_up and strides > 1:
            strides = min(strides, math.ceil(CATCH_UP_SPEED * (time.monotonic() - began_s) * 1e6 / stride_us))
        start_us, skipped = start_us + strides * stride_us, max(0, strides - 1)
        if end_us is not None and start_us + length_us > end_us:
            return
