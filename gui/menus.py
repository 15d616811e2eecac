"""The menus: every command with its key and icon, what it does, and when it is available."""

from functools import partial
from typing import TYPE_CHECKING, Any

from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QMenu, QWidget

from evtrack.events import EARLIEST_US, LATEST_US
from evtrack.gui import tools
from evtrack.gui.actions import Actions, always, is_open
from evtrack.gui.exports import Exports
from evtrack.gui.help import HelpDialog
from evtrack.gui.preferences import recent_sources
from evtrack.gui.themes import THEME_NAMES, saved_theme, set_icon, use_theme
from evtrack.gui.viewport import Orientation
from evtrack.measuring.calibration import Calibration
from evtrack.recordings import DEMO
from evtrack.session.base import Session
from evtrack.session.live_session import LiveSession
from evtrack.session.replay_session import ReplaySession
from evtrack.session.spans import ALWAYS

if TYPE_CHECKING:
    from evtrack.gui.main_window import MainWindow

LAYER_TITLES = {
    "trails": "Trails",
    "search_region": "Search region",
    "response": "Response",
    "frame_mask": "Mask of the frames",
    "event_mask": "Mask of the events",
    "labels": "Labels",
    "zones": "Zones and axes",
}


def is_replay(session: Session[Any] | None) -> bool:
    return isinstance(session, ReplaySession)


def is_live(session: Session[Any] | None) -> bool:
    return isinstance(session, LiveSession)


def has_box(session: Session[Any] | None) -> bool:
    return session is not None and session.target.keyframe_at(session.position_us) is not None


def has_track(session: Session[Any] | None) -> bool:
    """Whether the selected target has, in a recording."""
    return isinstance(session, ReplaySession) and bool(session.target.segments)


def has_tracks(session: Session[Any] | None, count: int = 1) -> bool:
    return isinstance(session, ReplaySession) and len(session.work.tracked) >= count


def has_partner(session: Session[Any] | None) -> bool:
    return has_track(session) and has_tracks(session, 2)


def has_ends(session: ReplaySession) -> bool:
    return has_track(session) and (session.target.start_us, session.target.end_us) != ALWAYS


def _toggle_backwards(session: ReplaySession) -> None:
    session.tracks_backwards = not session.tracks_backwards


def _go_to(t_us: int, session: Session[Any]) -> None:
    session.hold()
    session.seek(t_us)


def _rotate(session: Session[Any]) -> None:
    session.set_orientation(*Orientation(*session.work.orientation).rotated())


def _flip(upside_down: bool, session: Session[Any]) -> None:
    session.set_orientation(*Orientation(*session.work.orientation).flipped(upside_down))


class Menus:
    def __init__(self, window: "MainWindow", actions: Actions) -> None:
        self._window, self._actions = window, actions
        self._shown: object = None
        for title, fill in (
            ("&File", self._file),
            ("&Edit", self._edit),
            ("&Track", self._track),
            ("&Measure", self._measure),
            ("&Play", self._play),
            ("&View", self._view),
            ("&Help", self._help),
        ):
            fill(window.menuBar().addMenu(title))

    def show_session(self, session: Session[Any] | None) -> None:
        """Bring the commands whose look changes up to date."""
        playing, actions = bool(session and session.playing), self._actions.by_name
        steps = (session.undo_title, session.redo_title) if isinstance(session, ReplaySession) else ("", "")
        if (playing, steps) == self._shown:
            return
        self._shown = playing, steps
        set_icon(actions["Play or pause"], "pause" if playing else "play")
        for name, step in zip(("Undo", "Redo"), steps, strict=True):
            actions[name].setText(f"&{name} {step}".strip())
            self._actions.describe(actions[name], f"{name} {step}".strip())

    def _file(self, menu: QMenu) -> None:
        window, documents, add = self._window, self._window.documents, partial(self._actions.add, menu)
        add("&Open…", "Ctrl+O", "folder-open-outline", lambda _: documents.choose_and_open(), always)
        add("Open image &folder…", "Ctrl+Shift+O", "", lambda _: documents.choose_and_open(folder=True), always)
        demo = add("Open the &demo", "", "play-circle-outline", lambda _: documents.open(str(DEMO)), always)
        demo.setIconText("Demo")
        self.recent = self._actions.add_menu(menu, "Open &recent", "history", always)
        self.recent.aboutToShow.connect(self._list_recent)
        camera = partial(self._actions.add, self._actions.add_menu(menu, "&Camera", "video-outline", always))
        camera("&First camera", "Ctrl+K", "", lambda _: documents.open("camera"), always)
        camera("&Choose a camera…", "", "", lambda _: documents.choose_camera(), always)
        camera("&Network stream…", "", "", lambda _: documents.choose_stream(), always)
        add("R&ecord", "Ctrl+R", "", LiveSession.toggle_recording, is_live, lambda s: s.is_recording)
        add("&How the file is read…", "Ctrl+I", "file-search-outline", lambda _: documents.show_reading(), is_replay)
        menu.addSeparator()
        add("&Save session", "Ctrl+S", "content-save-outline", lambda _: documents.save(), is_replay).setIconText(
            "Save"
        )
        add("Save session &as…", "Ctrl+Shift+S", "", lambda _: documents.save(choose_name=True), is_replay)
        self._export(self._actions.add_menu(menu, "E&xport", "tray-arrow-down"))
        menu.addSeparator()
        add("C&lose", "Ctrl+W", "", lambda _: documents.close() if documents.may_close() else None)
        add("&Quit", "Ctrl+Q", "", lambda _: window.close(), always)

    def _export(self, menu: QMenu) -> None:
        add, window = partial(self._actions.add, menu), self._window
        exports = Exports(window.view, window.documents, window.notices.post)
        add("Tracks as &CSV…", "Ctrl+E", "table", lambda _: exports.csv(), has_tracks)
        add("S&ummary as CSV…", "", "", lambda _: exports.summary(), has_tracks)
        add("&Zone visits as CSV…", "", "", lambda _: exports.visits(), lambda s: has_tracks(s) and s.work.zones)
        add("S&pectra as CSV…", "", "", lambda _: exports.spectra(), has_tracks)
        menu.addSeparator()
        add("Tracks for M&OTChallenge…", "", "", lambda _: exports.mot(), has_tracks)
        add("This track for the &benchmarks…", "", "", lambda _: exports.benchmark(), has_track)
        add("&Maps and masks as HDF5…", "", "", lambda _: exports.maps(), has_tracks)
        menu.addSeparator()
        add("&Video at the playback speed…", "", "filmstrip", lambda _: exports.video(), has_tracks)
        add("&Snapshot…", "Ctrl+P", "image-outline", lambda _: exports.snapshot())

    def _edit(self, menu: QMenu) -> None:
        add, editing = partial(self._actions.add, menu), self._window.editing
        add("&Undo", "Ctrl+Z", "undo", ReplaySession.undo, lambda s: is_replay(s) and s.can_undo)
        add("&Redo", "Ctrl+Shift+Z Ctrl+Y", "redo", ReplaySession.redo, lambda s: is_replay(s) and s.can_redo)
        add("&Cancel", "Esc", "", editing.cancel, always)
        menu.addSeparator()
        add("&Start here", "S", "ray-start", ReplaySession.start_here, has_track)
        add("&End here", "E", "ray-end", ReplaySession.end_here, has_track)
        add("Clear the start and end", "", "", ReplaySession.clear_ends, has_ends)
        absent = partial(editing.mark_span, ReplaySession.mark_absent)
        add("Mark a span &absent", "A", "eye-off-outline", absent, has_track)
        present = partial(editing.mark_span, ReplaySession.mark_present)
        add("Mark a span &present", "Shift+A", "", present, lambda s: has_track(s) and s.target.absent)
        swap = partial(editing.with_another, "Swap", ReplaySession.swap_from_here)
        add("S&wap from here with…", "W", "shuffle-variant", swap, has_partner)
        add("&Join with…", "J", "link-variant", partial(editing.with_another, "Join", ReplaySession.join), has_partner)
        menu.addSeparator()
        add("&In point here", "I", "arrow-expand-right", ReplaySession.set_in_here, is_replay)
        add("&Out point here", "O", "arrow-collapse-right", ReplaySession.set_out_here, is_replay)
        add(
            "Clear the in and out points",
            "",
            "",
            lambda s: s.set_range(None, None),
            lambda s: is_replay(s) and s.work.range_us != ALWAYS,
        )

    def _track(self, menu: QMenu) -> None:
        add, editing = partial(self._actions.add, menu), self._window.editing
        add(
            "&Detect moving objects",
            "D",
            "auto-fix",
            lambda s: editing.detect(self._window.sidebar.detect.setting(), s),
            is_open,
            lambda s: is_live(s) and s.work.detect,
        ).setIconText("Detect")
        add("&New target", "T", "plus", lambda s: s.add_target())
        add("Next target", "Down", "", partial(editing.select_next, 1))
        add("Previous target", "Up", "", partial(editing.select_next, -1))
        add("Rena&me…", "F2", "pencil-outline", editing.rename)
        colours = self._actions.add_menu(menu, "&Colour", "palette-outline")
        editing.list_colours(colours)
        add("Remove &target", "Shift+Del", "trash-can-outline", lambda s: s.remove_target())
        menu.addSeparator()
        add("Remove this &box or zone", "Del Backspace", "", editing.remove, lambda s: has_box(s) or self._has_zone(s))
        add("Track &again", "R", "refresh", ReplaySession.track_again, lambda s: is_replay(s) and has_box(s))
        add("Use these &settings for all", "", "", ReplaySession.use_settings_for_all, has_partner)
        add("Track back&wards too", "", "", _toggle_backwards, is_replay, lambda s: s.tracks_backwards)
        self._add_tool(menu, "Draw a region to &ignore", "X", "selection-off", tools.IGNORE)

    def _measure(self, menu: QMenu) -> None:
        add = partial(self._actions.add, menu)
        self._add_tool(menu, "Draw a known &length", "L", "ruler", tools.SCALE)
        self._add_tool(menu, "Place the origin and &axes", "C", "axis-arrow", tools.AXES)
        add(
            "Clear the &scale and axes",
            "",
            "backspace-outline",
            lambda s: s.set_calibration(Calibration()),
            lambda s: s and s.work.calibration != Calibration(),
        )
        menu.addSeparator()
        self._add_tool(menu, "Draw a &rectangular zone", "Z", "rectangle-outline", tools.RECTANGLE_ZONE)
        self._add_tool(menu, "Draw a r&ound zone", "Shift+Z", "circle-outline", tools.ELLIPSE_ZONE)
        self._add_tool(menu, "Draw a &polygonal zone", "P", "pentagon-outline", tools.POLYGON_ZONE)

    def _play(self, menu: QMenu) -> None:
        add, window = partial(self._actions.add, menu), self._window
        add("&Play or pause", "Space", "play", lambda s: s.toggle_playing())
        add("One window &back", "Left", "chevron-left", lambda s: s.step(-1))
        add("One window &on", "Right", "chevron-right", lambda s: s.step(1))
        add("Ten windows back", "Shift+Left", "", lambda s: s.step(-10))
        add("Ten windows on", "Shift+Right", "", lambda s: s.step(10))
        add("To the &start", "Home", "page-first", partial(_go_to, EARLIEST_US))
        add("To the &end", "End", "page-last", partial(_go_to, LATEST_US))
        add("&Go to a time", "G", "", lambda _: window.transport.time.setFocus())
        add("&Next doubtful span", "N", "alert-circle-outline", window.editing.jump_to_doubt, has_tracks)
        menu.addSeparator()
        add("S&lower", "[", "", lambda _: window.transport.speed.shift(-1), is_replay)
        add("&Faster", "]", "", lambda _: window.transport.speed.shift(1), is_replay)

    def _view(self, menu: QMenu) -> None:
        add, window = partial(self._actions.add, menu), self._window
        add("Zoom &in", "+ =", "magnify-plus-outline", lambda _: window.view.zoom_by(1.5))
        add("Zoom &out", "-", "magnify-minus-outline", lambda _: window.view.zoom_by(1 / 1.5))
        add("&Fit", "0", "fit-to-screen-outline", lambda _: window.view.fit())
        add("&Rotate", "Shift+R", "rotate-right", _rotate)
        add("Flip left to right", "Shift+H", "flip-horizontal", partial(_flip, False))
        add("Flip top to bottom", "Shift+V", "flip-vertical", partial(_flip, True))
        menu.addSeparator()
        layers = self._actions.add_menu(menu, "&Layers", "layers-outline")
        for key, (name, title) in enumerate(LAYER_TITLES.items(), start=1):
            self._add_layer(layers, title, str(key), name)
        self._add_panel(menu, "Left panel", "F9", window.left_panel)
        self._add_panel(menu, "Right panel", "F10", window.tabs)
        themes, group = self._actions.add_menu(menu, "&Theme", "theme-light-dark", always), QActionGroup(window)
        for name in THEME_NAMES:
            action = self._actions.add(themes, name, "", "", partial(lambda name, _: use_theme(name), name), always)
            group.addAction(action).setCheckable(True)
            action.setChecked(name == saved_theme())

    def _help(self, menu: QMenu) -> None:
        add = partial(self._actions.add, menu)
        add("&Keys and version", "F1", "help-circle-outline", lambda _: HelpDialog(self._window).show(), always)

    def _add_tool(self, menu: QMenu, title: str, key: str, icon: str, tool: tools.Tool) -> None:
        view = self._window.view

        def toggle(_: object) -> None:
            view.use_tool(tools.BOX if view.tool is tool else tool)

        self._actions.add(menu, title, key, icon, toggle, is_open, lambda _: view.tool is tool)

    def _add_layer(self, menu: QMenu, title: str, key: str, name: str) -> None:
        layers = self._window.layers

        def toggle(_: object) -> None:
            setattr(layers, name, not getattr(layers, name))
            self._window.view.update()

        self._actions.add(menu, title, key, "", toggle, is_open, lambda _: getattr(layers, name))

    def _add_panel(self, menu: QMenu, title: str, key: str, panel: QWidget) -> None:
        self._actions.add(
            menu, title, key, "", lambda _: panel.setVisible(panel.isHidden()), is_open, lambda _: not panel.isHidden()
        )

    def _has_zone(self, session: Session[Any] | None) -> bool:
        return session is not None and self._window.view.selected_zone is not None

    def _list_recent(self) -> None:
        self.recent.clear()
        for source in recent_sources():
            action = self.recent.addAction(source.replace("&", "&&"))
            action.triggered.connect(lambda _=False, source=source: self._window.documents.open(source))
