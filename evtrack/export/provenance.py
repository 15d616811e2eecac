"""The JSON file beside an export, which says what made it."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from evtrack.boxes import Box
from evtrack.errors import OutputError
from evtrack.events import Source
from evtrack.files import output_errors, partial_paths
from evtrack.measuring.calibration import Calibration
from evtrack.measuring.zones import Zone
from evtrack.settings import Detect, Settings

FORMAT, FORMAT_VERSION = "evtrack export", 1
SUFFIX, MAX_NAME_BYTES = ".json", 255


class Provenance(NamedTuple):
    source: Source | None = None
    content: object = None
    """The recording's fingerprint."""
    settings: Sequence[tuple[Settings, str]] = ()
    """Each with the SHA-256 of its weights."""
    boxes: Mapping[str, Sequence[tuple[int, Box]]] = {}
    """The operator's, by target, each with its window's start."""
    detect: Detect | None = None
    calibration: Calibration = Calibration()
    zones: Sequence[Zone] = ()
    made_from: Path | None = None
    """The session or the CSV that the rows were read from."""

    def encode(self, path: Path, kind: str, details: Mapping[str, Any]) -> bytes:
        """The JSON for an export of this kind."""
        from importlib import metadata

        document = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "file": path.name,
            "kind": kind,
            **details,
            "evtrack_version": metadata.version("evtrack"),
            "made_from": self.made_from and str(self.made_from.absolute()),
            "source": self.source and _source_facts(self.source) | {"content": self.content},
            "tracking": [
                {"settings": settings, "weights": settings.model.path.name, "weights_sha256": sha256}
                for settings, sha256 in dict.fromkeys(self.settings)
            ],
            "boxes": [
                {"target": name, "t_start_us": t_start_us, "box": ",".join(f"{value:g}" for value in box)}
                for name, boxes in self.boxes.items()
                for t_start_us, box in boxes
            ],
            "detect": self.detect,
            "calibration": msgspec.structs.asdict(self.calibration),
            "zones": self.zones,
        }
        # The standard library escapes what a path has besides UTF-8.
        return json.dumps(msgspec.to_builtins(document), indent=2).encode() + b"\n"


def _source_facts(source: Source) -> dict[str, Any]:
    path = getattr(source, "path", None)
    return {
        "name": str(path.absolute() if path else source),
        "width": source.width,
        "height": source.height,
        "t_origin_us": source.t_origin_us,
        "read": getattr(source, "options", None),
        "assumptions": getattr(source, "assumptions", []),
    }


def description_path(path: Path) -> Path:
    """`NAME.csv.json`. Raises OutputError if some other file has that name."""
    name = os.fsencode(path.name)[: MAX_NAME_BYTES - len(SUFFIX)].decode(errors="ignore")
    beside = path.with_name(name + SUFFIX)
    with output_errors(beside):
        if beside.exists() and not is_description(beside):
            raise OutputError(f"{beside} is in the way of the export's description; choose another name than {path}.")
    return beside


def is_description(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f'"{FORMAT}"'.encode() in file.read(256)


@contextmanager
def described(path: Path, kind: str, provenance: Provenance, **details: Any) -> Iterator[Path]:
    """As `partial_path`. The file and its description take their names together."""
    with partial_paths(path, description_path(path)) as (partial, description):
        yield partial
        description.write_bytes(provenance.encode(path, kind, details))
