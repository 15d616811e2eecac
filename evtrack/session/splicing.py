"""Swap and join tracks, by cutting them at a time and putting the parts together anew.

Where a cut parts rows from the box that they were tracked from, the row beside the cut becomes a keyframe with the
origin `tracker`. So the identities hold when the target is tracked again, and the operator's boxes stay their own.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace as changed

from evtrack.errors import SettingsError
from evtrack.events import EARLIEST_US, LATEST_US
from evtrack.results import plain_result
from evtrack.session.editing import with_runs
from evtrack.session.rows import NO_ROWS, joined, within
from evtrack.session.runs import Backtrack, Keyframe, Segment, next_start_us
from evtrack.session.spans import ALWAYS, Span, clipped, merged
from evtrack.session.targets import Piece, Target

Runs = tuple[list[Segment], list[Backtrack]]


class Seed(NamedTuple):
    """A row as a keyframe."""

    keyframe: Keyframe
    t_us: int
    piece: Piece


def spliced(head: Target, tail: Target, t_us: int) -> Target:
    """`head` up to this time, and the track of `tail` from there on. It is absent where neither is seen."""
    head, tail = replace(head, range_us=ALWAYS), replace(tail, range_us=ALWAYS)
    if (row := tail.result_at(t_us)) and row.box:
        t_us = row.t_start_us
    head_end_us = _head_end_us(head, t_us)
    first, first_backtracks = _runs_before(head, t_us) if head.start_us < head_end_us else ([], [])
    last, last_backtracks = _runs_from(tail, t_us) if tail.end_us > t_us else ([], [])
    if not first and not last:
        return Target(head.name, colour=head.colour)
    gap_us = head_end_us, max(tail.start_us, last[0].keyframe.t_start_us) if last else LATEST_US
    life_us = head.start_us if first else gap_us[1], tail.end_us if last else gap_us[0]
    absent = merged([*clipped(head.absent, (EARLIEST_US, t_us)), gap_us, *clipped(tail.absent, (t_us, LATEST_US))])
    target = replace(head, start_us=life_us[0], end_us=life_us[1], absent=clipped(absent, life_us))
    return with_runs(target, first + last, first_backtracks + last_backtracks)


def joined_tracks(kept: Target, other: Target, t_us: int) -> Target:
    """One track with the name of `kept`, and the operator's boxes of both.

    The later one takes over at `t_us` if both are seen then, and otherwise where it begins. After that they take turns
    at each box of the operator's, and wherever one is seen for the last time.
    """
    holder, waiting = sorted(map(_Sightings.of, (other, kept)), key=lambda one: one.begin_us)
    is_in_overlap = holder.begin_us < t_us < min(holder.end_us, waiting.end_us) and t_us >= waiting.first_us
    whole, cut_us, wanted_us = holder.target, holder.begin_us, t_us if is_in_overlap else waiting.begin_us
    while True:
        due_us = next((box_us for box_us in waiting.boxes_us if box_us > cut_us), LATEST_US)
        cut_us = max(waiting.first_us, min(wanted_us, due_us, holder.end_us))
        if cut_us >= waiting.end_us:
            return replace(whole, name=kept.name, colour=kept.colour)
        whole, holder, waiting, wanted_us = spliced(whole, waiting.target, cut_us), waiting, holder, LATEST_US


class _Sightings(NamedTuple):
    """When a target has boxes."""

    target: Target
    first_us: int
    end_us: int
    begin_us: int
    """Where its forward track begins. The rows before that are less sure."""
    boxes_us: list[int]
    """Of the operator's boxes that are not hidden."""

    @classmethod
    def of(cls, target: Target) -> "_Sightings":
        target = replace(target, range_us=ALWAYS)
        first, last = (_seed(target.pieces(), ALWAYS, end) for end in (0, -1))
        if not first or not last:
            raise SettingsError(f"{target.name} has no track yet; draw its box, or remove it.")
        first_us = first.keyframe.t_start_us
        end_us = next_start_us(last.keyframe.settings, last.keyframe.t_start_us, last.t_us)
        begin_us = min(max(first_us, target.keyframes[0].t_start_us), last.keyframe.t_start_us)
        boxes_us = [box.t_start_us for box in target.boxes if (row := target.result_at(box.t_start_us)) and row.box]
        return cls(target, first_us, end_us, begin_us, boxes_us)


def _seed(pieces: list[Piece], span: Span, end: int) -> Seed | None:
    """From the first (`end` 0) or last (-1) row of these pieces in the span that tracking could start from."""
    for piece in reversed(pieces) if end else pieces:
        table = within(piece.table, span)
        if len(seen := np.flatnonzero((table["box"][:, 2] >= 1) & (table["box"][:, 3] >= 1))):
            row = plain_result(table[seen[end]])
            keyframe = changed(piece.run.keyframe, t_start_us=row.t_start_us, box=row.box, origin="tracker")
            return Seed(keyframe, row.t_us, piece)
    return None


def _backward_before(target: Target, t_us: int) -> list[Piece]:
    """The rows before this time that come from a box after it."""
    pieces = (one for one in target.shown_pieces(target.stretch_at(t_us - 1)) if isinstance(one.run, Backtrack))
    return [piece for piece in pieces if piece.table["t_start_us"][0] < t_us]


def _head_end_us(target: Target, t_us: int) -> int:
    """Rows from a later box that are all lost give no keyframe to hold them, so the head ends before them."""
    backward = _backward_before(target, t_us)
    if backward and not _seed(backward, (EARLIEST_US, t_us), -1):
        return int(backward[0].table["t_start_us"][0])
    return min(target.end_us, t_us)


def _runs_before(target: Target, t_us: int) -> Runs:
    index = target.stretch_at(t_us - 1)
    segments = list(target.segments[: index + 1])
    backtracks = [backtrack for backtrack in target.backtracks if backtrack.keyframe.t_start_us < t_us]
    if found := _seed(_backward_before(target, t_us), (EARLIEST_US, t_us), -1):
        keyframe, run = found.keyframe, found.piece.run
        own, earlier = (within(part, (keyframe.t_start_us, t_us)) for part in run.parts())
        if len(earlier):
            own, earlier = NO_ROWS, joined([earlier, own])
        segments.append(Segment(keyframe, run.rows.part(own), False, earlier, is_stored=True))
        own, earlier = (within(part, (EARLIEST_US, keyframe.t_start_us)) for part in run.parts())
        backtracks.append(Backtrack(keyframe, run.rows.part(own[::-1]), run.is_done, earlier, is_stored=True))
    return segments, backtracks


def _runs_from(target: Target, t_us: int) -> Runs:
    index = target.stretch_at(t_us - 1)
    segments, next_us = list(target.segments[index + 1 :]), target.stretch_us(index)[1]
    backtracks = [backtrack for backtrack in target.backtracks if backtrack.keyframe.t_start_us > next_us]
    if not (found := _seed(target.shown_pieces(index), (t_us, LATEST_US), 0)):
        if t_us < next_us and any(leg.run is target.segment_at(t_us) and not leg.is_complete for leg in target.legs):
            raise SettingsError(f"{target.name} has not been tracked from here on yet; let the tracking finish.")
        return segments, backtracks
    (keyframe, _, piece), backtrack = found, target.backtrack_at(next_us)
    run, onwards_us = piece.run, (keyframe.t_start_us, LATEST_US)
    own, earlier = (within(part, onwards_us) for part in run.parts())
    if piece.is_earlier:
        own, earlier = NO_ROWS, within(run.table(), onwards_us)
    if backtrack is run:
        # Its rows are the new segment's now.
        backtrack = Backtrack(run.keyframe, is_done=not piece.is_earlier, is_stored=True)
    first = Segment(keyframe, run.rows.part(own), run.is_done and isinstance(run, Segment), earlier, is_stored=True)
    return [first, *segments], [backtrack, *backtracks] if backtrack else backtracks
