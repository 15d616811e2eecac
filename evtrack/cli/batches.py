"""`evtrack track` on many recordings."""

import glob
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from evtrack.cli.console import add_assumptions, complain, counted, progress_bar, say, tell
from evtrack.errors import SettingsError

if TYPE_CHECKING:
    from evtrack.batch.summary_table import Entry
    from evtrack.requesting import Request
    from evtrack.session.document import StoredSession


def expanded(sources: list[str]) -> list[str]:
    """With the files that each pattern matches, since not every shell does that."""
    return [
        name
        for source in sources
        for name in (not Path(source).exists() and sorted(glob.glob(source))) or [source]  # noqa: PTH207
    ]


def is_batch(sources: list[str], out: Path | None, is_folder: bool, is_reusable: bool, scheduler: str | None) -> bool:
    """A pattern may match one file, so that is a batch too, if `out` is a folder and the request fits any recording."""
    from evtrack.cli.rows import is_stream
    from evtrack.ingest.live.addresses import is_live

    if len(sources) > 1 or scheduler:
        return True
    names_folder = bool(out and (is_folder or out.is_dir() or not (out.suffix or out.exists() or is_stream(out))))
    return is_reusable and names_folder and not is_live(sources[0])


def track_batch(
    sources: list[str],
    out: Path | None,
    request: Callable[[], "Request"],
    like: "StoredSession | None",
    read: list[str] | None,
    overwrite: bool,
    jobs: int | None,
    scheduler: str | None,
) -> int:
    """Returns the exit status, which is 1 if any recording has no results."""
    from dataclasses import replace

    from evtrack.batch.folder import BatchFolder
    from evtrack.batch.recording_job import RecordingJob
    from evtrack.batch.workers import Placement

    out = _checked_folder(sources, out)
    wanted = request()
    # The session's own rows need not travel to the workers.
    like = like and like._replace(work=replace(like.work, targets=()))
    job_for = partial(RecordingJob, request=wanted, like=like, read=read, overwrite=overwrite)
    folder = BatchFolder(out, [Path(source) for source in sources], job_for)
    count, first = len(folder.jobs), len(folder.jobs) - len(folder.waiting)
    tell(f"Tracking {counted(count, 'recording')} into {out}." + (f" Done already: {first:,}." if first else ""))
    placement = Placement(wanted.device, jobs, scheduler)
    with progress_bar("Tracking") as progress, closing(folder.track(placement, progress)) as finished:
        for done, entry in enumerate(finished, first + 1):
            tell(f"[{done:,}/{count:,}] {entry.recording}: {_outcome(entry)}")
    return _report(folder.entries, folder.summary)


def _checked_folder(sources: list[str], out: Path | None) -> Path:
    from evtrack.cli.rows import STANDARD_OUTPUT
    from evtrack.ingest.live.addresses import is_live

    if live := next(filter(is_live, sources), None):
        raise SettingsError(f"A batch takes recordings, and {live} is a live source; track it by itself.")
    if out and (out.is_dir() or not (out == STANDARD_OUTPUT or out.suffix.lower() == ".csv")):
        return out
    if missing := next((source for source in sources if not Path(source).exists()), None):
        raise SettingsError(f"{missing} does not exist; check the path, and put quotes round one with spaces.")
    raise SettingsError("Each recording gets a session and a CSV of its own; give --out a folder for them.")


def _outcome(entry: "Entry") -> str:
    return "failed" if isinstance(entry.outcome, str) else counted(len(entry.outcome.summary), "target")


def _report(entries: list["Entry"], summary: Path) -> int:
    failed = doubted = 0
    for entry in entries:
        if isinstance(entry.outcome, str):
            failed += 1
            complain(entry.outcome if str(entry.recording) in entry.outcome else f"{entry.recording}: {entry.outcome}")
            continue
        warned = " ".join(entry.outcome.warnings)
        add_assumptions(entry.recording, (line for line in entry.outcome.assumptions if line not in warned))
        if entry.reasons:
            doubted += 1
            tell(f"{entry.outputs.session} needs a look: {' '.join(entry.reasons)}")
    say(f"Wrote {summary}: {len(entries) - failed - doubted:,} ok, {doubted:,} to look at, {failed:,} failed.")
    return int(bool(failed))
