"""Edits of a target's boxes. Each gives a new target, in which the rows stay until new ones replace them."""

from collections.abc import Callable, Container, Iterable
from dataclasses import replace

from evtrack.events import EARLIEST_US, LATEST_US
from evtrack.results import Table
from evtrack.session.rows import NO_ROWS, Rows, copied, count_begun, joined, within
from evtrack.session.runs import Backtrack, Keyframe, Run, Segment
from evtrack.session.spans import Span, merged, without
from evtrack.session.targets import Target


def with_box(target: Target, keyframe: Keyframe, backwards: bool) -> Target:
    """Adds the box, in place of any at the same time. With `backwards`, it and the next one are tracked back too."""
    t_us = keyframe.t_start_us
    index, previous = target.stretch_at(t_us), target.stretch_at(t_us - 1)
    segments = [
        *target.segments[: max(previous, 0)],
        *(_cut_at(segment, t_us) for segment in target.segments[previous : previous + 1] if previous >= 0),
        Segment(keyframe, earlier=within(_tracked_rows(target, index), (t_us, LATEST_US))),
        *target.segments[index + 1 :],
    ]
    backward = joined(one.table for one in target.tracked_pieces(previous) if isinstance(one.run, Backtrack))
    backward = within(backward, (EARLIEST_US, t_us))
    backtracks = _backtracks_outside(target, (t_us, target.stretch_us(index)[1]))
    if backwards:
        backtracks.append(Backtrack(keyframe, earlier=backward))
        backtracks += (Backtrack(later.keyframe) for later in target.segments[index + 1 : index + 2])
    elif len(backward):
        backtracks.append(Backtrack(keyframe, Rows(backward[::-1]), is_done=True, is_stored=True))
    return with_runs(target, segments, backtracks)


def without_box(target: Target, t_us: int, backwards: bool) -> Target:
    """Removes the box at this time. Its rows are tracked again from the boxes on either side."""
    index = target.stretch_at(t_us)
    if len(target.segments) == 1:
        return Target(target.name, colour=target.colour)
    rows = joined([_tracked_rows(target, index - 1), _tracked_rows(target, index)])
    segments, later = list(target.segments[:index]), target.segments[index + 1 :]
    if segments:
        segments[-1] = Segment(segments[-1].keyframe, earlier=rows)
    backtracks = _backtracks_outside(target, target.stretch_us(index))
    if backwards and later:
        backtracks.append(Backtrack(later[0].keyframe, earlier=NO_ROWS if segments else rows))
    return with_runs(target, [*segments, *later], backtracks)


def present_from(target: Target, t_us: int) -> Target:
    """Makes the target be there from this time on. If it had ended, it was absent meanwhile."""
    if t_us >= target.end_us:
        target = replace(target, end_us=LATEST_US, absent=merged([*target.absent, (target.end_us, t_us)]))
    ended = tuple((t_us, end_us) for start_us, end_us in target.absent if start_us <= t_us < end_us)
    return replace(target, start_us=min(target.start_us, t_us), absent=without(target.absent, ended))


def starting_at(target: Target, t_us: int, backwards: bool) -> Target:
    """With `backwards`, a first box that was only tracked forwards is tracked back to the new start."""
    first = target.keyframes[0]
    if backwards and t_us < first.t_start_us and not target.backtrack_at(first.t_start_us):
        target = with_runs(target, target.segments, [Backtrack(first), *target.backtracks])
    return replace(target, start_us=t_us)


def retracked(target: Target, change: Callable[[Keyframe], Keyframe], keeps_rows: bool = True) -> Target:
    """The whole target with new runs from the same boxes, after `change` has given each its settings."""

    def rows(index: int) -> Table:
        return _tracked_rows(target, index) if keeps_rows else NO_ROWS

    keyframes = list(map(change, target.keyframes))
    segments = [Segment(keyframe, earlier=rows(index)) for index, keyframe in enumerate(keyframes)]
    backtracks = [
        Backtrack(keyframe, earlier=NO_ROWS if index else rows(-1))
        for index, keyframe in enumerate(keyframes)
        if target.backtrack_at(keyframe.t_start_us)
    ]
    return with_runs(target, segments, backtracks)


def resumable(target: Target, finished: Container[Run] = ()) -> Target:
    """With a new run in place of each that lacks rows but must stay as it is, for undo: a stored or `finished` one."""
    renewed = {
        leg.run: type(leg.run)(leg.run.keyframe, earlier=leg.run.table())
        for leg in target.legs
        if (leg.run.is_stored or leg.run in finished) and not leg.is_complete
    }
    if not renewed:
        return target
    runs = [renewed.get(run, run) for run in target.runs]
    return with_runs(
        target, [run for run in runs if isinstance(run, Segment)], [run for run in runs if isinstance(run, Backtrack)]
    )


def with_runs(target: Target, segments: Iterable[Segment], backtracks: Iterable[Backtrack]) -> Target:
    in_order = sorted(backtracks, key=lambda backtrack: backtrack.keyframe.t_start_us)
    return replace(target, segments=tuple(segments), backtracks=tuple(in_order))


def _tracked_rows(target: Target, index: int) -> Table:
    return joined(piece.table for piece in target.tracked_pieces(index))


def _backtracks_outside(target: Target, times_us: Span) -> list[Backtrack]:
    """All but those of the boxes at these two times."""
    return [backtrack for backtrack in target.backtracks if backtrack.keyframe.t_start_us not in times_us]


def _cut_at(segment: Segment, t_us: int) -> Segment:
    """Without the rows that lie far past this time, which would pile up with every correction."""
    table = segment.rows.table
    if (count := count_begun(table, t_us) + 1) >= len(table):
        return segment
    return Segment(segment.keyframe, segment.rows.part(copied(table[:count])), is_stored=segment.is_stored)
