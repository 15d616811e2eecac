"""The right panel's tabs. Only the one on show is kept up to date."""

from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QTabWidget

from evtrack.gui.live_panel import LivePanel
from evtrack.gui.measurements import Measurer
from evtrack.gui.model_panel import ModelPanel
from evtrack.gui.plots import Plots
from evtrack.gui.scene import Layers
from evtrack.gui.settings_panel import SettingsPanel
from evtrack.gui.summary import SummaryPanel
from evtrack.gui.widgets import scrolling, with_role
from evtrack.session.base import Session
from evtrack.session.live_session import LiveSession


class SideTabs(QTabWidget):
    summary: SummaryPanel

    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.model, self.plots, self.settings, self.live = ModelPanel(layers), Plots(), SettingsPanel(), LivePanel()
        self.measurer = Measurer()
        self.tabBar().setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def lay_out(self, actions: dict[str, QAction]) -> None:
        self.summary = SummaryPanel(actions)
        self.addTab(self.model, "Model")
        self.addTab(self.plots, "Plots")
        self.addTab(self.summary, "Summary")
        for panel, title in ((self.settings, "Settings"), (self.live, "Live")):
            panel.setContentsMargins(3, 0, 3, 0)
            self.addTab(with_role(scrolling(panel), "form"), title)

    def adopt(self, session: Session[Any] | None) -> None:
        self.measurer.close()
        self.measurer = Measurer()
        self.model.show_scene(None)
        self.live.show_session(session if isinstance(session, LiveSession) else None)
        self.setTabVisible(self.count() - 1, isinstance(session, LiveSession))

    def show_session(self, session: Session[Any] | None, span_us: tuple[int, int]) -> None:
        """`span_us` is the timeline's."""
        self.settings.show_session(session)
        if session and self.live.isVisible():
            self.live.show_session(session)
        elif session and self.plots.isVisible() and (measurements := self.measurer.poll(session)):
            self.plots.show_measurements(measurements, session, span_us)
        elif session and self.summary.isVisible() and (measurements := self.measurer.poll(session)):
            self.summary.show_measurements(measurements)
