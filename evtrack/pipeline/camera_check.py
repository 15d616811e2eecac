"""Listens to a live source for some seconds, and measures what a lab needs to know of it."""

import time
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evtrack.errors import DeviceError
from evtrack.events import Events, join_events
from evtrack.ingest.live.source import LiveSource
from evtrack.representations.filters import HOT_SAMPLE_EVENTS, add_counts, find_hot_pixels

POLL_S = 0.02
PEAK_US = 100_000
NOISE_PATCH_PX = 16
NAMED_HOT_PIXELS = 3


class CameraCheck(NamedTuple):
    seconds: float
    """By the sensor's clock."""
    events: int
    peak_per_s: float
    on_share: float
    noise_per_px_s: float
    """In the median patch, without hot pixels, so that a few moving things do not count."""
    hot_pixels: int
    hot_share: float
    hottest: list[tuple[int, int]]
    """As x, y."""
    clock_ratio: float
    """Sensor seconds in one of the host's; NaN if it was heard only once."""
    longest_stall_s: float


def warm_up_check() -> None:
    """Call it before the source opens. On a first run, the compiler would take the seconds meant for listening."""
    add_counts(np.zeros((1, 1), np.float32), join_events([]))


def check_camera(source: LiveSource, seconds: float) -> CameraCheck:
    """Raises DeviceError if no event comes in that time."""
    counts, sample = np.zeros((source.height, source.width), np.float32), list[Events]()
    heard: list[tuple[float, int, int]] = []
    events = on_events = 0
    end_s, longest_stall_s = time.perf_counter() + seconds, 0.0
    while time.perf_counter() < end_s and not (heard and source.has_finished):
        time.sleep(POLL_S)
        with source.lock:
            last_us, stalled_s = source.t_last_us, source.stalled_s
            heard_s = time.perf_counter() - stalled_s
        if last_us is None:
            continue
        for chunk in source.events(heard[-1][1] if heard else None, last_us):
            add_counts(counts, chunk)
            sample += [chunk] if events < HOT_SAMPLE_EVENTS else []
            events, on_events = events + len(chunk), on_events + int(np.count_nonzero(chunk["on"]))
        heard.append((heard_s, last_us, events))
        longest_stall_s = max(longest_stall_s, stalled_s)
    if not events:
        raise DeviceError(f"{source.info.name} opened, but sent no events; take the cap off the lens, and move a hand.")
    host_s, times_us, totals = np.transpose(heard)
    first_us = source.t_origin_us or 0
    sensor_s, is_hot = (times_us[-1] - first_us) / 1e6, find_hot_pixels(sample, source.width, source.height)
    slices = np.diff(np.interp(np.arange(first_us, times_us[-1], PEAK_US), [first_us, *times_us], [0, *totals]))
    y, x = np.nonzero(is_hot)
    hottest = np.argsort(-counts[y, x])[:NAMED_HOT_PIXELS]
    return CameraCheck(
        sensor_s,
        events,
        max(slices.max(initial=0) * 1e6 / PEAK_US, events / sensor_s),
        on_events / events,
        _median_per_px(np.where(is_hot, 0, counts)) / sensor_s,
        len(x),
        float(counts[is_hot].sum()) / events,
        list(zip(x[hottest].tolist(), y[hottest].tolist(), strict=True)),
        _clock_ratio(host_s, times_us / 1e6),
        longest_stall_s,
    )


def _median_per_px(counts: NDArray[np.float32]) -> float:
    size = [max(1, side_px // NOISE_PATCH_PX) for side_px in counts.shape[::-1]]
    return float(np.median(cv2.resize(counts, size, interpolation=cv2.INTER_AREA)))


def _clock_ratio(host_s: NDArray[np.float64], sensor_s: NDArray[np.float64]) -> float:
    """Between the most punctual packets of the first and the last third, since a packet can only ever be late."""
    lateness_s, third = host_s - sensor_s, max(1, len(host_s) // 3)
    first, last = lateness_s[:third].argmin(), lateness_s[-third:].argmin() - third
    elapsed_s = host_s[last] - host_s[first]
    return float((sensor_s[last] - sensor_s[first]) / elapsed_s) if elapsed_s > 0 else float("nan")
