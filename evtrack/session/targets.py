"""A target is a list of the operator's boxes, each followed by the rows that were tracked from it."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, zip_longest

import numpy as np
from msgspec import Struct

from evtrack.boxes import Box
from evtrack.results import Result
from evtrack.session.rows import NO_ROWS, Rows, Table
from evtrack.settings import ByDuration, Settings


class Anchor(Struct, frozen=True):
    """An operator's box, and all that decides the rows after it."""

    t_start_us: int
    box: Box
    settings: Settings
    weights_sha256: str

    def follows(self, t_start_us: int, t_us: int) -> bool:
        """Whether an earlier box's row, with this window, comes before this box's own."""
        windowing = self.settings.windowing
        length_us = windowing.length_us if isinstance(windowing, ByDuration) else 2
        return t_start_us < self.t_start_us and t_us < self.t_start_us + length_us


@dataclass(eq=False)
class Segment:
    anchor: Anchor
    rows: Rows = field(default_factory=Rows)
    """They may run on past the next box, so that taking that box back loses nothing."""
    reaches_end: bool = False
    earlier: Table = field(default_factory=NO_ROWS.copy)
    """The rows that stood here before this run began. Each stays in the track until `rows` has passed it."""
    is_stored: bool = False
    """It was read from a file. A new run might give other rows, so it is never changed; see `Target.resumable`."""

    def restart(self) -> None:
        """Make room for a new run from the anchor. Other threads may be reading."""
        # In this order, and `parts` reads in the opposite one, so that no reader misses a row.
        self.earlier = np.concatenate(self.parts())
        self.rows = Rows()

    def parts(self, later: Anchor | None = None) -> tuple[Table, Table]:
        """This run's rows, and the earlier ones that it has yet to replace; both up to the box `later`."""
        reaches_end, own = self.reaches_end, self.rows.table
        earlier = NO_ROWS if reaches_end else self.earlier
        if len(own) and len(earlier):
            earlier = earlier[max(bisect_right(earlier[name], own[name][-1]) for name in ("t_start_us", "t_us")) :]
        return own[: _count_before(own, later)], earlier[: _count_before(earlier, later)]

    def is_tracked_to(self, later: Anchor | None) -> bool:
        table = self.rows.table
        passed = later is not None and len(table) > 0 and not later.follows(table["t_start_us"][-1], table["t_us"][-1])
        return self.reaches_end or passed

    def table_before(self, later: Anchor | None) -> Table:
        own, earlier = self.parts(later)
        return np.concatenate([own, earlier]) if len(earlier) else own


def _count_before(table: Table, box: Anchor | None) -> int:
    if box is None:
        return len(table)
    return bisect_left(table, True, key=lambda row: not box.follows(row["t_start_us"], row["t_us"]))


@dataclass(frozen=True)
class Target:
    name: str
    segments: tuple[Segment, ...] = ()
    """In time order."""

    def spans(self) -> list[tuple[Segment, Anchor | None]]:
        """Each segment, with the box that ends it."""
        return list(zip_longest(self.segments, [segment.anchor for segment in self.segments[1:]]))

    def table(self, with_earlier: bool = True) -> Table:
        """The track. Without `with_earlier`, only the rows that were tracked from the boxes as they now stand."""
        parts = [segment.parts(later) for segment, later in self.spans()]
        return np.concatenate([NO_ROWS, *(chain.from_iterable(parts) if with_earlier else (own for own, _ in parts))])

    def span_at(self, t_us: int) -> tuple[Segment, Anchor | None] | None:
        index = bisect_right([segment.anchor.t_start_us for segment in self.segments], t_us)
        return self.spans()[index - 1] if index else None

    def result_at(self, t_us: int) -> Result | None:
        """The last row whose window begins by `t_us`, if it is still current then."""
        if not (span := self.span_at(t_us)):
            return None
        segment, later = span
        own, earlier = segment.parts(later)
        table = earlier if len(earlier) and t_us >= earlier["t_start_us"][0] else own
        index = bisect_right(table["t_start_us"], t_us)
        if not index or (index == len(table) and t_us >= table["t_us"][-1] and not segment.is_tracked_to(later)):
            return None
        return segment.rows.result(table[index - 1])

    def with_box(self, anchor: Anchor) -> "Target":
        """The box replaces one at the same time. The rows from there to the next box stay until it has been tracked."""
        span = self.span_at(anchor.t_start_us)
        table = span[0].table_before(span[1]) if span else NO_ROWS
        is_replacement = span is not None and span[0].anchor.t_start_us == anchor.t_start_us
        segment = Segment(anchor, earlier=table if is_replacement else table[_count_before(table, anchor) :])
        others = [other for other in self.segments if other.anchor.t_start_us != anchor.t_start_us]
        return Target(self.name, tuple(sorted([*others, segment], key=lambda kept: kept.anchor.t_start_us)))

    def resumable(self, renew: Callable[[Anchor], Anchor]) -> "Target":
        """With a new segment in place of each unfinished stored one, which is left as it is for undo."""
        segments = (
            Segment(renew(segment.anchor), earlier=segment.table_before(None))
            if segment.is_stored and not segment.is_tracked_to(later)
            else segment
            for segment, later in self.spans()
        )
        return Target(self.name, tuple(segments))
