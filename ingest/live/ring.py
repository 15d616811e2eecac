"""Memory shared with the capture process: a ring of events one way, and a few control words the other way.

The writer announces events through a pipe, after they are in place; that also orders the two processes' accesses.
"""

import mmap
import tempfile
from pathlib import Path
from typing import IO

import numpy as np

from evtrack.events import EVENT_DTYPE, Events, join_events
from evtrack.ingest.live.device import CameraSettings
from evtrack.ingest.live.gathering import EVERY_MOMENT, WindowEnds

# 32 MiB, which fits a container's default /dev/shm.
RING_EVENTS = 2**21
CONTROL_BYTES = 64
CONSUMED, STOP, SENSITIVITY, EXPOSURE_US, WINDOW_END_US, STRIDE_US = range(6)


def ring_file() -> IO[bytes]:
    """Nameless, so that nothing is left behind after a kill."""
    file = tempfile.TemporaryFile(dir="/dev/shm" if Path("/dev/shm").is_dir() else None)  # noqa: SIM115
    # Written out, so that a full file system is an error here and not a SIGBUS later.
    file.write(bytes(CONTROL_BYTES + RING_EVENTS * EVENT_DTYPE.itemsize))
    file.flush()
    return file


class Ring:
    """One writer and one reader, each with its own instance."""

    def __init__(self, descriptor: int) -> None:
        memory = mmap.mmap(descriptor, 0)
        self._control = np.frombuffer(memory, np.int64, CONTROL_BYTES // 8)
        self._events = np.frombuffer(memory, EVENT_DTYPE, offset=CONTROL_BYTES)
        self._written = 0

    def reset(self, settings: CameraSettings) -> None:
        """Only while there is no writer."""
        self._control[CONSUMED] = self._control[STOP] = 0
        self.settings, self.window_ends = settings, EVERY_MOMENT

    @property
    def room(self) -> int:
        return len(self._events) - (self._written - int(self._control[CONSUMED]))

    def write(self, events: Events) -> None:
        """They must fit into `room`."""
        done = 0
        for piece in self._pieces(self._written, len(events)):
            piece.view(np.uint8)[:] = events[done : done + len(piece)].view(np.uint8)
            done += len(piece)
        self._written += done

    def read(self, count: int) -> Events:
        """A copy of the next `count` announced events."""
        events = join_events(self._pieces(int(self._control[CONSUMED]), count))
        self._control[CONSUMED] += count
        return events

    @property
    def stopping(self) -> bool:
        return bool(self._control[STOP])

    def stop(self) -> None:
        self._control[STOP] = 1

    @property
    def settings(self) -> CameraSettings:
        return CameraSettings(int(self._control[SENSITIVITY]), int(self._control[EXPOSURE_US]))

    @settings.setter
    def settings(self, settings: CameraSettings) -> None:
        self._control[SENSITIVITY], self._control[EXPOSURE_US] = settings.sensitivity, settings.exposure_us

    @property
    def window_ends(self) -> WindowEnds:
        """On the device's own clock."""
        return WindowEnds(self._control.item(WINDOW_END_US), self._control.item(STRIDE_US))

    @window_ends.setter
    def window_ends(self, ends: WindowEnds) -> None:
        self._control[WINDOW_END_US], self._control[STRIDE_US] = ends

    def _pieces(self, position: int, count: int) -> list[Events]:
        head = self._events[position % len(self._events) :][:count]
        return [head, self._events[: count - len(head)]]
