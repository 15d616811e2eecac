"""A target: its boxes, the rows that were tracked from each forwards and backwards, and when it is there.

    keyframes          K                            L
    backtracks    <----|                   <--------|        they take the place of the forward rows
    segments           |--------------------------->|-------------->
    stretches       -1 |              0             |       1
    present          [=======)  absent  [=====================)      start, end, absent spans and the range

Rows outside the present spans are kept but hidden, so an edit of those spans costs nothing and loses nothing.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from evtrack.events import EARLIEST_US, LATEST_US
from evtrack.results import Result, Table, plain_result
from evtrack.session.rows import (
    NO_ROWS,
    absent_rows,
    after,
    before,
    count_begun,
    joined,
    next_revision,
    within,
)
from evtrack.session.runs import Backtrack, Keyframe, Run, Segment
from evtrack.session.spans import ALWAYS, Span, Spans, clipped, without
from evtrack.settings import ByDuration

# A longer absence gets rows that lie further apart.
MAX_ABSENT_ROWS = 1_000_000


class Leg(NamedTuple):
    """A run, and how far the target needs it."""

    run: Run
    limit_us: int
    meets: "Leg | None" = None
    """For a backtrack, the forward leg that it is to be joined to, wherever the two agree."""

    @property
    def is_complete(self) -> bool:
        return self.run.reaches(self.limit_us)


class Piece(NamedTuple):
    """Rows that follow each other and have one origin."""

    table: Table
    run: Run
    is_earlier: bool = False
    is_absent: bool = False


@dataclass(frozen=True)
class Target:
    name: str
    segments: tuple[Segment, ...] = ()
    """In time order."""
    backtracks: tuple[Backtrack, ...] = ()
    """Each belongs to the segment whose box has the same time."""
    colour: int = 0
    """An index for `target_colour`."""
    start_us: int = EARLIEST_US
    end_us: int = LATEST_US
    absent: Spans = ()
    is_detected: bool = False
    """Detect found it, and the operator has not edited it since."""
    range_us: Span = ALWAYS
    """The session's, which `SessionState` keeps in step."""

    @property
    def revision(self) -> tuple[int, int]:
        """It differs after every edit and every new row."""
        return self._revision, sum(run.rows.revision for run in self.runs)

    @property
    def keyframes(self) -> list[Keyframe]:
        return [segment.keyframe for segment in self.segments]

    @property
    def boxes(self) -> list[Keyframe]:
        """The operator's own keyframes."""
        return [keyframe for keyframe in self.keyframes if keyframe.origin == "operator"]

    @property
    def runs(self) -> tuple[Run, ...]:
        return self.segments + self.backtracks

    @property
    def is_complete(self) -> bool:
        return all(leg.is_complete for leg in self.legs)

    @cached_property
    def life_us(self) -> Span:
        """The span in which it has rows."""
        return max(self.start_us, self.range_us[0]), min(self.end_us, self.range_us[1])

    @cached_property
    def legs(self) -> list[Leg]:
        """Every run, in time order, with the part of it that the present spans need."""
        legs = []
        for index in range(-1, len(self.segments)):
            start_us, end_us = self.stretch_us(index)
            present, backtrack = clipped(self._present, (start_us, end_us)), self.backtrack_at(end_us)
            if index < 0:
                legs += [Leg(backtrack, present[0][0] if present else end_us)] if backtrack else []
            elif not backtrack or present == ((start_us, end_us),):
                forward = Leg(self.segments[index], present[-1][1] if present else start_us)
                legs += [forward, Leg(backtrack, EARLIEST_US, forward)] if backtrack else [forward]
            else:
                # No tracker is led through an absence that it could be spared: each box takes its own side.
                back_to_us = present[-1][0] if present and present[-1][1] == end_us else end_us
                rest = clipped(present, (start_us, back_to_us))
                legs += [Leg(self.segments[index], rest[-1][1] if rest else start_us), Leg(backtrack, back_to_us)]
        return legs

    def stretch_at(self, t_us: int) -> int:
        """The index of the last box by this time; -1 before the first."""
        return bisect_right(self._edges_us, t_us, 1, len(self._edges_us) - 1) - 2

    def stretch_us(self, index: int) -> Span:
        """From one box to the next."""
        return self._edges_us[index + 1], self._edges_us[index + 2]

    def segment_at(self, t_us: int) -> Segment | None:
        """That of the last box by this time."""
        return self.segments[index] if (index := self.stretch_at(t_us)) >= 0 else None

    def backtrack_at(self, t_us: int) -> Backtrack | None:
        """That of the box at exactly this time."""
        return self._backtracks.get(t_us)

    def keyframe_at(self, t_us: int) -> Keyframe | None:
        """The box that the track at this time comes from."""
        index = self.stretch_at(t_us)
        if any(piece.table["t_start_us"][0] <= t_us for piece in self._backward_pieces(index)):
            index += 1
        return self.segments[index].keyframe if index >= 0 else None

    def pieces(self) -> list[Piece]:
        """The track, in time order."""
        return [piece for index in range(-1, len(self.segments)) for piece in self.shown_pieces(index)]

    def table(self, with_earlier: bool = True) -> Table:
        """The track; do not change it. Without `with_earlier`, only rows that come from the boxes as they now stand."""
        tables = [piece.table for piece in self.pieces() if with_earlier or not piece.is_earlier]
        table = joined(tables)
        table["follows_seam"][list(accumulate(map(len, tables[:-1])))] = True
        return table

    def trail(self, t_us: int, count: int) -> Table:
        """The last `count` rows that begin by this time."""
        tables: list[Table] = []
        for index in range(self.stretch_at(t_us), -2, -1):
            tables[:0] = (within(one.table, (EARLIEST_US, t_us + 1))[-count:] for one in self.shown_pieces(index))
            if sum(map(len, tables)) >= count:
                break
        return joined(tables)[-count:]

    def result_at(self, t_us: int) -> Result | None:
        """The last row whose window begins by `t_us`, if it is still current then."""
        if not self.life_us[0] <= t_us < self.life_us[1]:
            return None
        index = self.stretch_at(t_us)
        if not (pieces := [piece for piece in self.shown_pieces(index) if piece.table["t_start_us"][0] <= t_us]):
            return None
        table, run, is_earlier, is_absent = pieces[-1]
        row = table[count_begun(table, t_us + 1) - 1]
        is_passed = t_us >= row["t_us"] and row["t_start_us"] == table["t_start_us"][-1]
        if is_passed and isinstance(run, Segment) and not run.reaches(t_us + 1):
            return None
        return plain_result(row) if is_earlier or is_absent else run.rows.result(row)

    def tracked_pieces(self, index: int) -> list[Piece]:
        """All rows of one stretch, also the hidden ones."""
        backward = self._backward_pieces(index)
        if index < 0:
            return backward
        segment = self.segments[index]
        own, earlier = (self._up_to_next_box(part, index) for part in segment.parts())
        if len(earlier) and (backtrack := self.backtrack_at(self.stretch_us(index)[1])):
            earlier = within(earlier, (EARLIEST_US, backtrack.reached_us + 1))
        if backward:
            own, earlier = before(own, backward[0].table), before(earlier, backward[0].table)
        return _filled([Piece(own, segment), Piece(earlier, segment, is_earlier=True), *backward])

    def shown_pieces(self, index: int) -> list[Piece]:
        """The track in one stretch."""
        if not self.segments:
            return []
        tracked, stretch_us = self.tracked_pieces(index), self.stretch_us(index)
        pieces = _filled(
            [
                piece._replace(table=within(piece.table, span))
                for span in clipped(self._present, stretch_us)
                for piece in tracked
            ]
        )
        for span in clipped(clipped(self.absent, self.life_us), stretch_us):
            place = bisect_left(pieces, span[0], key=lambda piece: piece.table["t_start_us"][0])
            segment = self.segments[max(index, 0)]
            table = self._up_to_next_box(_absent_rows(segment, span), index)
            table = after(table, pieces[place - 1].table) if place else table
            table = before(table, pieces[place].table) if place < len(pieces) else table
            pieces[place:place] = _filled([Piece(table, segment, is_absent=True)])
        return pieces

    @cached_property
    def _revision(self) -> int:
        return next_revision()

    @cached_property
    def _edges_us(self) -> list[int]:
        return [EARLIEST_US, *(keyframe.t_start_us for keyframe in self.keyframes), LATEST_US]

    @cached_property
    def _backtracks(self) -> dict[int, Backtrack]:
        return {backtrack.keyframe.t_start_us: backtrack for backtrack in self.backtracks}

    @cached_property
    def _present(self) -> Spans:
        return without(clipped((ALWAYS,), self.life_us), self.absent)

    def _backward_pieces(self, index: int) -> list[Piece]:
        if not (backtrack := self.backtrack_at(self.stretch_us(index)[1])):
            return []
        # The earlier box's own row always stays.
        first = joined(part[:1] for part in self.segments[index].parts())[:1] if index >= 0 else NO_ROWS
        own, earlier = (after(self._up_to_next_box(part, index), first) for part in backtrack.parts())
        return _filled([Piece(earlier, backtrack, is_earlier=True), Piece(own, backtrack)])

    def _up_to_next_box(self, table: Table, index: int) -> Table:
        if index + 1 == len(self.segments) or not len(table):
            return table
        later = self.segments[index + 1]
        own, earlier = later.parts()
        # Rows that are left from before may have shorter windows than the box now asks for.
        return before(later.keyframe.rows_before(table), NO_ROWS if len(own) else earlier)


def _filled(pieces: list[Piece]) -> list[Piece]:
    return [piece for piece in pieces if len(piece.table)]


def _absent_rows(segment: Segment, span: Span) -> Table:
    """One for each of the segment's windows. Those that are not cut by duration are given their mean length."""
    (start_us, end_us), keyframe, rows = span, segment.keyframe, len(segment.rows.table)
    if isinstance(windowing := keyframe.settings.windowing, ByDuration):
        length_us, stride_us = windowing.length_us, windowing.stride_us
    else:
        length_us = stride_us = max(
            1, (segment.reached_us - keyframe.t_start_us) // rows if rows else end_us - start_us
        )
    stride_us *= 1 + (end_us - start_us) // stride_us // MAX_ABSENT_ROWS
    return absent_rows(range(start_us + (keyframe.t_start_us - start_us) % stride_us, end_us, stride_us), length_us)
