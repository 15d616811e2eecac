"""A batch's one table: a row for each target of each recording, and the reasons why some need a look."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from evtrack.batch.receipts import Outputs, Receipt
from evtrack.export.provenance import Provenance, described
from evtrack.export.reports import Record, write_records

MAX_DOUBTFUL_SHARE = 0.1


class Entry(NamedTuple):
    recording: Path
    outputs: Outputs
    outcome: Receipt | str
    """Text says why it has no results."""

    @property
    def reasons(self) -> list[str]:
        """Why it needs a look; none if it does not."""
        if isinstance(self.outcome, str):
            return [self.outcome]
        doubtful, count = sum(map(_is_doubtful, self.outcome.summary)), len(self.outcome.summary)
        found = [f"In {doubtful:,} of {count:,} targets, over {MAX_DOUBTFUL_SHARE:.0%} of the rows are doubtful."]
        return self.outcome.warnings + (["No moving object was found."] if not count else found if doubtful else [])

    def records(self) -> Iterator[Record]:
        """A recording without targets has a row too."""
        receipt, reasons = None if isinstance(self.outcome, str) else self.outcome, self.reasons
        own: Record = {
            "recording": str(self.recording),
            "session": self.outputs.session.name if receipt else "",
            "status": "failed" if not receipt else "needs a look" if reasons else "ok",
            "why": " ".join(reasons),
            "corrected": "yes" if receipt and receipt.exported_sha256 != receipt.session_sha256 else "no",
        }
        for target in (receipt and receipt.summary) or [{"target": ""}]:
            yield own | {name: math.nan if value is None else value for name, value in target.items()}


def write_summary(path: Path, entries: list[Entry], provenance: Provenance) -> None:
    records = [record for entry in entries for record in entry.records()]
    # Corrected sessions may have zones or units of their own.
    blank: Record = {name: "" for record in records for name in record}
    with (
        described(path, "batch summary", provenance) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        write_records(file, (blank | record for record in records))


def _is_doubtful(target: dict[str, str | float | None]) -> bool:
    return float(target["doubtful_share"] or 0) > MAX_DOUBTFUL_SHARE
