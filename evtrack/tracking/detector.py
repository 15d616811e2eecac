"""Detect: says which moving objects have no target yet. Replay, live runs and batches all use it."""

from collections.abc import Iterable
from statistics import median_low

from evtrack.boxes import Box
from evtrack.representations.window_reader import WindowReader
from evtrack.settings import ByDuration, Detect
from evtrack.tracking.movers import Mover, Probes
from evtrack.tracking.redetection import NEAR_REACH
from evtrack.tracking.target import LOST_STEPS, Target
from evtrack.tracking.window_choice import window_for_box, window_for_view

# An object belongs to a track if this share of the smaller of their boxes lies in the other.
TAKEN_OVERLAP = 0.3
# A probe of short windows is made at most once in so many rows.
PROBE_ROWS = 2
# The automatic window comes from the first few objects that are seen at these intervals.
SAMPLED_MOVERS, SAMPLE_INTERVAL_US, MAX_SAMPLES = 5, 128_000, 40


class Detector:
    def __init__(self, reader: WindowReader, start_us: int) -> None:
        self._source, self._probes = reader.source, Probes(reader, start_us)
        self._due_us = dict.fromkeys(self._probes.lengths_us, start_us)

    def new_movers(self, t_start_us: int, t_end_us: int, detect: Detect, taken: Iterable[Box]) -> list[Mover]:
        """The objects in this row's window that are of the wanted size and lie in none of the `taken` boxes."""
        source, probes, taken, found = self._source, self._probes, list(taken), []
        min_px, max_px = detect.size_range_px(source.width, source.height)

        def is_free(box: Box) -> bool:
            return max(box.w, box.h) <= 2 * max_px and all(box.overlap(one) < TAKEN_OVERLAP for one in taken)

        probes.forget_before(t_start_us)
        now_us = t_end_us if source.is_live else t_start_us
        for length_us, due_us in self._due_us.items():
            if due_us >= t_end_us + source.is_live:
                continue
            # Probes in step with one another share all but one of their windows.
            is_in_step = length_us >= PROBE_ROWS * (t_end_us - t_start_us) and abs(due_us - now_us) < length_us
            t_us = due_us if is_in_step and (source.is_live or due_us >= t_start_us) else now_us
            self._due_us[length_us] = t_us + max(length_us, PROBE_ROWS * (t_end_us - t_start_us))
            for mover in probes.movers(t_us, length_us, is_free):
                box = mover.box_for(t_start_us, t_end_us)
                if min_px <= max(box.w, box.h) <= max_px and not mover.is_entering and is_free(box):
                    found.append(mover)
                    taken.append(box)
        return found


def claim(target: Target) -> Box:
    """Where no new target may begin. One that has just gone missing gets the first try at what turns up near it."""
    if 0 < target.misses <= LOST_STEPS:
        return target.last_seen.box.scaled(NEAR_REACH).union(target.filter.box)
    return target.filter.box


def window_for_movers(reader: WindowReader, detect: Detect, start_us: int) -> ByDuration:
    """The automatic window of a run without boxes: the median of those that the first objects ask for."""
    source, lengths_us = reader.source, []
    first_us = (source.t_last_us or start_us) - 1 if source.is_live else start_us
    detector = Detector(reader, start_us)
    for t_us in range(first_us, first_us + MAX_SAMPLES * SAMPLE_INTERVAL_US, SAMPLE_INTERVAL_US):
        if len(lengths_us) >= SAMPLED_MOVERS or not source.reaches(t_us):
            break
        for mover in detector.new_movers(t_us, t_us + 1, detect, ()):
            lengths_us.append(window_for_box(reader, mover.box, mover.t_start_us).length_us)
    return ByDuration(*[median_low(lengths_us)] * 2) if lengths_us else window_for_view(source, start_us)
