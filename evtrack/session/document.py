"""A session's document: the source, the settings, the boxes and the edits, from a session's state and back."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeAlias

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from evtrack.boxes import Box
from evtrack.errors import RecordingError, SettingsError
from evtrack.events import EARLIEST_US, LATEST_US
from evtrack.ingest.recording import Progress, Recording
from evtrack.measuring.calibration import Calibration
from evtrack.measuring.zones import Zone
from evtrack.session.blocks import Blocks
from evtrack.session.containers import DAMAGE, ZIP_MARK, Container, open_container, write_container
from evtrack.session.fingerprint import Fingerprint, fingerprint
from evtrack.session.locating import StoredSource, open_source
from evtrack.session.rows import Rows
from evtrack.session.runs import Backtrack, Keyframe, Origin, Segment
from evtrack.session.spans import ALWAYS, merged
from evtrack.session.state import SessionState
from evtrack.session.targets import Target
from evtrack.settings import Detect, Settings

FORMAT_VERSION = 3
SUFFIX = ".evtrack"

Time: TypeAlias = Annotated[int, Meta(ge=EARLIEST_US, le=LATEST_US)]
Count: TypeAlias = Annotated[int, Meta(ge=0)]


class StoredBacktrack(Struct, omit_defaults=True):
    is_done: bool
    rows: list[str]
    """The names of blocks, in time order."""
    earlier_rows: Count = 0
    """How many of the first rows are left from before."""


class StoredBox(Struct, omit_defaults=True):
    t_start_us: Annotated[int, Meta(gt=EARLIEST_US, lt=LATEST_US)]
    box: Box
    settings: Settings
    weights_sha256: str
    reaches_end: bool
    rows: list[str]
    earlier_rows: Count = 0
    """How many of the last rows are left from before this box was last tracked. Format 1 has none."""
    backward: StoredBacktrack | None = None
    """None if the box is not tracked backwards, as in format 1."""
    origin: Origin = "operator"


class StoredTarget(Struct, omit_defaults=True):
    name: str
    boxes: list[StoredBox]
    colour: Count | None = None
    """This and what follows came with format 3."""
    start_us: Time = EARLIEST_US
    end_us: Time = LATEST_US
    absent: tuple[tuple[Time, Time], ...] = ()
    is_detected: bool = False


class Versioned(Struct):
    format: Literal["evtrack session"]
    format_version: int


class Document(Versioned, omit_defaults=True):
    source: StoredSource
    settings: Settings
    targets: Annotated[list[StoredTarget], Meta(min_length=1)]
    calibration: Calibration | None = None
    zones: tuple[Zone, ...] = ()
    detect: Detect | None = None
    range_us: tuple[Time, Time] = ALWAYS
    orientation: tuple[Annotated[int, Meta(ge=0, le=3)], bool] = (0, False)
    mm_per_px: Annotated[float, Meta(gt=0)] | None = None
    """Formats 1 and 2 have this in place of the calibration."""


class StoredSession(NamedTuple):
    source: StoredSource
    work: SessionState
    sha256: str
    """Of the container that it was read from."""


def is_session(path: Path) -> bool:
    """By content, like a recording."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        head = file.read(256)
    return b'"evtrack session"' in head or (
        path.suffix.lower() == SUFFIX and (b"{" in head[:8] or head.startswith(ZIP_MARK))
    )


def write_session(path: Path, recording: Recording, work: SessionState, content: Fingerprint | None = None) -> str:
    """Returns the container's SHA-256. `content` is the recording's fingerprint from when it was opened."""
    blocks = Blocks()
    document = encode_document(path, recording, work, content or fingerprint(recording.path), blocks)
    return write_container(path, document, blocks.tables)


def encode_document(
    path: Path, recording: Recording, work: SessionState, content: Fingerprint, blocks: Blocks
) -> bytes:
    """For a session at `path`. The rows that it refers to are added to `blocks`."""
    folder, source = path.absolute().parent, recording.path.absolute()

    def portable(settings: Settings) -> Settings:
        return _with_weights(
            settings, lambda weights: _relative(weights, folder) if weights.is_relative_to(folder) else str(weights)
        )

    def stored_backtrack(backtrack: Backtrack) -> StoredBacktrack:
        is_done, (own, earlier) = backtrack.is_done, backtrack.parts()
        return StoredBacktrack(is_done, blocks.add(earlier, own), len(earlier))

    def stored_box(segment: Segment, target: Target) -> StoredBox:
        keyframe, is_done, (own, earlier) = segment.keyframe, segment.is_done, segment.parts()
        backtrack = target.backtrack_at(keyframe.t_start_us)
        return StoredBox(
            t_start_us=keyframe.t_start_us,
            box=keyframe.box,
            settings=portable(keyframe.settings),
            weights_sha256=keyframe.weights_sha256,
            reaches_end=is_done,
            rows=blocks.add(own, earlier),
            earlier_rows=len(earlier),
            backward=stored_backtrack(backtrack) if backtrack else None,
            origin=keyframe.origin,
        )

    def stored_target(target: Target) -> StoredTarget:
        boxes = [stored_box(segment, target) for segment in target.segments]
        return StoredTarget(
            target.name, boxes, target.colour, target.start_us, target.end_us, target.absent, target.is_detected
        )

    identity = recording.options, recording.width, recording.height, recording.t_first_us
    document = Document(
        "evtrack session",
        FORMAT_VERSION,
        StoredSource(_relative(source, folder), str(source), *identity, content),
        portable(work.settings),
        list(map(stored_target, work.targets)),
        work.calibration,
        work.zones,
        work.detect,
        work.range_us,
        work.orientation,
    )
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def read_session(path: Path, progress: Progress | None = None) -> tuple[Recording, SessionState]:
    """The caller closes the recording."""
    stored = read_document(path)
    return open_source(stored.source, path, progress), stored.work


def read_source(path: Path) -> StoredSource:
    """What a session says of its recording. The rows are not read."""
    with _opened(path) as (document, _):
        return document.source


def read_document(path: Path) -> StoredSession:
    """A session's file of any format, without its recording."""
    folder = path.absolute().parent

    def located(settings: Settings) -> Settings:
        return _with_weights(settings, lambda weights: str(folder / weights), absolute=False)

    def segment(stored: StoredBox) -> Segment:
        if stored.settings.windowing is None or not min(stored.box[2:]) > 0:
            raise ValueError("a box lacks its window or its size")
        rows = container.rows(stored.rows)
        own_count = max(0, len(rows) - stored.earlier_rows)
        keyframe = Keyframe(
            stored.t_start_us, stored.box, located(stored.settings), stored.weights_sha256, stored.origin
        )
        return Segment(keyframe, Rows(rows[:own_count]), stored.reaches_end, rows[own_count:], is_stored=True)

    def backtrack(stored: StoredBacktrack, keyframe: Keyframe) -> Backtrack:
        rows = container.rows(stored.rows)
        earlier, own = rows[: stored.earlier_rows], rows[stored.earlier_rows :]
        return Backtrack(keyframe, Rows(own[::-1]), stored.is_done, earlier, is_stored=True)

    def target(index: int, stored: StoredTarget) -> Target:
        boxes = sorted(stored.boxes, key=lambda box: box.t_start_us)
        segments = tuple(map(segment, boxes))
        backtracks = tuple(
            backtrack(box.backward, one.keyframe) for box, one in zip(boxes, segments, strict=True) if box.backward
        )
        colour = index if stored.colour is None else stored.colour
        edits = stored.start_us, stored.end_us, merged(stored.absent)
        return Target(stored.name, segments, backtracks, colour, *edits, stored.is_detected)

    with _opened(path) as (document, container):
        if len({stored.name for stored in document.targets}) < len(document.targets):
            raise ValueError("two targets have the same name")
        work = SessionState(
            tuple(target(index, stored) for index, stored in enumerate(document.targets)),
            located(document.settings),
            document.calibration or Calibration(document.mm_per_px),
            document.zones,
            document.detect,
            document.range_us,
            document.orientation,
        )
        return StoredSession(document.source, work, container.sha256)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Document, Container]]:
    try:
        with open_container(path) as container:
            if msgspec.json.decode(container.document, type=Versioned).format_version > FORMAT_VERSION:
                raise RecordingError(f"{path} was saved by a newer evtrack; upgrade evtrack.")
            yield msgspec.json.decode(container.document, type=Document), container
    except (*DAMAGE, RecursionError, SettingsError, msgspec.DecodeError) as error:
        raise RecordingError(f"{path} is not a readable session ({error}); choose another file.") from error


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix() if path.anchor == folder.anchor else str(path)


def _with_weights(settings: Settings, rename: Callable[[Path], str], absolute: bool = True) -> Settings:
    if not settings.model.weights:
        return settings
    weights = Path(settings.model.weights)
    return replace(settings, model=replace(settings.model, weights=rename(weights.absolute() if absolute else weights)))
