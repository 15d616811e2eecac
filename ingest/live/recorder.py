"""Write a live source to AEDAT4, raw, on a thread of its own."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

import numpy as np

from evtrack.errors import OutputError
from evtrack.events import EARLIEST_US, GAP, CameraFrame, Events, Triggers, join_events, make_triggers
from evtrack.files import output_errors
from evtrack.ingest.formats.aedat4.writer import Aedat4Writer
from evtrack.ingest.live.device import DeviceInfo

# A tracker shares the GIL and perhaps a core with the recorder, so much data is written in many short turns.
LOOK_EVERY_S, MAX_UNWRITTEN_S, PACKET_EVENTS = 0.02, 0.1, 2**13
# 1 GiB: a disk may stall this long before anything is lost.
MAX_WAITING_EVENTS = 2**26


def check_recording_path(path: Path) -> None:
    if path.suffix != ".aedat4":
        raise OutputError(f"{path} must end in .aedat4, or iniVation's software will not open it; rename it.")
    with output_errors(path):
        if path.exists():
            raise OutputError(f"{path} already exists, and a recording never overwrites; choose another name.")
        path.absolute().parent.stat()


class Recorder:
    """`add` never waits. If a write fails, the recording stops, readable so far, and `report` gets the reason."""

    def __init__(self, path: Path, info: DeviceInfo, report: Callable[[str], None]) -> None:
        check_recording_path(path)
        with output_errors(path), ExitStack() as on_failure:
            self._file = path.open("xb")
            on_failure.callback(path.unlink)
            on_failure.enter_context(self._file)
            self._writer = Aedat4Writer(self._file, info.width, info.height, info.name, info.has_frames, triggers=True)
            on_failure.pop_all()
        self.path, self._report = path, report
        self.written_events = self.dropped_events = 0
        self.fault: str | None = None
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._cues = SimpleQueue[None]()
        self._events: list[Events] = []
        self._frames: list[CameraFrame] = []
        self._triggers: list[Triggers] = []
        self._waiting_events, self._latest_trigger_us, self._due_s = 0, EARLIEST_US, 0.0
        # Python waits for it at exit, also if a daemon thread has started it.
        self._thread = threading.Thread(target=self._run, name="evtrack recorder", daemon=False)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return not self._stopping.is_set()

    def add(self, events: Events, frames: list[CameraFrame], triggers: Triggers | None) -> None:
        if not self.is_running:
            return
        if self._waiting_events > MAX_WAITING_EVENTS and len(events):
            if not self.dropped_events:
                self._report(f"The disk is too slow, and {self.path} is losing events; record to a faster one.")
            self.dropped_events += len(events)
            self.mark_gap(int(events["t_us"][0]), int(events["t_us"][-1]))
            events, frames = events[:0], []
        with self._lock:
            self._events.append(events)
            self._frames += frames
            self._triggers += [] if triggers is None else [triggers]
            self._waiting_events += len(events)

    def mark_gap(self, start_us: int, end_us: int) -> None:
        """A trigger at each end of a stretch in which events were lost."""
        with self._lock:
            self._triggers.append(make_triggers([start_us, end_us], GAP))

    def cue(self) -> None:
        """Says that now is a good time to write. Without cues, it writes at times of its own."""
        if self._has_work() and self._cues.empty():
            self._cues.put(None)

    def close(self, wait: bool = True) -> None:
        """With `wait`, it returns once everything that was added is on the disk."""
        self._stopping.set()
        if wait:
            self._thread.join()

    def _run(self) -> None:
        try:
            with self._writer:
                while self.is_running and threading.main_thread().is_alive():
                    with suppress(Empty):
                        self._cues.get(timeout=LOOK_EVERY_S)
                    if self._has_work():
                        self._write_waiting()
                self._write_waiting()
            os.fsync(self._file.fileno())
        except OSError as error:
            self.fault = (
                f"The recording stopped: {error.strerror or error}. {self.path} is readable up to there; "
                "free some space, and record to a new file."
            )
            self._report(self.fault)
        finally:
            self._stopping.set()
            with suppress(OSError):
                self._file.close()

    def _has_work(self) -> bool:
        return self._waiting_events >= PACKET_EVENTS or time.monotonic() > self._due_s

    def _write_waiting(self) -> None:
        self._due_s = time.monotonic() + MAX_UNWRITTEN_S
        with self._lock:
            pieces, frames, triggers = self._events, self._frames, self._triggers
            self._events, self._frames, self._triggers = [], [], []
        events = join_events(pieces)
        self._writer.write_events(events)
        self.written_events += len(events)
        for frame in frames:
            self._writer.write_frame(frame)
        if triggers:
            # Each stream must be in order, and a gap's start is known only once the gap has ended.
            ordered = np.sort(np.concatenate(triggers), order="t_us")
            ordered["t_us"] = ordered["t_us"].clip(min=self._latest_trigger_us)
            self._latest_trigger_us = int(ordered["t_us"][-1])
            self._writer.write_triggers(ordered)
        with self._lock:
            self._waiting_events -= len(events)
