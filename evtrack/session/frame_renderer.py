"""Draw the window under the playhead, off the caller's thread. What the operator views never changes the track."""

from collections.abc import Callable
from dataclasses import dataclass

from evtrack.events import Image, Source
from evtrack.representations.composing import compose
from evtrack.representations.frames import MultiScale, Picture, Representation, TimeSurface
from evtrack.representations.window_reader import WindowReader
from evtrack.session.background import Background
from evtrack.settings import ByDuration, Filters, Windowing

LOOKS: dict[str, Representation] = {"Picture": Picture(), "Multi-scale": MultiScale(), "Time surface": TimeSurface()}


@dataclass(frozen=True)
class ViewRequest:
    start_us: int
    windowing: Windowing
    filters: Filters
    look: Representation
    camera_opacity: float


@dataclass(frozen=True, eq=False)
class View:
    request: ViewRequest
    t_start_us: int
    t_end_us: int
    event_count: int
    image: Image
    camera: Image | None


class FrameRenderer(Background):
    """Only the latest request counts, so scrubbing never builds a queue."""

    def __init__(self, source: Source, report: Callable[[Exception], None]) -> None:
        self.latest: View | None = None
        self._source, self._report = source, report
        self._reader: tuple[Filters, WindowReader] | None = None
        self._wanted: ViewRequest | None = None
        self._pending = False
        super().__init__("viewer")

    def request(self, request: ViewRequest) -> None:
        with self._changed:
            if request != self._wanted:
                self._wanted, self._pending = request, True
                self._changed.notify()

    def _run(self) -> None:
        failure = ""
        while self._wait(lambda: self._pending):
            with self._changed:
                request, self._pending = self._wanted, False
            assert request is not None
            try:
                self.latest = self._draw(request)
            except Exception as error:
                if str(error) != failure:
                    self._report(error)
                failure = str(error)

    def _draw(self, request: ViewRequest) -> View:
        if self._reader is None or self._reader[0] != request.filters:
            self._reader = request.filters, WindowReader(self._source, request.filters)
        reader, start_us, windowing, lookback_windows = (
            self._reader[1],
            request.start_us,
            request.windowing,
            request.look.lookback_windows,
        )
        if isinstance(windowing, ByDuration):
            observation = reader.at(start_us, start_us + windowing.length_us, lookback_windows)
        else:
            observation = next(reader.run(windowing, start_us, lookback_windows), None) or reader.at(
                start_us, start_us + 1
            )
        window, image = observation.window, compose(observation, request.look, request.camera_opacity)
        camera = observation.camera.rgb8() if observation.camera else None
        return View(request, window.t_start_us, window.t_end_us, window.event_count, image, camera)
