"""The session file: JSON with the source, the settings, the operator's boxes and the rows."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from evtrack.boxes import Box
from evtrack.errors import RecordingError
from evtrack.files import replace_atomically
from evtrack.ingest.opening import open_recording
from evtrack.ingest.options import ReadOptions
from evtrack.ingest.recording import Progress, Recording
from evtrack.results import Result
from evtrack.session.rows import STATES, Rows
from evtrack.session.targets import Anchor, Segment, Target
from evtrack.settings import Settings

FORMAT_VERSION = 1
SUFFIX = ".evtrack"
LARGEST_SESSION_BYTES = 2**30


@dataclass(frozen=True)
class Work:
    """All that undo restores."""

    targets: tuple[Target, ...] = (Target("target 1"),)
    settings: Settings = Settings()  # noqa: RUF009  (frozen)
    """For the next box."""
    mm_per_px: float | None = None


class StoredSource(Struct):
    path: str
    """From the session's folder, so that the two can move together."""
    absolute_path: str
    """For when the session has moved alone."""
    read: ReadOptions
    width: int
    height: int
    t_first_us: int | None


class StoredBox(Struct):
    t_start_us: Annotated[int, Meta(gt=-(2**62), lt=2**62)]
    box: Box
    settings: Settings
    weights_sha256: str
    reaches_end: bool
    rows: list[str]
    """`t_start_us,t_us,x,y,w,h,score,state`: one line each, where nested lists would take ten."""


class StoredTarget(Struct):
    name: str
    boxes: list[StoredBox]


class Versioned(Struct):
    format: Literal["evtrack session"]
    format_version: int


class Document(Versioned):
    source: StoredSource
    settings: Settings
    mm_per_px: Annotated[float, Meta(gt=0)] | None
    targets: Annotated[list[StoredTarget], Meta(min_length=1)]


def is_session(path: Path) -> bool:
    """By content, like a recording."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        head = file.read(256)
    return b'"evtrack session"' in head or (path.suffix.lower() == SUFFIX and b"{" in head[:8])


def write_session(path: Path, recording: Recording, work: Work) -> None:
    folder, source = path.absolute().parent, recording.path.absolute()

    def portable(settings: Settings) -> Settings:
        return _with_weights(
            settings, lambda weights: _relative(weights, folder) if weights.is_relative_to(folder) else str(weights)
        )

    def stored(segment: Segment) -> StoredBox:
        anchor, reaches_end = segment.anchor, segment.reaches_end
        table = segment.rows.table
        columns = (table[name].tolist() for name in ("t_start_us", "t_us", "box", "score", "state"))
        rows = [
            f"{start_us},{end_us},{x:.3f},{y:.3f},{w:.3f},{h:.3f},{score:.4f},{STATES[state]}".replace("nan", "")
            for start_us, end_us, (x, y, w, h), score, state in zip(*columns, strict=True)
        ]
        return StoredBox(
            anchor.t_start_us, anchor.box, portable(anchor.settings), anchor.weights_sha256, reaches_end, rows
        )

    identity = recording.options, recording.width, recording.height, recording.t_first_us
    document = Document(
        "evtrack session",
        FORMAT_VERSION,
        StoredSource(_relative(source, folder), str(source), *identity),
        portable(work.settings),
        work.mm_per_px,
        [StoredTarget(target.name, list(map(stored, target.segments))) for target in work.targets],
    )
    with replace_atomically(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def read_session(path: Path, progress: Progress | None = None) -> tuple[Recording, Work]:
    """The caller closes the recording."""
    folder = path.absolute().parent

    def located(settings: Settings) -> Settings:
        return _with_weights(settings, lambda weights: str(folder / weights), absolute=False)

    def segment(stored: StoredBox) -> Segment:
        if stored.settings.windowing is None or not min(stored.box[2:]) >= 1:
            raise ValueError("a box lacks its window or its size")
        rows = Rows()
        for line in stored.rows:
            rows.append(_parse_row(line))
        anchor = Anchor(stored.t_start_us, stored.box, located(stored.settings), stored.weights_sha256)
        return Segment(anchor, rows, stored.reaches_end)

    try:
        if path.stat().st_size > LARGEST_SESSION_BYTES:
            raise ValueError(f"it is larger than the limit of {LARGEST_SESSION_BYTES // 2**30} GiB")
        text = path.read_text(encoding="utf-8-sig")
        if msgspec.json.decode(text, type=Versioned).format_version > FORMAT_VERSION:
            raise RecordingError(f"{path} was saved by a newer evtrack; upgrade evtrack.")
        document = msgspec.json.decode(text, type=Document)
        targets = tuple(
            Target(target.name, tuple(map(segment, sorted(target.boxes, key=lambda box: box.t_start_us))))
            for target in document.targets
        )
    except (OSError, ValueError, OverflowError, RecursionError, msgspec.DecodeError) as error:
        raise RecordingError(f"{path} is not a readable session ({error}); choose another file.") from error
    return _open_source(document.source, path, progress), Work(targets, located(document.settings), document.mm_per_px)


def _open_source(source: StoredSource, session: Path, progress: Progress | None) -> Recording:
    folder = session.absolute().parent
    places = [folder / source.path, Path(source.absolute_path), folder / Path(source.path).name]
    for place in filter(Path.exists, places):
        recording = open_recording(place.resolve(), source.read, progress)
        if (recording.width, recording.height, recording.t_first_us) == (
            source.width,
            source.height,
            source.t_first_us,
        ):
            return recording
        recording.close()
    state = "has changed since" if any(map(Path.exists, places)) else "is not there"
    raise RecordingError(
        f"The recording of {session}, {source.absolute_path}, {state}; put the original beside the session."
    )


def _parse_row(line: str) -> Result:
    start_us, end_us, x, y, w, h, score, state = line.split(",")
    box = Box(float(x), float(y), float(w), float(h)) if x else None
    if not all(map(math.isfinite, box or ())):
        raise ValueError(f"the row {line!r} has no valid box")
    return Result(int(start_us), int(end_us), box, float(score), STATES[STATES.index(state)])


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix() if path.anchor == folder.anchor else str(path)


def _with_weights(settings: Settings, rename: Callable[[Path], str], absolute: bool = True) -> Settings:
    if not settings.model.weights:
        return settings
    weights = Path(settings.model.weights)
    return replace(settings, model=replace(settings.model, weights=rename(weights.absolute() if absolute else weights)))
