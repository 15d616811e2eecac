"""The bar above the timeline: playback, the time, and the edits at the playhead."""

import re
from typing import Any

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QAction, QFocusEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from evtrack.errors import SettingsError
from evtrack.gui.choosers import SpeedChooser
from evtrack.gui.dialogs import reporting
from evtrack.gui.widgets import MIN_BAR_PX, divider, label, row, tool_button
from evtrack.quantities import parse_duration_us
from evtrack.session.base import Session
from evtrack.session.replay_session import ReplaySession

PLAYBACK = ("To the start", "One window back", "Play or pause", "One window on", "To the end")
EDITS = (
    {"Next doubtful span": "Next doubt"},
    {"Start here": "Start", "End here": "End", "Mark a span absent": "Absent"},
    {"Swap from here with": "Swap", "Join with": "Join"},
    {"In point here": "In", "Out point here": "Out"},
)
"""Groups of commands, each with its button's title."""


def parse_time_us(text: str) -> int:
    """A duration, bare seconds, or minutes and seconds.

    >>> parse_time_us("250 ms"), parse_time_us("1,5"), parse_time_us("2:03.5")
    (250000, 1500000, 123500000)
    """
    clock = re.fullmatch(r"(?:(?:(\d{1,4}):)?(\d{1,6}):)?([\d.]+)", text := text.strip().replace(",", "."))
    try:
        if not clock:
            return parse_duration_us(text)
        return 60_000_000 * (60 * int(clock[1] or 0) + int(clock[2] or 0)) + parse_duration_us(f"{clock[3]}s")
    except SettingsError as error:
        raise SettingsError(f"{text!r} is not a time; type one such as 1.4, 250 ms or 2:03.5.") from error


class TimeField(QLineEdit):
    """It shows the playhead's time, except while another is being typed."""

    typed = Signal(object)
    """From the first event; `int` would be Qt's 32 bits."""
    left = Signal()

    def __init__(self) -> None:
        super().__init__(alignment=Qt.AlignmentFlag.AlignRight)
        self.setToolTip("Type a time, such as 1.4 or 250 ms (G)")
        self.setAccessibleName("Time")
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("0000.0000 s") + 22)
        self.returnPressed.connect(self._apply)

    def show_time(self, text: str) -> None:
        if not self.hasFocus() and text != self.text():
            self.setText(text)

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        self.selectAll()
        # Again after the click, which would put the cursor in its place.
        if event.reason() == Qt.FocusReason.MouseFocusReason:
            QTimer.singleShot(0, self, self.selectAll)

    def _apply(self) -> None:
        with reporting(self):
            self.typed.emit(parse_time_us(self.text()))
        self.left.emit()


class Transport(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.time, self.speed, self._length = TimeField(), SpeedChooser(), label(role="quiet")
        self._edits = QWidget()

    def lay_out(self, actions: dict[str, QAction]) -> None:
        edits = row(self.speed, None, spacing_px=4)
        for group in EDITS:
            if group is not EDITS[0]:
                edits.addWidget(divider())
            for name, title in group.items():
                actions[name].setIconText(title)
                edits.addWidget(tool_button(actions[name], with_text=True))
        self._edits.setLayout(edits)
        buttons = (tool_button(actions[name], icon_px=20) for name in PLAYBACK)
        line = row(*buttons, self.time, self._length, spacing_px=4)
        line.addWidget(self._edits, 100)
        line.addStretch(1)
        line.setContentsMargins(8, 4, 4, 2)
        self.setLayout(line)
        self.setMinimumWidth(MIN_BAR_PX)

    def show_session(self, session: Session[Any] | None) -> None:
        is_replay = isinstance(session, ReplaySession)
        self.speed.show_session(session)
        self._edits.setVisible(is_replay)
        if session and is_replay:
            self._length.setText(f"of {((session.source.t_last_us or 0) - session.origin_us) / 1e6:.3f} s  ")
        elif session:
            self._length.setText("live" if session.playing else "frozen; Space goes back to the present")
