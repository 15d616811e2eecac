"""One recording's part of a batch: track it into a session, unless that is done, and export the session."""

import hashlib
import math
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from evtrack import interrupts
from evtrack.api import Track
from evtrack.batch.kept_model import kept_model
from evtrack.batch.likeness import check_sensor, reading_like
from evtrack.batch.receipts import FORMAT_VERSION, Outputs, Receipt, stored_path
from evtrack.errors import EvtrackError, EvtrackWarning, OutputError, WeightsError
from evtrack.events import Source
from evtrack.export.provenance import Provenance, description_path
from evtrack.export.reports import summary_records
from evtrack.export.tracks import Kind, export
from evtrack.files import output_errors
from evtrack.ingest.opening import open_recording
from evtrack.ingest.options import ReadOptions, parse_options
from evtrack.ingest.recording import Progress, Recording
from evtrack.outputs import check_output
from evtrack.requesting import Request
from evtrack.session.building import state_from_rows
from evtrack.session.document import StoredSession, read_document, write_session
from evtrack.session.exporting import tracks_of
from evtrack.session.fingerprint import fingerprint
from evtrack.session.loaded_models import weights_sha256
from evtrack.session.state import SessionState

if TYPE_CHECKING:
    from evtrack.tracking.protocol import Tracker


@dataclass
class RecordingJob:
    path: Path
    outputs: Outputs
    request: Request
    like: StoredSession | None
    read: list[str] | None
    overwrite: bool
    request_sha256: str = field(init=False)

    def __post_init__(self) -> None:
        # Here and not in the worker, because msgspec encodes a default differently once it has been pickled.
        self.request_sha256 = self._request_sha256()

    def __call__(self, device: str, progress: Progress) -> Receipt | str:
        """The receipt, or why there is none."""
        try:
            with warnings.catch_warnings(record=True, action="always", category=EvtrackWarning) as caught:
                return self._run(device, progress, caught)
        except WeightsError:
            # It would be the same for every recording.
            raise
        except EvtrackError as error:
            return str(error)
        except Exception as error:
            return f"Tracking failed with {error!r}."

    @property
    def provenance(self) -> Provenance:
        """What all recordings of its batch have in common."""
        work = self._blank_work()
        tracking = [(work.settings, weights_sha256(work.settings.model))]
        return Provenance(settings=tracking, detect=work.detect, calibration=work.calibration, zones=work.zones)

    def is_done(self, receipt: Receipt) -> bool:
        """Whether this is the receipt that the job would give."""
        has_tables = not receipt.summary or all(path.exists() for path in self._tables(self._blank_work()).values())
        is_exported = has_tables and receipt.exported_sha256 == self.outputs.session_sha256()
        return is_exported and receipt.recording == self._stored_path() and self._is_tracked(receipt)

    def _run(self, device: str, progress: Progress, caught: list[warnings.WarningMessage]) -> Receipt:
        outputs, receipt = self.outputs, self.outputs.read_receipt()
        for path in (outputs.track, outputs.visits):
            check_output(path, self.overwrite or receipt is not None, self.path)
        with open_recording(self.path, self._read_options()) as recording:
            if not (receipt and self._is_tracked(receipt)):
                self._check_replaceable(receipt)
                content, work = fingerprint(self.path), self._track(recording, device, progress)
                # The operator may have saved it meanwhile.
                self._check_replaceable(receipt)
                notes = recording.assumptions, list(dict.fromkeys(str(warning.message) for warning in caught))
                with interrupts.deferred():
                    write_session(outputs.session, recording, work, content)
                    checksums = self.request_sha256, outputs.session_sha256() or ""
                    receipt = Receipt(FORMAT_VERSION, self._stored_path(), content, *checksums, *notes)
                    outputs.write_receipt(receipt)
            receipt = self._exported(recording, replace(receipt, recording=self._stored_path()))
        outputs.write_receipt(receipt)
        return receipt

    def _is_tracked(self, receipt: Receipt) -> bool:
        is_same = receipt.request_sha256 == self.request_sha256 and receipt.content.matches(self.path)
        return is_same and self.outputs.session.exists()

    def _check_replaceable(self, receipt: Receipt | None) -> None:
        """Only a session that the batch wrote, and that nobody has changed since, may be replaced."""
        if (sha256 := self.outputs.session_sha256()) in (None, receipt and receipt.session_sha256):
            return
        origin = (
            "has been corrected, and is of other settings or events" if receipt and sha256 else "is not this batch's"
        )
        raise OutputError(f"{self.outputs.session} {origin}, so it is kept; move it away, or choose another --out.")

    def _track(self, recording: Recording, device: str, progress: Progress) -> SessionState:
        check_sensor(self.like, recording)
        with Track(recording, WorkerRequest(*self.request._replace(device=device)), {}, None) as track:
            track.on_window = lambda: progress(track.progress)
            return state_from_rows(self._blank_work(), track.settings, track, track.manager.detected)

    def _exported(self, recording: Recording, receipt: Receipt) -> Receipt:
        """From the session as it now stands, so that the operator's corrections reach the tables."""
        outputs, sha256 = self.outputs, self.outputs.session_sha256() or ""
        work = read_document(outputs.session).work
        tracks = tracks_of(recording, work, outputs.session)
        tables = self._tables(work) if any(map(len, tracks.tables.values())) else {}
        for kind, path in tables.items():
            export(kind, tracks, path)
        for path in {outputs.track, outputs.visits}.difference(tables.values()):
            # An earlier run's would pass for this one's.
            with output_errors(path):
                path.unlink(missing_ok=True)
                description_path(path).unlink(missing_ok=True)
        summary = [
            {name: value if isinstance(value, str) else _number(value) for name, value in record.items()}
            for record in (tracks.records(summary_records) if tables else ())
        ]
        return replace(receipt, exported_sha256=sha256, summary=summary)

    def _request_sha256(self) -> str:
        request, work = self.request, self._blank_work()
        settings = replace(request.settings, model=replace(request.settings.model, weights=None))
        tracking = request.boxes, request.detect, request.start_us, request.end_us, settings, self._read_options()
        described = *tracking, weights_sha256(request.settings.model), work.calibration, work.zones
        return hashlib.sha256(msgspec.json.encode(described)).hexdigest()

    def _tables(self, work: SessionState) -> dict[Kind, Path]:
        return {"track": self.outputs.track, **({"visits": self.outputs.visits} if work.zones else {})}

    def _blank_work(self) -> SessionState:
        """What the recording's session has besides its targets."""
        like, request = self.like.work if self.like else SessionState(), self.request
        return SessionState(
            (), request.settings, like.calibration, like.zones, request.detect, orientation=like.orientation
        )

    def _read_options(self) -> ReadOptions:
        return parse_options(reading_like(self.like, self.path, self.read))

    def _stored_path(self) -> bytes:
        return stored_path(self.path, self.outputs.folder)


class WorkerRequest(Request):
    def tracker(self, source: Source | None) -> "Tracker":
        assert source is not None
        return kept_model(source, self.settings.model, self.device)


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
