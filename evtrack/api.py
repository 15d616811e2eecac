"""The Python interface."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import timedelta
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from evtrack.boxes import Box
from evtrack.errors import DeviceError, EvtrackError, SettingsError
from evtrack.export.relay import Relay
from evtrack.ingest.live.addresses import is_live
from evtrack.ingest.live.source import LiveSource
from evtrack.ingest.opening import open_recording
from evtrack.ingest.options import parse_options
from evtrack.ingest.recording import Recording
from evtrack.quantities import parse_box, parse_duration_us, parse_span_us, parse_windowing
from evtrack.results import Result
from evtrack.settings import Filters, ModelChoice, Settings, checked

if TYPE_CHECKING:
    from evtrack.trackers.models import Model

Duration: TypeAlias = str | timedelta
SourceLike: TypeAlias = str | PathLike[str] | Recording | LiveSource

# What the automatic window looks at.
WINDOW_SAMPLE_US = 100_000
CLOSED_TRACK = "This track has been closed before its end; read it inside its `with`, or end it with stop()."


def open(source: str | PathLike[str], **read_options: Any) -> Recording | LiveSource:
    """Open a file, an image folder, `camera[:SERIAL]` or `tcp://HOST:PORT`. Close it, or use it in a `with`.

    `read_options` overrule what a file states or evtrack assumes, such as `sensor=(346, 260)` or `flip_y=True`.
    """
    if not is_live(source):
        return open_recording(source, parse_options(read_options))
    if read_options:
        raise SettingsError("Reading options apply to files, not to live sources; leave them out.")
    return LiveSource(str(source))


def track(
    source: SourceLike,
    box: str | Sequence[float],
    *,
    start: Duration = "0s",
    end: Duration | None = None,
    window: Duration | None = None,
    stride: Duration | None = None,
    window_scale: float = 1,
    model: str | None = None,
    weights: str | PathLike[str] | None = None,
    device: str = "auto",
    raw: bool = False,
    hot_pixels: bool = False,
    noise_filter: Duration | None = None,
    refractory: Duration | None = None,
    exclude: Sequence[str | Sequence[float]] = (),
    read: Mapping[str, Any] | None = None,
    record: str | PathLike[str] | None = None,
    callback: Callable[[Result], object] | None = None,
    **tuning: Any,
) -> "Track":
    """Follow the object in `box` (x, y, w, h). The result yields one Result per window, the box's own first.

    The arguments are the options of `evtrack track`; `tuning` takes its memory and template options. `callback` is
    called with each result on a thread of its own. A replay waits for one that falls far behind; a live track does not.
    """
    filters = checked(
        Filters,
        hot_pixels=hot_pixels,
        noise_us=None if noise_filter is None else parse_duration_us(noise_filter),
        refractory_us=None if refractory is None else parse_duration_us(refractory),
        excluded=[list(parse_box(region)) for region in exclude],
    )
    choice = checked(ModelChoice, name=model and model.lower(), weights=weights and fspath(weights), **tuning)
    settings = Settings(parse_windowing(window, stride, window_scale), choice, filters, raw)
    started = Track(source, parse_box(box), parse_span_us(start, end), settings, device, read or {}, record)
    if callback:
        started.send_to(callback)
    return started


def _check_open(source: Recording | LiveSource) -> None:
    if source.closed:
        raise EvtrackError("The source has been closed; keep it open for as long as it is tracked.")


class Track(Iterator[Result]):
    """Made by `track`. It closes itself at its end; to leave earlier, call `close` or use it in a `with`.

    Asking for more results after such an early `close` raises EvtrackError.
    """

    source: Recording | LiveSource
    settings: Settings
    """With the window that was chosen."""
    span_us: tuple[int, int | None]
    """On the source's own clock."""

    def __init__(
        self,
        source: SourceLike,
        box: Box,
        span_us: tuple[int, int | None],
        settings: Settings,
        device: str,
        read: Mapping[str, Any],
        record: str | PathLike[str] | None,
    ) -> None:
        self.relays: list[Relay] = []
        self._resources, self._stop = ExitStack(), threading.Event()
        self._is_closed = self._has_ended = False
        if isinstance(source, Recording | LiveSource):
            _check_open(source)
        if read and (is_live(source) or not isinstance(source, str | PathLike)):
            raise SettingsError("Reading options apply to a file that is yet to be opened; leave them out.")
        try:
            if is_live(source) or isinstance(source, LiveSource):
                self._results = self._follow(source, box, span_us, settings, device, Path(record) if record else None)
            elif record:
                raise SettingsError("Only a live source can be recorded; to copy a file, use evtrack convert.")
            else:
                self._results = self._replay(source, box, span_us, settings, device, read)
        except BaseException:
            self.close()
            raise

    def send_to(self, consumer: Callable[[Result], object]) -> None:
        """Also call `consumer` with each later result, on a thread of its own."""
        if self._is_closed:
            raise EvtrackError(CLOSED_TRACK)
        self.relays.append(Relay(consumer, isinstance(self.source, LiveSource)))
        self._resources.callback(self.relays[-1].close)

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
            result = None if self._has_ended else next(self._results, None)
            if not self._stop.is_set():
                _check_open(self.source)
            if result is None:
                self._has_ended = True
                self.close()
            if error := next((relay.error for relay in self.relays if relay.error), None):
                raise error
        except BaseException:
            self.close()
            raise
        if result is None:
            raise StopIteration
        for relay in self.relays:
            relay.put(result)
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __del__(self) -> None:
        # A loop that was left with `break` must not keep the camera.
        self.close()

    def _replay(
        self,
        source: Any,
        box: Box,
        span_us: tuple[int, int | None],
        settings: Settings,
        device: str,
        read: Mapping[str, Any],
    ) -> Iterator[Result]:
        from evtrack.pipeline import planning, spans

        if not isinstance(source, Recording):
            source = self._resources.enter_context(open_recording(source, parse_options(read)))
        self.source, self.span_us = source, spans.span_us(source, *span_us)
        self.settings = planning.settle(source, box, self.span_us[0], settings)
        # Torch comes last, so that a mistake in the request is reported at once.
        from evtrack.pipeline.follower import load_model_for
        from evtrack.pipeline.replay import replay

        return replay(source, box, *self.span_us, self.settings, load_model_for(source, settings.model, device))

    def _follow(
        self,
        source: Any,
        box: Box,
        span_us: tuple[int, int | None],
        settings: Settings,
        device: str,
        record: Path | None,
    ) -> Iterator[Result]:
        from evtrack.pipeline.follower import load_model_for, warm_up
        from evtrack.pipeline.live import follow_live
        from evtrack.pipeline.planning import settle

        # The model comes first, or the object would be long gone from the box.
        model: Model = load_model_for(None, settings.model, device)
        warm_up(model)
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
        self.span_us = origin_us + span_us[0], None if span_us[1] is None else origin_us + span_us[1]
        if (
            not source.wait_until(self.span_us[0] + WINDOW_SAMPLE_US * (settings.windowing is None), self._stop)
            and (source.t_last_us or 0) < self.span_us[0]
        ):
            raise SettingsError("The stream ended before --start; start earlier.")
        self.settings = settle(source, box, self.span_us[0], settings)
        return follow_live(source, box, *self.span_us, self.settings, model, self._stop)
