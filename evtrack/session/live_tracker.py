"""The thread that tracks a live session's targets, which come, go and change their names while it runs."""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import count

from evtrack.errors import DeviceError
from evtrack.events import EARLIEST_US
from evtrack.ingest.live.source import LiveSource
from evtrack.measuring.rows import measured
from evtrack.pipeline.track_manager import TrackManager
from evtrack.results import Result
from evtrack.session.loaded_models import Models, weights_sha256
from evtrack.session.rows import Rows
from evtrack.session.runs import Keyframe, Segment
from evtrack.settings import ByDuration, Detect, Settings


@dataclass(eq=False)
class LiveTrack:
    name: str
    segment: Segment
    last_row: Result | None = None
    """Under the name that it was sent with."""
    is_over: bool = False


class LiveTracker:
    """All targets share one engine, and so one set of settings. Call it from one thread."""

    def __init__(
        self,
        source: LiveSource,
        models: Models,
        send: Callable[[Result], object],
        keep: Callable[[list[tuple[Result, Keyframe]]], object],
        report: Callable[[Exception], object],
    ) -> None:
        """On the tracker's thread, `send` gets each row for a rig, and `keep` each window's rows with their boxes."""
        self.found = deque[LiveTrack]()
        """The targets that Detect has begun; whoever shows them pops them."""
        self._source, self._models, self._send, self._keep, self._report = source, models, send, keep, report
        self._tracks: dict[str, LiveTrack] = {}
        """By the track manager's name for each, which never changes."""
        self._lock, self._stop, self._manager = threading.RLock(), threading.Event(), TrackManager()
        self._settings: Settings | None = None
        self._thread: threading.Thread | None = None
        self._numbers, self._keys, self._names = count(1), count(), set[str]()
        self._delivered_us = EARLIEST_US, EARLIEST_US
        """The latest window that had rows."""

    @property
    def running(self) -> list[LiveTrack]:
        with self._lock:
            return [track for track in self._tracks.values() if not track.is_over]

    @property
    def settings(self) -> Settings | None:
        """Those in use; None while there is nothing to track or to look for."""
        return self._settings if not self._stop.is_set() and (self.running or self._manager.detect) else None

    def new_name(self) -> str:
        """One that no target of this session has had, so that a name in the files means one object."""
        with self._lock:
            return next(name for number in self._numbers if (name := f"target {number}") not in self._names)

    def place(self, name: str, keyframe: Keyframe) -> Segment:
        """Starts a target, or corrects the one of that name."""
        with self._lock:
            self._run_with(keyframe.settings, keyframe.t_start_us)
            key = next((key for key, one in self._tracks.items() if one.name == name), None)
            return self._add(key or f"box {next(self._keys)}", name, keyframe)

    def set_detect(self, detect: Detect | None, settings: Settings | None = None) -> None:
        """Switching it on needs resolved `settings`."""
        with self._lock:
            if settings:
                self._run_with(settings, self._source.t_last_us or 0)
            self._manager.detect = detect

    def restart(self, settings: Settings, keyframes: Mapping[LiveTrack, Keyframe]) -> None:
        """Goes on with other settings, and with these targets alone, each from a new box."""
        with self._lock:
            keys = {track: key for key, track in self._tracks.items()}
            for track in self.running:
                track.is_over = track not in keyframes
            self._run_with(settings, self._source.t_last_us or 0)
            for track, keyframe in keyframes.items():
                self._add(keys[track], track.name, keyframe)

    def rename(self, name: str, new_name: str) -> None:
        with self._lock:
            self._names.add(new_name)
            for track in self.running:
                track.name = new_name if track.name == name else track.name

    def end(self, name: str) -> None:
        with self._lock:
            for key, track in self._tracks.items():
                if track.name == name and not track.is_over:
                    track.is_over = True
                    self._manager.end(key)

    def close(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()
        while self._tracks:
            self._send_off(self._tracks.popitem()[1])

    def _add(self, key: str, name: str, keyframe: Keyframe) -> Segment:
        segment = Segment(keyframe, Rows(live=True))
        track = self._tracks.setdefault(key, LiveTrack(name, segment))
        track.segment, track.is_over = segment, False
        self._names.add(name)
        self._manager.add(key, keyframe.box, keyframe.t_start_us)
        return segment

    def _run_with(self, settings: Settings, start_us: int) -> None:
        """Starts a new engine, unless the present one has these settings. The caller does not wait for the old one."""
        if settings == self._settings and not self._stop.is_set():
            return
        self._stop.set()
        self._settings, self._stop = settings, threading.Event()
        self._manager = TrackManager(self._manager.detect, taken=self._tracks)
        arguments = self._thread, settings, start_us, self._manager, self._stop
        self._thread = threading.Thread(target=self._run, args=arguments, name="evtrack tracker", daemon=True)
        self._thread.start()

    def _run(
        self,
        earlier: threading.Thread | None,
        settings: Settings,
        start_us: int,
        manager: TrackManager,
        stop: threading.Event,
    ) -> None:
        from evtrack.pipeline.live import track_live

        assert isinstance(settings.windowing, ByDuration)
        source, stride_us = self._source, settings.windowing.stride_us
        if earlier:
            earlier.join()
        try:
            model = self._models.get(settings.model)
            # The lock waits for the boxes that this run was started for.
            with self._lock:
                self._end_expired()
                start_us = start_us if self.running else source.t_last_us or 0
                # After the rows that have gone out, and not before the events that are still kept.
                first_us = max(self._delivered_us[1], source.t_first_us or 0)
            start_us = max(start_us, first_us + (start_us - first_us) % stride_us)
            batches = track_live(source, {}, start_us, None, settings, model, stop, manager)
            for rows in measured(batches, source.t_origin_us or 0, is_live=True):
                with self._lock:
                    if not stop.is_set():
                        self._take(rows, settings, manager)
        except Exception as error:
            if error is not source.fault:
                self._report(error)
        with self._lock:
            if not stop.is_set():
                for track in self.running:
                    track.is_over = True
                self._take([], settings, manager)
            stop.set()

    def _end_expired(self) -> None:
        """Ends the targets whose boxes' events have gone while the model loaded, as on a first run they may."""
        for track in self.running:
            if not len(track.segment.rows.table) and track.segment.keyframe.t_start_us < (self._source.t_first_us or 0):
                self.end(track.name)
                self._report(
                    DeviceError(f"The model was not ready in time for the box of {track.name}; draw it again.")
                )

    def _take(self, rows: list[Result], settings: Settings, manager: TrackManager) -> None:
        """Files one window's rows under their targets' names, and hands them on."""
        named, keys = [], {row.target for row in rows}
        for row in rows:
            if row.target not in self._tracks and row.box and row.target in manager.detected:
                keyframe = Keyframe(row.t_start_us, row.box, settings, weights_sha256(settings.model), "detector")
                self._tracks[row.target] = LiveTrack(self.new_name(), Segment(keyframe, Rows(live=True)))
                self.found.append(self._tracks[row.target])
            if not (track := self._tracks.get(row.target)):
                manager.end(row.target)
                continue
            if track.last_row and track.last_row.target != track.name:
                self._send_off(track)
            track.last_row, self._delivered_us = replace(row, target=track.name), (row.t_start_us, row.t_us)
            self._send(track.last_row)
            track.segment.rows.append(track.last_row)
            named.append((track.last_row, track.segment.keyframe))
        for key, track in list(self._tracks.items()):
            if key not in keys and (track.is_over or key in manager.detected):
                track.is_over = True
                self._send_off(self._tracks.pop(key))
        if named:
            self._keep(named)

    def _send_off(self, track: LiveTrack) -> None:
        """Tells a rig that the name of the track's last row is no more, so that it leaves its zones."""
        if (row := track.last_row) and row.box:
            self._send(Result(*self._delivered_us, None, 0.0, "lost", target=row.target))
