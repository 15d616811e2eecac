"""The CSV of a command-line run."""

import re
import sys
from collections import Counter
from contextlib import ExitStack, nullcontext
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TextIO

from evtrack import interrupts
from evtrack.cli.console import say
from evtrack.errors import OutputError
from evtrack.export.tables import TrackWriter
from evtrack.files import open_text_output, output_errors, replace_with, unused_name
from evtrack.outputs import check_output
from evtrack.results import Result

STANDARD_OUTPUT = Path("-")
TEXT_SUFFIXES = (".csv", ".txt", ".log", ".out", ".tmp")
# Unlike the end of `run.01` or of a temporary file's random name.
FORMAT_SUFFIX = re.compile(r"\.([a-z][a-z0-9]{0,6}|safetensors|checkpoint)")


def check_track_output(path: Path, overwrite: bool, *inputs: Path) -> None:
    if path == STANDARD_OUTPUT:
        return
    check_output(path, overwrite, *inputs)
    if FORMAT_SUFFIX.fullmatch(suffix := path.suffix.lower()) and suffix not in TEXT_SUFFIXES:
        raise OutputError(f"A track is written as CSV, not as {suffix}; use --out {path.with_suffix('.csv')}.")


class RowFile:
    """Made only at the first row, so a run that fails to start leaves nothing. On leaving, it says what it holds.

    Ctrl-C keeps the rows so far, and an error keeps only live ones. Rows from a recording replace an earlier file
    only once they are complete; until then they go to NAME.unfinished.csv.
    """

    def __init__(self, path: Path, overwrite: bool, live: bool = False, **columns: Any) -> None:
        self._target = self._path = path
        self._overwrite, self._live, self._columns = overwrite, live, columns
        self._files, self._failed = ExitStack(), False
        self._is_stream = path == STANDARD_OUTPUT or (path.exists() and not path.is_file())
        self._writer: TrackWriter | None = None
        self._states: Counter[str] = Counter()

    @property
    def count(self) -> int:
        return self._states.total()

    def write(self, result: Result, target: str = "") -> None:
        """Raises OutputError once; after that, rows are ignored."""
        if self._failed:
            return
        try:
            # The count must agree with the file. A pipe may block, though, and Ctrl-C must end that.
            with nullcontext() if self._is_stream else interrupts.deferred(), output_errors(self._place):
                self._writer = self._writer or TrackWriter(self._open(), live=self._live, **self._columns)
                self._writer.write(result, target)
                self._states[result.state] += 1
        except OutputError:
            self._failed = True
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        # A reader of --jsonl that leaves, as `head` does, stops the run as Ctrl-C would.
        if kind is BrokenPipeError and not self._is_stream:
            kind, error = KeyboardInterrupt, KeyboardInterrupt()
        with interrupts.deferred():
            self._files.__exit__(kind, error, trace)
            if not self.count or kind not in (None, KeyboardInterrupt):
                return
            if kind is None and self._path != self._target:
                replace_with(self._target, self._path)
                self._path = self._target
            states = ", ".join(f"{count:,} {state}" for state, count in self._states.items())
            untouched = "" if self._path == self._target else f" {self._target} is as it was."
            outcome = "Interrupted; kept" if kind else "Wrote"
            say(f"{outcome} {self.count:,} rows ({states}) in {self._place}.{untouched}")

    @property
    def _place(self) -> Path | str:
        return "standard output" if self._path == STANDARD_OUTPUT else self._path

    def _open(self) -> TextIO:
        if self._path == STANDARD_OUTPUT:
            return sys.stdout
        if self._overwrite and not self._live and self._target.is_file():
            real = self._target.resolve() if self._target.is_symlink() else self._target
            self._path = unused_name(real.with_stem(f"{real.stem[:60]}.unfinished"))
        return self._files.enter_context(open_text_output(self._path, self._overwrite, keep_on_error=self._live))
