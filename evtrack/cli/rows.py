"""The CSV of a command-line run."""

import re
import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from pathlib import Path
from types import TracebackType
from typing import Self, TextIO

from evtrack import interrupts
from evtrack.boxes import Box
from evtrack.cli.console import say
from evtrack.errors import OutputError
from evtrack.events import Source
from evtrack.export.provenance import Provenance, description_path
from evtrack.export.tables import TrackWriter
from evtrack.files import open_text_output, output_errors, partial_path, replace_with, unused_name, write_file
from evtrack.ingest.recording import Recording
from evtrack.outputs import check_output
from evtrack.results import Result
from evtrack.settings import Detect, Settings

STANDARD_OUTPUT = Path("-")
TEXT_SUFFIXES = (".csv", ".txt", ".log", ".out", ".tmp")
# Unlike the end of `run.01` or of a temporary file's random name.
FORMAT_SUFFIX = re.compile(r"\.([a-z][a-z0-9]{0,6}|safetensors|checkpoint)")


def check_track_output(path: Path, overwrite: bool, *inputs: Path) -> None:
    if path == STANDARD_OUTPUT:
        return
    check_output(path, overwrite, *inputs)
    if not is_stream(path):
        description_path(path)
    if FORMAT_SUFFIX.fullmatch(suffix := path.suffix.lower()) and suffix not in TEXT_SUFFIXES:
        raise OutputError(f"A track is written as CSV, not as {suffix}; use --out {path.with_suffix('.csv')}.")


def is_stream(path: Path) -> bool:
    """Whether it is standard output, a pipe or a device, which get no description."""
    return path == STANDARD_OUTPUT or (path.exists() and not path.is_file())


def run_provenance(
    source: Source, settings: Settings, boxes: Mapping[str, Box], at_us: int, detect: Detect | None = None
) -> Provenance:
    """For a run without a session. `at_us` counts from the first event."""
    from evtrack.session.fingerprint import fingerprint
    from evtrack.session.loaded_models import weights_sha256

    content = fingerprint(source.path) if isinstance(source, Recording) else None
    starts = {name: [((source.t_origin_us or 0) + at_us, box)] for name, box in boxes.items()}
    return Provenance(source, content, [(settings, weights_sha256(settings.model))], starts, detect)


class RowFile:
    """Made only at the first row, so a run that fails to start leaves nothing. On leaving, it says what it holds.

    Ctrl-C keeps the rows so far, and an error keeps only live ones. Rows from a recording replace an earlier file
    only once they are complete; until then they go to NAME.unfinished.csv. The description comes with the last row,
    or on a live source with the first.
    """

    def __init__(
        self,
        path: Path,
        overwrite: bool,
        provenance: Provenance,
        live: bool = False,
        named: bool = False,
    ) -> None:
        self._target = self._path = path
        self._overwrite, self._provenance, self._live, self._named = overwrite, provenance, live, named
        self._files, self._failed = ExitStack(), False
        self._is_stream = is_stream(path)
        self._writer: TrackWriter | None = None
        self._states: Counter[str] = Counter()

    @property
    def count(self) -> int:
        return self._states.total()

    def write(self, result: Result) -> None:
        """Raises OutputError once; after that, rows are ignored."""
        if self._failed:
            return
        try:
            # The count must agree with the file. A pipe may block, though, and Ctrl-C must end that.
            with nullcontext() if self._is_stream else interrupts.deferred(), output_errors(self._place):
                (self._writer or self._begin()).write(result)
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
            # A replay that found nothing must not leave an earlier file to pass for its result.
            if kind is None and not self.count and not self._live:
                with self._files, output_errors(self._place):
                    self._begin().write_all([])
            self._files.__exit__(kind, error, trace)
            if not self._writer or kind not in (None, KeyboardInterrupt):
                return
            if not self._live and not self._is_stream:
                self._finish(is_complete=kind is None)
            states = ", ".join(f"{count:,} {state}" for state, count in self._states.items()) or "only the header"
            untouched = "" if self._path == self._target else f" {self._target} is as it was."
            outcome = "Interrupted; kept" if kind else "Wrote"
            say(f"{outcome} {self.count:,} rows ({states}) in {self._place}.{untouched}")

    @property
    def _place(self) -> Path | str:
        return "standard output" if self._path == STANDARD_OUTPUT else self._path

    def _finish(self, is_complete: bool) -> None:
        """Gives the rows their name and their description: both, or neither."""
        final = self._target if is_complete else self._path
        try:
            with partial_path(description_path(final)) as description:
                description.write_bytes(self._provenance.encode(final, "track", {"is_complete": is_complete}))
                if final != self._path:
                    replace_with(final, self._path)
        except OutputError:
            self._path.unlink(missing_ok=True)
            raise
        self._path = final

    def _begin(self) -> TrackWriter:
        self._writer = TrackWriter(self._open(), self._provenance.calibration, self._live, self._named)
        if self._live and not self._is_stream:
            write_file(description_path(self._path), self._provenance.encode(self._path, "track", {}))
        return self._writer

    def _open(self) -> TextIO:
        if self._path == STANDARD_OUTPUT:
            return sys.stdout
        if self._overwrite and not self._live and self._target.is_file():
            real = self._target.resolve() if self._target.is_symlink() else self._target
            self._path = unused_name(real.with_stem(f"{real.stem[:60]}.unfinished"))
        return self._files.enter_context(open_text_output(self._path, self._overwrite, keep_on_error=self._live))
