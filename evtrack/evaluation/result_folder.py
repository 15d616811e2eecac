"""A run's folder of result files, which can be resumed and is never mixed with another run's."""

import shutil
from pathlib import Path

from evtrack import interrupts
from evtrack.errors import OutputError
from evtrack.evaluation.box_files import format_rows
from evtrack.evaluation.ledger import Ledger, ledger_path, read_ledger
from evtrack.evaluation.sequence_results import SequenceResult
from evtrack.evaluation.sequences import Sequence
from evtrack.files import output_errors, replace_with, write_files
from evtrack.outputs import check_distinct, check_output


class ResultFolder:
    """Raises OutputError if `path` or the `reports` belong to another run, unless `overwrite` is set.

    Results that are to replace earlier ones gather in a hidden folder, and take their place in `finish`.
    """

    filling: Path
    """Where the results are until `finish`."""
    waiting: list[Sequence]
    """The sequences that have no results yet."""

    def __init__(
        self, path: Path, ledger: Ledger, sequences: list[Sequence], reports: tuple[Path, ...], overwrite: bool
    ) -> None:
        self.path = self.filling = path
        self.ledger, self._sequences, self._earlier = ledger, sequences, read_ledger(path)
        with output_errors(path):
            has_results, has_reports = any(path.glob("*.txt")), any(map(Path.exists, reports))
            self._check_names(reports)
        if overwrite and has_results:
            self.filling = path.with_name(f".{path.name}.unfinished")
        stored = read_ledger(self.filling) if has_results else None
        stored = stored if stored and stored.is_same_run(ledger) else None
        done = {one for one in sequences if stored and stored.has(one) and _files(self.filling, one.name)[0].exists()}
        if not overwrite and (has_results or has_reports) and not self._continues(done, has_reports):
            raise OutputError(
                f"{path.parent} holds another run's results under this name; choose another --name or --out, or pass "
                "--overwrite."
            )
        if stored:
            stored.request_sha256 = ledger.request_sha256
            self.ledger = stored
        self.waiting = [one for one in sequences if one not in done]

    def add(self, sequence: Sequence, followed: SequenceResult) -> None:
        boxes, times = _files(self.filling, sequence.name)
        self.ledger.add(sequence, followed.assumptions)
        with output_errors(self.filling):
            self.filling.mkdir(parents=True, exist_ok=True)
        # The papers' scores come from boxes cut to whole pixels. A lab's small target needs its decimals.
        number_format = "%d" if sequence.spans_us is None else "%.3f"
        write_files(
            {
                times: format_rows(followed.seconds, "%.6f"),
                boxes: format_rows(followed.boxes, number_format),
                ledger_path(self.filling): self.ledger.encode(),
            }
        )

    def finish(self) -> None:
        """Call once every sequence has its results."""
        if self.filling == self.path:
            return
        with interrupts.deferred(), output_errors(self.path):
            # Without a ledger, what a kill leaves here is never resumed.
            ledger_path(self.path).unlink(missing_ok=True)
            for name in self._earlier.finished if self._earlier else ():
                for stale in _files(self.path, Path(name).name):
                    stale.unlink(missing_ok=True)
            for sequence in self._sequences:
                for finished in _files(self.filling, sequence.name):
                    replace_with(self.path / finished.name, finished)
            replace_with(ledger_path(self.path), ledger_path(self.filling))
            shutil.rmtree(self.filling)

    def _continues(self, done: set[Sequence], has_reports: bool) -> bool:
        """Whether this is the earlier command again, perhaps after its dataset has moved."""
        earlier = self._earlier
        if earlier is None or not earlier.is_same_run(self.ledger):
            return False
        if earlier.request_sha256 == self.ledger.request_sha256:
            return True
        is_unchanged = set(earlier.finished) == {one.name for one in done}
        return is_unchanged and (len(done) == len(self._sequences) or not has_reports)

    def _check_names(self, reports: tuple[Path, ...]) -> None:
        files = [file for one in self._sequences for file in _files(self.path, one.name)]
        check_distinct(*files)
        known = {file for name in (self._earlier.finished if self._earlier else ()) for file in _files(self.path, name)}
        # A track that stays at the sensor's edge can look like a table of events.
        unknown = [file for file in files if file not in known or file.is_symlink()]
        for file in filter(Path.exists, [*unknown, *reports, ledger_path(self.path)]):
            check_output(file, True)


def _files(folder: Path, name: str) -> tuple[Path, Path]:
    """A sequence's boxes and its times."""
    return folder / f"{name}.txt", folder / f"{name}_time.txt"
