"""The timeline: event rate, score, states, triggers and the operator's boxes. Click or drag to seek."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPixmap, QPolygonF, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from evtrack.gui.painting import state_colour, to_qimage
from evtrack.results import STATE_COLOURS
from evtrack.session.base import Session
from evtrack.session.rows import NO_ROWS, STATES
from evtrack.session.targets import Target

MARGIN_PX, MARKS_PX, CURVES_PX, STATES_PX, AXIS_PX = 10, 10, 38, 9, 18
REFRESH_S = 0.2
EARLIER_ROWS_ALPHA = 95
MIN_SPAN_US = 1000
HELP = (
    "Grey: event rate. Line: score. Band: state, pale until tracked anew. Triangles: your boxes. Ticks: triggers.\n"
    "Click or drag to seek; the wheel zooms."
)


class Timeline(QWidget):
    sought = Signal(object)
    """A time on the source's clock; `int` would be Qt's 32 bits."""

    def __init__(self) -> None:
        super().__init__()
        self._session: Session[Any] | None = None
        self._zoomed_us: tuple[int, int] | None = None
        self._backdrop, self._backdrop_s, self._playhead_px = QPixmap(), 0.0, 0
        self.setFixedHeight(MARKS_PX + CURVES_PX + STATES_PX + AXIS_PX + 2)
        self.setToolTip(HELP)
        self.setAccessibleName("Timeline")

    def show_session(self, session: Session[Any] | None) -> None:
        if session is not self._session:
            self._session, self._zoomed_us, self._backdrop_s = session, None, 0.0
        playhead_px = round(self.x_of(session.position_us)) if session else 0
        if self._zoomed_us and session and playhead_px != self._playhead_px and not 0 <= playhead_px <= self.width():
            self._set_span(session.position_us, self._zoomed_us[1] - self._zoomed_us[0], 0.1)
        # The curves cost milliseconds and change slowly; the playhead costs nothing.
        if time.monotonic() - self._backdrop_s > REFRESH_S:
            self._draw_backdrop()
        elif playhead_px == self._playhead_px:
            return
        self._playhead_px = playhead_px
        self.update()

    def x_of(self, t_us: Any) -> Any:
        start_us, end_us = self._span_us()
        return MARGIN_PX + (t_us - start_us) / (end_us - start_us) * (self.width() - 2 * MARGIN_PX)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._backdrop)
            if self._session:
                painter.fillRect(self._playhead_px - 1, 0, 2, self.height() - AXIS_PX, QColor(213, 94, 0))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._draw_backdrop()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not self._session:
            return
        x, t_us = event.position().x(), self._time_at(event.position().x())
        # An operator's box is one window in thousands, so its mark attracts the pointer.
        near = [
            s.keyframe.t_start_us
            for s in self._session.target.segments
            if abs(self.x_of(s.keyframe.t_start_us) - x) <= 4
        ]
        self.sought.emit(min(near, key=lambda start_us: abs(start_us - t_us), default=t_us))

    def wheelEvent(self, event: QWheelEvent) -> None:
        (start_us, end_us), about_us = self._span_us(), self._time_at(event.position().x())
        length_us = round((end_us - start_us) / 1.4 ** (event.angleDelta().y() / 120))
        self._set_span(about_us, max(length_us, MIN_SPAN_US), (about_us - start_us) / (end_us - start_us))
        self.update()

    def _whole_us(self) -> tuple[int, int]:
        source = self._session.source if self._session else None
        first_us = (source.t_first_us if source else None) or 0
        return first_us, max((source.t_last_us if source else None) or 0, first_us + 1)

    def _span_us(self) -> tuple[int, int]:
        return self._zoomed_us or self._whole_us()

    def _set_span(self, about_us: int, length_us: int, share: float) -> None:
        first_us, last_us = self._whole_us()
        start_us = max(first_us, min(about_us - round(share * length_us), last_us - length_us))
        self._zoomed_us = (start_us, start_us + length_us) if length_us < last_us - first_us else None
        self._draw_backdrop()

    def _time_at(self, x: float) -> int:
        start_us, end_us = self._span_us()
        return start_us + round((x - MARGIN_PX) / (self.width() - 2 * MARGIN_PX) * (end_us - start_us))

    def _draw_backdrop(self) -> None:
        self._backdrop, self._backdrop_s = QPixmap(self.size() * self.devicePixelRatioF()), time.monotonic()
        self._backdrop.setDevicePixelRatio(self.devicePixelRatioF())
        self._backdrop.fill(self.palette().base().color())
        if not (session := self._session):
            return
        ink, columns = self.palette().text().color(), max(2, self.width() - 2 * MARGIN_PX)
        start_us, end_us = self._span_us()
        edges_us = start_us + (np.arange(columns + 1) * ((end_us - start_us) / columns)).astype(np.int64)
        with QPainter(self._backdrop) as painter:
            self._draw_rate(painter, session.rates_per_s(edges_us[:-1]))
            self._draw_track(painter, session.target, edges_us, ink)
            painter.setPen(state_colour("resting").darker(130))
            trigger_px = np.unique(self.x_of(session.trigger_times_us).clip(-1, self.width()).astype(int))
            painter.drawLines([QLineF(x, MARKS_PX, x, MARKS_PX + 6) for x in trigger_px.tolist()])
            painter.setPen(ink)
            painter.setBrush(ink)
            for segment in session.target.segments:
                x = self.x_of(segment.keyframe.t_start_us)
                painter.drawPolygon(QPolygonF([QPointF(x - 5, 1), QPointF(x + 5, 1), QPointF(x, MARKS_PX)]))
            self._draw_axis(painter, start_us - session.origin_us, end_us - session.origin_us, session.origin_us)

    def _draw_rate(self, painter: QPainter, rates: NDArray[np.float64]) -> None:
        heights = CURVES_PX * np.sqrt(rates / max(rates.max(), 1))
        shade = np.full((CURVES_PX, len(rates), 4), 128, np.uint8)
        shade[..., 3] = 90 * (np.arange(CURVES_PX, 0, -1)[:, None] <= heights)
        painter.drawImage(MARGIN_PX, MARKS_PX, to_qimage(shade))

    def _draw_track(self, painter: QPainter, target: Target, edges_us: NDArray[np.int64], ink: QColor) -> None:
        if not (pieces := target.pieces()):
            return
        table = np.concatenate([NO_ROWS, *(one.table for one in pieces)])
        alphas = np.array([EARLIER_ROWS_ALPHA if one.is_earlier else 255 for one in pieces], np.uint8).repeat(
            [len(one.table) for one in pieces]
        )
        # Each column shows its worst row, so that one lost window in an hour is still seen.
        firsts = (np.searchsorted(table["t_start_us"], edges_us, "right") - 1).clip(0)
        states, scores = (
            np.maximum.reduceat(table["state"], firsts)[:-1],
            np.minimum.reduceat(table["score"], firsts)[:-1],
        )
        row_us = max(int(table["t_us"][0] - table["t_start_us"][0]), int(np.diff(table["t_us"][:2]).sum()))
        covered = (edges_us[1:] > table["t_start_us"][0]) & (
            (edges_us[:-1] < table["t_us"][firsts[:-1]] + row_us) | (np.diff(firsts) > 0)
        )
        colours = np.array([STATE_COLOURS[state] for state in STATES], np.uint8)[states]
        band = np.column_stack([colours, alphas[firsts[:-1]] * covered])[None]
        painter.drawImage(QRectF(MARGIN_PX, MARKS_PX + CURVES_PX + 1, len(states), STATES_PX), to_qimage(band))
        levels = (CURVES_PX - 1) * (1 - scores.clip(0, 1))
        before, heights = np.append(levels[0], levels[:-1]), np.arange(CURVES_PX)[:, None]
        line = np.zeros((CURVES_PX, len(scores), 4), np.uint8)
        line[..., :3] = ink.red(), ink.green(), ink.blue()
        scored = covered & (scores > 0)
        before = np.where(np.append(False, scored[:-1]), before, levels)
        line[..., 3] = 255 * (
            scored & (heights >= np.minimum(before, levels) - 0.5) & (heights <= np.maximum(before, levels) + 0.5)
        )
        painter.drawImage(MARGIN_PX, MARKS_PX, to_qimage(line))

    def _draw_axis(self, painter: QPainter, start_us: int, end_us: int, origin_us: int) -> None:
        least_us = 90 * (end_us - start_us) / self.width()
        step_us = next(
            step for power in range(19) for step in (10**power, 2 * 10**power, 5 * 10**power) if step >= least_us
        )
        top = self.height() - AXIS_PX
        for t_us in range(-(-start_us // step_us) * step_us, end_us + 1, step_us):
            x = self.x_of(origin_us + t_us)
            painter.drawLine(QLineF(x, top, x, top + 4))
            painter.drawText(QRectF(x + 3, top, 90, AXIS_PX), Qt.AlignmentFlag.AlignVCenter, f"{t_us / 1e6:.10g} s")
