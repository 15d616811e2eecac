"""The record of whose results a folder holds, so that a run never takes up or replaces another's."""

import hashlib
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from evtrack.errors import RecordingError
from evtrack.evaluation.sequences import Sequence
from evtrack.session.fingerprint import fingerprint
from evtrack.session.loaded_models import weights_sha256
from evtrack.settings import ModelChoice

FORMAT_VERSION = 1


class Run(msgspec.Struct, frozen=True):
    """All that decides the results besides the data."""

    model: ModelChoice
    raw: bool = False
    window_us: int | None = None
    window_scale: float = 1


class Ledger(msgspec.Struct):
    """Lies beside the results. The dictionaries go by sequence name."""

    format_version: int
    run: Run
    weights_sha256: str
    finished: dict[str, str]
    """A digest of the truth and the reading options of each sequence that has its results."""
    request_sha256: str | None = None
    """Of the datasets' paths and how they are read. This field and the next two may be absent."""
    recordings: dict[str, str] = {}
    """A digest of each recording's bytes."""
    assumptions: dict[str, list[str]] = {}

    @classmethod
    def begin(cls, run: Run, datasets: list[Path], reading: object) -> "Ledger":
        request = msgspec.json.encode((sorted(bytes(path.resolve()) for path in datasets), reading))
        stored_run = replace(run, model=replace(run.model, weights=None))
        return cls(FORMAT_VERSION, stored_run, weights_sha256(run.model), {}, hashlib.sha256(request).hexdigest())

    def is_same_run(self, other: "Ledger") -> bool:
        return all(getattr(self, key) == getattr(other, key) for key in ("format_version", "run", "weights_sha256"))

    def has(self, sequence: Sequence) -> bool:
        """Whether its results were made from this very truth and recording."""
        name = sequence.name
        if self.finished.get(name) != _truth_digest(sequence):
            return False
        return name not in self.recordings or self.recordings[name] == _recording_digest(sequence)

    def add(self, sequence: Sequence, assumptions: list[str]) -> None:
        self.finished[sequence.name] = _truth_digest(sequence)
        self.recordings[sequence.name] = _recording_digest(sequence)
        self.assumptions[sequence.name] = assumptions

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self))


def ledger_path(results: Path) -> Path:
    return results.with_name(f"{results.name}.json")


def read_ledger(results: Path) -> Ledger | None:
    """None if the folder `results` has none that can be read."""
    try:
        return msgspec.json.decode(ledger_path(results).read_bytes(), type=Ledger)
    except (OSError, msgspec.DecodeError):
        return None


def _truth_digest(sequence: Sequence) -> str:
    source = sequence.source
    described = source and (source.name, source.is_file() and source.stat().st_size), sequence.read, sequence.filters
    arrays = [*sequence.truth, *([] if sequence.spans_us is None else [sequence.spans_us])]
    return hashlib.sha256(msgspec.json.encode(described) + b"".join(map(np.ndarray.tobytes, arrays))).hexdigest()[:16]


def _recording_digest(sequence: Sequence) -> str:
    # Tracking it will say why it cannot be read.
    with suppress(RecordingError):
        if sequence.source:
            return fingerprint(sequence.source).sha256[:16]
    return ""
