"""The main view: the events with the track over them. Dragging draws a box; the wheel zooms; the right button pans."""

import math
from itertools import pairwise
from typing import Literal, TypeAlias

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QTransform, QWheelEvent
from PySide6.QtWidgets import QWidget

from evtrack.boxes import Box
from evtrack.gui.dragging import HANDLES, Drag, Grip, Point, grip_at, handle_point
from evtrack.gui.painting import draw_box, draw_mask, draw_response, line_pen, state_colour
from evtrack.gui.scene import Layers, Scene
from evtrack.session.rows import STATES, centres_px

Tool: TypeAlias = Literal["box", "exclude", "scale"]

WELCOME = "Open a recording (Ctrl+O), drop one here, or choose a camera.\nThen drag a box round the object to track."
TOOL_HINTS: dict[Tool, str] = {
    "box": "Drag a box round the object to track",
    "exclude": "Drag over the region to ignore; Esc cancels",
    "scale": "Drag along something of known length; Esc cancels",
}
HANDLE_PX, REACH_PX, MIN_DRAG_PX = 6, 7, 4
MAX_ZOOM = 64
DRAFT_COLOUR = QColor(213, 94, 0)
CURSORS = {
    (0, 0): Qt.CursorShape.SizeAllCursor,
    (1, 0): Qt.CursorShape.SizeHorCursor,
    (0, 1): Qt.CursorShape.SizeVerCursor,
    (1, 1): Qt.CursorShape.SizeFDiagCursor,
    (1, -1): Qt.CursorShape.SizeBDiagCursor,
}


class EventView(QWidget):
    drag_began = Signal()
    drag_dropped = Signal()
    """It was cancelled, or too short to mean anything."""
    box_drawn = Signal(object)
    target_clicked = Signal(int)
    region_drawn = Signal(object)
    line_drawn = Signal(float)
    """Its length in sensor pixels."""

    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.scene: Scene | None = None
        self.tool: Tool = "box"
        self.message = WELCOME
        self.redraws = 0
        self._layers = layers
        self._zoom, self._pan = 1.0, QPointF()
        self._drag: Drag | None = None
        self._panning_from: QPointF | None = None
        self.setMinimumSize(320, 200)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setAccessibleName("Event view")

    def show_scene(self, scene: Scene | None) -> None:
        if scene != self.scene:
            self.scene = scene
            self.update()

    def use_tool(self, tool: Tool) -> None:
        self.tool = tool
        self.update()

    def cancel(self) -> bool:
        """Returns whether there was a drag or a tool to cancel."""
        had_drag, had_tool, self._drag = self._drag is not None, self.tool != "box", None
        self.use_tool("box")
        if had_drag:
            self.drag_dropped.emit()
        return had_drag or had_tool

    def fit(self) -> None:
        self._zoom, self._pan = 1.0, QPointF()
        self.update()

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        about = QRectF(self.rect()).center() if about is None else about
        before = self.to_sensor(about)
        self._zoom = min(max(self._zoom * factor, 1), MAX_ZOOM)
        self._pan_by(about - self.to_screen(before))

    def to_screen(self, point: Point) -> QPointF:
        return self._transform().map(QPointF(*point))

    def to_sensor(self, position: QPointF) -> Point:
        point = self._transform().inverted()[0].map(position)
        return point.x(), point.y()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), self.palette().window().color().darker(115))
            if self.scene is None:
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, self.message)
                return
            self.redraws += 1
            painter.setTransform(self._transform())
            # Shrinking without smoothing would leave out whole rows of events.
            painter.setRenderHint(
                QPainter.RenderHint.SmoothPixmapTransform, self._scale() * self.devicePixelRatioF() < 1
            )
            painter.drawImage(0, 0, self.scene.image)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, False)
            self._paint_track(painter, self.scene)
            self._paint_draft(painter, self.scene)
            painter.resetTransform()
            self._paint_labels(painter, self.scene)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.scene is None or self._drag:
            return
        if event.button() != Qt.MouseButton.LeftButton:
            self._panning_from = event.position()
            return
        point, grip = self.to_sensor(event.position()), self._grip(event)
        if grip is None and not self._draws(event) and (index := self._target_at(point)) is not None:
            return self.target_clicked.emit(index)
        self._drag = Drag(point, point) if grip is None else Drag(point, point, self._active_box(), grip)
        self.drag_began.emit()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._panning_from is not None:
            self._pan_by(event.position() - self._panning_from)
            self._panning_from = event.position()
        elif self._drag:
            self._drag.end = self.to_sensor(event.position())
            self.update()
        elif self.scene:
            grip = self._grip(event)
            self.setCursor(Qt.CursorShape.CrossCursor if grip is None else CURSORS[max(grip, (-grip[0], -grip[1]))])

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._panning_from = None
        if event.button() != Qt.MouseButton.LeftButton or not self._drag or not self.scene:
            return
        drag, self._drag, tool = self._drag, None, self.tool
        drag.end = self.to_sensor(event.position())
        length_px = math.dist(drag.start, drag.end)
        self.update()
        if length_px * self._scale() < MIN_DRAG_PX:
            return self.drag_dropped.emit()
        self.tool, box = "box", drag.box(self.scene.image.width(), self.scene.image.height())
        if tool == "scale":
            self.line_drawn.emit(length_px)
        else:
            (self.box_drawn if tool == "box" else self.region_drawn).emit(box)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom_by(1.25 ** (event.angleDelta().y() / 120), event.position())

    def _scale(self) -> float:
        """Screen pixels per sensor pixel."""
        image = self.scene.image if self.scene else self
        return self._zoom * min(self.width() / image.width(), self.height() / image.height())

    def _transform(self) -> QTransform:
        image, scale = self.scene.image if self.scene else self, self._scale()
        corner = QPointF(self.width() - scale * image.width(), self.height() - scale * image.height()) / 2 + self._pan
        return QTransform(scale, 0, 0, scale, corner.x(), corner.y())

    def _pan_by(self, shift: QPointF) -> None:
        """The sensor always stays over the view's middle, so that it cannot be lost."""
        image, pan = self.scene.image if self.scene else self, self._pan + shift
        limit_x, limit_y = (self._scale() * side / 2 * (self._zoom > 1) for side in (image.width(), image.height()))
        self._pan = QPointF(min(max(pan.x(), -limit_x), limit_x), min(max(pan.y(), -limit_y), limit_y))
        self.update()

    def _active_box(self) -> Box | None:
        return self.scene.result.box if self.scene and self.scene.result else None

    def _draws(self, event: QMouseEvent) -> bool:
        """Shift draws a new box even inside an old one."""
        return bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier) or self.tool != "box"

    def _grip(self, event: QMouseEvent) -> Grip | None:
        if (box := self._active_box()) is None or self._draws(event):
            return None
        return grip_at(box, self.to_sensor(event.position()), REACH_PX / self._scale())

    def _target_at(self, point: Point) -> int | None:
        rows = enumerate(self.scene.results if self.scene else ())
        return next((index for index, row in rows if row and row.box and grip_at(row.box, point, 0)), None)

    def _paint_track(self, painter: QPainter, scene: Scene) -> None:
        layers, result = self._layers, scene.result
        for region in scene.excluded:
            painter.fillRect(QRectF(*region), QColor(128, 128, 128, 90))
        if result and result.masks:
            for stream, is_on in enumerate((layers.frame_mask, layers.event_mask)):
                if is_on:
                    draw_mask(painter, result.masks, layers.bsi_layer, stream)
        if result and result.response and layers.response:
            draw_response(painter, result.response, least_opacity=0)
        if result and result.search_region and layers.search_region:
            painter.setPen(line_pen(QColor(128, 128, 128), 1, Qt.PenStyle.DashLine))
            painter.drawRect(QRectF(*result.search_region))
        if layers.trail:
            lines: dict[int, list[QLineF]] = {}
            for (start, end), state in zip(
                pairwise(centres_px(scene.trail).tolist()), scene.trail["state"][1:].tolist(), strict=True
            ):
                if not math.isnan(start[0] + end[0]):
                    lines.setdefault(state, []).append(QLineF(*start, *end))
            for state, segments in lines.items():
                painter.setPen(line_pen(state_colour(STATES[state]), 2))
                painter.drawLines(segments)
        for index, row in enumerate(scene.results):
            if row and row.box:
                draw_box(painter, row.box, row.state, 3 if index == scene.active else 1.5)

    def _paint_draft(self, painter: QPainter, scene: Scene) -> None:
        if scene.awaited and not len(scene.trail):
            painter.setPen(line_pen(DRAFT_COLOUR, 2, Qt.PenStyle.DotLine))
            painter.drawRect(QRectF(*scene.awaited))
        if drag := self._drag:
            painter.setPen(line_pen(DRAFT_COLOUR, 2))
            if self.tool == "scale":
                painter.drawLine(QLineF(*drag.start, *drag.end))
            else:
                painter.drawRect(QRectF(*drag.box(scene.image.width(), scene.image.height())))

    def _paint_labels(self, painter: QPainter, scene: Scene) -> None:
        for index, (name, row) in enumerate(zip(scene.names, scene.results, strict=True)):
            if row and (row.box or index == scene.active):
                corner = self.to_screen(row.box[:2]) - QPointF(1, 24) if row.box else QPointF(8, 8)
                text = (
                    f"{name}: " * (len(scene.names) > 1) + row.state + f" {row.score:.2f}" * (row.response is not None)
                )
                _tag(painter, corner, text, state_colour(row.state))
        if (box := self._active_box()) and not self._drag and min(box.w, box.h) * self._scale() > 2 * HANDLE_PX:
            painter.setPen(QColor("black"))
            painter.setBrush(QColor("white"))
            for grip in HANDLES:
                corner = self.to_screen(handle_point(box, grip)) - QPointF(HANDLE_PX, HANDLE_PX) / 2
                painter.drawRect(QRectF(corner.x(), corner.y(), HANDLE_PX, HANDLE_PX))
        if self.tool != "box" or scene.result is None:
            hint = "Not tracked up to here yet" if self.tool == "box" and scene.awaited else TOOL_HINTS[self.tool]
            _tag(painter, QPointF(8, 8), hint, QColor(240, 228, 66))


def _tag(painter: QPainter, corner: QPointF, text: str, colour: QColor) -> None:
    metrics = painter.fontMetrics()
    area = QRectF(corner.x(), max(0, corner.y()), metrics.horizontalAdvance(text) + 10, metrics.height() + 2)
    painter.fillRect(area, colour)
    painter.setPen(QColor("black"))
    painter.drawText(area, Qt.AlignmentFlag.AlignCenter, text)
