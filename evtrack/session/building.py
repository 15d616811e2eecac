"""Make a session's work from rows that were tracked elsewhere: in a batch, or live. It counts as finished."""

from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import replace

from evtrack.results import Result, Table
from evtrack.session.loaded_models import weights_sha256
from evtrack.session.rows import Rows
from evtrack.session.runs import Keyframe, Origin, Segment
from evtrack.session.spans import ALWAYS, merged
from evtrack.session.state import SessionState
from evtrack.session.targets import Target
from evtrack.settings import Settings


def state_from_rows(
    like: SessionState, settings: Settings, rows: Iterable[Result], detected: Container[str] = ()
) -> SessionState:
    """`rows` were tracked with the resolved `settings`. Each target's are in time order, and its first is its box.

    The boxes of the targets that are in `detected`, once the rows are used up, are the detector's.
    """
    firsts: dict[str, Result] = {}
    tables = defaultdict[str, Rows](Rows)
    for row in rows:
        if row.box or row.target in firsts:
            firsts.setdefault(row.target, row)
            tables[row.target].append(row)

    def keyframe(row: Result) -> Keyframe:
        origin: Origin = "detector" if row.target in detected else "operator"
        assert row.box is not None
        return Keyframe(row.t_start_us, row.box, settings, weights_sha256(settings.model), origin)

    return state_from_runs(like, ((name, keyframe(row), tables[name].table) for name, row in firsts.items()))


def state_from_runs(like: SessionState, runs: Iterable[tuple[str, Keyframe, Table]]) -> SessionState:
    """Each run is a target's name, one of its boxes, and the rows from there. The rest is taken from `like`.

    A target ends with its last row, and is absent between a run's last row and the next box.
    """
    named = defaultdict[str, dict[int, Segment]](dict)
    for name, keyframe, table in runs:
        named[name][keyframe.t_start_us] = Segment(keyframe, Rows(table), is_stored=True)
    colours = {target.name: target.colour for target in like.targets}
    targets = []
    for index, (name, by_time) in enumerate(named.items()):
        starts_us = sorted(by_time)
        segments = tuple(by_time[t_us] for t_us in starts_us)
        targets.append(
            Target(
                name or f"target {index + 1}",
                segments,
                colour=colours.get(name, index),
                start_us=starts_us[0],
                end_us=segments[-1].reached_us,
                absent=merged(zip((segment.reached_us for segment in segments), starts_us[1:], strict=False)),
                is_detected=all(segment.keyframe.origin == "detector" for segment in segments),
            )
        )
    return replace(like, targets=tuple(targets), range_us=ALWAYS)
