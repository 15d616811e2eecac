"""What the window needs of a session, whether its source is a recording or live. Call it from one thread."""

from abc import ABC, abstractmethod
from collections import deque
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np
from msgspec.structs import replace as changed
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import Source
from evtrack.pipeline.request import resolve
from evtrack.representations.frames import Picture, Representation
from evtrack.results import Result
from evtrack.session.document import SessionState
from evtrack.session.frame_renderer import FrameRenderer, View, ViewRequest
from evtrack.session.loaded_models import Models, weights_sha256
from evtrack.session.targets import Keyframe, Target
from evtrack.settings import ByDuration, Settings, Windowing

SourceKind = TypeVar("SourceKind", bound=Source)

DEFAULT_VIEW = ByDuration(20_000, 20_000)


class Session(ABC, Generic[SourceKind]):
    title: str

    def __init__(self, source: SourceKind, work: SessionState, device: str) -> None:
        self.source, self.work, self.active = source, work, 0
        self.errors: deque[Exception] = deque(maxlen=16)
        """From the background threads; whoever shows them pops them."""
        self.models = Models(source, device)
        self.position_us, self.playing = source.t_first_us or 0, False
        """The playhead: within the stride of the window on show."""
        self.look: Representation = Picture()
        self.camera_opacity = 0.5
        self.auto_windowing: Windowing = DEFAULT_VIEW
        """What `auto` stands for at present."""
        self._view: View | None = None
        self._renderer = FrameRenderer(source, self.errors.append)

    @property
    def target(self) -> Target:
        return self.work.targets[self.active]

    @property
    def view(self) -> View | None:
        """The picture on show, which may lag the playhead by a redraw. It changes only in `tick`."""
        return self._view

    @property
    def settings_here(self) -> Settings:
        """Those of the track under the playhead, or else those that the next box would get."""
        settings = self._settings_at(self.position_us)
        return changed(settings, windowing=settings.windowing or self.auto_windowing)

    @property
    def origin_us(self) -> int:
        """The first event's time, from which shown times count."""
        return self.source.t_first_us or 0

    @property
    @abstractmethod
    def step_s(self) -> float:
        """How long a tracker step takes; zero before the first."""

    @property
    @abstractmethod
    def trigger_times_us(self) -> NDArray[np.int64]: ...

    @abstractmethod
    def rates_per_s(self, times_us: NDArray[np.int64]) -> NDArray[np.float64]:
        """Roughly, the event rate at each of these rising times."""

    @abstractmethod
    def take_notices(self) -> list[str]:
        """News for the operator since the last call."""

    @abstractmethod
    def preload_model(self) -> None:
        """In the background, so that the first box need not wait for it."""

    @abstractmethod
    def remove_box(self) -> None: ...

    def tick(self, elapsed_s: float) -> None:
        """Advance the playhead, and ask for its picture."""
        if self.playing:
            self._advance(elapsed_s)
        request = self.wanted_view()
        self._renderer.request(request)
        # A paused picture stays until the one that is wanted has been drawn.
        if (latest := self._renderer.latest) and not (self._view and self._view.request == request):
            self._view = latest

    def wanted_view(self) -> ViewRequest:
        settings = self.settings_here
        assert settings.windowing is not None
        return ViewRequest(self._view_start_us(), settings.windowing, settings.filters, self.look, self.camera_opacity)

    def window_start_us(self) -> int:
        """Of the window under the playhead: a row's if there is one, so that the box drawn belongs to the picture."""
        result, windowing = self.target.result_at(self.position_us), self.settings_here.windowing
        stride_us = windowing.stride_us if isinstance(windowing, ByDuration) else None
        if result and self.position_us < max(result.t_us, result.t_start_us + (stride_us or 0)):
            return result.t_start_us
        keyframe = self._clock_at(self.position_us)
        grid_us = keyframe.t_start_us if keyframe else self.origin_us
        return self.position_us - (self.position_us - grid_us) % (stride_us or 1)

    def seek(self, t_us: int) -> None:
        self.position_us = min(max(t_us, self.source.t_first_us or 0), self._last_start_us())

    def step(self, windows: int) -> None:
        """Pause, and go on or back by whole windows."""
        self.playing = False
        windowing, view = self.settings_here.windowing, self.view
        if isinstance(windowing, ByDuration):
            self.seek(self.window_start_us() + windows * windowing.stride_us)
        elif view:
            self.seek(view.t_start_us + windows * (view.t_end_us - view.t_start_us))

    def hold(self) -> None:
        """Pause on the very picture that is on show."""
        self.playing, self.position_us = False, self._shown_start_us()

    def toggle_playing(self) -> None:
        self.playing = not self.playing

    def place_box(self, box: Box) -> None:
        """Track from the picture on show. Raises EvtrackError, and changes nothing, if that cannot be."""
        self._place(box, self._shown_start_us(), self._settings_at(self._shown_start_us()))

    def _clock_at(self, t_us: int) -> Keyframe | None:
        """The box whose windows count at this time: the target's own, or else another's, so that all share a clock."""
        return next(filter(None, (target.keyframe_at(t_us) for target in (self.target, *self.work.targets))), None)

    def _settings_at(self, t_us: int) -> Settings:
        if own := self.target.keyframe_at(t_us):
            return own.settings
        settings, other = self.work.settings, self._clock_at(t_us)
        return changed(settings, windowing=other.settings.windowing) if other and not settings.windowing else settings

    def _place(self, box: Box, start_us: int, settings: Settings) -> None:
        settings = resolve(self.source, [box], start_us, settings)
        assert settings.windowing is not None
        keyframe = Keyframe(start_us, box, settings, weights_sha256(settings.model))
        self.auto_windowing = settings.windowing
        self._track(keyframe)

    def change_settings(self, **changes: object) -> None:
        """For later boxes, and for the track on show: from here on or, if it has no box here, from the operator's."""
        before, start_us = self.work, self._shown_start_us()
        weights_sha256(changed(before.settings, **changes).model)
        if keyframe := self.target.keyframe_at(start_us):
            result, playing = self.target.result_at(start_us), self.playing
            # At the keyframe itself, the row may still be one that the operator's box is about to replace.
            if result and result.box and result.t_start_us > keyframe.t_start_us:
                box, start_us = result.box, result.t_start_us
            else:
                box, start_us = keyframe.box, keyframe.t_start_us
            if start_us >= (self.source.t_first_us or 0):
                self._place(box, start_us, changed(keyframe.settings, **changes))
            self.playing = playing
        self._edit(replace(self.work, settings=changed(before.settings, **changes)), amend=self.work is not before)

    def set_scale(self, mm_per_px: float | None) -> None:
        self._edit(replace(self.work, mm_per_px=mm_per_px))

    def results_shown(self) -> list[Result | None]:
        """One for each target."""
        return [target.result_at(self._shown_start_us()) for target in self.work.targets]

    def close(self, keep_autosave: bool = False) -> None:
        self._renderer.close()

    def _view_start_us(self) -> int:
        return self.window_start_us()

    def _shown_start_us(self) -> int:
        view = self.view
        return view.t_start_us if view else self.window_start_us()

    def _edit(self, work: SessionState, amend: bool = False) -> None:
        """`amend` makes it one step with the edit before."""
        self.work = work

    def _with_target(self, target: Target) -> SessionState:
        targets = self.work.targets
        return replace(self.work, targets=(*targets[: self.active], target, *targets[self.active + 1 :]))

    @abstractmethod
    def _last_start_us(self) -> int: ...

    @abstractmethod
    def _advance(self, elapsed_s: float) -> None: ...

    @abstractmethod
    def _track(self, keyframe: Keyframe) -> None: ...
