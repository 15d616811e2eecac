"""Finds the objects that move, at any speed, from the events alone.

A probe follows each patch through a few windows of one length. Each length catches a range of speeds, so probes of all
lengths together catch all.
"""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import count, islice
from operator import attrgetter
from typing import NamedTuple

from evtrack.boxes import Box
from evtrack.representations.window_reader import WindowReader
from evtrack.tracking.border import outward
from evtrack.tracking.linking import GROWTH_WINDOWS, TRAVEL_WINDOWS, course_of
from evtrack.tracking.margin import swept
from evtrack.tracking.outlining import outline
from evtrack.tracking.patches import PART_OVERLAP, PART_REACH, Patch
from evtrack.tracking.pictures import REGIONS, Picture, Pictures
from evtrack.tracking.scenery import is_scenery

# Short windows are not shared between rows, so those lengths cost the most.
LENGTHS_US = (125, 500, *(2000 * 2**doublings for doublings in range(9)))
LIVE_LENGTHS_US = tuple(125 * 4**power for power in range(7))
# A probe follows so many patches, the largest first. The others get their turn when those have targets.
MAX_FOLLOWED = 20
# A cluster of at least so many patches is followed too. Its object fills the second share of its box.
MIN_PIECES, MIN_CLUSTER_IOU = 3, 0.4
# Growth counts in windows at least this long. Within a period of the mains, a lamp's patch grows and shrinks too.
MIN_GROWTH_US = 8000
# An object is outlined in a window in which it goes about this share of its extent, within these limits.
OUTLINE_WAY, MIN_OUTLINE_WAY_PX, MAX_OUTLINE_WAY_PX, MAX_OUTLINE_US = 0.15, 3, 8, 512_000
# Its course is known for so many of those windows before and after.
KNOWN_LENGTHS = 2
# It has so many moving pixels.
MIN_OBJECT_PX = 20
# An object is sought at so many times the size of the patch that gave it away, and boxed with this confidence.
SIZE_RATIOS, MIN_CONFIDENCE = (0.6, 4), 0.65
# A box is this far off at best. That lowers a small one's IoU, and is not held against it.
BOX_ERROR_PX = 3
MIN_SNAPPING_IOU = 0.5
# An object comes in over a border if this share of its velocity points away from it. One that reaches over the second
# share of the view, like an arm or a train, is waited for no longer.
MIN_INWARD, MAX_ENTERED_SHARE = 0.15, 0.5
# The whole view moves if this share of its regions stirs in every window of a probe.
BUSY_SHARE = 0.55
# An object then takes up at most this share of it.
MAX_BUSY_AREA_SHARE = 0.25


class Mover(NamedTuple):
    patch: Patch
    """What it covered in the window from `t_start_us` to `t_end_us`."""
    t_start_us: int
    t_end_us: int
    velocity_px_us: complex
    probe_us: int
    """The length of the windows in which it was seen to move."""

    def known_part(self, t_start_us: int, t_end_us: int) -> tuple[int, int]:
        """Of a window that touches its own, the part for which its course is known."""
        reach_us = KNOWN_LENGTHS * (self.t_end_us - self.t_start_us)
        return max(t_start_us, self.t_start_us - reach_us), min(t_end_us, self.t_end_us + reach_us)

    def box_for(self, t_start_us: int, t_end_us: int) -> Box:
        """What it covers in that part."""
        (t_start_us, t_end_us), length_us = self.known_part(t_start_us, t_end_us), self.t_end_us - self.t_start_us
        way_px = self.velocity_px_us * (t_start_us + t_end_us - self.t_start_us - self.t_end_us) / 2
        return swept(self.patch.box, self.velocity_px_us, length_us, t_end_us - t_start_us).shifted(way_px)


def _snapped(box: Box, picture: Picture) -> Box:
    """The bounds of the patches that lie mostly in the box, if they agree with it. They are the more exact."""
    parts = [one.box for one in picture.patches if one.share_in([box.scaled(PART_REACH)]) > PART_OVERLAP]
    bounds = reduce(Box.union, parts) if parts else box
    return bounds if bounds.iou(box) > MIN_SNAPPING_IOU else box


class Probes:
    """For one thread. A probe runs forwards in a recording, and backwards on a live source."""

    def __init__(self, reader: WindowReader, start_us: int) -> None:
        self.pictures = Pictures(reader, start_us)
        lengths_us = LIVE_LENGTHS_US if reader.source.is_live else LENGTHS_US
        self.lengths_us = sorted(set(map(self.pictures.whole_clumps_us, lengths_us)))

    def forget_before(self, t_us: int) -> None:
        """No later probe will begin before this time."""
        self.pictures.forget_before(t_us, GROWTH_WINDOWS + 1)

    def is_busy(self, t_us: int, length_us: int) -> bool:
        """Whether most of the view moves throughout a probe, as under a moving camera."""
        stirring = frozenset(range(math.prod(REGIONS)))
        for index in range(TRAVEL_WINDOWS):
            stirring &= self.pictures.at(t_us, length_us, index).stirring
            if len(stirring) < BUSY_SHARE * math.prod(REGIONS):
                return False
        return True

    def movers(self, t_us: int, length_us: int, is_wanted: Callable[[Patch], bool]) -> Iterator[Mover]:
        """The objects that one probe finds. It follows only the patches that are wanted."""
        first = self.pictures.at(t_us, length_us)
        for patch in islice(filter(is_wanted, first.patches), MAX_FOLLOWED):
            if mover := self._followed(patch, t_us, length_us, attrgetter("patches")):
                yield mover
        if len(first.patches) < MIN_PIECES:
            return
        for cluster in first.clusters[:MAX_FOLLOWED]:
            is_in_pieces = sum(cluster.box.touches(one.box) for one in first.patches) >= MIN_PIECES
            if is_in_pieces and is_wanted(cluster):
                mover = self._followed(cluster, t_us, length_us, attrgetter("clusters"))
                # Or else the cluster is of several things, and says little about this one.
                if mover and mover.box_for(first.t_start_us, first.t_end_us).iou(cluster.box) > MIN_CLUSTER_IOU:
                    yield mover

    def _followed(
        self, patch: Patch, t_us: int, length_us: int, patches_of: Callable[[Picture], list[Patch]]
    ) -> Mover | None:
        pictures = self.pictures
        later = (pictures.at(t_us, length_us, index) for index in count(1))
        course = course_of(patch, map(patches_of, later), pictures.sensor)
        if not course or (course.growth_px and length_us < MIN_GROWTH_US):
            return None
        velocity_px_us = pictures.direction * course.shift_px / length_us
        return self._outlined(patch.box, t_us, length_us, velocity_px_us, abs(course.growth_px) / length_us)

    def is_scenery(self, mover: Mover) -> bool:
        """For a view that moves as a whole: whether it moves with that, or is too large or cut off to tell."""
        pictures, length_us = self.pictures, mover.t_end_us - mover.t_start_us
        box, sensor = mover.patch.box, pictures.sensor
        if outward(box, sensor) or box.w * box.h > MAX_BUSY_AREA_SHARE * sensor.w * sensor.h:
            return True
        t_us = mover.t_start_us if pictures.direction > 0 else mover.t_end_us
        way_px = pictures.direction * mover.velocity_px_us * length_us
        return is_scenery(box, way_px, pictures.at(t_us, length_us), pictures.at(t_us, length_us, 1))

    def _outlined(
        self, seed: Box, t_us: int, probe_us: int, velocity_px_us: complex, growth_px_us: float
    ) -> Mover | None:
        """The whole object, of which the seed may be a part. None unless it has come into view, and shows well."""
        if self._is_entering(seed, velocity_px_us):
            return None
        pictures, size_px, speed_px_us = self.pictures, max(seed.w, seed.h), abs(velocity_px_us) + growth_px_us
        sharp_us = min(probe_us, self._outline_length_us(seed, speed_px_us))
        sizes_px, lengths_us = (SIZE_RATIOS[0] * size_px, SIZE_RATIOS[1] * size_px), (sharp_us // 2, 2 * sharp_us)
        found = outline(pictures, t_us, seed, sizes_px, lengths_us)
        if not found or found.confidence * (1 + BOX_ERROR_PX / found.box.extent_px) < MIN_CONFIDENCE:
            return None
        found = found._replace(velocity_px_us=velocity_px_us)
        # What is faint vanishes in a shorter window than the probe's.
        for length_us in (own_us := self._outline_length_us(found.box, speed_px_us), max(own_us, probe_us)):
            picture = pictures.at(t_us, length_us)
            box = _snapped(found.streak(pictures.direction * length_us).intersection(pictures.sensor), picture)
            if len(points := picture.points_in(box)) >= MIN_OBJECT_PX:
                mover = Mover(Patch(box, points), picture.t_start_us, picture.t_end_us, velocity_px_us, probe_us)
                return None if self._is_entering(box, velocity_px_us) else mover
        return None

    def _outline_length_us(self, box: Box, speed_px_us: float) -> int:
        """A power of two times the shortest length, so that neighbours share their pictures."""
        way_px = min(max(OUTLINE_WAY * box.extent_px, MIN_OUTLINE_WAY_PX), MAX_OUTLINE_WAY_PX)
        doublings = max(0, round(math.log2(way_px / max(speed_px_us, way_px / MAX_OUTLINE_US) / LENGTHS_US[0])))
        return self.pictures.whole_clumps_us(LENGTHS_US[0] * 2**doublings)

    def _is_entering(self, box: Box, velocity_px_us: complex) -> bool:
        """Whether it comes from a border that it still touches."""
        if not velocity_px_us:
            return False
        heading, sensor = velocity_px_us / abs(velocity_px_us), self.pictures.sensor
        side = outward(box, sensor)
        return any(
            -outwards * along > MIN_INWARD and share < MAX_ENTERED_SHARE
            for outwards, along, share in (
                (side.real, heading.real, box.w / sensor.w),
                (side.imag, heading.imag, box.h / sensor.h),
            )
        )
