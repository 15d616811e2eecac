"""The window: it lays the views out, and on every tick brings them up to date with the session."""

import time
from collections import deque
from typing import Any

from msgspec.structs import replace
from PySide6.QtCore import QByteArray, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QDockWidget, QInputDialog, QMainWindow, QTabWidget, QVBoxLayout, QWidget

from evtrack.boxes import Box
from evtrack.gui.commands import Commands
from evtrack.gui.dialogs import preferences, reporting, show_error
from evtrack.gui.documents import Documents
from evtrack.gui.event_view import WELCOME, EventView
from evtrack.gui.model_panel import ModelPanel
from evtrack.gui.painting import to_qimage
from evtrack.gui.plots import Plots
from evtrack.gui.scene import Layers, gather
from evtrack.gui.settings_panel import SettingsPanel
from evtrack.gui.status import Banner, StatusBar
from evtrack.gui.timeline import Timeline
from evtrack.quantities import parse_box, parse_length_mm
from evtrack.session.base import Session
from evtrack.session.replay_session import ReplaySession

TICK_MS = 12
CONTROLS_EVERY_S = 0.1
# After a stall, playback goes on from where it was instead of jumping.
MAX_TICK_S = 0.1
DEFAULT_SIZE = 1280, 690


class MainWindow(QMainWindow):
    def __init__(self, device: str = "auto") -> None:
        super().__init__()
        self.notices: deque[str] = deque(maxlen=16)
        """For the banner. Any thread may append."""
        self.layers, self.documents = Layers(), Documents(self, device)
        self.view, self.timeline, self.banner, self.status = EventView(self.layers), Timeline(), Banner(), StatusBar()
        self.model_panel, self.settings_panel, self.plots = ModelPanel(self.layers), SettingsPanel(), Plots()
        self._lay_out()
        self.commands = Commands(self)
        self._connect()
        self._was_playing = self._has_preloaded = False
        self._ticked_s = self._controls_s = time.monotonic()
        self._timer = QTimer(self, interval=TICK_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._tick)
        self._timer.start()
        self._restore_layout()
        self._adopt_session()

    @property
    def session(self) -> Session[Any] | None:
        return self.documents.session

    def announce(self, message: str) -> None:
        self.status.showMessage(message, 6000)

    def refresh_controls(self) -> None:
        session, self._controls_s = self.session, time.monotonic()
        for part in (self.commands, self.status, self.settings_panel, self.plots):
            part.show_session(session)
        unsaved = isinstance(session, ReplaySession) and session.has_unsaved_work
        self.setWindowTitle(f"{session.title}{' •' * unsaved} – evtrack" if session else "evtrack")

    def shut_down(self, keep_autosave: bool = False) -> None:
        self._timer.stop()
        self.documents.close(keep_autosave)

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.documents.may_close():
            return event.ignore()
        preferences().setValue("geometry", self.saveGeometry())
        preferences().setValue("layout", self.saveState())
        self.shut_down()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        path = next(url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile())
        # Later, so that the file manager is not held up by a question about unsaved work.
        QTimer.singleShot(0, self, lambda: self.documents.open(path))

    def _lay_out(self) -> None:
        centre = QWidget()
        column = QVBoxLayout(centre)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        for widget, stretch in ((self.banner, 0), (self.view, 1), (self.timeline, 0)):
            column.addWidget(widget, stretch)
        self.setCentralWidget(centre)
        self.setStatusBar(self.status)
        self.setAcceptDrops(True)
        self.setTabPosition(Qt.DockWidgetArea.AllDockWidgetAreas, QTabWidget.TabPosition.North)
        self.docks: list[QDockWidget] = []
        for title, panel in (("Model", self.model_panel), ("Settings", self.settings_panel), ("Plots", self.plots)):
            dock = QDockWidget(title, self)
            dock.setObjectName(title)
            dock.setWidget(panel)
            self.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, dock)
            if self.docks:
                self.tabifyDockWidget(self.docks[-1], dock)
            self.docks.append(dock)
        self.docks[0].raise_()

    def _connect(self) -> None:
        self.documents.session_changed.connect(self._adopt_session)
        self.view.drag_began.connect(self._hold)
        self.view.drag_dropped.connect(self._release)
        self.view.box_drawn.connect(self._place_box)
        self.view.target_clicked.connect(self._select)
        self.view.region_drawn.connect(self._exclude)
        self.view.line_drawn.connect(self._ask_length)
        self.timeline.sought.connect(self._seek)
        self.model_panel.layer_changed.connect(self.view.update)
        self.settings_panel.exclusion_wanted.connect(lambda: self.view.use_tool("exclude"))
        self.settings_panel.edited.connect(self.view.setFocus)
        self.status.assumptions.clicked.connect(self.documents.show_reading)
        self.status.stop_or_resume.clicked.connect(self._stop_or_resume)

    def _restore_layout(self) -> None:
        self.resize(*DEFAULT_SIZE)
        self.resizeDocks(self.docks[:1], [330], Qt.Orientation.Horizontal)
        for key, restore in (("geometry", self.restoreGeometry), ("layout", self.restoreState)):
            if isinstance(stored := preferences().value(key), QByteArray):
                restore(stored)

    def _adopt_session(self) -> None:
        self._has_preloaded = False
        self.view.cancel()
        self.view.show_scene(None)
        self.view.message = "Waiting for events…" if self.session else WELCOME
        self.view.fit()
        self.view.setFocus()
        self.model_panel.show_scene(None)
        self.refresh_controls()

    def _tick(self) -> None:
        now_s, session = time.monotonic(), self.session
        elapsed_s, self._ticked_s = min(now_s - self._ticked_s, MAX_TICK_S), now_s
        if session:
            session.tick(elapsed_s)
            self._show_scene(session)
            self.notices.extend(session.take_notices())
            while session.errors:
                show_error(self, session.errors.popleft())
        while self.notices:
            self.banner.add(self.notices.popleft())
        self.timeline.show_session(session)
        if now_s - self._controls_s > CONTROLS_EVERY_S:
            self.refresh_controls()

    def _show_scene(self, session: Session[Any]) -> None:
        if (view := session.view) is None:
            return
        shown = self.view.scene
        scene = gather(session, view, shown.image if shown and shown.view is view else to_qimage(view.image))
        self.view.show_scene(scene)
        self.model_panel.show_scene(scene)
        # After the first picture, because loading torch would hold it up.
        if shown and not self._has_preloaded:
            self._has_preloaded = True
            session.preload_model()

    def _hold(self) -> None:
        if self.session:
            self._was_playing = self.session.playing
            self.session.hold()

    def _release(self) -> None:
        if self.session:
            self.session.playing = self._was_playing

    def _place_box(self, box: Box) -> None:
        with reporting(self):
            if self.session:
                self.session.place_box(parse_box(box))
        self.refresh_controls()

    def _select(self, index: int) -> None:
        if self.session:
            self.session.active = index
        self.refresh_controls()

    def _exclude(self, region: Box) -> None:
        with reporting(self):
            if self.session:
                filters = self.session.settings_here.filters
                self.session.change_settings(filters=replace(filters, excluded=(*filters.excluded, parse_box(region))))
        self._release()

    def _ask_length(self, length_px: float) -> None:
        question = f"The line is {length_px:.1f} pixels long. Its length, such as 100 mm or 4.5 m:"
        text, accepted = QInputDialog.getText(self, "Scale", question, text="100 mm")
        with reporting(self):
            if accepted and self.session:
                self.session.set_scale(mm_per_px := parse_length_mm(text) / length_px)
                self.announce(f"Scale: {mm_per_px:.4g} mm per pixel.")
        self._release()

    def _seek(self, t_us: int) -> None:
        if self.session:
            self.session.playing = False
            self.session.seek(t_us)

    def _stop_or_resume(self) -> None:
        if isinstance(session := self.session, ReplaySession):
            session.resume_tracking() if session.progress is None else session.cancel_tracking()
            self.refresh_controls()
