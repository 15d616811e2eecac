"""Write a session's tracks to files. These take the work as it is at the call, and may run on another thread."""

import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from evtrack.export.tables import TrackWriter, write_benchmark_result
from evtrack.files import write_file
from evtrack.ingest.recording import Progress, Recording
from evtrack.results import Result
from evtrack.session.document import Work
from evtrack.session.rows import plain_result
from evtrack.session.targets import Target
from evtrack.session.tracking import Models, track_from


def stored_results(target: Target) -> list[Result]:
    return list(map(plain_result, target.table()))


def export_csv(work: Work, path: Path) -> None:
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


def export_maps(recording: Recording, work: Work, device: str, path: Path, progress: Progress) -> None:
    """Tracks the stored rows again, because only some of their maps are kept in memory."""
    from evtrack.export.maps import write_maps

    models, targets = Models(recording, device), [target for target in work.targets if target.segments]
    total, done = sum(len(target.table(with_earlier=False)) for target in targets), 0

    def again(target: Target) -> Iterator[Result]:
        nonlocal done
        for segment, later in target.spans():
            for result in islice(track_from(recording, segment.anchor, models), len(segment.parts(later)[0])):
                progress((done := done + 1) / max(1, total))
                yield result

    write_maps(path, ((target.name, again(target)) for target in targets))


def export_video(recording: Recording, work: Work, speed: float | None, path: Path, progress: Progress) -> None:
    from evtrack.export.video import Film, render_video

    targets = [target for target in work.targets if target.segments]
    tracks = {target.name * (len(targets) > 1): stored_results(target) for target in targets}
    render_video(Film(recording, tracks, speed), path, progress)
