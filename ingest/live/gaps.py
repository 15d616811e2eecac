"""The stretches of a live source's time in which events are, or may be, missing."""

from evtrack.events import EARLIEST_US, Source

MAX_REMEMBERED = 1000
# A relay or a driver may drop packets without a word. A hole is doubted if it is this long, and the same length of time
# before it had so many events: a scene seldom falls silent all at once, noise and all.
MIN_HOLE_US, MIN_EVENTS_BEFORE = 20_000, 50


class Gaps:
    """One thread notes them; any may read."""

    def __init__(self) -> None:
        self.count = 0
        """Of the known ones, including one that has not ended. Doubted holes do not count."""
        self._spans_us: tuple[tuple[int, int], ...] = ()
        self._open_from_us: int | None = None
        self._hole_us = EARLIEST_US, EARLIEST_US

    def end_us(self, start_us: int, end_us: int) -> int | None:
        """The end of the last gap or doubted hole that reaches into this span, if one does."""
        for first_us, last_us in reversed(self._spans_us):
            if first_us < end_us:
                return last_us if start_us < last_us else None
        return None

    def open(self, since_us: int | None) -> None:
        """Events are being lost. Before the very first, when `since_us` is None, that is no gap."""
        if self._open_from_us is None and since_us is not None:
            self._open_from_us, self.count = since_us, self.count + 1

    def resume(self, source: Source, first_us: int, restarts_us: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """Takes in a batch that begins at `first_us`, before `source` has it. Returns the known gaps that it ends."""
        known_us = [span_us for span_us in restarts_us if self._open_from_us is None or span_us[1] > first_us]
        self.count += len(known_us)
        if self._open_from_us is not None:
            known_us.insert(0, (self._open_from_us, first_us))
            self._open_from_us = None
        if spans_us := known_us or self._doubted_holes_us(source, first_us):
            self._spans_us = (*self._spans_us[-MAX_REMEMBERED:], *spans_us)
        return known_us

    def _doubted_holes_us(self, source: Source, end_us: int) -> list[tuple[int, int]]:
        if (start_us := source.t_last_us) is None or end_us - start_us < MIN_HOLE_US:
            return []
        (earlier_start_us, earlier_end_us), self._hole_us = self._hole_us, (start_us, end_us)
        # Events made from video come in clumps, with more hole than clump, and nothing is missing between them.
        is_regular = start_us - earlier_end_us < end_us - start_us < 2 * (earlier_end_us - earlier_start_us)
        is_abrupt = sum(map(len, source.events(start_us - MIN_HOLE_US, end_us))) >= MIN_EVENTS_BEFORE
        return [self._hole_us] if is_abrupt and not is_regular else []
