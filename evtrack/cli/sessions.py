"""Track saved sessions again without a display, several at once."""

import io
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

from evtrack.batch.workers import DIED, Placement, running
from evtrack.cli.console import complain, counted, progress_bar, reporting, tell
from evtrack.cli.rows import STANDARD_OUTPUT, RowFile, check_track_output
from evtrack.errors import EvtrackError, SettingsError
from evtrack.files import output_errors
from evtrack.ingest.recording import Progress
from evtrack.outputs import check_distinct, check_output
from evtrack.session.document import read_session
from evtrack.settings import ModelChoice


def track_sessions(
    paths: list[Path], out: Path | None, is_folder: bool, device: str, overwrite: bool, jobs: int | None
) -> int:
    """Returns the exit status. Each session's CSV goes beside it, or into the folder `out`.

    For one session, `out` is the CSV itself, unless it is a folder or `is_folder` asks for one.
    """
    if len(paths) == 1 and not (is_folder or (out and out.is_dir())):
        with progress_bar(paths[0].name) as progress:
            _track_session(paths[0], out or paths[0].with_suffix(".csv"), overwrite, device, progress)
        return 0
    if out and not out.is_dir() and (out == STANDARD_OUTPUT or out.suffix.lower() == ".csv"):
        raise SettingsError("Each session gets a CSV of its own; give --out a folder, or leave it out.")
    outputs = [(out or path.parent) / f"{path.stem}.csv" for path in paths]
    check_distinct(*outputs)
    if out:
        with output_errors(out):
            out.mkdir(parents=True, exist_ok=True)
    for output in outputs:
        check_output(output, overwrite, *paths)
    work = [partial(_reported, path, output, overwrite) for path, output in zip(paths, outputs, strict=True)]
    status = 0
    with (
        progress_bar(counted(len(paths), "session")) as progress,
        running(work, ModelChoice(), Placement(device, jobs), progress) as outcomes,
    ):
        for index, outcome in outcomes:
            has_failed, messages = outcome or (True, f"evtrack: {paths[index]}: {DIED}")
            status |= has_failed
            for line in messages.splitlines():
                tell(line)
    return status


def _reported(path: Path, out: Path, overwrite: bool, device: str, progress: Progress) -> tuple[bool, str]:
    """`_track_session` as a worker's job. Returns whether it failed, and what it said."""
    with redirect_stderr(io.StringIO()) as messages:
        try:
            with reporting():
                _track_session(path, out, overwrite, device, progress)
        except EvtrackError as error:
            complain(str(error))
            return True, messages.getvalue()
    return False, messages.getvalue()


def _track_session(path: Path, out: Path, overwrite: bool, device: str, progress: Progress) -> None:
    from evtrack.measuring.rows import measured_rows
    from evtrack.session.exporting import tracks_of
    from evtrack.session.jobs import Context, track_all
    from evtrack.session.loaded_models import Models

    recording, stored = read_session(path)
    with recording:
        check_track_output(out, overwrite, path, recording.path)
        if not stored.tracked:
            raise SettingsError(f"{path} has no box; open it in the window, draw one, and save.")
        work, interruption = stored.untracked(), None
        try:
            track_all(Context(recording, Models(recording, device)), work.targets, progress)
        except KeyboardInterrupt as error:
            interruption = error
        tracks = tracks_of(recording, work, path)
        with RowFile(out, overwrite, tracks.provenance, named=len(tracks.tables) > 1) as rows:
            for name, table in tracks.tables.items():
                for row in measured_rows(table, tracks.origin_us, name):
                    rows.write(row)
            if interruption:
                raise interruption
