"""A target is a list of the operator's boxes, each with the rows that were tracked from it, forwards and backwards."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from evtrack.boxes import Box
from evtrack.results import Result
from evtrack.session.rows import NO_ROWS, Rows, Table, plain_result
from evtrack.settings import ByDuration, Settings


class Keyframe(Struct, frozen=True):
    """An operator's box, and all that decides the rows that are tracked from it."""

    t_start_us: int
    box: Box
    settings: Settings
    weights_sha256: str

    def follows(self, t_start_us: int, t_us: int) -> bool:
        """Whether an earlier box's row, with this window, comes before this box's own."""
        windowing = self.settings.windowing
        length_us = windowing.length_us if isinstance(windowing, ByDuration) else 2
        return t_start_us < self.t_start_us and t_us < self.t_start_us + length_us

    def is_tracked_with(self, other: "Keyframe") -> bool:
        """Boxes that were drawn on the same window, with the same settings, are tracked together."""
        return (self.t_start_us, self.settings) == (other.t_start_us, other.settings)


@dataclass(eq=False)
class Segment:
    """The rows from one box onwards."""

    keyframe: Keyframe
    rows: Rows = field(default_factory=Rows)
    """They may run on past the next box."""
    reaches_end: bool = False
    earlier: Table = field(default_factory=NO_ROWS.copy)
    """The rows that stood here before this run began. Each stays in the track until `rows` has passed it."""
    is_stored: bool = False
    """It was read from a file. A new run might give other rows, so it is never changed; see `Target.resumable`."""

    def restart(self) -> None:
        """Makes room for a new run from the keyframe. Other threads may be reading."""
        # In this order, and `parts` reads in the opposite one, so that no reader misses a row.
        self.earlier = np.concatenate(self.parts())
        self.rows = Rows()

    def parts(self, later: Keyframe | None = None) -> tuple[Table, Table]:
        """This run's rows, and the earlier ones that it has yet to replace; both up to the box `later`."""
        reaches_end, own = self.reaches_end, self.rows.table
        earlier = NO_ROWS if reaches_end else self.earlier
        if len(own) and len(earlier):
            earlier = earlier[max(bisect_right(earlier[name], own[name][-1]) for name in ("t_start_us", "t_us")) :]
        return own[: _count_before(own, later)], earlier[: _count_before(earlier, later)]

    def is_tracked_to(self, later: Keyframe | None) -> bool:
        table = self.rows.table
        passed = later is not None and len(table) > 0 and not later.follows(table["t_start_us"][-1], table["t_us"][-1])
        return self.reaches_end or passed

    def cut_at(self, later: Keyframe) -> "Segment":
        """Without the rows that lie far past the box `later`, which would pile up with every correction."""
        count = _count_before(self.rows.table, later) + 1
        if count >= len(self.rows.table):
            return self
        return Segment(self.keyframe, self.rows.head(count), is_stored=self.is_stored)


@dataclass(eq=False)
class Backtrack:
    """The rows that were tracked backwards from one box. They take the place of those from the box before."""

    previous: Keyframe | None
    keyframe: Keyframe
    rows: Rows = field(default_factory=Rows)
    """The latest first."""
    is_done: bool = False
    earlier: Table = field(default_factory=NO_ROWS.copy)
    """In time order; otherwise as for a segment, like `is_stored`."""
    is_stored: bool = False

    def restart(self) -> None:
        self.earlier = np.concatenate(self.parts())
        self.rows = Rows()

    def parts(self) -> tuple[Table, Table]:
        """In time order: the earlier rows that this run has yet to replace, and its own."""
        is_done, own = self.is_done, self.rows.table[::-1]
        return _before(NO_ROWS if is_done else self.earlier, own), own


class Piece(NamedTuple):
    """A stretch of a track that has one origin."""

    table: Table
    run: Segment | Backtrack
    is_earlier: bool


@dataclass(frozen=True)
class Target:
    name: str
    segments: tuple[Segment, ...] = ()
    """In time order."""
    backtracks: tuple[Backtrack, ...] = ()

    @property
    def is_complete(self) -> bool:
        is_tracked_on = all(segment.is_tracked_to(later) for segment, later in self.spans())
        return is_tracked_on and all(backtrack.is_done for backtrack in self.backtracks)

    @property
    def runs(self) -> tuple[Segment | Backtrack, ...]:
        return self.segments + self.backtracks

    def spans(self) -> list[tuple[Segment, Keyframe | None]]:
        """Each segment, with the box that ends it."""
        return list(zip_longest(self.segments, [segment.keyframe for segment in self.segments[1:]]))

    def backtrack_from(self, keyframe: Keyframe | None) -> Backtrack | None:
        return next((backtrack for backtrack in self.backtracks if backtrack.keyframe is keyframe), None)

    def pieces(self) -> list[Piece]:
        """The track, in time order."""
        pieces = self._backward_pieces(self.segments[0].keyframe) if self.segments else []
        for segment, later in self.spans():
            pieces += self._pieces_between(segment, later)
        return pieces

    def table(self, with_earlier: bool = True) -> Table:
        """The track. Without `with_earlier`, only the rows that were tracked from the boxes as they now stand."""
        return np.concatenate([NO_ROWS, *(one.table for one in self.pieces() if with_earlier or not one.is_earlier)])

    def span_at(self, t_us: int) -> tuple[Segment, Keyframe | None] | None:
        index = bisect_right(self.segments, t_us, key=lambda segment: segment.keyframe.t_start_us)
        if not index:
            return None
        return self.segments[index - 1], self.segments[index].keyframe if index < len(self.segments) else None

    def pieces_at(self, t_us: int) -> list[Piece]:
        """Those that begin by this time, since the box before it."""
        if span := self.span_at(t_us):
            pieces = self._pieces_between(*span)
        else:
            pieces = self._backward_pieces(self.segments[0].keyframe) if self.segments else []
        return [piece for piece in pieces if piece.table["t_start_us"][0] <= t_us]

    def keyframe_at(self, t_us: int) -> Keyframe | None:
        """The box that the track at this time comes from."""
        if pieces := self.pieces_at(t_us):
            return pieces[-1].run.keyframe
        return span[0].keyframe if (span := self.span_at(t_us)) else None

    def result_at(self, t_us: int) -> Result | None:
        """The last row whose window begins by `t_us`, if it is still current then."""
        if not (pieces := self.pieces_at(t_us)):
            return None
        (table, run, is_earlier), span = pieces[-1], self.span_at(t_us)
        row = table[bisect_right(table["t_start_us"], t_us) - 1]
        is_last = row["t_start_us"] == table["t_start_us"][-1] and t_us >= row["t_us"]
        if is_last and span and run is span[0] and not span[0].is_tracked_to(span[1]):
            return None
        return plain_result(row) if is_earlier else run.rows.result(row)

    def with_box(self, keyframe: Keyframe, backwards: bool = True) -> "Target":
        """The box replaces one at the same time. The rows from there to the next box stay until it has been tracked."""
        t_us, table = keyframe.t_start_us, self.table()
        before = [segment for segment in self.segments if segment.keyframe.t_start_us < t_us]
        after = [segment for segment in self.segments if segment.keyframe.t_start_us > t_us]
        first = min(_count_before(table, keyframe), bisect_left(table["t_start_us"], t_us))
        new = Segment(
            keyframe, earlier=table[first : _count_before(table, after[0].keyframe if after else None)].copy()
        )
        return self.with_segments(
            [*before[:-1], *(one.cut_at(keyframe) for one in before[-1:]), new, *after], backwards
        )

    def with_segments(self, segments: Iterable[Segment], backwards: bool = True) -> "Target":
        """With `backwards`, a box that is new, or follows another one than before, is also tracked backwards."""
        segments, backtracks = tuple(segments), list[Backtrack]()
        previous_of = {id(later): segment.keyframe for segment, later in self.spans()}
        known = {id(segment.keyframe) for segment in self.segments}
        for previous, keyframe in zip(
            [None, *(one.keyframe for one in segments)], (one.keyframe for one in segments), strict=False
        ):
            if id(keyframe) in known and previous_of.get(id(keyframe)) is previous:
                backtracks += filter(None, [self.backtrack_from(keyframe)])
            elif backwards:
                backtracks.append(Backtrack(previous, keyframe, earlier=self._backward_rows(previous, keyframe)))
        return Target(self.name, segments, tuple(backtracks))

    def resumable(self, renew: Callable[[Keyframe], Keyframe]) -> "Target":
        """With a new run in place of each unfinished stored one, which is left as it is for undo."""
        segments = (
            Segment(renew(segment.keyframe), earlier=np.concatenate(segment.parts()))
            if segment.is_stored and not segment.is_tracked_to(later)
            else segment
            for segment, later in self.spans()
        )
        target = self.with_segments(segments, backwards=bool(self.backtracks))
        backtracks = (
            Backtrack(one.previous, one.keyframe, earlier=np.concatenate(one.parts()))
            if one.is_stored and not one.is_done
            else one
            for one in target.backtracks
        )
        return Target(self.name, target.segments, tuple(backtracks))

    def untracked(self) -> "Target":
        """The same boxes without any rows."""
        backtracks = tuple(Backtrack(one.previous, one.keyframe) for one in self.backtracks)
        return Target(self.name, tuple(Segment(segment.keyframe) for segment in self.segments), backtracks)

    def _backward_pieces(self, keyframe: Keyframe | None) -> list[Piece]:
        if not (backtrack := self.backtrack_from(keyframe)):
            return []
        earlier, own = backtrack.parts()
        return [piece for piece in (Piece(earlier, backtrack, True), Piece(own, backtrack, False)) if len(piece.table)]

    def _pieces_between(self, segment: Segment, later: Keyframe | None) -> list[Piece]:
        backward = self._backward_pieces(later)
        own, earlier = (_before(part, backward[0].table) if backward else part for part in segment.parts(later))
        forward = Piece(own, segment, False), Piece(earlier, segment, True)
        return [*(piece for piece in forward if len(piece.table)), *backward]

    def _backward_rows(self, previous: Keyframe | None, keyframe: Keyframe) -> Table:
        """Those of the present rows between two boxes that were tracked backwards."""
        pieces = self.pieces_at(keyframe.t_start_us - 1)
        table = np.concatenate([NO_ROWS, *(piece.table for piece in pieces if isinstance(piece.run, Backtrack))])
        first = bisect_right(table["t_start_us"], previous.t_start_us) if previous else 0
        return table[first : _count_before(table, keyframe)].copy()


def _count_before(table: Table, box: Keyframe | None) -> int:
    if box is None:
        return len(table)
    return bisect_left(table, True, key=lambda row: not box.follows(row["t_start_us"], row["t_us"]))


def _before(table: Table, later: Table) -> Table:
    """The rows of `table` whose windows begin and end before those of `later`."""
    if not len(later):
        return table
    return table[: min(bisect_left(table[name], later[name][0]) for name in ("t_start_us", "t_us"))]
