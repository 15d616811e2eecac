"""What a batch has written for each recording, and from what. Resuming goes by this."""

import hashlib
import os
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from evtrack.files import output_errors, write_file
from evtrack.session.document import SUFFIX
from evtrack.session.fingerprint import Fingerprint

FORMAT_VERSION: Literal[1] = 1
RECEIPTS_FOLDER = ".evtrack-batch"


class Receipt(msgspec.Struct, frozen=True):
    format_version: Literal[1]
    recording: bytes
    """Its path from the batch's folder, so that the two can move together."""
    content: Fingerprint
    request_sha256: str
    """Of all that decides the results besides the recording."""
    session_sha256: str
    """Of the session as the batch wrote it. With any other, the operator has corrected it."""
    assumptions: list[str]
    warnings: list[str]
    exported_sha256: str = ""
    """Of the session from which the tables and the summary were made."""
    summary: list[dict[str, str | float | None]] = []
    """One record for each target. None is an empty cell."""


class Outputs(NamedTuple):
    """One recording's files."""

    folder: Path
    name: str

    @property
    def session(self) -> Path:
        return self.folder / f"{self.name}{SUFFIX}"

    @property
    def track(self) -> Path:
        return self.folder / f"{self.name}.csv"

    @property
    def visits(self) -> Path:
        return self.folder / f"{self.name}.visits.csv"

    def session_sha256(self) -> str | None:
        """None if there is no session."""
        with output_errors(self.session):
            if not self.session.exists():
                return None
            with self.session.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()

    def read_receipt(self) -> Receipt | None:
        """None if there is none that can be read."""
        try:
            return msgspec.json.decode(self._receipt.read_bytes(), type=Receipt)
        except (OSError, msgspec.DecodeError):
            return None

    def write_receipt(self, receipt: Receipt) -> None:
        write_file(self._receipt, msgspec.json.format(msgspec.json.encode(receipt)))

    @property
    def _receipt(self) -> Path:
        return self.folder / RECEIPTS_FOLDER / f"{self.name}.json"


def read_receipts(folder: Path) -> dict[str, Receipt]:
    """By name."""
    names = sorted(path.stem for path in (folder / RECEIPTS_FOLDER).glob("*.json"))
    return {name: receipt for name in names if (receipt := Outputs(folder, name).read_receipt())}


def stored_path(recording: Path, folder: Path) -> bytes:
    """For `Receipt.recording`."""
    recording, folder = recording.resolve(), folder.resolve()
    return os.fsencode(os.path.relpath(recording, folder) if recording.anchor == folder.anchor else recording)


def recording_of(receipt: Receipt, folder: Path) -> Path:
    return (folder.resolve() / os.fsdecode(receipt.recording)).resolve()
