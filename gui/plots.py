"""The Plots tab: a choice of chart, with its legend above it, clear of the data."""

from html import escape
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QStackedWidget, QTabBar, QVBoxLayout, QWidget

from evtrack.gui.charts import Chart, MotionChart, PathChart, SpectrumChart
from evtrack.gui.measurements import Measured, Measurements
from evtrack.gui.pacing import Pace
from evtrack.gui.painting import colour_of
from evtrack.gui.themes import theme
from evtrack.gui.widgets import with_role
from evtrack.session.base import Session
from evtrack.session.targets import Target

MAX_LEGEND_ENTRIES, MAX_NAME_LETTERS = 10, 24


class Plots(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.motion, self.path, self.spectrum = MotionChart(), PathChart(), SpectrumChart()
        self.choice = with_role(QTabBar(drawBase=False, expanding=False), "segments")
        self.choice.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.legend = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True)
        self._charts = QStackedWidget()
        self._pace, self._span_us = Pace(), (0, 0)
        self._choice: object = None
        self._measurements: Measurements | None = None
        for title, chart in (("Motion", self.motion), ("Path", self.path), ("Spectrum", self.spectrum)):
            self.choice.addTab(title)
            self._charts.addWidget(chart)
        self.choice.currentChanged.connect(self._charts.setCurrentIndex)
        column = QVBoxLayout(self)
        column.setContentsMargins(12, 10, 6, 4)
        for widget, stretch in ((self.choice, 0), (self.legend, 0), (self._charts, 1)):
            column.addWidget(widget, stretch)

    def show_measurements(self, measurements: Measurements, session: Session[Any], span_us: tuple[int, int]) -> None:
        chart = self._charts.currentWidget()
        assert isinstance(chart, Chart)
        choice = chart, session.active, theme()
        has_news = measurements is not self._measurements or span_us != self._span_us
        if choice != self._choice or (has_news and self._pace.is_due):
            self._choice, self._measurements, self._span_us = choice, measurements, span_us
            start_s, end_s = ((t_us - session.origin_us) / 1e6 for t_us in span_us)
            with self._pace.working():
                chart.draw(measurements, session, (start_s, end_s))
            self.legend.setText(self._legend_text(measurements, session.target))
        chart.show_playhead(session)

    def _legend_text(self, measurements: Measurements, selected: Target) -> str:
        targets, unit = measurements.targets, measurements.work.calibration.unit_name
        listed = targets[:MAX_LEGEND_ENTRIES]
        if unlisted := [pair for pair in targets[MAX_LEGEND_ENTRIES:] if pair[0].name == selected.name]:
            listed = listed[:-1] + unlisted
        entries = [self._entry(target, measured, unit) for target, measured in listed]
        if len(targets) > len(listed):
            entries.append(f"and&nbsp;{len(targets) - len(listed)}&nbsp;more")
        return "&nbsp;&nbsp; ".join(entries) or "Track a target to plot it."

    def _entry(self, target: Target, measured: Measured, unit: str) -> str:
        text, spectrum = escape(target.name[:MAX_NAME_LETTERS]), measured.spectrum
        if self._charts.currentWidget() is self.spectrum:
            text += (
                f": <b>{spectrum.peak_hz:.4g} Hz</b>, {spectrum.peak_amplitude:.3g} {unit}"
                if spectrum
                else ": too short"
            )
        return f'<span style="color: {colour_of(target.colour).name()}">●</span>&nbsp;{text.replace(" ", "&nbsp;")}'
