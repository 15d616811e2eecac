"""A live source: keeps a capture process running, and hands what it sends to the recorder and the recent past."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, Self, TypeAlias

from evtrack.errors import DeviceError
from evtrack.events import CameraFrame, Triggers
from evtrack.ingest.checks import MAX_SENSOR_SIDE_PX
from evtrack.ingest.live import preferences
from evtrack.ingest.live.addresses import host_and_port
from evtrack.ingest.live.clock import LiveClock
from evtrack.ingest.live.device import CameraSettings, DeviceInfo
from evtrack.ingest.live.event_buffer import EventBuffer
from evtrack.ingest.live.gaps import Gaps
from evtrack.ingest.live.gathering import EVERY_MOMENT, WindowEnds
from evtrack.ingest.live.gil import prompt_switches
from evtrack.ingest.live.process import CAPTURE_COMMAND, CaptureProcess
from evtrack.ingest.live.recorder import Recorder
from evtrack.ingest.live.ring import Ring, ring_file
from evtrack.ingest.live.triggers import external_times_us

Health: TypeAlias = Literal["running", "silent", "reconnecting", "ended"]

OPENED_EVERY_S = 0.005
WATCH_EVERY_S = 0.1
REPORT_AFTER_S = 1.2
RESTART_AFTER_S = 3
RETRY_EVERY_S = 0.5
STOPPING_S = 1.5
# What it takes to get memory for a window and to record one, at a few million events a second.
MIN_SPARE_S = 0.001
MAX_REMEMBERED = 1000
# A loss within this time of the last belongs to the same overload, and gets no notice of its own.
OVERLOAD_ENDS_S = 5


class LiveSource(EventBuffer):
    """Raises DeviceError if the device does not open. From then on it reconnects by itself until `close`."""

    info: DeviceInfo

    def __init__(self, address: str, record_to: Path | None = None, command: Sequence[str] = CAPTURE_COMMAND) -> None:
        """With `record_to`, recording starts with the very first event."""
        super().__init__(0, 0)
        if address.lower().startswith("tcp://"):
            host_and_port(address)
        self.health: Health = "reconnecting"
        self.notices: deque[str] = deque(maxlen=MAX_REMEMBERED)
        """For the operator, oldest first; whoever shows them pops them."""
        self.fault: Exception | None = None
        """Why it has ended for good, unless that was a stream's proper end or `close`."""
        self.gaps = Gaps()
        self.trigger_times_us: deque[int] = deque(maxlen=MAX_REMEMBERED)
        """Of the latest external edges and pulses."""
        self.dropped_events = self.received_triggers = self.received_frames = self.clock_restarts = 0
        self.recorder: Recorder | None = None
        self.camera_settings = CameraSettings()
        self._address, self._command, self._record_to = address, command, record_to
        self._ring_file = ring_file()
        self._ring = Ring(self._ring_file.fileno())
        self._process: CaptureProcess | None = None
        self._window_ends: list[WindowEnds] = []
        self._silent_watches = self._mute_watches = 0
        self._overloaded_s = -math.inf
        self._opened, self._closing = threading.Event(), threading.Event()
        self._pump = threading.Thread(target=self._keep_connected, name="evtrack pump", daemon=True)
        self._watchdog = threading.Thread(target=self._watch, name="evtrack watchdog", daemon=True)
        self._pump.start()
        self._watchdog.start()
        try:
            # Not the event's own wait, which on Windows Ctrl-C does not end, and elsewhere can leave locked.
            while not self._opened.is_set():
                time.sleep(OPENED_EVERY_S)
            if self.fault:
                raise self.fault
        except BaseException:
            self.close()
            raise

    def __str__(self) -> str:
        return f"{self.info.name} ({self.info.address})"

    def is_in_gap(self, start_us: int, end_us: int) -> bool:
        return self.gaps.end_us(start_us, end_us) is not None

    def has_outlasted(self, t_us: int) -> bool:
        """Whether a run that is to end at `t_us` is over. In a long stall, the host's clock has to decide that."""
        stalled_s = self.stalled_s
        return self.reaches(t_us - (round(stalled_s * 1e6) if stalled_s > REPORT_AFTER_S else 0))

    def due_s(self, t_us: int) -> float:
        """By `time.perf_counter`: when an event of this time would have arrived, had it waited nowhere on its way."""
        return self._clock.due_s(t_us)

    @contextmanager
    def delivering_at(self, ends: WindowEnds) -> Iterator[None]:
        """Within this block, events may be held back until they complete one of these windows."""
        self._window_ends.append(ends)
        try:
            yield
        finally:
            self._window_ends.remove(ends)

    def use_spare_time(self, until_us: int) -> None:
        """For a tracker that waits for the events up to then, so that this work does not delay their rows."""
        if self.due_s(until_us) - time.perf_counter() > MIN_SPARE_S:
            if self.recorder:
                self.recorder.cue()
            self.prepare_storage()

    def configure(self, settings: CameraSettings) -> None:
        self.camera_settings = self._ring.settings = settings
        preferences.remember(self.info.name, settings)

    def start_recording(self, path: Path) -> Recorder:
        self.stop_recording()
        self.recorder = Recorder(path, self.info, self.notices.append)
        return self.recorder

    def stop_recording(self, wait: bool = True) -> None:
        if self.recorder:
            self.recorder.close(wait)

    def close(self) -> None:
        """What the capture process already holds still reaches the recording. Later reads raise DeviceError."""
        self._closing.set()
        self._ring.stop()
        self._pump.join(STOPPING_S)
        while self._pump.is_alive():
            if self._process:
                self._process.kill()
            self._pump.join(WATCH_EVERY_S)
        self._watchdog.join()
        self.stop_recording()
        self._ring_file.close()
        self.closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @prompt_switches()
    def _keep_connected(self) -> None:
        try:
            while (fault := self._run_one_process()) and not self._closing.is_set():
                if not self._opened.is_set():
                    raise DeviceError(fault)
                self._disconnected(fault)
                # Only now, because what a stopped process had already sent would have ended the gap at once.
                self.gaps.open(self.t_last_us)
                if self._closing.wait(RETRY_EVERY_S):
                    break
        except Exception as error:
            self.fault = error
        finally:
            self.health = "ended"
            self.finish()
            self._opened.set()

    def _run_one_process(self) -> str | None:
        """Returns why it failed, or None at a stream's proper end."""
        self._ring.reset(self.camera_settings)
        self._process = CaptureProcess(self._address, self._ring_file, self._command)
        with closing(self._process.messages()) as messages:
            for kind, *fields in messages:
                self._mute_watches = 0
                if kind == "batch":
                    self._receive(*fields)
                elif kind == "opened":
                    self._connected(fields[0])
                elif kind == "notice":
                    self.notices.append(fields[0])
                elif kind == "fault":
                    return fields[0]
                elif kind == "ended":
                    break
        return None

    def _connected(self, info: DeviceInfo) -> None:
        if not all(0 < side <= MAX_SENSOR_SIDE_PX for side in (info.width, info.height)):
            raise DeviceError(f"{self._address} states {info.sensor}, which cannot be; check the source.")
        if not self._opened.is_set():
            self.info, self.width, self.height, self._address = info, info.width, info.height, info.address
            self._clock = LiveClock(info.width, info.height)
            if info.is_camera:
                self.camera_settings = self._ring.settings = preferences.recall(info.name)
            if self._record_to:
                self.start_recording(self._record_to)
        elif info.sensor != self.info.sensor:
            raise DeviceError(f"{self._address} came back with {info.sensor}, after {self.info.sensor}; open it again.")
        else:
            self.notices.append("Reconnected; the gap is marked.")
        self._silent_watches, self.health = 0, "running"
        self._opened.set()

    def _disconnected(self, reason: str) -> None:
        if self.health != "reconnecting":
            self.notices.append(f"{reason} Reconnecting.")
        self.health = "reconnecting"

    def _receive(
        self,
        count: int,
        host_s: float,
        dropped: int,
        frames: list[CameraFrame],
        triggers: Triggers | None,
        overflowed: bool,
        device_us: int,
    ) -> None:
        clock, recorder = self._clock, self.recorder
        self._silent_watches = 0
        if self.health == "silent":
            self.health = "running"
            self.notices.append("Data is arriving again.")
        events = clock.order(self._ring.read(count), host_s)
        reached_us = clock.reach(device_us, host_s)
        frames = [clock.shift_frame(frame) for frame in frames]
        triggers = None if triggers is None else clock.shift_triggers(triggers)
        self.dropped_events += dropped + count - len(events)
        if dropped or overflowed:
            self._overloaded()
        if (first_us := int(events["t_us"][0]) if len(events) else reached_us) is not None:
            self._note_gaps(first_us, recorder)
        self._tell_window_ends()
        if recorder:
            recorder.add(events, frames, triggers)
        for frame in frames:
            self.add_frame(frame)
        self.received_frames += len(frames)
        if triggers is not None:
            self.trigger_times_us.extend(times_us := external_times_us(triggers).tolist())
            self.received_triggers += len(times_us)
        with self.lock:
            if len(events):
                self.add_events(events, host_s)
            if reached_us is not None:
                self.advance_to(reached_us)

    def _tell_window_ends(self) -> None:
        """Two trackers may not share their windows, so then nothing is held back."""
        wanted = set(self._window_ends)
        end_us, stride_us = wanted.pop() if len(wanted) == 1 else EVERY_MOMENT
        self._ring.window_ends = WindowEnds(end_us - self._clock.offset_us, stride_us)

    def _overloaded(self) -> None:
        earlier_s, self._overloaded_s = self._overloaded_s, time.monotonic()
        if self._overloaded_s - earlier_s > OVERLOAD_ENDS_S:
            self.notices.append(
                "Events arrive faster than they can be taken, and some are lost; lower the sensitivity."
            )
        self.gaps.open(self.t_last_us)

    def _note_gaps(self, first_us: int, recorder: Recorder | None) -> None:
        """Takes in the first time that a new batch tells of."""
        restarts_us, self._clock.restarts_us = self._clock.restarts_us, []
        self.clock_restarts += len(restarts_us)
        for gap_us in self.gaps.resume(self, first_us, restarts_us):
            if recorder:
                recorder.mark_gap(*gap_us)

    def _watch(self) -> None:
        """Counts its own rounds, not seconds, so that a stall of this process is not blamed on the camera."""
        while not self._closing.wait(WATCH_EVERY_S):
            if self.health not in ("running", "silent") or self._process is None:
                self._mute_watches = 0
                continue
            self._silent_watches += 1
            self._mute_watches += 1
            silent_s, mute_s = self._silent_watches * WATCH_EVERY_S, self._mute_watches * WATCH_EVERY_S
            if mute_s > REPORT_AFTER_S or (self.info.is_camera and silent_s > RESTART_AFTER_S):
                self._disconnected("The source has stopped answering; check its cable.")
                self._process.kill()
            elif silent_s > REPORT_AFTER_S and self.health == "running":
                self.health = "silent"
                self.notices.append("No data is arriving: the source is frozen, or nothing at all moves.")
