"""Write a session's tracks to files. These take the work as it is at the call, and may run on another thread."""

import io
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from evtrack.export.tables import TrackWriter, write_benchmark_result
from evtrack.files import write_file
from evtrack.ingest.recording import Progress, Recording
from evtrack.results import Result, plain_result
from evtrack.session.jobs import Context, groups_of, track_all
from evtrack.session.loaded_models import Models
from evtrack.session.state import SessionState
from evtrack.session.targets import Backtrack, Target


def stored_results(target: Target) -> list[Result]:
    return list(map(plain_result, target.table()))


def track_again(context: Context, targets: list[Target], progress: Progress) -> Iterator[tuple[str, Result]]:
    work = SessionState(tuple(targets), range_us=targets[0].range_us).untracked()
    track_all(context, work.targets, progress)
    return ((target.name, row) for target in work.targets for row in stored_results(target))


def export_csv(work: SessionState, path: Path) -> None:
    targets, text = [target for target in work.targets if target.segments], io.StringIO()
    writer = TrackWriter(text, work.mm_per_px, named=len(targets) > 1)
    for target in targets:
        for result in stored_results(target):
            writer.write(result, target.name)
    write_file(path, text.getvalue().encode())


def export_benchmark(target: Target, path: Path) -> None:
    text = io.StringIO()
    write_benchmark_result(text, stored_results(target))
    write_file(path, text.getvalue().encode())


def export_maps(recording: Recording, work: SessionState, device: str, path: Path, progress: Progress) -> None:
    """Tracks the stored rows again, because only some of their maps are kept in memory."""
    from evtrack.export.maps import write_maps

    context, targets = (
        Context(recording, Models(recording, device)),
        [target for target in work.targets if target.segments],
    )
    total, done = sum(len(target.table(with_earlier=False)) for target in targets), 0

    def counted(rows: Iterator[Result]) -> Iterator[Result]:
        nonlocal done
        for row in rows:
            done += 1
            progress(done / max(1, total))
            yield row

    groups = groups_of(targets)

    def again(target: Target) -> Iterator[Result]:
        for table, run, _, _ in (piece for piece in target.pieces() if not piece.is_earlier and not piece.is_absent):
            (group, name), backwards = groups[run], isinstance(run, Backtrack)
            rows = (row for row in chain.from_iterable(group.track(context, backwards)) if row.target == name)
            wanted = counted(islice(rows, len(table)))
            yield from reversed(list(wanted)) if backwards else wanted

    write_maps(path, ((target.name, again(target)) for target in targets))


def export_video(recording: Recording, work: SessionState, speed: float | None, path: Path, progress: Progress) -> None:
    from evtrack.export.video import Film, render_video

    targets = [target for target in work.targets if target.segments]
    tracks = {target.name * (len(targets) > 1): stored_results(target) for target in targets}
    render_video(Film(recording, tracks, speed), path, progress)
