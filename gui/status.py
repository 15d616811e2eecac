"""The status bar, and the banner for news that the operator must not miss."""

import time
from typing import Any

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QLabel,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QStatusBar,
    QToolButton,
)

from evtrack.quantities import format_windowing
from evtrack.session.base import Session
from evtrack.session.live_session import LiveSession
from evtrack.session.replay_session import ReplaySession

MAX_BANNER_LINES = 3


def status_text(session: Session[Any]) -> str:
    source, view, settings = session.source, session.view, session.settings_here
    parts = [f"{source.width}×{source.height}"]
    if view:
        rate = view.event_count / max(1, view.t_end_us - view.t_start_us)
        parts += [
            f"{(view.t_start_us - session.origin_us) / 1e6:.4f} s",
            f"{rate:.2f} Mev/s" if rate >= 0.1 else f"{1000 * rate:.1f} kev/s",
        ]
    parts.append(f"window {format_windowing(settings.windowing)}")
    if session.step_s:
        parts.append(f"{1 / session.step_s:.0f} steps/s")
    if isinstance(session, LiveSession):
        if delays_us := list(session.delays_us):
            middle, worst = np.percentile(delays_us, [50, 99]) / 1000
            parts.append(f"delay {middle:.0f} ms (p99 {worst:.0f})")
        recorder = source.recorder
        parts += [
            f"skipped {session.skipped_windows:,}",
            f"dropped {source.dropped_events + (recorder.dropped_events if recorder else 0):,}",
        ]
        parts += [source.health] * (source.health != "running") + ["frozen view"] * (not session.playing)
    parts.append(session.models.device_name or "loading the model")
    if isinstance(session, LiveSession) and session.is_recording:
        parts.append("REC {:02}:{:02}".format(*divmod(int(time.monotonic() - session.recording_since_s), 60)))
    return " · ".join(parts)


class StatusBar(QStatusBar):
    def __init__(self) -> None:
        super().__init__()
        self.text = QLabel(textFormat=Qt.TextFormat.PlainText)
        self.text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.progress, self.stop_or_resume = QProgressBar(), QPushButton()
        self.progress.setMaximumSize(160, 18)
        self.assumptions = QPushButton(flat=True)
        self.assumptions.setToolTip("What was assumed or repaired in this file, and how to overrule it")
        self.addWidget(self.text, 1)
        for widget in (self.progress, self.stop_or_resume, self.assumptions):
            widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            self.addPermanentWidget(widget)
            widget.hide()

    def show_session(self, session: Session[Any] | None) -> None:
        self.text.setText(status_text(session) if session else "")
        replay = session if isinstance(session, ReplaySession) else None
        share, count = (replay.progress, len(replay.source.assumptions)) if replay else (None, 0)
        self.progress.setVisible(share is not None)
        self.progress.setValue(round(100 * (share or 0)))
        self.stop_or_resume.setVisible(bool(replay and (share is not None or not replay.is_complete)))
        self.stop_or_resume.setText("Resume tracking" if share is None else "Cancel tracking")
        self.assumptions.setVisible(count > 0)
        self.assumptions.setText(f"{count} assumption{'s' * (count > 1)}")


class Banner(QFrame):
    """It stays until it is closed."""

    def __init__(self) -> None:
        super().__init__()
        self.text = QLabel(textFormat=Qt.TextFormat.PlainText, wordWrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.text.setMinimumWidth(100)
        close = QToolButton(autoRaise=True)
        close.setText("×")
        close.clicked.connect(self.hide)
        row = QHBoxLayout(self)
        row.setContentsMargins(8, 2, 2, 2)
        row.addWidget(self.text, 1)
        row.addWidget(close)
        self.setStyleSheet("background: #f0e442; color: black")
        self.hide()

    def add(self, message: str) -> None:
        earlier = [] if self.isHidden() else [line for line in self.text.text().splitlines() if line != message]
        self.text.setText("\n".join([*earlier, message][-MAX_BANNER_LINES:]))
        self.show()
