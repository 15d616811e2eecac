"""The Python interface."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import timedelta
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.errors import DeviceError, EvtrackError, SettingsError
from evtrack.export.sinks import Sink
from evtrack.ingest.arrays import ArrayRecording, ChunkSource
from evtrack.ingest.live.addresses import is_live
from evtrack.ingest.live.source import LiveSource
from evtrack.ingest.opening import open_recording
from evtrack.ingest.options import parse_options
from evtrack.ingest.recording import Recording
from evtrack.quantities import parse_box, parse_boxes, parse_duration_us, parse_span_us, parse_windowing
from evtrack.results import Result
from evtrack.settings import Filters, ModelChoice, Settings, checked

if TYPE_CHECKING:
    from evtrack.pipeline.run import Batches
    from evtrack.tracking.protocol import Tracker

Duration: TypeAlias = str | timedelta
BoxLike: TypeAlias = str | Sequence[float]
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
    box: BoxLike | Sequence[BoxLike] | Mapping[str, BoxLike],
    *,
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
    """Track the object in `box` (x, y, w, h), or those in a list or a dictionary of boxes.

    The track yields one Result for each window and target, in time order. The arguments are the options of
    `evtrack track`; `tuning` takes its memory and template options. `callback` is called with each result on a thread
    of its own. A replay waits for one that falls far behind; a live track does not.
    """
    filters = checked(
        Filters,
        hot_pixels=hot_pixels,
        noise_us=None if noise_filter is None else parse_duration_us(noise_filter),
        refractory_us=None if refractory is None else parse_duration_us(refractory),
        excluded=[list(parse_box(region)) for region in exclude],
    )
    name, own = (model and model.lower(), None) if isinstance(model, str | None) else (None, model)
    choice = checked(ModelChoice, name=name, weights=weights and fspath(weights), **tuning)
    if own is not None and choice != ModelChoice():
        raise SettingsError("Weights and model options do not apply to your own tracker; leave them out.")
    start_us, end_us = parse_span_us(start, end)
    at_us = start_us if at is None else parse_duration_us(at)
    if at_us < start_us or (end_us is not None and at_us >= end_us):
        raise SettingsError("--at lies outside the span from --start to --end; all three count from the first event.")
    settings = Settings(parse_windowing(window, stride, window_scale), choice, filters, raw)
    request = Request(parse_boxes(box), start_us, at_us, end_us, settings, own, device)
    started = Track(source, request, read or {}, Path(record) if record else None)
    if callback:
        started.send_to(callback)
    return started


class Request(NamedTuple):
    boxes: dict[str, Box]
    start_us: int
    at_us: int
    end_us: int | None
    """All three count from the first event."""
    settings: Settings
    own_tracker: "Tracker | None"
    device: str

    def tracker(self, source: OpenSource | None) -> "Tracker":
        if self.own_tracker is not None:
            from evtrack.tracking.checking import CheckedTracker

            return CheckedTracker(self.own_tracker)
        from evtrack.models.loading import load_model_for

        return load_model_for(source, self.settings.model, self.device)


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
        self.targets, self.sinks = list(request.boxes), list[Sink]()
        self._resources, self._stop, self._ready = ExitStack(), threading.Event(), deque[Result]()
        self._is_closed = self._has_ended = False
        if isinstance(source, OpenSource):
            _check_open(source)
        if read and (is_live(source) or isinstance(source, OpenSource)):
            raise SettingsError("Reading options apply to a file that is yet to be opened; leave them out.")
        try:
            if is_live(source) or isinstance(source, LiveSource):
                self._batches = self._live(source, request, record)
            elif record:
                raise SettingsError("Only a live source can be recorded; to copy a file, use evtrack convert.")
            elif isinstance(source, OpenSource):
                self._batches = self._replay(source, request)
            else:
                opened = open(source, **read)
                self._resources.callback(opened.close)
                self._batches = self._replay(opened, request)
        except BaseException:
            self.close()
            raise

    def send_to(self, consumer: Callable[[Result], object]) -> None:
        """Also call `consumer` with each later result, on a thread of its own."""
        if self._is_closed:
            raise EvtrackError(CLOSED_TRACK)
        self.sinks.append(Sink(consumer, self.source.is_live, len(self.targets)))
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
        is_between_windows = len(self._ready) % len(self.targets) == 0
        return None if not self._ready or (self._has_ended and is_between_windows) else self._ready.popleft()

    def _replay(self, source: OpenSource, request: Request) -> "Batches":
        from evtrack.pipeline.replay import replay_both_ways
        from evtrack.pipeline.request import resolve, source_time_us, span_us

        self.source, self.span_us = source, span_us(source, request.start_us, request.end_us)
        at_us = source_time_us(source, request.at_us, "--at")
        self.settings = resolve(source, request.boxes.values(), at_us, request.settings)
        # Torch comes last, so that a mistake in the request is reported at once.
        return replay_both_ways(source, request.boxes, at_us, self.span_us, self.settings, request.tracker(source))

    def _live(self, source: Any, request: Request, record: Path | None) -> "Batches":
        from evtrack.pipeline.live import track_live
        from evtrack.pipeline.request import resolve
        from evtrack.pipeline.run import warm_up

        if request.at_us != request.start_us:
            raise SettingsError("A live source is tracked forwards only; use --start in place of --at.")
        # The model comes first, or the object would be long gone from the box.
        tracker = request.tracker(None)
        if request.own_tracker is None:
            warm_up(tracker)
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
        self.settings = resolve(source, request.boxes.values(), start_us, request.settings)
        return track_live(source, request.boxes, *self.span_us, self.settings, tracker, self._stop)
