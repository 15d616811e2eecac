"""The bar at the top: files, undo, the model and its window, the view's controls, and Record."""

import time
from typing import Any

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QToolButton

from evtrack.gui.choosers import ModelChooser, WindowChooser
from evtrack.gui.themes import icon, theme
from evtrack.gui.widgets import MIN_BAR_PX, divider, label, row, tool_button, with_role
from evtrack.session.base import Session
from evtrack.session.live_session import LiveSession


class Toolbar(QFrame):
    record: QToolButton

    def __init__(self) -> None:
        super().__init__()
        self.model, self.windowing = ModelChooser(), WindowChooser()

    def lay_out(self, actions: dict[str, QAction]) -> None:
        def buttons(*names: str, with_text: bool = False) -> list[QToolButton]:
            return [tool_button(actions[name], with_text) for name in names]

        self.record = with_role(tool_button(actions["Record"], with_text=True), "record")
        line = row(
            *buttons("Open", "Camera", "Save session", "Export", with_text=True),
            divider(),
            *buttons("Undo", "Redo"),
            divider(),
            label(" Model", "quiet"),
            self.model,
            label(" Window", "quiet"),
            self.windowing,
            self.record,
            None,
            *buttons("Layers", with_text=True),
            *buttons("Rotate", "Flip left to right", "Flip top to bottom", "Fit"),
            divider(),
            *buttons("Keys and version"),
            spacing_px=6,
        )
        line.setContentsMargins(8, 3, 8, 5)
        with_role(self, "toolbar").setLayout(line)
        self.setMinimumWidth(MIN_BAR_PX)

    def show_session(self, session: Session[Any] | None) -> None:
        self.model.show_session(session)
        self.windowing.show_session(session)
        self.record.setVisible(isinstance(session, LiveSession))
        if not isinstance(session, LiveSession):
            return
        elapsed_s = int(time.monotonic() - session.recording_since_s)
        text = "Recording {:02}:{:02}".format(*divmod(elapsed_s, 60)) if session.is_recording else "Record"
        if text != (action := self.record.defaultAction()).iconText() or action.icon().isNull():
            action.setIconText(text)
            action.setIcon(icon("stop", "white") if session.is_recording else icon("record", theme().danger))
