"""A live source: keeps a capture process running, and hands what it sends to the recorder and the recent past."""

import threading
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from evtrack.errors import DeviceError
from evtrack.events import LATEST_US, CameraFrame, Triggers
from evtrack.ingest.checks import MAX_SENSOR_SIDE_PX
from evtrack.ingest.live import preferences
from evtrack.ingest.live.addresses import host_and_port
from evtrack.ingest.live.clock import LiveClock
from evtrack.ingest.live.device import CameraSettings, DeviceInfo
from evtrack.ingest.live.event_buffer import EventBuffer
from evtrack.ingest.live.process import CAPTURE_COMMAND, CaptureProcess
from evtrack.ingest.live.recorder import Recorder
from evtrack.ingest.live.ring import Ring, ring_file

Health: TypeAlias = Literal["running", "silent", "reconnecting", "ended"]

WATCH_EVERY_S = 0.1
REPORT_AFTER_S = 1.2
RESTART_AFTER_S = 3
RETRY_EVERY_S = 0.5
STOPPING_S = 1.5
MAX_REMEMBERED = 1000
CRASHED = "The capture process crashed; check the camera and its cable."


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
        self.gaps_us: deque[tuple[int, int]] = deque(maxlen=MAX_REMEMBERED)
        """Stretches in which events were lost."""
        self.trigger_times_us: deque[int] = deque(maxlen=MAX_REMEMBERED)
        self.dropped_events = 0
        self.recorder: Recorder | None = None
        self.camera_settings = CameraSettings()
        self._address, self._command, self._record_to = address, command, record_to
        self._ring_file = ring_file()
        self._ring = Ring(self._ring_file.fileno())
        self._process: CaptureProcess | None = None
        self._opening_error: Exception | None = None
        self._gap_start_us: int | None = None
        self._latest_us = self._silent_watches = self._mute_watches = 0
        self._opened, self._closing = threading.Event(), threading.Event()
        self._pump = threading.Thread(target=self._keep_connected, name="evtrack pump", daemon=True)
        self._watchdog = threading.Thread(target=self._watch, name="evtrack watchdog", daemon=True)
        self._pump.start()
        self._watchdog.start()
        try:
            self._opened.wait()
            if self._opening_error:
                raise self._opening_error
        except BaseException:
            self.close()
            raise

    def is_in_gap(self, start_us: int, end_us: int) -> bool:
        open_gap = [] if (since_us := self._gap_start_us) is None else [(since_us, LATEST_US)]
        return any(first_us < start_us and end_us <= last_us for first_us, last_us in [*open_gap, *self.gaps_us])

    def configure(self, settings: CameraSettings) -> None:
        self.camera_settings = self._ring.settings = settings
        preferences.remember(self.info.name, settings)

    def start_recording(self, path: Path) -> None:
        self.stop_recording()
        self.recorder = Recorder(path, self.info, self.notices.append)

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

    def _keep_connected(self) -> None:
        try:
            while (fault := self._run_one_process()) and not self._closing.is_set():
                if not self._opened.is_set():
                    raise DeviceError(fault)
                self._disconnected(fault)
                if self._closing.wait(RETRY_EVERY_S):
                    break
        except Exception as error:
            self._opening_error = error
            self.notices.append(str(error))
        finally:
            self.health = "ended"
            self.finish()
            self._opened.set()

    def _run_one_process(self) -> str | None:
        """Returns why it failed, or None at a stream's proper end."""
        self._ring.reset(self.camera_settings)
        self._process = CaptureProcess(self._address, self._ring_file, self._command)
        for kind, *fields in self._process.messages():
            self._mute_watches = 0
            if kind == "batch":
                self._receive(*fields)
            elif kind == "opened" and (fault := self._connected(fields[0])):
                return fault
            elif kind == "notice":
                self.notices.append(fields[0])
            elif kind in ("fault", "ended"):
                return fields[0] if fields else None
        return CRASHED

    def _connected(self, info: DeviceInfo) -> str | None:
        if not all(0 < side <= MAX_SENSOR_SIDE_PX for side in (info.width, info.height)):
            return f"{self._address} states a {info.width}×{info.height} sensor, which cannot be; check the source."
        if not self._opened.is_set():
            self.info, self.width, self.height, self._address = info, info.width, info.height, info.address
            self._clock = LiveClock(info.width, info.height)
            if info.is_camera:
                self.camera_settings = self._ring.settings = preferences.recall(info.name)
            if self._record_to:
                self.start_recording(self._record_to)
        elif (info.width, info.height, info.has_frames) != (self.width, self.height, self.info.has_frames):
            return f"{self._address} now has another sensor; open it again."
        else:
            self.notices.append("Reconnected; the gap is marked.")
        self._silent_watches, self.health = 0, "running"
        self._opened.set()
        return None

    def _disconnected(self, reason: str) -> None:
        if self.health != "reconnecting":
            self.notices.append(f"{reason} Reconnecting.")
        self.health = "reconnecting"
        self._open_gap()

    def _open_gap(self) -> None:
        if self._gap_start_us is None and self.t_origin_us is not None:
            self._gap_start_us = self._latest_us

    def _receive(
        self, count: int, host_s: float, dropped: int, frames: list[CameraFrame], triggers: Any, overflowed: bool
    ) -> None:
        clock, recorder, restarts = self._clock, self.recorder, self._clock.restarts
        self._silent_watches = 0
        if self.health == "silent":
            self.health = "running"
            self.notices.append("Data is arriving again.")
        events = clock.order(self._ring.read(count), host_s)
        frames = [clock.shift_frame(frame) for frame in frames]
        shifted: Triggers | None = None if triggers is None else clock.shift_triggers(triggers)
        if (dropped or overflowed) and not (self.gaps_us and self._latest_us - self.gaps_us[-1][1] < 5e6):
            self.notices.append(
                "Events arrive faster than they can be taken, and some are lost; lower the sensitivity."
            )
        if dropped or overflowed or clock.restarts != restarts:
            self._open_gap()
        self.dropped_events += dropped + count - len(events)
        if len(events) and self._gap_start_us is not None:
            self.gaps_us.append((self._gap_start_us, int(events["t_us"][0])))
            self._gap_start_us = None
            if recorder:
                recorder.mark_gap(*self.gaps_us[-1])
        if recorder:
            recorder.add(events, frames, shifted)
        for frame in frames:
            self.add_frame(frame)
        self.trigger_times_us.extend([] if shifted is None else shifted["t_us"].tolist())
        if len(events):
            self._latest_us = int(events["t_us"][-1])
            self.add_events(events, host_s)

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
