"""Reads windows of any length for Detect and clicks, and keeps what it found in them."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import EARLIEST_US, LATEST_US
from evtrack.representations.window_reader import WindowReader
from evtrack.representations.windows import Backlog, Window
from evtrack.tracking.clumps import MAX_PERIOD_US, SAMPLE_PERIODS, clump_period_us
from evtrack.tracking.foreground import Foreground, Pixels
from evtrack.tracking.patches import CELL_PX, Patch, Points, find_patches

# A window is saturated above this share of moving pixels, or this many events, so that a probe's events fit in what
# an iterator keeps. Live, the third bounds how long a window holds up a row.
MAX_MOVING_SHARE, MAX_EVENTS, MAX_LIVE_EVENTS = 0.4, 1_500_000, 350_000
# The cells by which clusters are joined, as a share of the sensor's width.
CLUSTER_CELL = 0.03
# The view is divided into so many regions across and down. One stirs if this share of its pixels moves.
REGIONS, STIRRING_SHARE = (10, 8), 0.02


class Picture:
    """The moving pixels of one window."""

    def __init__(self, t_start_us: int, t_end_us: int, pixels: Pixels, sensor: Box, is_overfull: bool) -> None:
        self.t_start_us, self.t_end_us, self.sensor = t_start_us, t_end_us, sensor
        self.is_saturated = is_overfull or len(pixels.x) > MAX_MOVING_SHARE * sensor.w * sensor.h
        """Nothing can stand out, in this window or a longer one. It then has no patches."""
        self._pixels = pixels

    @cached_property
    def patches(self) -> list[Patch]:
        return [] if self.is_saturated else find_patches(self._pixels)

    @cached_property
    def clusters(self) -> list[Patch]:
        """Its patches with wider gaps bridged. A large, faint object is in pieces, which differ in every window."""
        return find_patches(self._pixels, max(CELL_PX, int(CLUSTER_CELL * self.sensor.w))) if self.patches else []

    def points_in(self, box: Box) -> Points:
        """The moving pixels in the box."""
        (x, y, *_), (rows, columns) = self._pixels, box.pixels()
        is_inside = (columns.start <= x) & (x < columns.stop) & (rows.start <= y) & (y < rows.stop)
        return np.asarray(x[is_inside] + 1j * y[is_inside] + (0.5 + 0.5j))

    def image(self) -> NDArray[np.float32]:
        """(height, width): 1 at the moving pixels."""
        image = np.zeros((int(self.sensor.h), int(self.sensor.w)), np.float32)
        image[self._pixels.y, self._pixels.x] = 1
        return image

    @cached_property
    def stirring(self) -> frozenset[int]:
        """The numbers of the regions in which something moves."""
        (x, y, *_), (_, _, width, height), (across, down) = self._pixels, self.sensor, REGIONS
        counts = np.bincount(y * down // int(height) * across + x * across // int(width))
        return frozenset(np.flatnonzero(counts > STIRRING_SHARE * width * height / (across * down)).tolist())


class Pictures:
    """For one thread. It looks ahead in a recording, and back on a live source."""

    def __init__(self, reader: WindowReader, start_us: int) -> None:
        source = reader.source
        self.sensor, self.direction = Box(0, 0, source.width, source.height), -1 if source.is_live else 1
        self._reader, self._foreground = reader, Foreground(source.width, source.height)
        # The reader's own backlog ends with the latest row, and a probe looks further.
        self._ahead = None if source.is_live else Backlog(reader.events(start_us, LATEST_US), start_us)
        sample_us = start_us - round(SAMPLE_PERIODS * MAX_PERIOD_US) if source.is_live else start_us
        self._period_us = source.image_period_us or clump_period_us(reader, sample_us)
        self.max_events = MAX_LIVE_EVENTS if source.is_live else MAX_EVENTS
        self._kept: dict[tuple[int, int], Picture] = {}

    @property
    def events_read(self) -> int:
        """From a recording."""
        return self._ahead.events_read if self._ahead else 0

    def whole_clumps_us(self, length_us: int) -> int:
        """The nearest length that suits events which come in clumps."""
        period_us = self._period_us
        return period_us * max(1, round(length_us / period_us)) if period_us else length_us

    def forget_before(self, t_us: int, past_windows: int) -> None:
        """Keeps the pictures from this time on, and on a live source so many of each length before it."""
        past_windows = 0 if self._ahead else past_windows
        self._kept = {
            (start_us, length_us): picture
            for (start_us, length_us), picture in self._kept.items()
            if start_us >= t_us - past_windows * length_us
        }
        if self._ahead:
            self._ahead.forget_before(t_us)

    def window(self, t_us: int, length_us: int) -> Window:
        """The one that begins at `t_us`, or on a live source ends there."""
        if not self._ahead:
            return self._reader.window(t_us - length_us, t_us)
        self._ahead.read_until(t_us + length_us, EARLIEST_US)
        return self._ahead.slice(t_us, t_us + length_us, t_us)

    def at(self, t_us: int, length_us: int, index: int = 0) -> Picture:
        """Of that window, or of the one so many further on."""
        t_us += index * self.direction * length_us
        start_us = min(t_us, t_us + self.direction * length_us)
        if (start_us, length_us) not in self._kept:
            window = self.window(t_us, length_us)
            is_overfull = window.event_count > self.max_events
            pixels = self._foreground.pixels(() if is_overfull else window.pieces)
            self._kept[start_us, length_us] = Picture(start_us, window.t_end_us, pixels, self.sensor, is_overfull)
        return self._kept[start_us, length_us]
