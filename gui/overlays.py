"""What is drawn over the events: maps, zones, axes, trails, boxes and labels."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QBrush, QColor, QPainter, QPolygonF

from evtrack.gui import maps
from evtrack.gui.dragging import Point
from evtrack.gui.labels import LabelPlacer
from evtrack.gui.painting import faded, line_pen
from evtrack.gui.scene import Layers, Scene, ShownTarget
from evtrack.gui.themes import DARK, LIGHT, Theme
from evtrack.gui.viewport import Viewport
from evtrack.measuring.calibration import Calibration
from evtrack.results import State

# Colour tells the target, so the line tells the state.
STATE_LINES: dict[State, Qt.PenStyle] = {"resting": Qt.PenStyle.DashLine, "uncertain": Qt.PenStyle.DotLine}
TRAIL_OPACITIES = (0.35, 0.65, 1.0)
AXIS_PX, ARROWHEAD_PX = 56, 8


class Label(NamedTuple):
    beside: QRectF
    text: str
    fill: QColor
    ink: QColor
    leader: QColor
    """Of the line that leads to a label which had to give way."""


def inks(scene: Scene) -> Theme:
    """The colours that show on the picture's paper, which may be light in a dark window."""
    return DARK if scene.is_dark else LIGHT


def polygon(points: list[Point] | tuple[Point, ...]) -> QPolygonF:
    return QPolygonF([QPointF(*point) for point in points])


def draw_box(painter: QPainter, box: QRectF, state: State, colour: QColor, width: float) -> None:
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.setPen(line_pen(colour, width, STATE_LINES.get(state, Qt.PenStyle.SolidLine)))
    # So that its edges stay crisp wherever between two pixels they lie.
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    painter.drawRect(box)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)


def draw_arrow(painter: QPainter, line: QLineF) -> None:
    """In screen pixels."""
    painter.drawLine(line)
    for turn_deg in (-155, 155):
        painter.drawLine(QLineF.fromPolar(ARROWHEAD_PX, line.angle() + turn_deg).translated(line.p2()))


def draw_on_sensor(painter: QPainter, scene: Scene, layers: Layers) -> None:
    """All that ends at the sensor's edge. The painter works in sensor pixels."""
    result, colours = scene.result, inks(scene)
    for region in scene.view.request.filters.excluded:
        painter.setPen(line_pen(colours.faint))
        painter.setBrush(faded(colours.faint, 0.35))
        painter.drawRect(QRectF(*region))
    if result and result.masks:
        for stream in layers.mask_streams:
            maps.draw_mask(painter, result.masks, layers.bsi_layer, stream, scene.is_dark)
    if result and result.response and layers.response:
        maps.draw_glow(painter, result.response, scene.is_dark)
    if result and result.search_region and layers.search_region:
        painter.setPen(line_pen(colours.faint, 1, Qt.PenStyle.DashLine))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRect(QRectF(*result.search_region))
    for zone in scene.zones if layers.zones else ():
        painter.setPen(line_pen(faded(colours.muted, 0.9)))
        painter.setBrush(faded(colours.muted, 0.1))
        painter.drawPolygon(polygon(zone.corners_px))
    for target in scene.targets if layers.trails else ():
        _draw_trail(painter, target)


class Annotations:
    """Boxes, axes and labels. The painter works in screen pixels."""

    def __init__(self) -> None:
        self.label_places: dict[Hashable, QRectF] = {}
        """Where each label was last drawn: a target's by its index, and a zone's by its name."""
        self._placer = LabelPlacer()

    def draw(self, painter: QPainter, scene: Scene, layers: Layers, viewport: Viewport) -> None:
        labels: dict[Hashable, Label] = {}
        transform, colours = viewport.transform, inks(scene)
        if layers.zones:
            _draw_axes(painter, scene.calibration, viewport, colours)
        # The selected target first, so that its label gets the best place.
        for index in sorted(range(len(scene.targets)), key=lambda index: index != scene.active):
            target, is_selected = scene.targets[index], index == scene.active
            if target.result and target.result.box:
                box, state = transform.mapRect(QRectF(*target.result.box)), target.result.state
                draw_box(painter, box, state, target.colour, 3 if is_selected else 2)
                text = target.name if state == "tracking" else f"{target.name} · {state}"
                labels[index] = Label(box, text, target.colour, QColor("black"), target.colour)
            elif target.awaited:
                draw_box(painter, transform.mapRect(QRectF(*target.awaited)), "uncertain", target.colour, 2)
        for zone in scene.zones if layers.zones else ():
            # At the corner that is highest on the screen.
            corner = min(transform.map(polygon(zone.corners_px)).toList(), key=lambda at: (round(at.y()), at.x()))
            fill, ink, leader = map(QColor, (colours.line, colours.ink, colours.muted))
            labels[zone.name] = Label(QRectF(corner, corner), zone.name, fill, ink, leader)
        self._draw_labels(painter, labels if layers.labels else {}, viewport.area)

    def _draw_labels(self, painter: QPainter, labels: dict[Hashable, Label], area: QRectF) -> None:
        metrics = painter.fontMetrics()
        texts = {
            key: metrics.elidedText(label.text, Qt.TextElideMode.ElideMiddle, 220)
            for key, label in labels.items()
            if area.intersects(label.beside.adjusted(0, 0, 1, 1))
        }
        sizes = {key: QSizeF(metrics.horizontalAdvance(text) + 10, metrics.height() + 2) for key, text in texts.items()}
        self.label_places = self._placer.place({key: (labels[key].beside, sizes[key]) for key in texts}, area)
        for key, place in self.label_places.items():
            beside = labels[key].beside
            if not place.adjusted(-6, -6, 6, 6).intersects(beside.adjusted(0, 0, 1, 1)):
                painter.setPen(line_pen(labels[key].leader))
                painter.drawLine(place.center(), _nearest_point(beside, place.center()))
        for key, place in self.label_places.items():
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QBrush(labels[key].fill))
            painter.drawRoundedRect(place, 3, 3)
            painter.setPen(labels[key].ink)
            painter.drawText(place, Qt.AlignmentFlag.AlignCenter, texts[key])


def _nearest_point(box: QRectF, point: QPointF) -> QPointF:
    return QPointF(min(max(point.x(), box.left()), box.right()), min(max(point.y(), box.top()), box.bottom()))


def _draw_trail(painter: QPainter, target: ShownTarget) -> None:
    """It fades towards its old end."""
    points = [QPointF(x, y) for x, y in target.trail]
    length = math.ceil(len(points) / len(TRAIL_OPACITIES))
    for index, opacity in enumerate(TRAIL_OPACITIES if points else ()):
        painter.setPen(line_pen(faded(target.colour, opacity), 1.8))
        painter.drawPolyline(points[index * length : (index + 1) * length + 1])


def _draw_axes(painter: QPainter, calibration: Calibration, viewport: Viewport, colours: Theme) -> None:
    """Nothing while they are the sensor's own."""
    if calibration == Calibration(calibration.mm_per_px, calibration.unit):
        return
    origin, *tips = (viewport.to_screen((at.real, at.imag)) for at in calibration.on_sensor(np.array([0, 1, 1j])))
    painter.setPen(line_pen(colours.muted, 1.3))
    for name, tip in zip("xy", tips, strict=True):
        axis = QLineF(origin, tip)
        axis.setLength(AXIS_PX)
        draw_arrow(painter, axis)
        axis.setLength(AXIS_PX + 10)
        painter.drawText(QRectF(axis.p2() - QPointF(10, 10), QSizeF(20, 20)), Qt.AlignmentFlag.AlignCenter, name)
