"""A target is a list of the operator's boxes, each followed by the rows that were tracked from it."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np
from msgspec import Struct

from evtrack.boxes import Box
from evtrack.results import Result
from evtrack.session.rows import ROW_DTYPE, Rows, Table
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

    def is_tracked_to(self, later: Anchor | None) -> bool:
        table = self.rows.table
        passed = later is not None and len(table) > 0 and not later.follows(table["t_start_us"][-1], table["t_us"][-1])
        return self.reaches_end or passed

    def table_before(self, later: Anchor | None) -> Table:
        table = self.rows.table
        if later is None:
            return table
        return table[: bisect_left(table, True, key=lambda row: not later.follows(row["t_start_us"], row["t_us"]))]


@dataclass(frozen=True)
class Target:
    name: str
    segments: tuple[Segment, ...] = ()
    """In time order."""

    def spans(self) -> list[tuple[Segment, Anchor | None]]:
        """Each segment, with the box that ends it."""
        return list(zip_longest(self.segments, [segment.anchor for segment in self.segments[1:]]))

    def table(self) -> Table:
        return np.concatenate(
            [np.zeros(0, ROW_DTYPE), *(segment.table_before(later) for segment, later in self.spans())]
        )

    def span_at(self, t_us: int) -> tuple[Segment, Anchor | None] | None:
        index = bisect_right([segment.anchor.t_start_us for segment in self.segments], t_us)
        return self.spans()[index - 1] if index else None

    def result_at(self, t_us: int) -> Result | None:
        """The last row whose window begins by `t_us`, if it is still current then."""
        if not (span := self.span_at(t_us)):
            return None
        table = span[0].table_before(span[1])
        index = bisect_right(table["t_start_us"], t_us)
        if not index or (index == len(table) and t_us >= table["t_us"][-1] and not span[0].is_tracked_to(span[1])):
            return None
        return span[0].rows.result(table[index - 1])

    def with_segment(self, segment: Segment) -> "Target":
        """It replaces one that begins at the same time."""
        others = [other for other in self.segments if other.anchor.t_start_us != segment.anchor.t_start_us]
        return Target(self.name, tuple(sorted([*others, segment], key=lambda kept: kept.anchor.t_start_us)))
