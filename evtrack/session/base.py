"""What the window needs of a session, whether its source is a recording or live. Call it from one thread."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace as changed
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.errors import SettingsError
from evtrack.events import Source
from evtrack.measuring.calibration import Calibration
from evtrack.measuring.zones import Zone
from evtrack.pipeline.request import resolve
from evtrack.representations.frames import Picture, Representation
from evtrack.results import Result
from evtrack.session.frame_renderer import FrameRenderer, View, ViewRequest
from evtrack.session.loaded_models import Models, weights_sha256
from evtrack.session.memo import Memo
from evtrack.session.runs import Keyframe, Origin
from evtrack.session.state import SessionState, free_name
from evtrack.session.targets import Target
from evtrack.settings import ByDuration, Detect, Settings, Windowing
from evtrack.tracking.picking import box_at

SourceKind = TypeVar("SourceKind", bound=Source)
Stored = TypeVar("Stored", Calibration, Zone)
Corners = Iterable[tuple[float, float]]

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
        self._results, self._clock = Memo[list[Result | None]](), Memo[Keyframe | None]()
        self._renderer = FrameRenderer(source, self.errors.append)

    @property
    def target(self) -> Target:
        return self.work.targets[self.active]

    @property
    def revision(self) -> tuple[int, int]:
        """It differs after every edit, undo and new row, and costs next to nothing."""
        return self.work.revision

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

    def take_notices(self) -> list[str]:
        """News for the operator since the last call. What they must not miss goes to `errors`."""
        return []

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

    def box_at(self, x: float, y: float) -> Box | None:
        """That of the moving object at this point of the picture on show."""
        view = self.view
        return box_at(self.source, view.request.filters, x, y, view.t_start_us, view.t_end_us) if view else None

    def place_box(self, box: Box, new_target: bool = False, play: bool = True) -> None:
        """Track from the picture on show. Raises EvtrackError, and changes nothing, if that cannot be.

        With `new_target`, the box begins a target of its own, unless the active one is still empty.
        """
        start_us = self._shown_start_us()
        adds_target = new_target and bool(self.target.segments)
        keyframe = self._keyframe(box, start_us, self._settings_at(start_us, is_new=adds_target))
        with self._undoable("box"):
            if adds_target:
                self.add_target()
            self._track(keyframe)
        self.playing = play

    def change_settings(self, **changes: object) -> None:
        """For later boxes, and for the active target's track."""
        settings = changed(self.work.settings, **changes)
        weights_sha256(settings.model)
        with self._undoable("settings"):
            self._retrack(changes)
            self._edit(replace(self.work, settings=settings))

    def detect(self, detect: Detect | None) -> None:
        self._change("Detect", detect=detect)

    def add_target(self) -> None:
        self._change("new target", targets=(*self.work.targets, self.work.new_target()))
        self.active, self.playing = len(self.work.targets) - 1, False

    def remove_target(self) -> None:
        self._change("remove target", targets=tuple(one for one in self.work.targets if one is not self.target))

    def rename_target(self, name: str) -> None:
        name = _own_name("target", name, (one.name for one in self.work.targets if one is not self.target))
        self._change_target("rename", replace(self.target, name=name))

    def set_colour(self, colour: int) -> None:
        """An index for `target_colour`."""
        self._change_target("colour", replace(self.target, colour=colour))

    def set_calibration(self, calibration: Calibration) -> None:
        self._change("calibration", calibration=_storable(calibration))

    def add_zone(self, name: str | None, corners_px: Corners) -> None:
        zones = self.work.zones
        self._put_zone("new zone", len(zones), name or free_name("zone", [zone.name for zone in zones]), corners_px)

    def rename_zone(self, index: int, name: str) -> None:
        self._put_zone("rename zone", index, name, self.work.zones[index].corners_px)

    def reshape_zone(self, index: int, corners_px: Corners) -> None:
        self._put_zone("reshape zone", index, self.work.zones[index].name, corners_px)

    def remove_zone(self, index: int) -> None:
        self._change("remove zone", zones=(*self.work.zones[:index], *self.work.zones[index + 1 :]))

    def set_orientation(self, quarter_turns: int, mirrored: bool) -> None:
        """Of the view. It is saved, but is no step for undo."""
        self._edit(replace(self.work, orientation=(quarter_turns % 4, mirrored)))

    def _clock_at(self, t_us: int) -> Keyframe | None:
        """The box whose windows count at this time: the target's own, or else another's, so that all share a clock."""
        keyframes = filter(None, (target.keyframe_at(t_us) for target in chain([self.target], self.work.targets)))
        return self._clock.get((self.revision, self.active, t_us), lambda: next(keyframes, None))

    def _settings_at(self, t_us: int, is_new: bool = False) -> Settings:
        """For a box of the active target, or of one that `is_new`."""
        if not is_new and (own := self.target.keyframe_at(t_us)):
            return own.settings
        settings, other = self.work.settings, self._clock_at(t_us)
        return changed(settings, windowing=other.settings.windowing) if other and not settings.windowing else settings

    def _keyframe(self, box: Box, start_us: int, settings: Settings, origin: Origin = "operator") -> Keyframe:
        settings = resolve(self.source, [box], start_us, settings)
        assert settings.windowing is not None
        keyframe = Keyframe(start_us, box, settings, weights_sha256(settings.model), origin)
        self.auto_windowing = settings.windowing
        return keyframe

    def _put_zone(self, title: str, index: int, name: str, corners_px: Corners) -> None:
        before, after = self.work.zones[:index], self.work.zones[index + 1 :]
        name = _own_name("zone", name, (zone.name for zone in before + after))
        zone = _storable(Zone(name, tuple((float(x), float(y)) for x, y in corners_px)))
        self._change(title, zones=(*before, zone, *after))

    def results_shown(self) -> list[Result | None]:
        """One for each target."""
        t_us, targets = self._shown_start_us(), self.work.targets
        return self._results.get((self.revision, t_us), lambda: [target.result_at(t_us) for target in targets])

    def close(self, keep_autosave: bool = False) -> None:
        self._renderer.close()

    def _view_start_us(self) -> int:
        return self.window_start_us()

    def _shown_start_us(self) -> int:
        view = self.view
        return view.t_start_us if view else self.window_start_us()

    @contextmanager
    def _undoable(self, title: str) -> Iterator[None]:
        """The edits in the block are one step, where there is undo."""
        yield

    def _change(self, title: str, **changes: Any) -> None:
        with self._undoable(title):
            self._edit(replace(self.work, **changes))

    def _change_target(self, title: str, target: Target) -> None:
        with self._undoable(title):
            self._edit(self._with_target(replace(target, is_detected=target == self.target and target.is_detected)))

    def _edit(self, work: SessionState) -> None:
        """Every edit comes through here."""
        self.work, self.active = work, min(self.active, len(work.targets) - 1)

    def _with_target(self, target: Target) -> SessionState:
        targets = self.work.targets
        return replace(self.work, targets=(*targets[: self.active], target, *targets[self.active + 1 :]))

    @abstractmethod
    def _last_start_us(self) -> int: ...

    @abstractmethod
    def _advance(self, elapsed_s: float) -> None: ...

    @abstractmethod
    def _track(self, keyframe: Keyframe) -> None:
        """Tracks the active target from this new box."""

    @abstractmethod
    def _retrack(self, changes: dict[str, object]) -> None:
        """Tracks the active target with these changes to its settings."""


def _own_name(kind: str, name: str, taken: Iterable[str]) -> str:
    name = " ".join(name.split())
    if not name or name in taken:
        raise SettingsError(f"A {kind} needs a name of its own; type another.")
    return name


def _storable(value: Stored) -> Stored:
    """Raises SettingsError for what would not come back from a session's file as it is."""
    kind, cause = type(value), "a number is not finite"
    try:
        if msgspec.json.decode(msgspec.json.encode(value), type=kind) == value:
            return value
    except msgspec.ValidationError as error:
        cause = str(error)
    raise SettingsError(f"This {kind.__name__.lower()} cannot be used ({cause}); draw it again.")
