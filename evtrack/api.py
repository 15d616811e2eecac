"""The Python interface."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import DeviceError, EvtrackError, SettingsError
from evtrack.export.sinks import DirectSink, Sink
from evtrack.ingest.arrays import ArrayRecording, ChunkSource
from evtrack.ingest.live.addresses import is_live
from evtrack.ingest.live.source import LiveSource
from evtrack.ingest.opening import open_recording
from evtrack.ingest.options import parse_options
from evtrack.ingest.recording import Recording
from evtrack.requesting import Boxes, BoxLike, Duration, Request, parse_request
from evtrack.results import Result
from evtrack.settings import Filters, Settings

if TYPE_CHECKING:
    from evtrack.pipeline.run import Batches
    from evtrack.session.state import SessionState
    from evtrack.tracking.protocol import Tracker

Openable: TypeAlias = str | PathLike[str] | NDArray[Any] | Iterable[NDArray[Any]]
OpenSource: TypeAlias = Recording | ChunkSource | LiveSource

# What the automatic window looks at.
WINDOW_SAMPLE_US = 100_000
CLOSED_TRACK = "This track has been closed before its end; read it inside its `with`, or end it with stop()."


def open(source: Openable, **read_options: Any) -> OpenSource:
    """Open a file, an image folder, `camera[:SERIAL]`, `tcp://HOST:PORT`, an array of events, or an iterator of them.

    Close it, or use it in a `with`. `read_options` overrule what a file states or evtrack assumes, such as
    `sensor=(346, 260)` or `flip_y=True`.
    """
    if is_live(source):
        if read_options:
            raise SettingsError("Reading options apply to files, not to live sources; leave them out.")
        return LiveSource(str(source))
    options = parse_options(read_options)
    if isinstance(source, str | PathLike):
        return open_recording(source, options)
    if isinstance(source, np.ndarray):
        return ArrayRecording(source, options)
    if not isinstance(source, Iterable):
        raise SettingsError(f"A {type(source).__name__} is no source; pass a path, an address, or arrays of events.")
    return ChunkSource(source, options)


def track(
    source: Openable | OpenSource,
    box: Boxes | None = None,
    *,
    detect: bool = False,
    min_size: float | None = None,
    max_size: float | None = None,
    max_targets: int | None = None,
    like: str | PathLike[str] | None = None,
    at: Duration | None = None,
    start: Duration = "0s",
    end: Duration | None = None,
    window: Duration | None = None,
    stride: Duration | None = None,
    window_scale: float = 1,
    model: "str | Tracker | None" = None,
    weights: str | PathLike[str] | None = None,
    device: str = "auto",
    raw: bool = False,
    hot_pixels: bool = False,
    noise_filter: Duration | None = None,
    refractory: Duration | None = None,
    exclude: Sequence[BoxLike] = (),
    read: Mapping[str, Any] | None = None,
    record: str | PathLike[str] | None = None,
    callback: Callable[[Result], object] | None = None,
    **tuning: Any,
) -> "Track":
    """Track the object in `box` (x, y, w, h), those in a list or a dictionary of boxes, or with `detect` all that move.

    The track yields one Result for each window and target, in time order. The arguments are the options of
    `evtrack track`; `tuning` takes its memory and template options. `callback` is called with each result on a thread
    of its own. A replay waits for one that falls far behind; a live track does not.
    """
    request = parse_request(
        _work_of(like) if like else None,
        box=box,
        detect=detect,
        min_size=min_size,
        max_size=max_size,
        max_targets=max_targets,
        at=at,
        start=start,
        end=end,
        window=window,
        stride=stride,
        window_scale=window_scale,
        model=model,
        weights=weights,
        device=device,
        raw=raw,
        hot_pixels=hot_pixels,
        noise_filter=noise_filter,
        refractory=refractory,
        exclude=exclude,
        **tuning,
    )
    started = Track(source, request, read or {}, Path(record) if record else None)
    if callback:
        started.send_to(callback)
    return started


def _work_of(session: str | PathLike[str]) -> "SessionState":
    from evtrack.session.document import read_document

    return read_document(Path(session)).work


def _check_open(source: OpenSource) -> None:
    if source.closed:
        raise EvtrackError("The source has been closed; keep it open for as long as it is tracked.")


class Track(Iterator[Result]):
    """Made by `track`. It closes itself at its end; to leave earlier, call `close` or use it in a `with`.

    Asking for more results after such an early `close` raises EvtrackError.
    """

    source: OpenSource
    settings: Settings
    """With the window that was chosen."""
    span_us: tuple[int, int | None]
    """On the source's own clock."""

    def __init__(
        self, source: Openable | OpenSource, request: Request, read: Mapping[str, Any], record: Path | None
    ) -> None:
        from evtrack.measuring.rows import measured
        from evtrack.pipeline.track_manager import TrackManager

        self.request, self.sinks, self.manager = request, list[Sink | DirectSink](), TrackManager(request.detect)
        self.on_window: Callable[[], object] = lambda: None
        """Called after each window that has been tracked, also if that gives no result."""
        self._last_span_us: tuple[int, int] | None = None
        self._resources, self._stop, self._ready = ExitStack(), threading.Event(), deque[Result]()
        self._is_closed = self._has_ended = False
        if isinstance(source, OpenSource):
            _check_open(source)
        if read and (is_live(source) or isinstance(source, OpenSource)):
            raise SettingsError("Reading options apply to a file that is yet to be opened; leave them out.")
        try:
            if is_live(source) or isinstance(source, LiveSource):
                batches = self._live(source, request, record)
            elif record:
                raise SettingsError("Only a live source can be recorded; to copy a file, use evtrack convert.")
            elif isinstance(source, OpenSource):
                batches = self._replay(source, request)
            else:
                opened = open(source, **read)
                self._resources.callback(opened.close)
                batches = self._replay(opened, request)
            self._batches = measured(batches, self.source.t_origin_us or 0, self.source.is_live)
        except BaseException:
            self.close()
            raise

    @property
    def max_targets(self) -> int:
        """At one time."""
        return max(len(self.request.boxes), self.request.detect.max_targets if self.request.detect else 0)

    @property
    def progress(self) -> float:
        """The share of a recording's span that has been tracked."""
        start_us, end_us = self.span_us
        return max(0, self.manager.reached_us - start_us) / max(1, (end_us or self.source.t_last_us or 0) - start_us)

    def send_to(self, consumer: Callable[[Result], object], never_waits: bool = False) -> None:
        """Also call `consumer` with each later result: on a thread of its own, or if it `never_waits`, at once."""
        if self._is_closed:
            raise EvtrackError(CLOSED_TRACK)
        self.sinks.append(
            DirectSink(consumer) if never_waits else Sink(consumer, self.source.is_live, self.max_targets)
        )
        self._resources.callback(self.sinks[-1].close)

    def stop(self) -> None:
        """From any thread: end the iteration after the present window."""
        self._has_ended = True
        self._stop.set()

    def close(self) -> None:
        self._is_closed = True
        self._stop.set()
        self._resources.close()

    def __next__(self) -> Result:
        if self._is_closed and not self._has_ended:
            raise EvtrackError(CLOSED_TRACK)
        try:
            result = self._next_result()
            if not self._stop.is_set():
                _check_open(self.source)
            if result is None:
                self._has_ended = True
                self.close()
            if error := next((sink.error for sink in self.sinks if sink.error), None):
                raise error
        except BaseException:
            self.close()
            raise
        if result is None:
            raise StopIteration
        for sink in self.sinks:
            sink.put(result)
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __del__(self) -> None:
        # A loop that was left with `break` must not keep the camera.
        self.close()

    def _next_result(self) -> Result | None:
        while not self._ready and not self._has_ended and (batch := next(self._batches, None)) is not None:
            self._ready.extend(batch)
            self.on_window()
        if not self._ready:
            return None
        span_us = self._ready[0].t_start_us, self._ready[0].t_us
        if self._has_ended and span_us != self._last_span_us:
            return None
        self._last_span_us = span_us
        return self._ready.popleft()

    def _replay(self, source: OpenSource, request: Request) -> "Batches":
        from evtrack.pipeline.replay import replay_both_ways
        from evtrack.pipeline.request import check_request, resolve, source_time_us, span_us

        self.source, self.span_us = source, span_us(source, request.start_us, request.end_us)
        at_us = source_time_us(source, request.at_us, "--at")
        # Torch comes later, so that a mistake in the request is reported at once.
        check_request(source, request.boxes.values(), at_us, request.settings, request.detect)
        tracker = request.tracker(source)
        self.settings = resolve(source, request.boxes.values(), at_us, request.settings, request.detect)
        return replay_both_ways(source, request.boxes, at_us, self.span_us, self.settings, tracker, self.manager)

    def _live(self, source: Any, request: Request, record: Path | None) -> "Batches":
        from evtrack.pipeline.live import track_live
        from evtrack.pipeline.request import resolve
        from evtrack.pipeline.warm_up import warm_up

        if request.at_us != request.start_us:
            raise SettingsError("A live source is tracked forwards only; use --start in place of --at.")
        # The model comes first, or the object would be long gone from the box.
        tracker = request.tracker(None)
        if request.own_tracker is None:
            warm_up(tracker, with_extras=bool(request.detect) or request.settings.filters != Filters())
        if isinstance(source, LiveSource):
            origin_us = source.t_last_us
            if record:
                source.start_recording(record)
                self._resources.callback(source.stop_recording)
        else:
            source, origin_us = self._resources.enter_context(LiveSource(source, record)), None
        self.source = source
        source.wait_for_events(self._stop)
        if source.t_origin_us is None:
            raise DeviceError("The stream ended before its first event; check the source.")
        origin_us = source.t_origin_us if origin_us is None else origin_us
        start_us = origin_us + request.start_us
        self.span_us = start_us, None if request.end_us is None else origin_us + request.end_us
        sample_us = WINDOW_SAMPLE_US if request.settings.windowing is None else 0
        if not source.wait_until(start_us + sample_us, self._stop) and not source.reaches(start_us):
            raise SettingsError("The stream ended before --start; start earlier.")
        self.settings = resolve(source, request.boxes.values(), start_us, request.settings, request.detect)
        return track_live(source, request.boxes, *self.span_us, self.settings, tracker, self._stop, self.manager)
