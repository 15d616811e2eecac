"""The three charts: position and speed over time, the path, and the spectrum. Each shows all targets."""

from itertools import chain
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPen, QWheelEvent
from PySide6.QtWidgets import QFrame, QGraphicsItem

from evtrack.boxes import Box
from evtrack.gui.dragging import Point, corners_of
from evtrack.gui.measurements import Measurements
from evtrack.gui.painting import colour_of, faded, line_pen
from evtrack.gui.themes import theme
from evtrack.measuring.calibration import Calibration
from evtrack.session.base import Session
from evtrack.session.targets import Target

Series = NDArray[np.float64]
MAX_COLUMNS, MAX_PATH_POINTS = 400, 20_000
# Beyond this many points in a chart, smooth and wide lines would stall the window.
MAX_SMOOTH_POINTS = 6000
NOTABLE_SHARE, SPECTRUM_MARGIN = 0.03, 2


def envelope(x: Series, y: Series, columns: int = MAX_COLUMNS) -> tuple[Series, Series]:
    """A long curve as each column's lowest and highest value, so that no spike is lost."""
    if len(x) <= 2 * columns:
        return x, y
    firsts = np.arange(columns) * len(x) // columns
    return x[firsts].repeat(2), np.column_stack([np.fmin.reduceat(y, firsts), np.fmax.reduceat(y, firsts)]).ravel()


class Chart(pg.GraphicsLayoutWidget):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.ci.setContentsMargins(0, 6, 6, 0)
        self.ci.setSpacing(8)
        self.plots = [self.addPlot(row=row, col=0, enableMenu=False) for row in range(count)]
        self.curves: dict[str, list[pg.PlotCurveItem]] = {}
        """By target name, one for each plot."""
        # Items are used again, never dropped: Python might collect them on another thread, which Qt does not survive.
        self._made: list[list[pg.PlotCurveItem]] = [[] for _ in self.plots]
        self._used = [0] * count
        self._style: object = None
        for plot in self.plots:
            plot.getAxis("left").setWidth(56)

    def draw(self, measurements: Measurements, session: Session[Any], span_s: tuple[float, float]) -> None:
        """`span_s` is the timeline's."""
        raise NotImplementedError

    def show_playhead(self, session: Session[Any]) -> None:
        """Most charts have none."""

    def _reset(self, x_title: str, *y_titles: str) -> None:
        """Hide all curves, and title the axes."""
        self.curves, self._used = {}, [0] * len(self.plots)
        for curve in chain.from_iterable(self._made):
            curve.hide()
        if self._style == (style := (x_title, y_titles, theme())):
            return
        self._style = style
        self.setBackground(theme().panel)
        for plot, y_title in zip(self.plots, y_titles, strict=True):
            plot.getViewBox().setBackgroundColor(theme().field)
            for side, title in (("left", y_title), ("bottom", x_title if plot is self.plots[-1] else "")):
                axis = plot.getAxis(side)
                axis.enableAutoSIPrefix(False)
                axis.setPen(theme().line)
                axis.setTextPen(theme().muted)
                axis.setStyle(maxTickLevel=1, maxTextLevel=1, tickLength=3, showValues=bool(title))
                axis.setLabel(title or None, color=theme().muted)

    def _add_curves(self, curves: list[tuple[Target, list[tuple[Series, Series]]]], selected: Target) -> None:
        """Each target has a curve for each plot. The selected one's are bolder, and on top."""
        is_smooth = sum(len(x) for _, series in curves for x, _ in series) <= MAX_SMOOTH_POINTS
        for target, series in curves:
            is_selected = target.name == selected.name
            pen = line_pen(colour_of(target.colour), 1.8 if is_selected and is_smooth else 1)
            self.curves[target.name] = [self._add_curve(index, *xy, pen, is_smooth) for index, xy in enumerate(series)]
            for curve in self.curves[target.name]:
                curve.setZValue(is_selected)

    def _add_curve(self, plot: int, x: Series, y: Series, pen: QPen, is_smooth: bool = True) -> pg.PlotCurveItem:
        made = self._made[plot]
        if self._used[plot] == len(made):
            made.append(pg.PlotCurveItem())
            made[-1].setSegmentedLineMode("on")
            # So that the playhead's moving over it costs nothing.
            made[-1].setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
            self.plots[plot].addItem(made[-1])
        curve = made[self._used[plot]]
        self._used[plot] += 1
        curve.show()
        curve.setData(x, y, pen=pen, connect="finite", antialias=is_smooth)
        return curve


class MotionChart(Chart):
    """Its time axis is the timeline's: a click seeks, and the wheel zooms both."""

    sought = Signal(float)
    zoomed = Signal(float, float)
    """By so many notches, about a time in seconds."""

    def __init__(self) -> None:
        super().__init__(3)
        self._playheads = [pg.InfiniteLine() for _ in self.plots]
        for plot, playhead in zip(self.plots, self._playheads, strict=True):
            plot.hideButtons()
            playhead.setZValue(2)
            plot.addItem(playhead, ignoreBounds=True)

    def draw(self, measurements: Measurements, session: Session[Any], span_s: tuple[float, float]) -> None:
        unit = measurements.work.calibration.unit_name
        self._reset("time (s)", f"x ({unit})", f"y ({unit})", f"speed ({unit}/s)")
        curves = []
        for target, measured in measurements.targets:
            motion = measured.motion
            first, last = motion.time_s.searchsorted(span_s)
            rows = slice(max(0, first - 1), last + 1)
            values = motion.position[rows].real, motion.position[rows].imag, np.abs(motion.velocity[rows])
            # A short track has only a few of the chart's columns.
            share = np.ptp(motion.time_s[rows]) / (span_s[1] - span_s[0])
            columns = max(8, round(MAX_COLUMNS * min(1, share)))
            curves.append((target, [envelope(motion.time_s[rows], one, columns) for one in values]))
        self._add_curves(curves, session.target)
        for plot, playhead in zip(self.plots, self._playheads, strict=True):
            plot.setXRange(*span_s, padding=0)
            playhead.setPen(line_pen(theme().accent))
        # From zero, or a steady speed would look wild.
        fastest = max((np.fmax.reduce(series[2][1], initial=0) for _, series in curves), default=0)
        self.plots[2].setYRange(0, 1.08 * fastest or 1, padding=0)

    def show_playhead(self, session: Session[Any]) -> None:
        for playhead in self._playheads:
            playhead.setValue((session.position_us - session.origin_us) / 1e6)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.sought.emit(self._time_s(event.position()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons():
            self.mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        """pyqtgraph has seen no press."""

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoomed.emit(event.angleDelta().y() / 120, self._time_s(event.position()))

    def _time_s(self, position: QPointF) -> float:
        return self.plots[0].getViewBox().mapSceneToView(self.mapToScene(position.toPoint())).x()


class PathChart(Chart):
    def __init__(self) -> None:
        super().__init__(1)
        self.plots[0].setAspectLocked()
        self._now = pg.ScatterPlotItem(size=9)
        self._now.setZValue(2)
        self.plots[0].addItem(self._now, ignoreBounds=True)
        self._calibration = Calibration()
        self._shown: object = None

    def draw(self, measurements: Measurements, session: Session[Any], span_s: tuple[float, float]) -> None:
        work, (plot,), source = measurements.work, self.plots, session.source
        self._calibration, self._shown = work.calibration, None
        self._reset(f"x ({work.calibration.unit_name})", f"y ({work.calibration.unit_name})")
        plot.invertY(not work.calibration.y_up)
        self._add_outline(corners_of(Box(0, 0, source.width, source.height)), line_pen(theme().line))
        for zone in work.zones:
            self._add_outline(zone.corners_px, line_pen(faded(theme().muted, 0.8)))
        paths = [
            (target, measured.motion.position[slice(*measured.motion.time_s.searchsorted(span_s))])
            for target, measured in measurements.targets
        ]
        every = 1 + sum(len(path) for _, path in paths) // MAX_PATH_POINTS
        self._add_curves(
            [(target, [(path[::every].real, path[::every].imag)]) for target, path in paths], session.target
        )

    def show_playhead(self, session: Session[Any]) -> None:
        rows = zip(session.work.targets, session.results_shown(), strict=True)
        spots = [(target.colour, row.box.position) for target, row in rows if row and row.box]
        if spots != self._shown:
            self._shown, at = spots, self._calibration.positions(np.array([at for _, at in spots], complex))
            brushes = [colour_of(colour) for colour, _ in spots]
            self._now.setData(at.real, at.imag, brush=brushes, pen=line_pen(theme().field))

    def _add_outline(self, corners_px: list[Point] | tuple[Point, ...], pen: QPen) -> None:
        at = self._calibration.positions(np.array([complex(*corner) for corner in (*corners_px, corners_px[0])]))
        self._add_curve(0, at.real, at.imag, pen)


class SpectrumChart(Chart):
    """A dashed line marks each peak's frequency."""

    def __init__(self) -> None:
        super().__init__(1)
        self.plots[0].setLimits(xMin=0, yMin=0)

    def draw(self, measurements: Measurements, session: Session[Any], span_s: tuple[float, float]) -> None:
        self._reset("frequency (Hz)", f"amplitude ({measurements.work.calibration.unit_name})")
        spectra = [(target, measured.spectrum) for target, measured in measurements.targets if measured.spectrum]
        # Most of a spectrum is empty, so it is drawn only to some way past the last line worth seeing.
        notable_hz = [one.frequency_hz[one.amplitude >= NOTABLE_SHARE * one.peak_amplitude] for _, one in spectra]
        top_hz = SPECTRUM_MARGIN * max((frequencies_hz.max(initial=0) for frequencies_hz in notable_hz), default=0)
        curves = []
        for target, one in spectra:
            shown = one.frequency_hz <= top_hz
            curves.append((target, [envelope(one.frequency_hz[shown], one.amplitude[shown], 5 * MAX_COLUMNS)]))
        self._add_curves(curves, session.target)
        for target, one in spectra:
            pen = line_pen(colour_of(target.colour), 1, Qt.PenStyle.DashLine)
            self._add_curve(0, np.full(2, one.peak_hz), np.array([0, 1.05 * one.peak_amplitude]), pen)
