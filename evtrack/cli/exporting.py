"""Commands that take finished tracks further: export and render."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from evtrack.cli.console import progress_bar, say
from evtrack.cli.files import Recording
from evtrack.cli.options import Overwrite, Read, open_file
from evtrack.errors import SettingsError
from evtrack.files import open_text_output
from evtrack.outputs import check_output

if TYPE_CHECKING:
    from evtrack.export.tracks import Tracks

Like = Annotated[Path | None, Option(metavar="SESSION", help="Take the scale, axes and zones from this session.")]


def export(
    track: Annotated[Path, Argument(metavar="TRACK", help="A session, or a track's CSV.")],
    kind: Annotated[
        Literal["track", "summary", "visits", "spectrum", "mot", "benchmark"], Option("--as", help="The table.")
    ] = "summary",
    out: Annotated[Path, Option(metavar="FILE", help="Default: - for standard output.", show_default=False)] = Path(
        "-"
    ),
    like: Like = None,
    target: Annotated[list[str] | None, Option(metavar="NAME", help="Only this target; may be repeated.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a finished track's summary, zone visits, spectrum or rows, or a result file for a benchmark."""
    from evtrack.cli.rows import STANDARD_OUTPUT, check_track_output, is_stream
    from evtrack.export import tracks as exporting

    check_track_output(out, overwrite, track, *filter(None, [like]))
    tracks = _like(_read_tracks(track), like)
    if unknown := [name for name in target or () if name not in tracks.tables]:
        raise SettingsError(f"{track} has no target {unknown[0]!r}; it has {', '.join(map(repr, tracks.tables))}.")
    tracks = tracks._replace(tables={name: tracks.tables[name] for name in target or tracks.tables})
    with progress_bar("Exporting") as progress:
        if is_stream(out):
            with nullcontext(sys.stdout) if out == STANDARD_OUTPUT else open_text_output(out, True) as file:
                exporting.write_table(kind, tracks, file, progress)
                file.flush()
            return
        exporting.export(kind, tracks, out, progress)
    say(f"Wrote {out}.")


def render(
    source: Recording,
    track: Annotated[Path, Option(metavar="CSV", help="A track of this recording.")],
    out: Annotated[Path, Option(metavar="FILE", help="Ends in .mp4 or .gif.")],
    speed: Annotated[
        float | None, Option(help="1 is real time, 0.01 a hundred times slower. Default: a row a frame.")
    ] = None,
    window: Annotated[str | None, Option(metavar="TIME", help="Events shown per frame. Default: one row's.")] = None,
    read: Read = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw a track over its events, as a video."""
    from evtrack.export.provenance import Provenance
    from evtrack.export.tracks import tracks_in_csv
    from evtrack.export.video import Film, render_video
    from evtrack.quantities import parse_duration_us
    from evtrack.session.fingerprint import fingerprint

    check_output(out, overwrite, source, track)
    tracks, window_us = tracks_in_csv(track), parse_duration_us(window) if window else None
    with open_file(source, read) as recording, progress_bar("Rendering") as progress:
        tracks = tracks._replace(provenance=Provenance(recording, fingerprint(source), made_from=track))
        count = render_video(Film(recording, tracks, speed, window_us), out, progress)
    say(f"Wrote {count:,} frames to {out}.")


def _read_tracks(path: Path) -> "Tracks":
    from evtrack.export.tracks import tracks_in_csv
    from evtrack.session.document import is_session, read_session
    from evtrack.session.exporting import tracks_of

    if not is_session(path):
        return tracks_in_csv(path)
    recording, work = read_session(path)
    with recording:
        if not all(target.is_complete for target in work.tracked):
            say(f"{path} was saved before its tracking had finished; evtrack track tracks it whole.")
        return tracks_of(recording, work, path)


def _like(tracks: "Tracks", session: Path | None) -> "Tracks":
    from evtrack.session.document import read_document

    if session is None:
        return tracks
    work = read_document(session).work
    return tracks._replace(provenance=tracks.provenance._replace(calibration=work.calibration, zones=work.zones))
