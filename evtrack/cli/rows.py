"""The CSV of a command-line run."""

import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from evtrack.cli.console import say
from evtrack.errors import OutputError
from evtrack.export.tables import TrackWriter
from evtrack.files import open_text_output
from evtrack.results import Result


class RowFile:
    """Made only at the first row, so a run that fails to start leaves nothing. On leaving, it says what it holds."""

    def __init__(self, path: Path, overwrite: bool, **columns: Any) -> None:
        self._path, self._overwrite, self._columns = path, overwrite, columns
        self._files, self._failed = ExitStack(), False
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
            if self._writer is None:
                file = (
                    sys.stdout
                    if str(self._path) == "-"
                    else self._files.enter_context(open_text_output(self._path, self._overwrite))
                )
                self._writer = TrackWriter(file, **self._columns)
            self._writer.write(result, target)
        except BrokenPipeError:
            raise
        except OSError as error:
            self._failed = True
            raise OutputError(
                f"Cannot write {self._path} after {self.count:,} rows: {error.strerror}; free some space."
            ) from error
        self._states[result.state] += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        self._files.close()
        if self.count and kind in (None, KeyboardInterrupt):
            states = ", ".join(f"{count:,} {state}" for state, count in self._states.items())
            place = "standard output" if str(self._path) == "-" else self._path
            say(f"{'Interrupted; kept' if kind else 'Wrote'} {self.count:,} rows ({states}) in {place}.")
