"""The window: it lays the views out, and on every tick brings them up to date with the session."""

import time
from collections import deque
from functools import partial
from typing import Any

from PySide6.QtCore import QByteArray, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QMainWindow, QSplitter, QStackedWidget, QVBoxLayout, QWidget

from evtrack.gui import tools
from evtrack.gui.actions import Actions
from evtrack.gui.dialogs import show_error
from evtrack.gui.documents import Documents
from evtrack.gui.editing import Editing
from evtrack.gui.event_view import EventView
from evtrack.gui.menus import Menus
from evtrack.gui.notices import Notices
from evtrack.gui.preferences import preferences
from evtrack.gui.scene import Layers, gather
from evtrack.gui.side_tabs import SideTabs
from evtrack.gui.sidebar import Sidebar
from evtrack.gui.start_page import StartPage
from evtrack.gui.status import StatusBar
from evtrack.gui.tasks import Wait
from evtrack.gui.themes import application_icon, saved_theme, theme, use_theme
from evtrack.gui.timeline import Timeline
from evtrack.gui.toolbar import Toolbar
from evtrack.gui.transport import Transport
from evtrack.gui.widgets import scrolling
from evtrack.session.base import Session
from evtrack.session.live_session import LiveSession
from evtrack.session.replay_session import ReplaySession

# Just over the 20 ms after which a gliding playhead moves on, so that every tick has a new picture.
TICK_MS, IDLE_TICK_MS = 21, 150
AWAKE_S, CONTROLS_EVERY_S = 0.5, 0.1
# After a stall, playback goes on from where it was instead of jumping.
MAX_TICK_S = 0.1
DEFAULT_SIZE, PANEL_WIDTHS_PX = (1340, 710), [228, 700, 412]


class MainWindow(QMainWindow):
    def __init__(self, device: str = "auto") -> None:
        super().__init__()
        use_theme(saved_theme())
        self.setWindowIcon(application_icon())
        self.warnings: deque[Warning] = deque(maxlen=16)
        """To be shown. Any thread may append."""
        self.layers, self.notices, self.documents = Layers(), Notices(self), Documents(self, device)
        self.view, self.timeline, self.tabs = EventView(self.layers), Timeline(), SideTabs(self.layers)
        self.toolbar, self.transport, self.status = Toolbar(), Transport(), StatusBar()
        self.commands = Actions(self, self.documents)
        self.editing = Editing(self.view, self.timeline, self.notices, self.commands)
        self.left_panel = scrolling(QWidget())
        self.menus = Menus(self, self.commands)
        self.sidebar = Sidebar(self.view, self.editing, self.commands)
        self.start_page = StartPage([self.commands.by_name[name] for name in ("Open", "Camera", "Open the demo")])
        self._lay_out()
        self._connect()
        self._has_preloaded = False
        self._gathered: object = None
        self._ticked_s = self._controls_s = self._touched_s = time.monotonic()
        self._timer = QTimer(self, interval=TICK_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._tick)
        self._timer.start()
        self._restore_layout()
        self._adopt_session()

    @property
    def session(self) -> Session[Any] | None:
        return self.documents.session

    def refresh_controls(self) -> None:
        """After the operator has done something: show its effect at once, and wake the timer."""
        self._touched_s = time.monotonic()
        self._set_pace(TICK_MS)
        self.timeline.refresh()
        self._show_controls()

    def shut_down(self, keep_autosave: bool = False) -> None:
        self._timer.stop()
        self.documents.close(keep_autosave)

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.documents.may_close():
            return event.ignore()
        preferences().setValue("geometry", self.saveGeometry())
        for splitter in self._splitters:
            preferences().setValue(splitter.objectName(), splitter.saveState())
        preferences().setValue("tab", self.tabs.currentIndex())
        self.shut_down()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        path = next(url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile())
        # Later, so that the file manager is not held up by a question about unsaved work.
        QTimer.singleShot(0, self, lambda: self.documents.open(path))

    def _lay_out(self) -> None:
        for part in (self.toolbar, self.transport, self.tabs):
            part.lay_out(self.commands.by_name)
        self.left_panel.setWidget(self.sidebar)
        across = _splitter("panels", Qt.Orientation.Horizontal, [self.left_panel, self.view, self.tabs], 1)
        across.setSizes(PANEL_WIDTHS_PX)
        down = _splitter("timeline", Qt.Orientation.Vertical, [across, _column(self.transport, self.timeline)], 0)
        self._splitters, self._workbench, self._pages = (across, down), _column(self.toolbar, down), QStackedWidget()
        self._pages.addWidget(self.start_page)
        self._pages.addWidget(self._workbench)
        self.setCentralWidget(self._pages)
        self.setStatusBar(self.status)
        self.setAcceptDrops(True)

    def _connect(self) -> None:
        tabs, motion = self.tabs, self.tabs.plots.motion
        self.documents.session_changed.connect(self._adopt_session)
        self.start_page.source_chosen.connect(self.documents.open)
        for signal in (self.commands.performed, tabs.currentChanged, tabs.plots.choice.currentChanged):
            signal.connect(lambda *_: self.refresh_controls())
        for signal in (
            self.toolbar.model.chosen,
            self.toolbar.windowing.chosen,
            self.transport.speed.chosen,
            self.transport.time.left,
            tabs.settings.edited,
        ):
            signal.connect(self.view.setFocus)
            signal.connect(self.refresh_controls)
        self.transport.time.typed.connect(self._seek)
        motion.sought.connect(lambda time_s: self._seek(round(1e6 * time_s)))
        motion.zoomed.connect(self._zoom_time)
        tabs.model.layer_changed.connect(self.view.update)
        tabs.settings.exclusion_wanted.connect(lambda: self.view.use_tool(tools.IGNORE))
        self.status.assumptions.clicked.connect(self.documents.show_reading)
        self.status.stop_or_resume.clicked.connect(lambda: self.commands.perform(_stop_or_resume))

    def _restore_layout(self) -> None:
        self.resize(*DEFAULT_SIZE)
        restorers = {splitter.objectName(): splitter.restoreState for splitter in self._splitters}
        for key, restore in {"geometry": self.restoreGeometry, **restorers}.items():
            if isinstance(stored := preferences().value(key), QByteArray):
                restore(stored)
        if isinstance(tab := preferences().value("tab", 0, int), int):
            self.tabs.setCurrentIndex(tab)

    def _adopt_session(self) -> None:
        session, self._has_preloaded, self._gathered = self.session, False, None
        self.view.use_tool(tools.BOX)
        self.view.show_scene(None)
        self.view.fit()
        self.timeline.show_session(session)
        self.tabs.adopt(session)
        self.status.setVisible(session is not None)
        self._pages.setCurrentWidget(self._workbench if session else self.start_page)
        self.notices.float_over(self.view if session else self.start_page)
        (self.view if session else self.start_page).setFocus()
        self.refresh_controls()

    def _tick(self) -> None:
        if Wait.is_on_show():
            return
        now_s, session = time.monotonic(), self.session
        elapsed_s, self._ticked_s = min(now_s - self._ticked_s, MAX_TICK_S), now_s
        is_moving = False
        if session:
            session.tick(elapsed_s)
            self._show_scene(session)
            self._show_news(session)
            self.timeline.show_session(session)
            is_moving = session.playing or not session.view or session.view.request != session.wanted_view()
        while self.warnings:
            show_error(self, self.warnings.popleft())
        if now_s - self._controls_s > CONTROLS_EVERY_S:
            self._show_controls()
        self._set_pace(TICK_MS if is_moving or now_s - self._touched_s < AWAKE_S else IDLE_TICK_MS)

    def _set_pace(self, interval_ms: int) -> None:
        # Setting it restarts the timer, which a stream of mouse events would then never let fire.
        if self._timer.interval() != interval_ms:
            self._timer.setInterval(interval_ms)

    def _show_scene(self, session: Session[Any]) -> None:
        view, shown = session.view, self.view.scene
        # After the first picture, because loading torch would hold it up.
        if shown and not self._has_preloaded:
            self._has_preloaded = True
            session.preload_model()
        state = view, session.revision, session.active, session.work.orientation, theme()
        if view and state != self._gathered:
            self._gathered = state
            self.view.show_scene(gather(session, view, shown))
            if self.view.scene is not shown:
                self.tabs.model.show_scene(self.view.scene)
        if self.view.scene:
            self.transport.time.show_time(self.view.scene.time)

    def _show_news(self, session: Session[Any]) -> None:
        for text in session.take_notices():
            self.notices.post(text)
        while session.errors:
            show_error(self, session.errors.popleft())
        if isinstance(session, LiveSession) and (path := session.take_finished_session()):
            remedy = "Open the session", partial(self.documents.open, str(path))
            self.notices.post(f"The run is saved as {path.name}, ready to correct and export.", remedy=remedy)

    def _show_controls(self) -> None:
        session, self._controls_s = self.session, time.monotonic()
        for part in (self.commands, self.menus, self.toolbar, self.transport, self.sidebar, self.status, self.editing):
            part.show_session(session)
        self.tabs.show_session(session, self.timeline.span_us)
        mark = " •" if isinstance(session, ReplaySession) and session.has_unsaved_work else ""
        self.setWindowTitle(f"{session.title}{mark} – evtrack" if session else "evtrack")

    def _seek(self, after_origin_us: int) -> None:
        self.commands.perform(lambda session: self.editing.seek(session.origin_us + after_origin_us, session))

    def _zoom_time(self, notches: float, about_s: float) -> None:
        self.commands.perform(lambda session: self.timeline.zoom_by(notches, session.origin_us + round(1e6 * about_s)))


def _stop_or_resume(session: ReplaySession) -> None:
    if session.progress is None:
        session.resume_tracking()
    else:
        session.cancel_tracking()


def _column(bar: QWidget, body: QWidget) -> QWidget:
    column = QVBoxLayout(both := QWidget())
    column.setContentsMargins(0, 0, 0, 0)
    column.setSpacing(0)
    column.addWidget(bar)
    column.addWidget(body, 1)
    return both


def _splitter(name: str, orientation: Qt.Orientation, parts: list[QWidget], growing: int) -> QSplitter:
    """The part with the index `growing` takes whatever the window gains."""
    splitter = QSplitter(orientation, handleWidth=1, childrenCollapsible=False)
    splitter.setObjectName(name)
    for part in parts:
        splitter.addWidget(part)
    splitter.setStretchFactor(growing, 1)
    return splitter
