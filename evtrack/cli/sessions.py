"""Track saved sessions again without a display, several at once."""

import io
import multiprocessing
import os
from collections import deque
from contextlib import redirect_stderr, suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from evtrack import interrupts
from evtrack.cli import stopping
from evtrack.cli.console import complain, progress_bar, tell
from evtrack.cli.rows import STANDARD_OUTPUT, RowFile, check_track_output
from evtrack.errors import SettingsError
from evtrack.files import output_errors
from evtrack.outputs import check_distinct, check_output
from evtrack.processes import start_worker
from evtrack.session.document import read_session


def track_sessions(
    paths: list[Path], out: Path | None, is_folder: bool, device: str, overwrite: bool, jobs: int | None
) -> int:
    """Returns the exit status. Each session's CSV goes beside it, or into the folder `out`.

    For one session, `out` is the CSV itself, unless it is a folder or `is_folder` asks for one.
    """
    if len(paths) == 1 and not (is_folder or (out and out.is_dir())):
        _track_session(paths[0], out or paths[0].with_suffix(".csv"), device, overwrite)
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
    return _track_in_parallel(
        paths, outputs, ["--device", device, *["--overwrite"] * overwrite], jobs or os.cpu_count() or 1
    )


def _track_session(path: Path, out: Path, device: str, overwrite: bool) -> None:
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
            with progress_bar(path.name) as progress:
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


def _track_in_parallel(paths: list[Path], outputs: list[Path], options: list[str], jobs: int) -> int:
    """A process each, so that one bad session cannot take the others down."""
    context, waiting, status = multiprocessing.get_context("spawn"), deque(zip(paths, outputs, strict=True)), 0
    running: dict[Any, tuple[Path, Any]] = {}

    def start(path: Path, out: Path) -> None:
        receiver, sender = context.Pipe(duplex=False)
        arguments = ["track", str(path.absolute()), "--out", str(out.absolute()), *options]
        process = context.Process(target=_run_in_worker, args=(arguments, sender))
        with interrupts.deferred(), sender:
            process.start()
            running[receiver] = path, process

    def finish(receiver: Any) -> int:
        """Passes on the process's messages, and returns its status."""
        path, process = running[receiver]
        messages = ""
        with suppress(EOFError):
            messages = receiver.recv()
        process.join()
        del running[receiver]
        receiver.close()
        for line in messages.splitlines():
            tell(line)
        if process.exitcode and not messages and not stopping.was_interrupted():
            complain(f"The process for {path} died, perhaps for lack of memory; run it again with fewer --jobs.")
        return process.exitcode

    with progress_bar(f"{len(paths)} sessions") as progress:
        try:
            while waiting or running:
                progress(1 - (len(waiting) + len(running)) / len(paths))
                while waiting and len(running) < jobs:
                    start(*waiting.popleft())
                for receiver in wait(list(running)):
                    status |= finish(receiver) != 0
        finally:
            for _, process in running.values():
                process.terminate()
            for receiver in list(running):
                finish(receiver)
    return status


def _run_in_worker(arguments: list[str], sender: Any) -> None:
    from evtrack.cli import main

    start_worker()
    messages = io.StringIO()
    try:
        with redirect_stderr(messages):
            main(arguments)
    finally:
        sender.send(messages.getvalue())
