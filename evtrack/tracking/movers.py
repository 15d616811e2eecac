"""Finds the objects that move, at any speed, from the events alone.

A probe follows each patch through a few windows of one length. Each length catches a range of speeds, so probes of all
lengths together catch all.
"""

import math
from collections.abc import Callable, Iterator
from itertools import count, islice
from operator import attrgetter
from typing import NamedTuple

from evtrack.boxes import Box
from evtrack.representations.window_reader import WindowReader
from evtrack.tracking.border import outward
from evtrack.tracking.linking import GROWTH_WINDOWS, TRAVEL_WINDOWS, course_of
from evtrack.tracking.margin import swept
from evtrack.tracking.outlining import MAX_EDGE_GAP, is_edge, is_sparse, main_part, whole_object
from evtrack.tracking.patches import Patch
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
# It has so many moving pixels, and its box fires so many times as densely as its surroundings.
MIN_OBJECT_PX, MIN_CONTRAST, MIN_RING_PX = 20, 4, 12
# A box that takes up more of the sensor than this is round the scene, not round an object.
MAX_AREA_SHARE = 0.5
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
        first, later = pictures.at(t_us, length_us), (pictures.at(t_us, length_us, index) for index in count(1))
        course = course_of(patch, map(patches_of, later), pictures.sensor)
        if not course or (course.growth_px and length_us < MIN_GROWTH_US):
            return None
        velocity_px_us = pictures.direction * course.shift_px / length_us
        seed = Mover(patch, first.t_start_us, first.t_end_us, velocity_px_us, length_us)
        return self._outlined(seed, t_us, (abs(course.shift_px) + abs(course.growth_px)) / length_us)

    def is_scenery(self, mover: Mover) -> bool:
        """For a view that moves as a whole: whether it moves with that, or is too large or cut off to tell."""
        pictures, length_us = self.pictures, mover.t_end_us - mover.t_start_us
        box, sensor = mover.patch.box, pictures.sensor
        if outward(box, sensor) or box.w * box.h > MAX_BUSY_AREA_SHARE * sensor.w * sensor.h:
            return True
        t_us = mover.t_start_us if pictures.direction > 0 else mover.t_end_us
        way_px = pictures.direction * mover.velocity_px_us * length_us
        return is_scenery(box, way_px, pictures.at(t_us, length_us), pictures.at(t_us, length_us, 1))

    def _outlined(self, seed: Mover, t_us: int, speed_px_us: float) -> Mover | None:
        """The whole object, of which the seed may be a part. None if it does not stand out from its surroundings.

        `speed_px_us` is that of its edges, which also move when it only grows.
        """
        mover, velocity_px_us, length_us = seed, seed.velocity_px_us, 0
        # What is faint would vanish in a shorter window than the probe's.
        min_us = seed.probe_us if is_sparse(seed.patch) else 0
        while (wanted_us := max(min_us, self._outline_length_us(mover.patch, speed_px_us))) > length_us:
            picture = self.pictures.at(t_us, length_us := wanted_us)
            span_us, way_px = (picture.t_start_us, picture.t_end_us), velocity_px_us * length_us
            expected = mover.box_for(*span_us)
            if not (part := main_part(picture.patches, expected)):
                return None
            patch = whole_object(part, picture, way_px)
            mover = Mover(patch, *span_us, velocity_px_us, seed.probe_us, self._is_entering(patch, way_px))
        return mover if len(patch.points) >= MIN_OBJECT_PX and self._stands_out(picture, patch.box) else None

    def _outline_length_us(self, patch: Patch, speed_px_us: float) -> int:
        """A power of two times the shortest length, so that neighbours share their pictures."""
        way_px = min(max(OUTLINE_WAY * patch.box.extent_px, MIN_OUTLINE_WAY_PX), MAX_OUTLINE_WAY_PX)
        doublings = max(0, round(math.log2(min(way_px / speed_px_us, MAX_OUTLINE_US) / LENGTHS_US[0])))
        return self.pictures.whole_clumps_us(LENGTHS_US[0] * 2**doublings)

    def _is_entering(self, patch: Patch, way_px: complex) -> bool:
        """Whether it comes from a border that it still touches. A lone front edge may have a body behind it."""
        if not way_px:
            return False
        behind_px = MAX_EDGE_GAP * patch.size_px if is_edge(patch, way_px) else 0
        heading, box, sensor = way_px / abs(way_px), patch.box, self.pictures.sensor
        side = outward(box.shifted(-behind_px * heading), sensor)
        return any(
            -outwards * along > MIN_INWARD and share < MAX_ENTERED_SHARE
            for outwards, along, share in (
                (side.real, heading.real, box.w / sensor.w),
                (side.imag, heading.imag, box.h / sensor.h),
            )
        )

    def _stands_out(self, picture: Picture, box: Box) -> bool:
        """Whether the box fires much more densely than the ring round it, and than the rest of the sensor.

        Under a moving camera, most clutter does not.
        """
        margin_px, own_px, own_area_px = max(box.extent_px, MIN_RING_PX), picture.count(box), box.w * box.h
        sensor = self.pictures.sensor
        ring = box.resized(box.w + margin_px, box.h + margin_px).intersection(sensor)
        return own_area_px < MAX_AREA_SHARE * sensor.w * sensor.h and all(
            own_px * (outer.w * outer.h - own_area_px) >= MIN_CONTRAST * (picture.count(outer) - own_px) * own_area_px
            for outer in (ring, sensor)
        )
