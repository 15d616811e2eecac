"""The contract that every recording fulfils, and the seeking and checking that all formats share."""

import os
import sys
import threading
import warnings
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Self, TypeAlias
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evtrack.errors import EvtrackWarning, RecordingError, SettingsError
from evtrack.events import (
    EARLIEST_US,
    GAP,
    LATEST_US,
    TRIGGER_DTYPE,
    CameraFrame,
    Capabilities,
    Events,
    Triggers,
    count_before,
    join_events,
    shared_depth_bits,
)
from evtrack.ingest import index_cache
from evtrack.ingest.checks import MAX_SENSOR_SIDE_PX, Survey, longest_step_us, survey
from evtrack.ingest.index_cache import Index
from evtrack.ingest.options import ReadOptions, choose
from evtrack.ingest.repairs import MAX_TIME_US, Disordered, Times
from evtrack.ingest.sensors import known_sensor
from evtrack.ingest.shared_file import SharedFile
from evtrack.ingest.timeline import Timeline

Progress: TypeAlias = Callable[[float], object]
"""Called with the share done while a file without an index gets one. It may raise to cancel."""

# A few stray coordinates are transmission faults. More mean that the layout or the sensor size was misread.
MAX_STRAY_SHARE = 0.05
MIN_KERNEL_FILE_BYTES = 2**24
CLEAN = Survey(True, 0, 0, 0)
NO_TIMELINE = Timeline(np.zeros((0, 2), np.int64), lambda block: np.zeros(0, np.int64), longest_step_us)
GENERAL_OPTIONS = ("sensor", "time-offset-us", "flip-x", "flip-y", "invert-polarity")

# glibc keeps freed memory for reuse in proportion to the largest piece that it has seen freed (M_MMAP_THRESHOLD in
# mallopt(3)). Without this piece it may give every block's memory back, and page faults double the time of reading.
np.empty(2**24, np.uint8)


def no_progress(share: float) -> None:
    """The Progress for a caller that shows none."""


class Recording(Capabilities, ABC):
    """Events, camera frames and triggers on one clock, read a block at a time.

    Any number of iterators may be open at once, on any threads and in forked processes. A pickled recording opens its
    file again. The arrays are shared: never write to them.
    """

    format: str
    own_options: ClassVar[tuple[str, ...]] = ()
    """The reading options that this format takes besides the general ones."""
    is_table: ClassVar[bool] = False
    _counts_from_bottom = False
    """Whether the blocks' rows are still to be mirrored, which takes the sensor's height."""
    _uses_numba: ClassVar[bool] = False
    """Whether the reader loads Numba in any case, so that a small file is checked by the kernels too."""
    _min_cached_build_s: ClassVar[float] = 0
    """An index that is built faster than this is not worth saving."""
    image_count = 0
    """Of a series of pictures."""

    def __init__(self, path: Path, options: ReadOptions, progress: Progress) -> None:
        self.path, self.options, self._progress = path, options, progress
        self.closed = False
        self.width = self.height = 0
        self.t_first_us: int | None = None
        self.t_last_us: int | None = None
        """Of the first and the last event; None if there are none."""
        self._inherited: list[str] = []
        """What was assumed or repaired in the file that this one was converted from."""
        self._notes: list[str] = []
        self._unread: list[str] = []
        self._losses: list[str] = []
        self._strays: dict[int, int] = {}
        self._is_gap_before: dict[int, bool] = {}
        """For each gap mark that has been asked about."""
        self._frame_order: Sequence[int] = ()
        self._offset_us = options.time_offset_us or 0
        self._timeline = NO_TIMELINE
        self._lock = threading.RLock()
        self._latest_frame: tuple[int, CameraFrame | None] = (-1, None)
        self._depth_bits: int | None = None
        self._absolute_path = path.absolute()
        self._resources = ExitStack()
        has_kernels = self._uses_numba or self._size_bytes >= MIN_KERNEL_FILE_BYTES
        self._checks: ModuleType = import_module(f"evtrack.ingest.{'check_kernels' if has_kernels else 'checks'}")
        try:
            self._open()
            for name, value in options.as_text().items():
                if name not in GENERAL_OPTIONS + self.own_options:
                    raise SettingsError(f"{name} does not apply to {self.format} files such as {path}; leave it out.")
                self._note(f"Read with {name}={value}, as you asked.")
        except BaseException:
            self.close()
            raise
        _OPENED.add(self)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def t_origin_us(self) -> int | None:
        return self.t_first_us

    def reaches(self, t_us: int) -> bool:
        return self.t_last_us is not None and t_us <= self.t_last_us

    @property
    def assumptions(self) -> list[str]:
        """What the file does not state and was inferred, and what was repaired or lost in the parts read so far."""
        repairs = [f"Repaired {kind}: {count:,}." for kind, count in self._timeline.repairs.items()]
        strays = [f"Events outside the sensor, left out: {sum(self._strays.values()):,}."] * bool(self._strays)
        return self._inherited + self._notes + self._losses + repairs + strays

    def unread_parts(self) -> list[str]:
        """The names of whatever the file holds besides the events, frames and triggers that are read."""
        return list(self._unread)

    def events(self, start_us: int | None = None, end_us: int | None = None) -> Iterator[Events]:
        """The events of [start_us, end_us), in chunks that are never empty. None leaves that end open."""
        self._check_open()
        return self._chunks(EARLIEST_US if start_us is None else start_us, LATEST_US if end_us is None else end_us)

    def _chunks(self, start_us: int, end_us: int) -> Iterator[Events]:
        ends_us, first_us, stop_us = self._timeline.ends_us, start_us - self._offset_us, end_us - self._offset_us
        # Only the blocks at the two ends can hold events from outside the span.
        first, last = ends_us.searchsorted([first_us, stop_us]).tolist()
        for block in range(first, min(last + 1, len(ends_us))):
            with self._reading():
                events = self._checked(block, *self._read_and_check(block))
            if block in (first, last):
                events = events[count_before(events, start_us) : count_before(events, end_us)]
            if len(events):
                yield events
        self._check_open()

    def frame(self, index: int) -> CameraFrame | None:
        """The camera frame taken at `frame_times_us[index]`; None if it is damaged."""
        with self._reading():
            pixels = self._read_frame(self._frame_order[index])
            if pixels is None:
                return None
            if self._depth_bits is None and pixels.dtype == np.uint16:
                self._depth_bits = shared_depth_bits(len(self._frame_order), self._read_frame)
        return CameraFrame(self.frame_times_us[index], self._flipped(pixels), self._depth_bits or 16)

    def latest_frame(self, t_us: int) -> CameraFrame | None:
        """The last readable camera frame taken at or before `t_us`."""
        index = bisect_right(self.frame_times_us, t_us) - 1
        with self._lock:
            self._check_open()
            if self._latest_frame[0] != index:
                self._latest_frame = index, next(filter(None, map(self.frame, range(index, -1, -1))), None)
            return self._latest_frame[1]

    def frames(self) -> Iterator[CameraFrame]:
        self._check_open()
        return filter(None, map(self.frame, range(len(self.frame_times_us))))

    def triggers(self) -> Triggers:
        with self._reading():
            stored, blocks = self._read_triggers()
        triggers = stored.copy()
        triggers["t_us"] = self._timeline.place(stored["t_us"], blocks) + self._offset_us
        return triggers[np.argsort(triggers["t_us"], kind="stable")]

    def is_in_gap(self, start_us: int, end_us: int) -> bool:
        """Whether the span reaches into a gap: two of the recorder's marks with no event between them."""
        marks_us = self._gap_marks_us
        first, stop = max(bisect_right(marks_us, start_us), 1), min(bisect_left(marks_us, end_us) + 1, len(marks_us))
        for index in range(first, stop):
            if index not in self._is_gap_before:
                self._is_gap_before[index] = next(self.events(marks_us[index - 1] + 1, marks_us[index]), None) is None
            if self._is_gap_before[index]:
                return True
        return False

    @cached_property
    def _gap_marks_us(self) -> list[int]:
        triggers = self.triggers()
        return triggers["t_us"][triggers["kind"] == GAP].tolist()

    def describe(self) -> dict[str, Any]:
        """What `evtrack info` prints. Counting reads the whole recording."""
        events = on_events = 0
        for chunk in self.events():
            events += len(chunk)
            on_events += int(np.count_nonzero(chunk["on"]))
        return {
            "format": self.format,
            "width": self.width,
            "height": self.height,
            "events": events,
            "on_events": on_events,
            "t_first_us": self.t_first_us,
            "t_last_us": self.t_last_us,
            "frames": len(self.frame_times_us),
            "triggers": len(self.triggers()),
            "assumptions": self.assumptions,
        }

    def close(self) -> None:
        """Release the file. Any later read raises RecordingError, also from an iterator that began before."""
        with self._lock:
            self.closed = True
            self._resources.close()

    def __reduce__(self) -> tuple[Callable[[], "Recording"], tuple[()]]:
        self._check_open()
        return partial(type(self), self._absolute_path, self.options, no_progress), ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @abstractmethod
    def _open(self) -> None:
        """Must call `_set_sensor` and `_set_blocks`, and then may call `_set_frames`."""

    @abstractmethod
    def _read_block(self, block: int) -> Events:
        """The block's events as stored: in sensor orientation and microseconds, but unchecked."""

    def _read_and_check(self, block: int) -> tuple[Events, bool]:
        """The block, and whether it needs no repair. A reader that can tell while decoding saves a pass."""
        events = self._read_block(block)
        return events, self._checks.is_clean(events, self.width, self.height)

    def _read_frame(self, number: int) -> NDArray[Any] | None:
        """The pixels of the frame that `_set_frames` was given in this place."""
        raise IndexError(number)

    def _read_triggers(self) -> tuple[Triggers, NDArray[np.intp]]:
        """As stored, each with the block that precedes it in the file."""
        return np.zeros(0, TRIGGER_DTYPE), np.zeros(0, np.intp)

    def _stored_files(self) -> list[Path]:
        """Those on which the size and a cached index depend."""
        return [] if self.path.is_dir() else [self.path]

    @cached_property
    def _size_bytes(self) -> int:
        return sum(path.stat().st_size for path in self._stored_files())

    def _open_file(self, path: Path | None = None) -> SharedFile:
        """The recording's file, or one in its folder. It stays open until the recording is closed."""
        return SharedFile(self._resources.enter_context((path or self.path).open("rb")))

    def _after_fork(self) -> None:
        """Drops what belonged to the parent's other threads, which the child does not have."""
        self._lock = threading.RLock()

    def _set_sensor(self, width: int, height: int) -> None:
        width, height = self.options.sensor or (width, height)
        if not (0 < width <= MAX_SENSOR_SIDE_PX and 0 < height <= MAX_SENSOR_SIDE_PX):
            raise RecordingError(
                f"{self.path} would have a {width}×{height} sensor, and the limit is {MAX_SENSOR_SIDE_PX} pixels "
                "a side; if its events fit a smaller one, give that with --read sensor=WxH."
            )
        self.width, self.height = width, height

    def _set_blocks(self, spans_us: ArrayLike) -> None:
        """spans_us: (blocks, 2), the stored times of each block's first and last event."""
        spans_us = np.asarray(spans_us, np.int64).reshape(-1, 2).clip(-MAX_TIME_US, MAX_TIME_US)
        with self._reading():
            self._timeline = Timeline(spans_us, self._stored_times, self._checks.longest_step_us, self.is_table)
        if self._timeline.first_us is not None:
            self.t_first_us = self._timeline.first_us + self._offset_us
            self.t_last_us = int(self._timeline.ends_us[-1]) + self._offset_us
            if max(-self.t_first_us, self.t_last_us) >= MAX_TIME_US:
                raise self._fault("has timestamps that no clock gives")

    def _set_frames(self, stored_us: ArrayLike, blocks: ArrayLike) -> None:
        """Each frame's stored time, and the block that precedes it in the file."""
        stored_us = np.asarray(stored_us, np.int64).clip(-MAX_TIME_US, MAX_TIME_US)
        times_us = self._timeline.place(stored_us, np.asarray(blocks, np.intp)) + self._offset_us
        self._frame_order = np.argsort(times_us, kind="stable").tolist()
        self.frame_times_us = np.sort(times_us).tolist()

    def _cached(self, build: Callable[[], Index], purpose: str = "") -> Index:
        """An index that takes a pass over the file. What the pass finds to be lost is reported every time."""
        if self._size_bytes < index_cache.MIN_CACHED_BYTES:
            return build()

        def build_with_findings() -> Index:
            index, findings = build(), {"notes": self._notes, "losses": self._losses, "unread": self._unread}
            return index | {name: np.array(texts, str) for name, texts in findings.items()}

        variant = f"{type(self).__name__} {self.options} {purpose}"
        index = index_cache.cached_index(self._stored_files(), variant, build_with_findings, self._min_cached_build_s)
        for note in index["notes"].tolist():
            self._note(note)
        for loss in index["losses"].tolist():
            self._report_loss(loss)
        for name in index["unread"].tolist():
            self._leave_unread(name)
        return index

    def _choose_camera(self, names: list[str], what: str) -> int:
        """The index that the `camera` option picks. The others are noted as unread."""
        chosen = choose(names, self.options.camera, what)
        if len(names) > 1:
            self._note(
                f"Of the {len(names)} {what} {', '.join(names)}, number {chosen + 1} is read ({names[chosen]}). "
                "The reading option camera takes a name or a number."
            )
        return chosen

    def _stored_times(self, block: int) -> Times:
        return self._read_block(block)["t_us"]

    def _checked(self, block: int, events: Events, is_clean: bool) -> Events:
        if not len(events):
            return events
        options, times_us = self.options, events["t_us"]
        found = CLEAN if is_clean else survey(events)
        if found.largest_polarity > 1:
            self._report_loss(f"Block {block:,} has polarities other than 0 and 1, so it is damaged; it was skipped.")
            return events[:0]
        untouched = found.in_order and self._timeline.is_untouched(block, times_us.item(0), times_us.item(-1))
        flip_y = options.flip_y != self._counts_from_bottom
        changes = not untouched or self._offset_us or options.flip_x or flip_y or options.invert_polarity
        if changes and not events.flags.writeable:
            events = join_events([events])
        if not untouched:
            events["t_us"] = events["t_us"].clip(-MAX_TIME_US, MAX_TIME_US)
            self._timeline.repair(block, events["t_us"])
        if found.largest_x >= self.width or found.largest_y >= self.height:
            events = self._without_strays(block, events, found)
        if self._offset_us:
            events["t_us"] += self._offset_us
        if options.flip_x:
            events["x"] = self.width - 1 - events["x"]
        if flip_y:
            events["y"] = self.height - 1 - events["y"]
        if options.invert_polarity:
            events["on"] = ~events["on"]
        return events

    def _without_strays(self, block: int, events: Events, found: Survey) -> Events:
        inside = (events["x"].view(np.uint16) < self.width) & (events["y"].view(np.uint16) < self.height)
        strays = len(events) - int(np.count_nonzero(inside))
        if strays > max(16, MAX_STRAY_SHARE * len(events)):
            raise RecordingError(
                f"{self.path} has events up to x={int(events['x'].max())}, y={int(events['y'].max())} on a "
                f"{self.width}×{self.height} sensor{self._remedy_for_strays(found)}."
            )
        if not self._strays:
            message = f"{self.path}: events outside the {self.width}×{self.height} sensor are left out."
            warnings.warn(message, EvtrackWarning, stacklevel=2)
        self._strays[block] = strays
        return events[inside]

    def _remedy_for_strays(self, found: Survey) -> str:
        """The end of the message about a block with many events outside the sensor."""
        if max(found.largest_x, found.largest_y) >= MAX_SENSOR_SIDE_PX:
            return ", and some where no sensor has pixels; it is damaged or has a layout that evtrack does not know"
        width, height = max(self.width, found.largest_x + 1), max(self.height, found.largest_y + 1)
        width, height = known_sensor(width - 1, height - 1) or (width, height)
        return f"; unless it is damaged, give the true size, which may be --read sensor={width}x{height}"

    def _flipped(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """An image in the events' orientation, and cut or padded to their size."""
        missing = [(0, max(0, side - had)) for side, had in zip((self.height, self.width), pixels.shape, strict=False)]
        if pixels.shape[:2] != (self.height, self.width):
            pixels = np.pad(pixels, missing + [(0, 0)] * (pixels.ndim - 2))[: self.height, : self.width]
        return np.ascontiguousarray(pixels[:: -1 if self.options.flip_y else 1, :: -1 if self.options.flip_x else 1])

    def _check_open(self) -> None:
        if self.closed:
            raise RecordingError(f"{self.path} has been closed; open it again to read it.")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Holds the lock, and turns a reader's failures into RecordingError."""
        try:
            with self._lock:
                self._check_open()
                yield
        except Disordered as error:
            raise self._disorder_error() from error
        except OSError as error:
            raise RecordingError(f"Cannot read {self.path}: {error.strerror or error}; check the file.") from error

    def _disorder_error(self) -> RecordingError:
        return RecordingError(f"The events of {self.path} are not in time order; sort them by time.")

    def _fault(self, finding: str) -> RecordingError:
        return RecordingError(f"{self.path} {finding}; it is damaged or has a layout that evtrack does not know.")

    def _note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.append(text)

    def _leave_unread(self, name: str) -> None:
        if name not in self._unread:
            self._unread.append(name)

    def _report_loss(self, text: str) -> None:
        if text not in self._losses:
            self._losses.append(text)
            warnings.warn(f"{self.path}: {text}", EvtrackWarning, stacklevel=2)


def _reset_after_fork() -> None:
    for recording in _OPENED:
        recording._after_fork()


_OPENED: WeakSet[Recording] = WeakSet()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_after_fork)
