"""The contract that every recording fulfils, and the seeking and checking that all formats share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from evtrack.errors import EvtrackWarning, RecordingError
from evtrack.events import TRIGGER_DTYPE, CameraFrame, Events, Triggers, count_before

LARGEST_SENSOR_SIDE_PX = 8192
# Cameras deliver packets a little out of order. A longer step back is a reset or damage, and clamping would hide it.
LONGEST_STEP_BACK_US = 100_000
# A few stray coordinates are transmission faults. More mean that the layout or the sensor size was misread.
LARGEST_STRAY_SHARE = 0.05
EARLIEST_US, LATEST_US = -(2**62), 2**62


class Recording(ABC):
    """Events, camera frames and triggers on one clock, read a block at a time.

    Any number of iterators may be open at once, but all on one thread at a time.
    """

    format: str

    def __init__(self, path: Path) -> None:
        self.path = path
        self.width = self.height = 0
        self.assumptions: list[str] = []
        """What the file does not state and was inferred, and what had to be repaired."""
        self.t_first_us: int | None = None
        self.t_last_us: int | None = None
        """Of the first and the last event; None if there are none."""
        self.frame_times_us: Sequence[int] = ()
        self._block_ends_us = np.zeros(0, np.int64)

    def events(self, start_us: int = EARLIEST_US, end_us: int = LATEST_US) -> Iterator[Events]:
        """The events of [start_us, end_us), in chunks that are never empty."""
        for block in range(int(self._block_ends_us.searchsorted(start_us)), len(self._block_ends_us)):
            events = self._checked(block, self._read_block(block))
            stop = count_before(events, end_us)
            if len(chunk := events[count_before(events, start_us) : stop]):
                yield chunk
            if self._block_ends_us[block] >= end_us:
                return

    def frame(self, index: int) -> CameraFrame | None:
        """The camera frame taken at `frame_times_us[index]`; None if it is damaged."""
        raise IndexError(index)

    def frames(self) -> Iterator[CameraFrame]:
        return filter(None, map(self.frame, range(len(self.frame_times_us))))

    def triggers(self) -> Triggers:
        return np.zeros(0, TRIGGER_DTYPE)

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
            "assumptions": list(self.assumptions),
        }

    def close(self) -> None:  # noqa: B027
        """Release the file."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.close()

    @abstractmethod
    def _read_block(self, block: int) -> Events:
        """The block's events as stored: in sensor orientation and microseconds, but unchecked."""

    def _set_sensor(self, width: int, height: int) -> None:
        if not (0 < width <= LARGEST_SENSOR_SIDE_PX and 0 < height <= LARGEST_SENSOR_SIDE_PX):
            raise self._fault(f"has a {width}×{height} sensor, and the limit is {LARGEST_SENSOR_SIDE_PX} pixels a side")
        self.width, self.height = width, height

    def _set_blocks(self, spans_us: Sequence[tuple[int, int]]) -> None:
        """`spans_us` has the times of each block's first and last event."""
        if not spans_us:
            return
        times_us = np.array(spans_us, np.int64).ravel()
        if times_us.min() <= EARLIEST_US or times_us.max() >= LATEST_US:
            raise self._fault("has timestamps that no clock gives")
        ordered_us = np.maximum.accumulate(times_us)
        self._refuse_long_repair(times_us, ordered_us)
        self._block_ends_us = ordered_us[1::2].copy()
        self.t_first_us, self.t_last_us = int(ordered_us[0]), int(ordered_us[-1])

    def _checked(self, block: int, events: Events) -> Events:
        """Repairs depend on the block and the index alone, so a seek gives the same events as a straight read."""
        if not len(events):
            return events
        floor_us = self._block_ends_us[block - 1] if block else self.t_first_us
        times_us, ceiling_us = events["t_us"], self._block_ends_us[block]
        if times_us[0] < floor_us or times_us[-1] > ceiling_us or (times_us[1:] < times_us[:-1]).any():
            ordered_us = np.maximum.accumulate(times_us.clip(floor_us, ceiling_us))
            self._refuse_long_repair(times_us, ordered_us)
            self._note("Some timestamps step back a little; they were raised to keep the order.")
            events = events.copy()
            events["t_us"] = ordered_us
        # As unsigned numbers, negative coordinates are too large as well.
        x, y = events["x"].view(np.uint16), events["y"].view(np.uint16)
        if x.max() >= self.width or y.max() >= self.height:
            inside = (x < self.width) & (y < self.height)
            if np.count_nonzero(~inside) > max(16, LARGEST_STRAY_SHARE * len(events)):
                raise self._fault(f"has events up to x={x.max()}, y={y.max()} on a {self.width}×{self.height} sensor")
            self._report_loss(f"Events outside the {self.width}×{self.height} sensor were left out.")
            events = events[inside]
        return events

    def _refuse_long_repair(self, times_us: Any, ordered_us: Any) -> None:
        step_us = np.abs(ordered_us.astype(float) - times_us).max()
        if step_us > LONGEST_STEP_BACK_US:
            raise RecordingError(
                f"Time jumps back by {step_us / 1e6:.3g} s in {self.path}, as after a clock reset; "
                "split the recording at the jump."
            )

    def _fault(self, finding: str) -> RecordingError:
        return RecordingError(f"{self.path} {finding}; it is damaged or has a layout that evtrack does not know.")

    def _note(self, text: str) -> bool:
        """Returns whether it is news."""
        if is_new := text not in self.assumptions:
            self.assumptions.append(text)
        return is_new

    def _report_loss(self, text: str) -> None:
        if self._note(text):
            warnings.warn(f"{self.path}: {text}", EvtrackWarning, stacklevel=2)
