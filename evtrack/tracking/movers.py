"""Finds the objects that travel across the sensor, at any speed, from the events alone.

A probe follows each patch through a few windows of one length. Noise does not last that long, and hot pixels and lamps
go nowhere. Each length catches a range of speeds, so probes of all lengths together catch all.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from evtrack.boxes import Box
from evtrack.events import EARLIEST_US, LATEST_US
from evtrack.representations.activity import Motion
from evtrack.representations.window_reader import WindowReader
from evtrack.representations.windows import Backlog
from evtrack.tracking.border import outward
from evtrack.tracking.clumps import MAX_PERIOD_US, SAMPLE_PERIODS, clump_period_us
from evtrack.tracking.margin import swept
from evtrack.tracking.outlining import MAX_EDGE_GAP, bounds, is_edge, whole_object
from evtrack.tracking.patches import Patch, find_patches

LENGTHS_US = (125, 500, 2000, 8000, 32_000, 128_000, 512_000)
PROBE_WINDOWS = 5
# A patch is the same as in the window before with this IoU, after its last shift. Thin boxes get this aspect.
MIN_LINK_IOU, MIN_ASPECT = 0.35, 0.4
# Over a probe, both sides of its box go this far, in pixels and in sizes, and this share of its path is headway.
MIN_TRAVEL_PX, MIN_TRAVEL, MIN_STRAIGHTNESS = 3, 0.12, 0.7
# An object is outlined in a window in which it goes about this share of its extent, within these limits.
OUTLINE_WAY, MIN_OUTLINE_WAY_PX, MAX_OUTLINE_WAY_PX, MAX_OUTLINE_US = 0.15, 5, 8, 512_000
# Its course is known for so many of those windows before and after.
KNOWN_LENGTHS = 2
# It has so many moving pixels, and its box fires so many times as densely as its surroundings.
MIN_OBJECT_PX, MIN_CONTRAST, MIN_RING_PX = 20, 4, 12
# An object comes in over a border if this share of its velocity points away from it.
MIN_INWARD = 0.15
# A window is saturated above these. The second bounds the events that a probe holds in memory.
MAX_FIRED_SHARE, MAX_EVENTS_PER_PX = 0.4, 3


class Mover(NamedTuple):
    patch: Patch
    """What it covered in the window from `t_start_us` to `t_end_us`."""
    t_start_us: int
    t_end_us: int
    velocity_px_us: complex
    is_entering: bool = False
    """Part of it may still be beyond the sensor's edge."""

    def known_part(self, t_start_us: int, t_end_us: int) -> tuple[int, int]:
        """Of a window that touches its own, the part for which its course is known."""
        reach_us = KNOWN_LENGTHS * (self.t_end_us - self.t_start_us)
        return max(t_start_us, self.t_start_us - reach_us), min(t_end_us, self.t_end_us + reach_us)

    def box_for(self, t_start_us: int, t_end_us: int) -> Box:
        """What it covers in that part."""
        (t_start_us, t_end_us), length_us = self.known_part(t_start_us, t_end_us), self.t_end_us - self.t_start_us
        way_px = self.velocity_px_us * (t_start_us + t_end_us - self.t_start_us - self.t_end_us) / 2
        return swept(self.patch.box, self.velocity_px_us, length_us, t_end_us - t_start_us).shifted(way_px)


class Picture(NamedTuple):
    """One window, as a probe sees it."""

    t_start_us: int
    t_end_us: int
    motion: Motion
    patches: list[Patch]
    is_saturated: bool
    """So much has fired that nothing can stand out, in this window or a longer one. It then has no patches."""


class Probes:
    """For one thread. A probe runs forwards in a recording, and backwards on a live source."""

    def __init__(self, reader: WindowReader, start_us: int) -> None:
        source = reader.source
        self._reader, self._sensor = reader, Box(0, 0, source.width, source.height)
        self._direction = -1 if source.is_live else 1
        # The reader's own backlog ends with the latest row, and a probe looks further.
        self._ahead = None if source.is_live else Backlog(reader.events(start_us, LATEST_US), start_us)
        sample_us = start_us - round(SAMPLE_PERIODS * MAX_PERIOD_US) if source.is_live else start_us
        self._period_us = source.image_period_us or clump_period_us(reader, sample_us)
        self.lengths_us = sorted(set(map(self._whole_clumps_us, LENGTHS_US)))
        self._pictures: dict[tuple[int, int], Picture] = {}

    @property
    def events_read(self) -> int:
        """From a recording."""
        return self._ahead.events_read if self._ahead else 0

    def forget_before(self, t_us: int) -> None:
        """No later probe will begin before this time."""
        past_windows = PROBE_WINDOWS + 1 if self._reader.source.is_live else 0
        self._pictures = {
            (start_us, length_us): picture
            for (start_us, length_us), picture in self._pictures.items()
            if start_us >= t_us - past_windows * length_us
        }
        if self._ahead:
            self._ahead.forget_before(t_us)

    def picture(self, t_us: int, length_us: int) -> Picture:
        """Of the window that begins at `t_us`, or on a live source ends there."""
        start_us = min(t_us, t_us + self._direction * length_us)
        if (start_us, length_us) not in self._pictures:
            end_us, (_, _, width, height) = start_us + length_us, self._sensor
            if self._ahead:
                self._ahead.read_until(end_us, EARLIEST_US)
            window = (
                self._ahead.slice(start_us, end_us, start_us) if self._ahead else self._reader.window(start_us, end_us)
            )
            motion = Motion(window.pieces, int(width), int(height))
            fired_px, area_px = motion.fired(self._sensor)
            is_saturated = fired_px > MAX_FIRED_SHARE * area_px or window.event_count > MAX_EVENTS_PER_PX * area_px
            patches = [] if is_saturated else find_patches(motion.everywhere)
            self._pictures[start_us, length_us] = Picture(start_us, end_us, motion, patches, is_saturated)
        return self._pictures[start_us, length_us]

    def movers(self, t_us: int, length_us: int, is_wanted: Callable[[Patch], bool]) -> Iterator[Mover]:
        """The objects that one probe finds. It follows only the patches that are wanted."""
        first = self.picture(t_us, length_us)
        for patch in first.patches:
            if is_wanted(patch) and (velocity_px_us := self._velocity_px_us(patch, t_us, length_us)):
                seed = Mover(patch, first.t_start_us, first.t_end_us, velocity_px_us)
                if mover := self._outlined(seed, t_us):
                    yield mover

    def _velocity_px_us(self, patch: Patch, t_us: int, length_us: int) -> complex:
        """Zero unless the patch lasts through the probe and travels."""
        boxes, shift_px = [patch.box], 0j
        for index in range(1, PROBE_WINDOWS):
            expected = _thickened(boxes[-1].shifted(shift_px))
            patches = self.picture(t_us + index * self._direction * length_us, length_us).patches
            links = ((expected.iou(_thickened(one.box)), one.box) for one in patches if one.box.touches(expected))
            iou, box = max(links, default=(0, expected))
            if iou < MIN_LINK_IOU:
                return 0
            shift_px = _common_shift_px(boxes[-1], box)
            boxes.append(box)
        travel_px = _common_shift_px(boxes[0], boxes[-1])
        path_px = np.abs(np.diff([box.position for box in boxes])).sum()
        if abs(travel_px) < max(MIN_TRAVEL_PX, MIN_TRAVEL * patch.size_px, MIN_STRAIGHTNESS * path_px):
            return 0
        return self._direction * travel_px / (PROBE_WINDOWS - 1) / length_us

    def _outlined(self, seed: Mover, t_us: int) -> Mover | None:
        """The whole object, of which the seed may be a part. None if it does not stand out from its surroundings."""
        mover, velocity_px_us, length_us = seed, seed.velocity_px_us, 0
        while (wanted_us := self._outline_length_us(mover)) > length_us:
            picture = self.picture(t_us, length_us := wanted_us)
            expected, way_px = mover.box_for(*picture[:2]), velocity_px_us * length_us
            if not (parts := [one for one in picture.patches if one.box.touches(expected)]):
                return None
            largest = max(parts, key=lambda one: one.box.intersection(expected).extent_px)
            patch = whole_object(largest, picture.patches, way_px)
            is_entering = self._is_entering(patch, way_px)
            mover = Mover(patch._replace(box=bounds(patch)), *picture[:2], velocity_px_us, is_entering)
        return mover if len(patch.points) >= MIN_OBJECT_PX and _stands_out(picture.motion, patch.box) else None

    def _outline_length_us(self, mover: Mover) -> int:
        """A power of two times the shortest length, so that neighbours share their pictures."""
        way_px = min(max(OUTLINE_WAY * mover.patch.box.extent_px, MIN_OUTLINE_WAY_PX), MAX_OUTLINE_WAY_PX)
        wanted_us = way_px / abs(mover.velocity_px_us)
        doublings = max(0, round(math.log2(min(wanted_us, MAX_OUTLINE_US) / LENGTHS_US[0])))
        return self._whole_clumps_us(LENGTHS_US[0] * 2**doublings)

    def _is_entering(self, patch: Patch, way_px: complex) -> bool:
        """Whether it comes from a border that it still touches. A lone front edge may have a body behind it."""
        behind_px = MAX_EDGE_GAP * patch.size_px if is_edge(patch, way_px) else 0
        heading = way_px / abs(way_px)
        side = outward(patch.box.shifted(-behind_px * heading), self._sensor)
        return (side.conjugate() * heading).real < -MIN_INWARD

    def _whole_clumps_us(self, length_us: int) -> int:
        period_us = self._period_us
        return period_us * max(1, round(length_us / period_us)) if period_us else length_us


def _thickened(box: Box) -> Box:
    """A lone edge's box lies beside the one from the window before, and would not overlap it."""
    return box.resized(max(box.w, MIN_ASPECT * box.h), max(box.h, MIN_ASPECT * box.w))


def _common_shift_px(first: Box, second: Box) -> complex:
    """How far both sides of a box have gone in one direction, along each axis. A box that only grows has not moved."""
    across, down = (
        sorted((0, near, near + growth))[1]
        for near, growth in ((second.x - first.x, second.w - first.w), (second.y - first.y, second.h - first.h))
    )
    return complex(across, down)


def _stands_out(motion: Motion, box: Box) -> bool:
    """Whether the box fires much more densely than the ring round it, and than the rest of the sensor.

    Under a moving camera, most clutter does not.
    """
    margin_px, own_px, own_area_px = max(box.extent_px, MIN_RING_PX), motion.count(box), box.w * box.h
    sensor = Box(0, 0, motion.width, motion.height)
    ring = box.resized(box.w + margin_px, box.h + margin_px).intersection(sensor)
    return all(
        own_px * (outer.w * outer.h - own_area_px) >= MIN_CONTRAST * (motion.count(outer) - own_px) * own_area_px
        for outer in (ring, sensor)
    )
