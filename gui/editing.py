"""What the operator's gestures and editing commands do to the session, with the questions that they need."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QInputDialog, QMenu

from evtrack.boxes import Box
from evtrack.gui import tools
from evtrack.gui.actions import Actions
from evtrack.gui.dragging import Point, bounds_of
from evtrack.gui.event_view import EventView
from evtrack.gui.notices import Notices
from evtrack.gui.painting import swatch
from evtrack.gui.tasks import patiently
from evtrack.gui.timeline import Timeline
from evtrack.quantities import parse_box
from evtrack.results import TARGET_COLOURS
from evtrack.session.base import Session
from evtrack.session.replay_session import ReplaySession
from evtrack.settings import Detect

NOTHING_FOUND = "Detect found no new object. Try other sizes, or click one that only turns or vibrates on the spot."


class Editing:
    def __init__(self, view: EventView, timeline: Timeline, notices: Notices, actions: Actions) -> None:
        self._view, self._timeline, self._notices, self._perform = view, timeline, notices, actions.perform
        self._was_playing = False
        self._detecting: ReplaySession | None = None
        for signal, act in (
            (view.gesture_began, self._hold),
            (view.gesture_dropped, self._release),
            (view.drawn, self._use_outline),
            (view.zone_reshaped, self._reshape_zone),
            (view.object_clicked, self._pick),
            (view.target_clicked, self.select),
            (timeline.target_clicked, self.select),
            (timeline.sought, self.seek),
        ):
            signal.connect(lambda *arguments, act=act: self._perform(partial(act, *arguments)))

    def seek(self, t_us: int, session: Session[Any]) -> None:
        session.playing = False
        session.seek(t_us)

    def select(self, index: int, session: Session[Any]) -> None:
        session.active = min(index, len(session.work.targets) - 1)
        self._view.select_zone(None)

    def select_next(self, step: int, session: Session[Any]) -> None:
        self.select((session.active + step) % len(session.work.targets), session)

    def cancel(self, session: Session[Any] | None) -> None:
        """One thing for each press: typing, a gesture, a selected span, a lasting message, and only then tracking."""
        if session and QApplication.focusWidget() not in (None, self._view):
            self._view.setFocus()
        elif self._view.cancel():
            pass
        elif self._timeline.selection_us:
            self._timeline.select_from(None)
        elif not self._notices.dismiss() and isinstance(session, ReplaySession):
            session.cancel_tracking()

    def rename(self, session: Session[Any]) -> None:
        """The selected zone, or else the selected target."""
        if (zone := self._view.selected_zone) is None:
            kind, name, rename = "target", session.target.name, session.rename_target
        else:
            kind, name, rename = "zone", session.work.zones[zone].name, partial(session.rename_zone, zone)
        name, accepted = QInputDialog.getText(self._view, f"Rename the {kind}", "Name", text=name)
        if accepted:
            rename(name)

    def remove(self, session: Session[Any]) -> None:
        if (zone := self._view.selected_zone) is None:
            session.remove_box()
        else:
            session.remove_zone(zone)
            self._view.select_zone(None)

    def list_colours(self, menu: QMenu) -> None:
        for index in range(len(TARGET_COLOURS)):
            action = menu.addAction(swatch(index), f"Colour {index + 1}")
            action.triggered.connect(lambda _=False, index=index: self._perform(lambda s: s.set_colour(index)))

    def detect(self, setting: Detect, session: Session[Any]) -> None:
        """A recording is searched again; on a live source, Detect is switched on or off."""
        is_wanted = isinstance(session, ReplaySession) or not session.work.detect
        patiently(self._view, partial(session.detect, setting if is_wanted else None))
        self._detecting = session if isinstance(session, ReplaySession) else None

    def show_session(self, session: Session[Any] | None) -> None:
        """Say how Detect has fared, once it has ended."""
        if not isinstance(session, ReplaySession) or session is not self._detecting:
            self._detecting = None
        elif session.progress is None:
            self._detecting, count = None, sum(target.is_detected for target in session.work.targets)
            if session.is_complete and session.work.detect:
                found = "1 object" if count == 1 else f"{count} objects"
                self._notices.post(f"Detect found {found}." if count else NOTHING_FOUND)

    def mark_span(self, mark: Callable[[ReplaySession, int, int], None], session: ReplaySession) -> None:
        """The selected span. If there is none, one begins here."""
        if selection_us := self._timeline.selection_us:
            self._timeline.select_from(None)
            mark(session, selection_us[0], selection_us[1] + 1)
        else:
            session.hold()
            self._timeline.select_from(session.window_start_us())
            self._notices.post("Go to the other end of the span, and give the command again. Esc cancels.")

    def with_another(self, title: str, edit: Callable[[ReplaySession, int], None], session: ReplaySession) -> None:
        """Apply the edit to the selected target and another, which is asked for if there are several."""
        session.hold()
        targets, boxes = session.work.targets, [result and result.box for result in session.results_shown()]
        others = [index for index, target in enumerate(targets) if target.segments and index != session.active]
        if len(others) == 1:
            return edit(session, others[0])

        def distance_px(index: int) -> float:
            own, other = boxes[session.active], boxes[index]
            return abs(own.position - other.position) if own and other else math.inf

        menu = QMenu(self._view)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction(f"{title} {session.target.name.replace('&', '&&')} with").setEnabled(False)
        for index in sorted(others, key=distance_px):
            action = menu.addAction(swatch(targets[index].colour), targets[index].name.replace("&", "&&"))
            action.triggered.connect(lambda _=False, index=index: self._perform(lambda s: edit(s, index)))
        own = boxes[session.active]
        corner = self._view.viewport.rectangle(own).topRight() if own else self._view.viewport.area.center()
        menu.popup(self._view.mapToGlobal(corner.toPoint()))
        menu.setActiveAction(menu.actions()[1])

    def jump_to_doubt(self, session: ReplaySession) -> None:
        if session.jump_to_doubt():
            self._view.select_zone(None)
        else:
            self._notices.post("No target has uncertain or lost rows ahead.")

    def _hold(self, session: Session[Any]) -> None:
        self._was_playing = session.playing
        session.hold()

    def _release(self, session: Session[Any]) -> None:
        session.playing = self._was_playing

    def _pick(self, point: Point, is_correction: bool, session: Session[Any]) -> None:
        """A paused picture stays, so that its other objects can be clicked too."""
        try:
            if box := patiently(self._view, partial(session.box_at, *point)):
                patiently(self._view, partial(session.place_box, box, not is_correction, play=self._was_playing))
            else:
                self._notices.post("Nothing moves there in this picture. Drag a box round the object instead.")
        finally:
            self._release(session)

    def _use_outline(self, tool: tools.Tool, outline: list[Point], session: Session[Any]) -> None:
        if tool is tools.BOX:
            return patiently(self._view, partial(session.place_box, _box_round(outline)))
        try:
            if tool is tools.IGNORE:
                filters = session.settings_here.filters
                filters = replace(filters, excluded=(*filters.excluded, _box_round(outline)))
                patiently(self._view, partial(session.change_settings, filters=filters))
            elif tool is tools.SCALE:
                self._ask_length(math.dist(*outline), session)
            elif tool is tools.AXES:
                self._place_axes(outline[0], outline[1], session)
            else:
                session.add_zone(None, _rounded(outline))
        finally:
            self._release(session)

    def _reshape_zone(self, index: int, outline: list[Point], session: Session[Any]) -> None:
        self._release(session)
        session.reshape_zone(index, _rounded(outline))

    def _ask_length(self, length_px: float, session: Session[Any]) -> None:
        question = f"The line is {length_px:.1f} pixels long. Its length, such as 100 mm or 4.5 m:"
        text, accepted = QInputDialog.getText(self._view, "Scale", question, text="100 mm")
        if accepted:
            session.set_calibration(session.work.calibration.with_scale(text, length_px))

    def _place_axes(self, origin: Point, tip: Point, session: Session[Any]) -> None:
        """On the screen, y lies anticlockwise from x, as in a graph."""
        angle_deg = round(math.degrees(math.atan2(origin[1] - tip[1], tip[0] - origin[0])), 1) + 0.0
        y_up = not self._view.viewport.orientation.is_mirrored
        (origin,) = _rounded([origin])
        session.set_calibration(replace(session.work.calibration, origin_px=origin, x_axis_deg=angle_deg, y_up=y_up))


def _box_round(outline: list[Point]) -> Box:
    return parse_box([round(value, 1) for value in bounds_of(outline)])


def _rounded(points: list[Point]) -> tuple[Point, ...]:
    return tuple((round(x, 2), round(y, 2)) for x, y in points)
