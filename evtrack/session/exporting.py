"""Write a session's tracks to files. These take the work as it is at the call, and may run on another thread."""

import io
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from evtrack.export.tables import TrackWriter, write_benchmark_result
from evtrack.files import write_file
from evtrack.ingest.recording import Progress, Recording
from evtrack.results import Result
from evtrack.session.document import SessionState
from evtrack.session.jobs import Context, companions, open_jobs, track_together
from evtrack.session.loaded_models import Models
from evtrack.session.rows import plain_result
from evtrack.session.targets import Backtrack, Target


def stored_results(target: Target) -> list[Result]:
    return list(map(plain_result, target.table()))


def track_again(context: Context, targets: list[Target], progress: Progress) -> Iterator[tuple[str, Result]]:
    """Every row, made afresh from the boxes, with its target's name. Each comes once those before it are final."""
    targets = [target.untracked() for target in targets]
    jobs, given, index = open_jobs(targets), 0, 0
    total = len(jobs)

    def final_rows() -> Iterator[tuple[str, Result]]:
        nonlocal given, index
        while index < len(targets):
            target = targets[index]
            is_complete, pieces = target.is_complete, target.pieces()
            is_tracked_to_last = all(segment.is_tracked_to(later) for segment, later in target.spans()[:-1])
            if not is_tracked_to_last or not all(backtrack.is_done for backtrack in target.backtracks):
                return
            for table, _, _ in pieces:
                yield from ((target.name, plain_result(row)) for row in table[max(0, given) :])
                given -= len(table)
            given = sum(len(piece.table) for piece in pieces)
            if not is_complete:
                return
            given, index = 0, index + 1

    while job := next((job for job in jobs if job.is_ready), None):
        for _ in job.steps(context):
            done_us, whole_us = job.covered_us(context.recording)
            progress((total - len(jobs) + done_us / whole_us) / total)
            yield from final_rows()
            if job.is_done:
                break
        jobs.remove(job)
        yield from final_rows()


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

    def again(target: Target) -> Iterator[Result]:
        for table, run, _ in (piece for piece in target.pieces() if not piece.is_earlier):
            group, backwards = companions(targets, run.keyframe), isinstance(run, Backtrack)
            name = str(next(index for index, keyframe in enumerate(group) if keyframe is run.keyframe))
            rows = (row for row in chain.from_iterable(track_together(context, group, backwards)) if row.target == name)
            wanted = counted(islice(rows, len(table)))
            yield from reversed(list(wanted)) if backwards else wanted

    write_maps(path, ((target.name, again(target)) for target in targets))


def export_video(recording: Recording, work: SessionState, speed: float | None, path: Path, progress: Progress) -> None:
    from evtrack.export.video import Film, render_video

    targets = [target for target in work.targets if target.segments]
    tracks = {target.name * (len(targets) > 1): stored_results(target) for target in targets}
    render_video(Film(recording, tracks, speed), path, progress)
