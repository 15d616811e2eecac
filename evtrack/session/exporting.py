"""Write a session's tracks to files. These take the work as it is at the call, and may run on another thread."""

from collections.abc import Iterator
from itertools import chain, count, groupby
from pathlib import Path

from evtrack.export.provenance import Provenance
from evtrack.export.tracks import Kind, Tracks, export
from evtrack.ingest.recording import Progress, Recording
from evtrack.results import Result
from evtrack.session.fingerprint import fingerprint
from evtrack.session.jobs import Context, groups_of
from evtrack.session.loaded_models import Models
from evtrack.session.runs import Backtrack, Run
from evtrack.session.state import SessionState


def tracks_of(recording: Recording, work: SessionState, session_path: Path | None = None) -> Tracks:
    targets = work.tracked
    settings = [(one.settings, one.weights_sha256) for target in targets for one in target.keyframes]
    boxes = {target.name: [(one.t_start_us, one.box) for one in target.boxes] for target in targets}
    content, choices = fingerprint(recording.path), (work.detect, work.calibration, work.zones)
    provenance = Provenance(recording, content, settings, boxes, *choices, session_path)
    return Tracks({target.name: target.table() for target in targets}, recording.t_origin_us or 0, provenance)


def export_table(
    kind: Kind,
    recording: Recording,
    work: SessionState,
    path: Path,
    progress: Progress,
    session_path: Path | None = None,
) -> None:
    export(kind, tracks_of(recording, work, session_path), path, progress)


def export_maps(
    recording: Recording,
    work: SessionState,
    device: str,
    path: Path,
    progress: Progress,
    session_path: Path | None = None,
) -> None:
    """Tracks the stored rows again, because only some of their maps are kept in memory."""
    from evtrack.export.maps import write_maps

    context, groups = Context(recording, Models(recording, device)), groups_of(work.targets)
    pieces = {
        target.name: [piece for piece in target.pieces() if not piece.is_earlier and not piece.is_absent]
        for target in work.tracked
    }
    total, done = sum(len(piece.table) for piece in chain(*pieces.values())), count(1)

    def tracked_again(run: Run, starts_us: set[int]) -> Iterator[Result]:
        """The run's rows that begin at these times, in the order in which they are tracked."""
        (group, name), first_us, last_us = groups[run], min(starts_us), max(starts_us)
        backwards = isinstance(run, Backtrack)
        for row in chain.from_iterable(group.track(context, backwards)):
            if row.t_start_us < first_us if backwards else row.t_start_us > last_us:
                return
            if row.target == name and row.t_start_us in starts_us:
                progress(next(done) / total)
                yield row

    def rows_of(name: str) -> Iterator[Result]:
        for run, own in groupby(pieces[name], key=lambda piece: piece.run):
            rows = tracked_again(run, {t_us for piece in own for t_us in piece.table["t_start_us"].tolist()})
            yield from reversed(list(rows)) if isinstance(run, Backtrack) else rows

    write_maps(path, ((name, rows_of(name)) for name in pieces), tracks_of(recording, work, session_path).provenance)


def export_video(
    recording: Recording,
    work: SessionState,
    speed: float | None,
    path: Path,
    progress: Progress,
    session_path: Path | None = None,
) -> None:
    from evtrack.export.video import Film, render_video

    colours = {target.name: target.colour for target in work.targets}
    render_video(Film(recording, tracks_of(recording, work, session_path), speed, colours=colours), path, progress)
