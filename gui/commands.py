"""Menus, shortcuts and the toolbar: what each does, and when it is available."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QInputDialog, QLabel, QMenu, QStyle, QToolButton

from evtrack.gui.choosers import ModelChooser, SpeedChooser, TargetChooser, WindowChooser
from evtrack.gui.dialogs import reporting
from evtrack.gui.documents import recent_sources
from evtrack.gui.exports import Exports
from evtrack.gui.tasks import Task
from evtrack.gui.themes import THEMES, apply_theme, saved_theme, themed_icon
from evtrack.ingest.live.process import find_cameras
from evtrack.recordings import DEMO
from evtrack.session.base import Session
from evtrack.session.live_session import LiveSession
from evtrack.session.replay_session import ReplaySession

if TYPE_CHECKING:
    from evtrack.gui.main_window import MainWindow

Condition = Callable[[Any], object]
Icons = QStyle.StandardPixmap
LAYER_TITLES = {
    "trail": "Trail",
    "search_region": "Search region",
    "response": "Response map",
    "frame_mask": "BSI mask of the frames (hatched)",
    "event_mask": "BSI mask of the events (shaded)",
}


def is_open(session: Session[Any] | None) -> bool:
    return session is not None


def is_replay(session: Session[Any] | None) -> bool:
    return isinstance(session, ReplaySession)


def has_box(session: Session[Any] | None) -> bool:
    return session is not None and session.target.keyframe_at(session.position_us) is not None


def has_track(session: Session[Any] | None) -> bool:
    return isinstance(session, ReplaySession) and any(target.segments for target in session.work.targets)


def _toggle_backwards(session: ReplaySession) -> None:
    session.tracks_backwards = not session.tracks_backwards


class Commands:
    def __init__(self, window: "MainWindow") -> None:
        self._window, self._documents = window, window.documents
        self.actions: dict[str, QAction] = {}
        """By title, without the mnemonic and the dots."""
        self._conditions: list[tuple[QAction, Condition]] = []
        self.model, self.windowing, self.speed, self.target = (
            ModelChooser(),
            WindowChooser(),
            SpeedChooser(),
            TargetChooser(),
        )
        self._choosers = self.model, self.windowing, self.speed, self.target
        self._shown_playing: bool | None = None
        self._file_menu()
        self._track_menu()
        self._play_menu()
        self._view_menu()
        self._toolbar()

    def show_session(self, session: Session[Any] | None) -> None:
        for action, condition in self._conditions:
            action.setEnabled(bool(condition(session)))
        for chooser in self._choosers:
            chooser.show_session(session)
        self.actions["Record"].setChecked(isinstance(session, LiveSession) and session.is_recording)
        self.actions["Track backwards too"].setChecked(isinstance(session, ReplaySession) and session.tracks_backwards)
        if (playing := bool(session and session.playing)) != self._shown_playing:
            self._shown_playing = playing
            shapes = (
                Icons.SP_MediaSkipBackward,
                Icons.SP_MediaSeekBackward,
                Icons.SP_MediaPause if playing else Icons.SP_MediaPlay,
                Icons.SP_MediaSeekForward,
                Icons.SP_MediaSkipForward,
            )
            for name, shape in zip(self._transport, shapes, strict=True):
                self.actions[name].setIcon(themed_icon(shape))

    def _add(
        self, menu: QMenu, title: str, keys: str, act: Callable[[Any], object], when: Condition | None = None
    ) -> QAction:
        """`act` and `when` get the session. `keys` are separated by spaces."""
        action, name = menu.addAction(title), title.replace("&", "").rstrip("…")
        action.setShortcuts([QKeySequence(key) for key in keys.split()])
        action.setToolTip(f"{name} ({keys.split()[0]})" if keys else name)

        def run() -> None:
            with reporting(self._window):
                if when is None or when(self._documents.session):
                    act(self._documents.session)
            self._window.refresh_controls()

        action.triggered.connect(run)
        self.actions[name] = action
        if when:
            self._conditions.append((action, when))
        return action

    def _file_menu(self) -> None:
        documents, menu = self._documents, self._window.menuBar().addMenu("&File")
        self._add(menu, "&Open…", "Ctrl+O", lambda _: documents.choose_and_open())
        self._add(menu, "Open image &folder…", "Ctrl+Shift+O", lambda _: documents.choose_and_open(folder=True))
        self._add(menu, "Open the &demo", "", lambda _: documents.open(str(DEMO)))
        self.recent = menu.addMenu("Open &recent")
        self.recent.aboutToShow.connect(self._list_recent)
        self._cameras = menu.addMenu("&Camera")
        self._add(self._cameras, "&First camera", "Ctrl+K", lambda _: documents.open("camera"))
        self._add(
            self._cameras,
            "&Choose a camera…",
            "",
            lambda _: Task(self._window, "Looking for cameras", lambda _: find_cameras(), self._choose_camera),
        )
        self._add(self._cameras, "&Network stream…", "", lambda _: self._choose_stream())
        self._add(
            menu, "R&ecord", "Ctrl+R", LiveSession.toggle_recording, lambda s: isinstance(s, LiveSession)
        ).setCheckable(True)
        self._add(menu, "&How the file is read…", "Ctrl+I", lambda _: documents.show_reading(), is_replay)
        menu.addSeparator()
        self._add(menu, "&Save session", "Ctrl+S", lambda _: documents.save(), is_replay)
        self._add(menu, "Save session &as…", "Ctrl+Shift+S", lambda _: documents.save(choose_name=True), is_replay)
        self._export, exports = menu.addMenu("E&xport"), Exports(self._window.view, documents, self._window.announce)
        self._add(self._export, "Track as &CSV…", "Ctrl+E", lambda _: exports.csv(), has_track)
        self._add(self._export, "Track in the &benchmarks' format…", "", lambda _: exports.benchmark(), has_track)
        self._add(self._export, "&Maps and masks as HDF5…", "", lambda _: exports.maps(), has_track)
        self._add(self._export, "&Video at the playback speed…", "", lambda _: exports.video(), has_track)
        self._add(self._export, "&Snapshot…", "Ctrl+P", lambda _: exports.snapshot(), is_open)
        menu.addSeparator()
        self._add(menu, "&Quit", "Ctrl+Q", lambda _: self._window.close())

    def _track_menu(self) -> None:
        view, menu = self._window.view, self._window.menuBar().addMenu("&Track")
        self._add(menu, "&Undo", "Ctrl+Z", ReplaySession.undo, lambda s: is_replay(s) and s.can_undo)
        self._add(menu, "&Redo", "Ctrl+Shift+Z Ctrl+Y", ReplaySession.redo, lambda s: is_replay(s) and s.can_redo)
        menu.addSeparator()
        self._add(menu, "Remove this &box", "Del Backspace", lambda s: s.remove_box(), has_box)
        self._add(menu, "Track &again", "R", ReplaySession.track_again, lambda s: is_replay(s) and has_box(s))
        self._add(menu, "Track back&wards too", "", _toggle_backwards, is_replay).setCheckable(True)
        self._add(menu, "&Cancel", "Esc", lambda s: view.cancel() or (is_replay(s) and s.cancel_tracking()), is_open)
        menu.addSeparator()
        self._add(menu, "&New target", "T", ReplaySession.add_target, is_replay)
        self._add(menu, "Rena&me target…", "F2", self._rename, is_replay)
        self._add(menu, "Remove &target", "", ReplaySession.remove_target, is_replay)
        menu.addSeparator()
        self._add(menu, "Draw a line of known &length", "L", lambda _: view.use_tool("scale"), is_open)
        self._add(menu, "Clear the &scale", "", lambda s: s.set_scale(None), lambda s: s and s.work.mm_per_px)
        self._add(menu, "Draw a region to &ignore", "X", lambda _: view.use_tool("exclude"), is_open)

    def _play_menu(self) -> None:
        menu = self._window.menuBar().addMenu("&Play")
        self._add(menu, "To the &start", "Home", lambda s: (s.hold(), s.seek(-(2**62))), is_open)
        self._add(menu, "One window &back", "Left", lambda s: s.step(-1), is_open)
        self._add(menu, "&Play or pause", "Space", lambda s: s.toggle_playing(), is_open)
        self._add(menu, "One window &on", "Right", lambda s: s.step(1), is_open)
        self._add(menu, "To the &end", "End", lambda s: (s.hold(), s.seek(2**62)), is_open)
        self._transport = list(self.actions)[-5:]
        self._add(menu, "Ten windows back", "Shift+Left", lambda s: s.step(-10), is_open)
        self._add(menu, "Ten windows on", "Shift+Right", lambda s: s.step(10), is_open)
        self._add(
            menu,
            "&Next doubtful span",
            "N",
            self._jump_to_doubt,
            has_track,
        )
        menu.addSeparator()
        self._add(menu, "S&lower", "[", lambda _: self.speed.shift(-1), is_replay)
        self._add(menu, "&Faster", "]", lambda _: self.speed.shift(1), is_replay)

    def _view_menu(self) -> None:
        window, menu = self._window, self._window.menuBar().addMenu("&View")
        self._add(menu, "Zoom &in", "+ =", lambda _: window.view.zoom_by(1.5), is_open)
        self._add(menu, "Zoom &out", "-", lambda _: window.view.zoom_by(1 / 1.5), is_open)
        self._add(menu, "&Fit", "0", lambda _: window.view.fit(), is_open)
        menu.addSeparator()
        for number, (name, title) in enumerate(LAYER_TITLES.items(), start=1):
            action = self._add(menu, title, str(number), partial(self._toggle_layer, name))
            action.setCheckable(True)
            action.setChecked(getattr(window.layers, name))
        menu.addSeparator()
        menu.addActions([dock.toggleViewAction() for dock in window.docks])
        themes, group = menu.addMenu("&Theme"), QActionGroup(window)
        for name in THEMES:
            action = group.addAction(self._add(themes, name, "", partial(self._use_theme, name)))
            action.setCheckable(True)
            action.setChecked(name == saved_theme())

    def _toolbar(self) -> None:
        bar = self._window.addToolBar("Toolbar")
        bar.setObjectName("toolbar")
        bar.setMovable(False)
        bar.toggleViewAction().setVisible(False)

        def add_menu(menu: QMenu) -> None:
            button = QToolButton(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup)
            button.setText(menu.title().replace("&", "") + " ")
            button.setMenu(menu)
            button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            bar.addWidget(button)

        bar.addAction(self.actions["Open"])
        add_menu(self._cameras)
        self.actions["Record"].setIconText("● Record")
        bar.addAction(self.actions["Record"])
        for title, chooser in (("Model", self.model), ("Window", self.windowing), ("Target", self.target)):
            bar.addSeparator()
            bar.addWidget(QLabel(f" {title} "))
            bar.addWidget(chooser)
        bar.addSeparator()
        bar.addActions([self.actions[name] for name in self._transport])
        bar.addWidget(self.speed)
        bar.addSeparator()
        add_menu(self._export)
        for each in self._choosers:
            each.chosen.connect(self._window.view.setFocus)

    def _list_recent(self) -> None:
        self.recent.clear()
        for source in recent_sources():
            self.recent.addAction(source.replace("&", "&&")).triggered.connect(
                lambda _=False, source=source: self._documents.open(source)
            )

    def _choose_camera(self, found: list[tuple[str, str]]) -> None:
        if not found:
            return self._documents.open("camera")  # Which says why there is none.
        names = [f"camera:{serial} ({model})" for serial, model in found]
        name, accepted = QInputDialog.getItem(self._window, "Camera", "Camera", names, editable=False)
        if accepted:
            self._documents.open(f"camera:{found[names.index(name)][0]}")

    def _choose_stream(self) -> None:
        address, accepted = QInputDialog.getText(self._window, "Network stream", "HOST:PORT", text="127.0.0.1:7777")
        if accepted:
            self._documents.open(f"tcp://{address.strip().removeprefix('tcp://')}")

    def _jump_to_doubt(self, session: ReplaySession) -> None:
        if not session.jump_to_doubt():
            self._window.announce("No uncertain or lost rows lie ahead.")

    def _rename(self, session: ReplaySession) -> None:
        name, accepted = QInputDialog.getText(self._window, "Rename the target", "Name", text=session.target.name)
        if accepted:
            session.rename_target(name)

    def _toggle_layer(self, name: str, _: object) -> None:
        setattr(self._window.layers, name, not getattr(self._window.layers, name))
        self._window.view.update()

    def _use_theme(self, name: str, _: object) -> None:
        apply_theme(name)
        self._shown_playing = None
