"""A batch's folder: which recordings still need work, and what has come of all of them."""

from collections.abc import Callable, Generator, Sequence
from pathlib import Path

from evtrack.batch.naming import SUMMARY_NAME, names_for
from evtrack.batch.receipts import RECEIPTS_FOLDER, Outputs, Receipt, read_receipts, recording_of
from evtrack.batch.recording_job import RecordingJob
from evtrack.batch.summary_table import Entry, write_summary
from evtrack.batch.workers import DIED, Placement, running
from evtrack.errors import OutputError
from evtrack.files import output_errors
from evtrack.ingest.recording import Progress
from evtrack.outputs import check_output

UNFINISHED = "It has not been tracked yet; run the same command again."
OUTDATED = "Its results are of other settings or events, or of a session that has changed; name it again."


class BatchFolder:
    def __init__(
        self, path: Path, recordings: Sequence[Path], job_for: Callable[[Path, Outputs], RecordingJob]
    ) -> None:
        """Raises OutputError if results of other settings are in the way. Nothing is written before `track`."""
        if path.exists() and not path.is_dir():
            raise OutputError(f"{path} is a file; give --out a folder.")
        self.path, self.summary, receipts = path, path / f"{SUMMARY_NAME}.csv", read_receipts(path)
        recordings = list({recording.resolve(): recording for recording in recordings}.values())
        names = names_for(recordings, path, receipts)
        self.jobs = [job_for(one, Outputs(path, name)) for one, name in zip(recordings, names, strict=True)]
        for job in self.jobs:
            _check_settings(job, receipts.get(job.outputs.name))
        if path.is_dir():
            check_output(self.summary, self.jobs[0].overwrite or (path / RECEIPTS_FOLDER).is_dir(), *recordings)
        self._entries = {job.outputs.name: _entry(job, receipts.get(job.outputs.name), UNFINISHED) for job in self.jobs}
        self.waiting = [job for job in self.jobs if isinstance(self._entries[job.outputs.name].outcome, str)]
        # The table is that of the whole folder, also of the recordings that earlier commands named.
        for name, receipt in receipts.items():
            if name not in self._entries and (outputs := Outputs(path, name)).session.exists():
                self._entries[name] = _entry(job_for(recording_of(receipt, path), outputs), receipt, OUTDATED)

    @property
    def entries(self) -> list[Entry]:
        """Of the recordings that were named, in that order."""
        return [self._entries[job.outputs.name] for job in self.jobs]

    def track(self, placement: Placement, progress: Progress) -> Generator[Entry, None, None]:
        """Yields the waiting recordings as they finish. The summary is written however it ends."""
        with output_errors(self.path):
            (self.path / RECEIPTS_FOLDER).mkdir(parents=True, exist_ok=True)
        try:
            with running(self.waiting, self.jobs[0].request.settings.model, placement, progress) as outcomes:
                for index, outcome in outcomes:
                    job = self.waiting[index]
                    entry = self._entries[job.outputs.name] = Entry(job.path, job.outputs, outcome or DIED)
                    yield entry
        finally:
            entries = [self._entries[name] for name in sorted(self._entries)]
            write_summary(self.summary, entries, self.jobs[0].provenance)


def _entry(job: RecordingJob, receipt: Receipt | None, otherwise: str) -> Entry:
    return Entry(job.path, job.outputs, receipt if receipt and job.is_done(receipt) else otherwise)


def _check_settings(job: RecordingJob, receipt: Receipt | None) -> None:
    if receipt and receipt.request_sha256 != job.request_sha256 and job.outputs.session.exists() and not job.overwrite:
        raise OutputError(
            f"{job.outputs.session} was tracked with other settings; choose another --out, or pass --overwrite."
        )
