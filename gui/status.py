"""The status bar: the source, the tracker's pace and progress, what was assumed about the file, and the key."""

from typing import Any

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QProgressBar, QPushButton, QSizePolicy, QStatusBar

from evtrack.gui.state_key import StateKey
from evtrack.gui.widgets import label
from evtrack.session.base import Session
from evtrack.session.live_session import LiveSession
from evtrack.session.replay_session import ReplaySession

PREPARING = "preparing the model, which takes longer the first time"


def status_text(session: Session[Any]) -> str:
    source, view = session.source, session.view
    parts = [f"{source.width}×{source.height}"]
    if view:
        rate = view.event_count / max(1, view.t_end_us - view.t_start_us)
        parts.append(f"{rate:.2f} Mev/s" if rate >= 0.1 else f"{1000 * rate:.1f} kev/s")
    parts.append(session.models.device_name or PREPARING)
    if session.step_s:
        parts.append(f"{1 / session.step_s:.0f} steps/s")
    if isinstance(session, LiveSession):
        parts += _live_parts(session)
    return "  ·  ".join(parts)


def _live_parts(session: LiveSession) -> list[str]:
    source, parts = session.source, []
    if delays_us := list(session.delays_us):
        middle, worst = np.percentile(delays_us, [50, 99]) / 1000
        parts.append(f"delay {middle:.0f} ms (p99 {worst:.0f})")
    recorder = source.recorder
    parts.append(f"skipped {session.skipped_windows:,}")
    parts.append(f"dropped {source.dropped_events + (recorder.dropped_events if recorder else 0):,}")
    if source.health != "running":
        parts.append(source.health)
    parts += [f"sending {kind}" for kind in session.outlets.open]
    if recorder and session.is_recording:
        parts.append(f"Recording to {recorder.path.name}")
    return parts


class StatusBar(QStatusBar):
    def __init__(self) -> None:
        super().__init__(sizeGripEnabled=False)
        self.text = label(role="quiet")
        self.text.setIndent(10)
        self.text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.progress, self.stop_or_resume = QProgressBar(textVisible=False), QPushButton(flat=True)
        self.progress.setFixedWidth(160)
        self.assumptions = QPushButton(flat=True)
        self.assumptions.setToolTip("What was assumed or repaired in this file, and how to overrule it")
        self.addWidget(self.text, 1)
        for widget in (self.progress, self.stop_or_resume, self.assumptions):
            widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            self.addPermanentWidget(widget)
            widget.hide()
        self.addPermanentWidget(StateKey())
        # Or the picture would change its size whenever a button appears.
        self.setFixedHeight(self.fontMetrics().height() + 12)

    def show_session(self, session: Session[Any] | None) -> None:
        self.text.setText(status_text(session) if session else "")
        replay = session if isinstance(session, ReplaySession) else None
        share, count = (replay.progress, len(replay.source.assumptions)) if replay else (None, 0)
        self.progress.setVisible(share is not None)
        self.progress.setValue(round(100 * (share or 0)))
        self.stop_or_resume.setVisible(bool(replay and (share is not None or not replay.is_complete)))
        self.stop_or_resume.setText("Resume tracking" if share is None else "Cancel tracking")
        self.assumptions.setVisible(count > 0)
        self.assumptions.setText("1 assumption" if count == 1 else f"{count} assumptions")
