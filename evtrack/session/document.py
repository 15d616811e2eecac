"""The session file: JSON with the source, the settings, the operator's boxes and the rows."""

import hashlib
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from evtrack.boxes import Box
from evtrack.errors import OutputError, RecordingError
from evtrack.files import write_file
from evtrack.ingest.recording import Progress, Recording
from evtrack.results import Result
from evtrack.session.fingerprint import Fingerprint, fingerprint
from evtrack.session.locating import StoredSource, open_source
from evtrack.session.rows import STATES, Rows, Table
from evtrack.session.targets import Backtrack, Keyframe, Segment, Target
from evtrack.settings import Settings

FORMAT_VERSION = 2
SUFFIX = ".evtrack"
MAX_SESSION_BYTES = 2**30
SIZE_LIMIT = f"the limit of {MAX_SESSION_BYTES // 2**30} GiB"


@dataclass(frozen=True)
class SessionState:
    """All that undo restores."""

    targets: tuple[Target, ...] = (Target("target 1"),)
    settings: Settings = Settings()  # noqa: RUF009  (frozen)
    """For the next box."""
    mm_per_px: float | None = None


class StoredBacktrack(Struct):
    is_done: bool
    rows: list[str]
    """In time order."""
    earlier_rows: Annotated[int, Meta(ge=0)] = 0
    """How many of the first rows are left from before."""


class StoredBox(Struct, omit_defaults=True):
    t_start_us: Annotated[int, Meta(gt=-(2**62), lt=2**62)]
    box: Box
    settings: Settings
    weights_sha256: str
    reaches_end: bool
    rows: list[str]
    """`t_start_us,t_us,x,y,w,h,score,state`: one line each, where nested lists would take ten."""
    earlier_rows: Annotated[int, Meta(ge=0)] = 0
    """How many of the last rows are left from before this box was last tracked. Format 1 has none."""
    backward: StoredBacktrack | None = None
    """None if the box is not tracked backwards, as in format 1."""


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


class StoredSession(NamedTuple):
    source: StoredSource
    work: SessionState
    sha256: str
    """Of the file that it was read from."""


def is_session(path: Path) -> bool:
    """By content, like a recording."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        head = file.read(256)
    return b'"evtrack session"' in head or (path.suffix.lower() == SUFFIX and b"{" in head[:8])


def write_session(path: Path, recording: Recording, work: SessionState, content: Fingerprint | None = None) -> str:
    """Returns the file's SHA-256. `content` is the recording's fingerprint from when it was opened."""
    folder, source = path.absolute().parent, recording.path.absolute()

    def portable(settings: Settings) -> Settings:
        return _with_weights(
            settings, lambda weights: _relative(weights, folder) if weights.is_relative_to(folder) else str(weights)
        )

    def stored(segment: Segment, backtrack: Backtrack | None) -> StoredBox:
        keyframe, reaches_end, backward = segment.keyframe, segment.reaches_end, None
        if backtrack:
            is_done, (earlier, own) = backtrack.is_done, backtrack.parts()
            backward = StoredBacktrack(is_done, _format_rows(earlier) + _format_rows(own), len(earlier))
        own, earlier = segment.parts()
        origin = keyframe.t_start_us, keyframe.box, portable(keyframe.settings), keyframe.weights_sha256
        return StoredBox(*origin, reaches_end, _format_rows(own) + _format_rows(earlier), len(earlier), backward)

    def stored_target(target: Target) -> StoredTarget:
        return StoredTarget(target.name, [stored(one, target.backtrack_from(one.keyframe)) for one in target.segments])

    identity = recording.options, recording.width, recording.height, recording.t_first_us
    document = Document(
        "evtrack session",
        FORMAT_VERSION,
        StoredSource(_relative(source, folder), str(source), *identity, content or fingerprint(source)),
        portable(work.settings),
        work.mm_per_px,
        list(map(stored_target, work.targets)),
    )
    encoded = msgspec.json.format(msgspec.json.encode(document)) + b"\n"
    if len(encoded) > MAX_SESSION_BYTES:
        raise OutputError(f"{path} would be larger than {SIZE_LIMIT}; export a target's track, and remove the target.")
    write_file(path, encoded)
    return hashlib.sha256(encoded).hexdigest()


def read_session(path: Path, progress: Progress | None = None) -> tuple[Recording, SessionState]:
    """The caller closes the recording."""
    stored = read_document(path)
    return open_source(stored.source, path, progress), stored.work


def read_document(path: Path) -> StoredSession:
    """A session's file of any format, without its recording."""
    folder = path.absolute().parent

    def located(settings: Settings) -> Settings:
        return _with_weights(settings, lambda weights: str(folder / weights), absolute=False)

    def segment(stored: StoredBox) -> Segment:
        if stored.settings.windowing is None or not min(stored.box[2:]) >= 1:
            raise ValueError("a box lacks its window or its size")
        own_count = max(0, len(stored.rows) - stored.earlier_rows)
        own, earlier = _parse_rows(stored.rows[:own_count]), _parse_rows(stored.rows[own_count:])
        keyframe = Keyframe(stored.t_start_us, stored.box, located(stored.settings), stored.weights_sha256)
        return Segment(keyframe, own, stored.reaches_end, earlier.table, is_stored=True)

    def target(stored: StoredTarget) -> Target:
        boxes = sorted(stored.boxes, key=lambda box: box.t_start_us)
        segments, backtracks = tuple(map(segment, boxes)), []
        for box, before, one in zip(boxes, (None, *segments), segments, strict=False):
            if backward := box.backward:
                earlier = _parse_rows(backward.rows[: backward.earlier_rows]).table
                own = _parse_rows(backward.rows[backward.earlier_rows :][::-1])
                backtracks.append(
                    Backtrack(before.keyframe if before else None, one.keyframe, own, backward.is_done, earlier, True)
                )
        return Target(stored.name, segments, tuple(backtracks))

    try:
        if path.stat().st_size > MAX_SESSION_BYTES:
            raise ValueError(f"it is larger than {SIZE_LIMIT}")
        encoded = path.read_bytes()
        text = encoded.decode("utf-8-sig")
        if msgspec.json.decode(text, type=Versioned).format_version > FORMAT_VERSION:
            raise RecordingError(f"{path} was saved by a newer evtrack; upgrade evtrack.")
        document = msgspec.json.decode(text, type=Document)
        targets = tuple(map(target, document.targets))
    except (OSError, ValueError, OverflowError, RecursionError, msgspec.DecodeError) as error:
        raise RecordingError(f"{path} is not a readable session ({error}); choose another file.") from error
    work = SessionState(targets, located(document.settings), document.mm_per_px)
    return StoredSession(document.source, work, hashlib.sha256(encoded).hexdigest())


def _format_rows(table: Table) -> list[str]:
    columns = (table[name].tolist() for name in ("t_start_us", "t_us", "box", "score", "state"))
    return [
        f"{start_us},{end_us},{x:.3f},{y:.3f},{w:.3f},{h:.3f},{score:.4f},{STATES[state]}".replace("nan", "")
        for start_us, end_us, (x, y, w, h), score, state in zip(*columns, strict=True)
    ]


def _parse_rows(lines: list[str]) -> Rows:
    rows = Rows()
    for line in lines:
        rows.append(_parse_row(line))
    return rows


def _parse_row(line: str) -> Result:
    start_us, end_us, x, y, w, h, score, state = line.split(",")
    box = Box(float(x), float(y), float(w), float(h)) if x else None
    if not all(map(math.isfinite, box or ())):
        raise ValueError(f"the row {line!r} has no valid box")
    return Result(int(start_us), int(end_us), box, float(score or "nan"), STATES[STATES.index(state)])


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix() if path.anchor == folder.anchor else str(path)


def _with_weights(settings: Settings, rename: Callable[[Path], str], absolute: bool = True) -> Settings:
    if not settings.model.weights:
        return settings
    weights = Path(settings.model.weights)
    return replace(settings, model=replace(settings.model, weights=rename(weights.absolute() if absolute else weights)))
