"""The timeline: a ruler, the event rate with the selected target's score, and a lane for each target."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyqtgraph import arrayToQPath
from PySide6.QtCore import QLineF, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import (
    QBrush,
    QColor,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPixmap,
    QPolygonF,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QWidget

from evtrack.gui.lanes import Lane, lane_image, lane_of, stack
from evtrack.gui.legend import round_below
from evtrack.gui.pacing import Pace
from evtrack.gui.painting import colour_of, faded, line_pen, tinted
from evtrack.gui.themes import theme
from evtrack.session.base import Session
from evtrack.session.targets import Target

NAMES_PX, MARGIN_PX, RULER_PX, CURVES_PX = 104, 14, 20, 28
LANES_TOP_PX = RULER_PX + CURVES_PX + 4
MIN_LANE_PX, NAMED_LANE_PX, MAX_LANE_PX = 6, 13, 20
MIN_SPAN_US = 1000
HELP = "Drag to seek, Shift+drag to select a span; the wheel zooms.\nTicks on the ruler are triggers."


class Timeline(QWidget):
    sought = Signal(object)
    """A time on the source's clock; `int` would be Qt's 32 bits."""
    target_clicked = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.lane_areas: list[QRectF] = []
        """For each target, the level that its lane lies on."""
        self._session: Session[Any] | None = None
        self._zoomed_us: tuple[int, int] | None = None
        self._anchor_us: int | None = None
        self._lanes: list[Lane] = []
        self._kept_lanes: dict[Hashable, Lane] = {}
        self._backdrop, self._playhead_px, self._position_us = QPixmap(), 0, 0
        self._drawn: object = None
        self._pace, self._is_seeking = Pace(), False
        self.setMinimumHeight(LANES_TOP_PX + MAX_LANE_PX + 4)
        self.setToolTip(HELP)
        self.setAccessibleName("Timeline")

    @property
    def span_us(self) -> tuple[int, int]:
        """The stretch of time on show."""
        return self._zoomed_us or self._whole_us()

    @property
    def selection_us(self) -> tuple[int, int] | None:
        """The starts of the first and the last window, from the anchor to the playhead."""
        if self._anchor_us is None or not self._session:
            return None
        here_us = self._session.window_start_us()
        return min(self._anchor_us, here_us), max(self._anchor_us, here_us)

    def select_from(self, t_us: int | None) -> None:
        self._anchor_us = t_us
        self.update()

    def show_session(self, session: Session[Any] | None) -> None:
        if session is not self._session:
            self._session, self._zoomed_us, self._anchor_us, self._kept_lanes = session, None, None, {}
            self._drawn, self._pace = None, Pace()
        if not session:
            return
        has_moved, self._position_us = session.position_us != self._position_us, session.position_us
        if self._zoomed_us and has_moved and not self._zoomed_us[0] <= self._position_us <= self._zoomed_us[1]:
            self._set_span(self._position_us, self._zoomed_us[1] - self._zoomed_us[0], 0.1)
        # Far outside a zoomed or a live span, it would not fit Qt's 32 bits.
        playhead_px = round(min(max(self.x_of(session.position_us), -MARGIN_PX), self.width() + MARGIN_PX))
        # The lanes cost milliseconds and change slowly; the playhead costs nothing.
        if self._pace.is_due:
            with self._pace.working():
                self.refresh()
        if playhead_px != self._playhead_px:
            self._playhead_px = playhead_px
            self.update()

    def refresh(self) -> None:
        """Redraw all that lies behind the playhead, if any of it has changed."""
        if not (session := self._session):
            return
        start_us, end_us = self.span_us
        edges_us = start_us + np.linspace(0, end_us - start_us, self._columns() + 1).astype(np.int64)
        rates, triggers_us = session.rates_per_s(edges_us[:-1]), session.trigger_times_us
        state = session.revision, session.active, start_us, end_us, rates.sum(), len(triggers_us), self.size(), theme()
        if state != self._drawn:
            self._drawn = state
            self._draw_backdrop(session, edges_us, rates, triggers_us)
            self.update()

    def zoom_by(self, notches: float, about_us: int) -> None:
        start_us, end_us = self.span_us
        length_us = round((end_us - start_us) / 1.4**notches)
        self._set_span(about_us, max(length_us, MIN_SPAN_US), (about_us - start_us) / (end_us - start_us))

    def x_of(self, t_us: Any) -> Any:
        start_us, end_us = self.span_us
        return NAMES_PX + (t_us - start_us) / (end_us - start_us) * self._columns()

    def sizeHint(self) -> QSize:
        return QSize(600, LANES_TOP_PX + 76)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._backdrop)
            painter.setClipRect(NAMES_PX - 6, 0, self.width(), self.height())
            if selection_us := self.selection_us:
                painter.fillRect(self._area_of(*selection_us), faded(theme().accent, 0.25))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(self._playhead_px - 1, 2, 2, self.height(), QColor(theme().accent))
            _draw_shape(painter, QPointF(self._playhead_px, 0), [(-6, 0), (6, 0), (0, 8)], theme().accent)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.refresh()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        at = event.position()
        if (index := self._target_at(at)) is not None:
            self.target_clicked.emit(index)
        self._is_seeking = at.x() >= NAMES_PX - 4
        if self._session and self._is_seeking:
            self.mouseMoveEvent(event)
            if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
                self.select_from(self._session.window_start_us())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not self._session or not self._is_seeking:
            return
        x, t_us = event.position().x(), self._time_at(event.position().x())
        # An operator's box is one window in thousands, so its mark attracts the pointer.
        near = [box.t_start_us for box in self._session.target.boxes if abs(self.x_of(box.t_start_us) - x) <= 4]
        self.sought.emit(min(near, key=lambda start_us: abs(start_us - t_us), default=t_us))

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom_by(event.angleDelta().y() / 120, self._time_at(event.position().x()))

    def _columns(self) -> int:
        return max(2, self.width() - NAMES_PX - MARGIN_PX)

    def _whole_us(self) -> tuple[int, int]:
        source = self._session.source if self._session else None
        first_us = (source.t_first_us if source else None) or 0
        return first_us, max((source.t_last_us if source else None) or 0, first_us + 1)

    def _set_span(self, about_us: int, length_us: int, share: float) -> None:
        first_us, last_us = self._whole_us()
        start_us = max(first_us, min(about_us - round(share * length_us), last_us - length_us))
        self._zoomed_us = (start_us, start_us + length_us) if length_us < last_us - first_us else None
        self.refresh()

    def _time_at(self, x: float) -> int:
        start_us, end_us = self.span_us
        return start_us + round((x - NAMES_PX) / self._columns() * (end_us - start_us))

    def _area_of(self, start_us: int, end_us: int) -> QRectF:
        left, right = (min(max(self.x_of(t_us), NAMES_PX), NAMES_PX + self._columns()) for t_us in (start_us, end_us))
        return QRectF(left, 0, right - left, self.height())

    def _target_at(self, at: QPointF) -> int | None:
        """Of the lanes that share a level, the one with a row there."""
        level = [index for index, area in enumerate(self.lane_areas) if area.top() <= at.y() < area.bottom()]
        column = min(max(int(at.x()) - NAMES_PX, 0), self._columns() - 1)
        return next((index for index in level if len(level) == 1 or self._lanes[index].states[column] >= 0), None)

    def _draw_backdrop(
        self, session: Session[Any], edges_us: NDArray[np.int64], rates: NDArray[Any], triggers_us: NDArray[np.int64]
    ) -> None:
        targets, kept, colours = session.work.targets, self._kept_lanes, theme()
        keys = [(target.revision, edges_us[0], edges_us[-1], len(edges_us)) for target in targets]
        self._lanes = [kept.get(key) or lane_of(target, edges_us) for key, target in zip(keys, targets, strict=True)]
        self._kept_lanes = dict(zip(keys, self._lanes, strict=True))
        self._backdrop = QPixmap(self.size() * self.devicePixelRatioF())
        self._backdrop.setDevicePixelRatio(self.devicePixelRatioF())
        self._backdrop.fill(QColor(colours.panel))
        with QPainter(self._backdrop) as painter:
            font = self.font()
            font.setPointSizeF(0.9 * font.pointSizeF())
            painter.setFont(font)
            self._draw_ruler(painter, session.origin_us, triggers_us)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._draw_curves(painter, rates, self._lanes[session.active], colour_of(session.target.colour))
            self._draw_lanes(painter, targets, session.active)
            for outside_us in zip(
                (edges_us[0], session.work.range_us[1]), (session.work.range_us[0], edges_us[-1]), strict=True
            ):
                self._draw_outside(painter, self._area_of(*map(int, outside_us)))

    def _draw_ruler(self, painter: QPainter, origin_us: int, triggers_us: NDArray[np.int64]) -> None:
        start_us, end_us = (t_us - origin_us for t_us in self.span_us)
        step_us = max(1, round(round_below(220 * (end_us - start_us) / self._columns())))
        for t_us in range(-(-start_us // step_us) * step_us, end_us + 1, step_us):
            x, text = round(self.x_of(origin_us + t_us)), f"{t_us / 1e6:.10g} s"
            painter.fillRect(x, 4, 1, self.height(), QColor(theme().line))
            if x + 4 + painter.fontMetrics().horizontalAdvance(text) < self.width():
                painter.setPen(QColor(theme().muted))
                painter.drawText(QRectF(x + 4, 0, 120, RULER_PX), Qt.AlignmentFlag.AlignVCenter, text)
        painter.setPen(QColor(theme().ink))
        trigger_px = np.unique(self.x_of(triggers_us).clip(-1, self.width()).astype(int))
        painter.drawLines([QLineF(x, RULER_PX - 3, x, RULER_PX + 3) for x in trigger_px.tolist() if x >= NAMES_PX])

    def _draw_curves(self, painter: QPainter, rates: NDArray[np.float64], lane: Lane, colour: QColor) -> None:
        heights = CURVES_PX * np.sqrt(rates / max(rates.max(), 1))
        shade = 0.45 * (heights - np.arange(CURVES_PX)[::-1, None]).clip(0, 1)
        painter.drawImage(NAMES_PX, RULER_PX, tinted(QColor(theme().faint), shade))
        xs, ys = NAMES_PX + 0.5 + np.arange(len(rates)), RULER_PX + 1 + (CURVES_PX - 2) * (1 - lane.scores.clip(0, 1))
        painter.strokePath(arrayToQPath(xs, ys, connect="finite"), line_pen(colour))
        for line, (text, ink) in enumerate((("score", colour), ("event rate", QColor(theme().muted)))):
            painter.setPen(ink)
            area = QRectF(12, RULER_PX + line * CURVES_PX / 2, NAMES_PX, CURVES_PX / 2)
            painter.drawText(area, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextDontClip, text)

    def _draw_lanes(self, painter: QPainter, targets: tuple[Target, ...], active: int) -> None:
        room_px = self.height() - LANES_TOP_PX - 3
        levels = stack(self._lanes, room_px // MIN_LANE_PX)
        pitch_px = min(MAX_LANE_PX, room_px / (max(levels) + 1))
        self.lane_areas = [QRectF(0, LANES_TOP_PX + level * pitch_px, self.width(), pitch_px) for level in levels]
        painter.fillRect(self.lane_areas[active], faded(theme().accent, 0.14))
        band_px = max(2, round(0.68 * pitch_px))
        has_names = pitch_px >= NAMED_LANE_PX and len(set(levels)) == len(levels)
        for index, (target, lane, area) in enumerate(zip(targets, self._lanes, self.lane_areas, strict=True)):
            band = QRectF(NAMES_PX, round(area.center().y() - band_px / 2), self._columns(), band_px)
            painter.drawImage(band, lane_image(lane, colour_of(target.colour), band_px))
            if has_names or index == active:
                name = painter.fontMetrics().elidedText(target.name, Qt.TextElideMode.ElideMiddle, NAMES_PX - 22)
                painter.setPen(QColor(theme().ink if index == active else theme().muted))
                flags = Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextDontClip
                middle = min(max(area.center().y(), LANES_TOP_PX + 7), self.height() - 9)
                painter.drawText(QRectF(12, middle, NAMES_PX, 0), flags, name)
            for x in {round(self.x_of(box.t_start_us)) for box in target.boxes}:
                if NAMES_PX <= x <= self.width():
                    draw_box_mark(painter, QPointF(x, band.center().y()), min(5.5, band_px / 2 + 1.5))

    def _draw_outside(self, painter: QPainter, area: QRectF) -> None:
        """Veil what lies before the in point or after the out point."""
        if area.width() > 0:
            painter.fillRect(area, faded(theme().panel, 0.6))
            painter.fillRect(area, QBrush(faded(theme().faint, 0.6), Qt.BrushStyle.BDiagPattern))


def draw_box_mark(painter: QPainter, centre: QPointF, radius_px: float) -> None:
    """The diamond that stands for one of the operator's boxes."""
    corners = [(-radius_px, 0), (0, -radius_px), (radius_px, 0), (0, radius_px)]
    _draw_shape(painter, centre, corners, theme().ink)


def _draw_shape(painter: QPainter, origin: QPointF, corners: list[tuple[float, float]], colour: str) -> None:
    painter.setPen(line_pen(theme().panel))
    painter.setBrush(QColor(colour))
    painter.drawPolygon(QPolygonF([origin + QPointF(*corner) for corner in corners]))
