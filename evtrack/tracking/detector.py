"""Detect: says which moving objects have no target yet. Replay, live runs and batches all use it."""

import warnings
from collections.abc import Iterable
from statistics import median_low

from evtrack.boxes import Box
from evtrack.errors import EvtrackWarning
from evtrack.representations.window_reader import WindowReader
from evtrack.settings import ByDuration, Detect
from evtrack.tracking.linking import TRAVEL_WINDOWS
from evtrack.tracking.movers import KNOWN_LENGTHS, MIN_OUTLINE_WAY_PX, Mover, Probes
from evtrack.tracking.patches import PART_OVERLAP, PART_REACH, Patch
from evtrack.tracking.redetection import NEAR_REACH
from evtrack.tracking.target import LOST_STEPS, Target
from evtrack.tracking.window_choice import CHOICES_US, window_for_box, window_for_view

# An object belongs to a track if this share of the smaller of their boxes lies in the other.
TAKEN_OVERLAP = 0.3
# It also does if this share of its moving pixels lies in the tracks' boxes.
MAX_TRACKED_SHARE = 0.45
# A part's velocity differs from its whole's by less than this share.
MAX_PART_SLIP = 0.8
# Live, where the time is short, probes of one length are at least this far apart.
MIN_LIVE_INTERVAL_US = 20_000
# A camera that has moved is taken to go on for this long, since it shows less wherever it slows down.
BUSY_HOLD_US = 1_000_000
# The automatic window comes from the first few objects that are seen at these times, which are closer at first.
SAMPLED_MOVERS = 5
SAMPLE_TIMES_US = (*range(0, 128_000, 16_000), *range(128_000, 5_000_000, 128_000))
# An iterator must still hold its first events afterwards.
MAX_SAMPLED_EVENTS = 4_000_000
MOVING_VIEW = (
    "Most of the view moves at once, as when the camera does. Detect then takes only objects that stand out from the"
    " scenery and move against it; give any other a box."
)


class Detector:
    def __init__(self, reader: WindowReader, start_us: int, warns: bool = True) -> None:
        """With `warns`, it says once that most of the view moves, if it does."""
        self._source, self.probes, self._warns = reader.source, Probes(reader, start_us), warns
        self._due_us = dict.fromkeys(self.probes.lengths_us, start_us)
        self._is_saturated = dict.fromkeys(self._due_us, False)
        self._busy_until_us = start_us

    def new_movers(
        self, t_start_us: int, t_end_us: int, detect: Detect, taken: Iterable[Box] = (), parts: Iterable[Box] = ()
    ) -> list[Mover]:
        """The objects in this row's window that are of the wanted size and lie in none of the `taken` boxes.

        `parts` are the boxes of tracks that may be on only part of an object. One that lies mostly beyond them is new.
        """
        source, probes, taken, found = self._source, self.probes, list(taken), []
        min_px, max_px = detect.size_range_px(source.width, source.height)
        sensor = Box(0, 0, source.width, source.height)
        reaches = [box.scaled(PART_REACH) for box in parts]

        def is_free(patch: Patch) -> bool:
            is_clear = all(patch.box.overlap(box) < TAKEN_OVERLAP for box in taken)
            return is_clear and patch.share_in(reaches) < MAX_TRACKED_SHARE

        probes.forget_before(t_start_us)
        due = self._take_due_probes(t_start_us, t_end_us)
        is_busy = t_start_us < self._busy_until_us
        if is_busy and self._warns:
            self._warns = False
            warnings.warn(MOVING_VIEW, EvtrackWarning, stacklevel=2)
        for length_us, t_us in due:
            for mover in probes.movers(t_us, length_us, is_free):
                box = mover.box_for(t_start_us, t_end_us).intersection(sensor)
                shift_px = box.position - mover.patch.box.position
                in_row = mover.patch._replace(box=box, points=mover.patch.points + shift_px)
                is_wanted = min(box.w, box.h) >= 1 and min_px <= in_row.size_px <= max_px and is_free(in_row)
                if is_wanted and not (is_busy and probes.is_scenery(mover)):
                    found.append(mover)
                    taken.append(box)
        return found

    def _take_due_probes(self, t_start_us: int, t_end_us: int) -> list[tuple[int, int]]:
        """The length and time of each probe for this row, up to the first length at which the view is saturated.

        It schedules their successors, and notes whether they find the view busy.
        """
        due, min_interval_us = [], MIN_LIVE_INTERVAL_US if self._source.is_live else 0
        for length_us in self.probes.lengths_us:
            if (t_us := self._probe_time_us(length_us, t_start_us, t_end_us)) is not None:
                due.append((length_us, t_us))
                self._due_us[length_us] = t_us + max(length_us, min_interval_us)
                if is_busy := self.probes.is_busy(t_us, length_us):
                    self._busy_until_us = max(self._busy_until_us, t_us + TRAVEL_WINDOWS * length_us + BUSY_HOLD_US)
                self._is_saturated[length_us] = is_busy or self.probes.pictures.at(t_us, length_us).is_saturated
            if self._is_saturated[length_us]:
                break
        return due

    def _probe_time_us(self, length_us: int, t_start_us: int, t_end_us: int) -> int | None:
        """Of this row's probe of that length. None while the window of the last one lasts."""
        if (due_us := self._due_us[length_us]) >= t_end_us:
            return None
        if due_us >= t_start_us and length_us > t_end_us - t_start_us:
            # Probes that are one window apart share all their other windows.
            return due_us
        # The targets have got to the row's end, and a quick object must be seen where its target is.
        return t_end_us if self._source.is_live else max(t_start_us, t_end_us - KNOWN_LENGTHS * length_us)


def is_sought(target: Target) -> bool:
    """Whether it has just gone missing. It then gets the first try at what turns up near it."""
    return 0 < target.misses <= LOST_STEPS


def claim(target: Target) -> Box:
    """Where no new target may begin."""
    box = target.filter.box
    return box.union(target.last_seen.box.scaled(NEAR_REACH)) if is_sought(target) else box


def is_part(target: Target, box: Box, mover: Mover) -> bool:
    """Whether the target follows a part of the mover, which is now in `box`."""
    slip_px_us = abs(target.filter.velocity_px_us - mover.velocity_px_us)
    is_within = target.filter.box.overlap(box) > PART_OVERLAP
    # The parts of what only grows go as fast as its edges.
    edge_px_us = MIN_OUTLINE_WAY_PX / (mover.t_end_us - mover.t_start_us)
    return target.is_followed and is_within and slip_px_us < MAX_PART_SLIP * max(abs(mover.velocity_px_us), edge_px_us)


def window_for_movers(reader: WindowReader, detect: Detect, start_us: int) -> ByDuration:
    """The automatic window of a run without boxes: the median of those that the first objects ask for."""
    source, lengths_us = reader.source, list[int]()
    first_us = (source.t_last_us or start_us) - 1 if source.is_live else start_us
    detector = Detector(reader, first_us, warns=False)
    for t_us in (first_us + later_us for later_us in SAMPLE_TIMES_US):
        if (
            len(lengths_us) >= SAMPLED_MOVERS
            or detector.probes.pictures.events_read > MAX_SAMPLED_EVENTS
            or not source.reaches(t_us)
        ):
            break
        for mover in detector.new_movers(t_us, t_us + 1, detect):
            own_us = window_for_box(reader, mover.patch.box, mover.t_start_us).length_us
            # The shorter probes missed it, so in their windows it is too faint, or goes nowhere.
            min_us = max(length_us for length_us in CHOICES_US if length_us <= mover.probe_us)
            lengths_us.append(max(own_us, detector.probes.pictures.whole_clumps_us(min_us)))
    return ByDuration(*[median_low(lengths_us)] * 2) if lengths_us else window_for_view(source, start_us)
