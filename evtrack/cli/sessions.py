"""Track saved sessions again without a display, several at once."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from evtrack.cli.console import progress_bar
from evtrack.cli.rows import RowFile
from evtrack.errors import OutputError, SettingsError
from evtrack.files import check_output, output_errors
from evtrack.session.document import is_session, read_session


def track_sessions(paths: list[Path], out: Path | None, device: str, overwrite: bool, jobs: int | None) -> int:
    """Returns the exit status. Each session's CSV goes beside it, or into the folder `out`."""
    if strangers := [path for path in paths if not is_session(path)]:
        raise SettingsError(f"{strangers[0]} is not a session; give one recording, or any number of sessions.")
    if len(paths) == 1 and not (out and out.is_dir()):
        _track_session(paths[0], out or paths[0].with_suffix(".csv"), device, overwrite)
        return 0
    if out:
        with output_errors(out):
            out.mkdir(parents=True, exist_ok=True)
    outputs = [(out or path.parent) / f"{path.stem}.csv" for path in paths]
    if len({output.resolve() for output in outputs}) < len(outputs):
        raise OutputError("Two of the sessions would write the same CSV; rename one, or leave out --out.")
    for output in outputs:
        check_output(output, overwrite, *paths)
    return _track_in_parallel(
        paths, outputs, ["--device", device, *["--overwrite"] * overwrite], jobs or os.cpu_count() or 1
    )


def _track_session(path: Path, out: Path, device: str, overwrite: bool) -> None:
    from evtrack.session.tracking import Models, track_again

    recording, work = read_session(path)
    with recording:
        if str(out) != "-":
            check_output(out, overwrite, path, recording.path)
        targets = [target for target in work.targets if target.segments]
        if not targets:
            raise SettingsError(f"{path} has no box; open it in the window, draw one, and save.")
        models, first_us = Models(recording, device), recording.t_first_us or 0
        length_us = max(1, (recording.t_last_us or 0) - first_us)
        with (
            RowFile(out, overwrite, mm_per_px=work.mm_per_px, named=len(targets) > 1) as rows,
            progress_bar(path.name) as progress,
        ):
            for done, target in enumerate(targets):
                for result in track_again(recording, target, models):
                    rows.write(result, target.name)
                    progress((done + (result.t_us - first_us) / length_us) / len(targets))


def _track_in_parallel(paths: list[Path], outputs: list[Path], options: list[str], jobs: int) -> int:
    """A process each, so that one bad session cannot take the others down."""
    running: list[subprocess.Popen[str]] = []

    def run(path: Path, out: Path) -> tuple[int, str]:
        command = [
            sys.executable,
            "-P",
            "-m",
            "evtrack",
            "track",
            str(path.absolute()),
            "--out",
            str(out.absolute()),
            *options,
        ]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            running.append(process)
            messages = process.communicate()[1]
        return process.returncode, messages

    status = 0
    with ThreadPoolExecutor(jobs) as pool, progress_bar(f"{len(paths)} sessions") as progress:
        try:
            progress(0)
            for done, future in enumerate(as_completed(map(pool.submit, [run] * len(paths), paths, outputs)), start=1):
                code, messages = future.result()
                sys.stderr.write(messages)
                status |= code != 0
                progress(done / len(paths))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for process in running:
                process.terminate()
    return status
