"""The main view: the events with the tracks over them. The left button draws, the right one pans, the wheel zooms."""

import math

from PySide6.QtCore import QLineF, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from evtrack.boxes import Box
from evtrack.gui import dragging, legend, overlays, tools
from evtrack.gui.dragging import Drag, Grip, Point
from evtrack.gui.painting import faded, line_pen
from evtrack.gui.scene import Layers, Scene
from evtrack.gui.themes import theme
from evtrack.gui.viewport import Viewport

MARGIN_PX, HANDLE_PX, REACH_PX, MIN_DRAG_PX = 8, 5, 7, 4
CURSORS = {
    (0, 0): Qt.CursorShape.SizeAllCursor,
    (1, 0): Qt.CursorShape.SizeHorCursor,
    (0, 1): Qt.CursorShape.SizeVerCursor,
    (1, 1): Qt.CursorShape.SizeFDiagCursor,
    (1, -1): Qt.CursorShape.SizeBDiagCursor,
}


class EventView(QWidget):
    gesture_began = Signal()
    gesture_dropped = Signal()
    """It was cancelled, or too short to mean anything."""
    drawn = Signal(object, object)
    """The tool, and the outline in sensor pixels: a shape's corners, or a line's ends."""
    zone_reshaped = Signal(int, object)
    object_clicked = Signal(object, bool)
    """The point, and whether Shift was held."""
    target_clicked = Signal(int)

    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.scene: Scene | None = None
        self.tool = tools.BOX
        self.viewport, self.annotations = Viewport(), overlays.Annotations()
        self.legend_titles: list[str] = []
        self.redraws = 0
        self._layers = layers
        self._zone: int | None = None
        self._sizes_px: tuple[float, ...] = ()
        self._drag: Drag | None = None
        self._corners: list[Point] = []
        """Of the polygon that is being clicked. The last follows the pointer."""
        self._panning_from: QPointF | None = None
        self.setMinimumSize(320, 200)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setAccessibleName("Event view")

    @property
    def selected_zone(self) -> int | None:
        """It has the handles, in place of the selected target's box."""
        return self._zone if self.scene and self._zone in range(len(self.scene.zones)) else None

    @property
    def hint(self) -> str:
        if self.tool is not tools.BOX or not self.scene:
            return self.tool.hint
        selected, result = self.scene.selected, self.scene.result
        if self._sizes_px:
            return "The squares show the smallest and the largest size"
        if self.selected_zone is not None:
            return "Drag the zone or its handles; Del removes it"
        if selected.awaited:
            return f"{selected.name} is not tracked up to here yet"
        if result and not result.box and not result.is_doubtful:
            return f"{selected.name} is marked absent here"
        if result and not result.box:
            return f"Shift+click {selected.name} to give it a box here"
        if result:
            return f"{selected.name}: {result.state}" + (f", score {result.score:.2f}" if result.score else "")
        return self.tool.hint

    def show_scene(self, scene: Scene | None) -> None:
        if scene != self.scene:
            self.scene = scene
            if scene:
                self.viewport.sensor, self.viewport.orientation = QRectF(scene.image.rect()), scene.orientation
            self.update()

    def use_tool(self, tool: tools.Tool) -> None:
        had_gesture = bool(self._drag or self._corners)
        self.tool, self._drag, self._corners, self._zone = tool, None, [], None
        self.update()
        if had_gesture:
            self.gesture_dropped.emit()

    def select_zone(self, index: int | None) -> None:
        self.use_tool(tools.BOX)
        self._zone = index

    def show_sizes(self, *sizes_px: float) -> None:
        """Squares of these sides, in sensor pixels, for comparing with the objects."""
        self._sizes_px = sizes_px
        self.update()

    def cancel(self) -> bool:
        """Returns whether there was a gesture, a tool or a selected zone to let go of."""
        was_busy = self._drag is not None or self.tool is not tools.BOX or self.selected_zone is not None
        self.use_tool(tools.BOX)
        return was_busy

    def fit(self) -> None:
        self.viewport.fit()
        self.update()

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        self.viewport.zoom_by(factor, about)
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.viewport.area = QRectF(self.rect()).adjusted(MARGIN_PX, MARGIN_PX, -MARGIN_PX, -legend.HEIGHT_PX)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme().stage))
            if (scene := self.scene) is None:
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, "Waiting for events…")
                return
            self.redraws += 1
            viewport, hints = self.viewport, QPainter.RenderHint
            painter.setClipRect(viewport.transform.mapRect(viewport.sensor) & viewport.area)
            painter.setTransform(viewport.transform)
            # Shrinking without smoothing would leave out whole rows of events.
            painter.setRenderHint(hints.SmoothPixmapTransform, viewport.scale * self.devicePixelRatioF() < 1)
            painter.drawImage(0, 0, scene.image)
            painter.setRenderHint(hints.Antialiasing)
            overlays.draw_on_sensor(painter, scene, self._layers)
            painter.resetTransform()
            painter.setClipRect(0, 0, self.width(), self.height() - legend.HEIGHT_PX)
            self.annotations.draw(painter, scene, self._layers, viewport)
            self._paint_draft(painter, scene)
            painter.setClipping(False)
            foot = QRectF(0, self.height() - legend.HEIGHT_PX, self.width(), legend.HEIGHT_PX)
            self.legend_titles = legend.draw_legend(painter, foot, self.hint, scene, self._layers, viewport.scale)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.scene is None or self._drag:
            return
        point, grip = self.viewport.to_sensor(event.position()), self._grip(event)
        if event.button() != Qt.MouseButton.LeftButton:
            self._panning_from = event.position()
        elif self.tool.shape == "polygon":
            self._add_corner(point)
        elif self.selected_zone is not None and grip is None:
            self.select_zone(None)
        elif grip is None and not self._draws(event) and (index := self._target_at(event.position())) is not None:
            self.target_clicked.emit(index)
        else:
            self._drag = Drag(point, point) if grip is None else Drag(point, point, self._handled_box(), grip)
            self.gesture_began.emit()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """It closes a polygon. Otherwise the first click has done all that was meant."""
        if len(self._corners) > 3:
            self._finish(self._corners[:-1])

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._panning_from is not None:
            self.viewport.pan_by(event.position() - self._panning_from)
            self._panning_from = event.position()
        elif self._drag:
            self._drag.end = self.viewport.to_sensor(event.position())
        elif self._corners:
            self._corners[-1] = self.viewport.to_sensor(event.position())
        else:
            return self.setCursor(self._cursor(event))
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._panning_from = None
        if event.button() != Qt.MouseButton.LeftButton or not self._drag or not self.scene:
            return
        drag, self._drag = self._drag, None
        drag.end = self.viewport.to_sensor(event.position())
        self.update()
        if math.dist(drag.start, drag.end) * self.viewport.scale >= MIN_DRAG_PX:
            self._finish(self._outline(drag, self.scene))
        elif self.tool.shape == "arrow":
            self._finish([drag.start, self.viewport.to_sensor(self.viewport.to_screen(drag.start) + QPointF(100, 0))])
        elif self.tool is tools.BOX and not drag.original and self.viewport.sensor.contains(QPointF(*drag.start)):
            self.object_clicked.emit(drag.start, self._draws(event))
        else:
            self.gesture_dropped.emit()
            if (
                not self._draws(event)
                and self._zone is None
                and (index := self._target_at(event.position())) is not None
            ):
                self.target_clicked.emit(index)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom_by(1.25 ** (event.angleDelta().y() / 120), event.position())

    def _add_corner(self, point: Point) -> None:
        if not self._corners:
            self.gesture_began.emit()
        placed = self._corners[:-1]
        if len(placed) >= 3 and math.dist(point, placed[0]) * self.viewport.scale <= REACH_PX:
            self._finish(placed)
        else:
            self._corners = [*placed, point, point]
            self.update()

    def _finish(self, outline: list[Point]) -> None:
        tool, self.tool, self._corners = self.tool, tools.BOX, []
        self.update()
        if (zone := self.selected_zone) is None:
            self.drawn.emit(tool, outline)
        else:
            self.zone_reshaped.emit(zone, outline)

    def _outline(self, drag: Drag, scene: Scene) -> list[Point]:
        if self.tool.shape in ("line", "arrow"):
            return [drag.start, drag.end]
        box = drag.box(scene.image.width(), scene.image.height())
        if (zone := self.selected_zone) is not None:
            return dragging.stretched(scene.zones[zone].corners_px, box)
        return dragging.ellipse_in(box) if self.tool.shape == "ellipse" else dragging.corners_of(box)

    def _handled_box(self) -> Box | None:
        if self.scene and (zone := self.selected_zone) is not None:
            return dragging.bounds_of(self.scene.zones[zone].corners_px)
        return self.scene.result.box if self.scene and self.scene.result and self.tool is tools.BOX else None

    def _draws(self, event: QMouseEvent) -> bool:
        """Shift draws a new box even inside an old one."""
        return bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier) or self.tool is not tools.BOX

    def _grip(self, event: QMouseEvent) -> Grip | None:
        if (box := self._handled_box()) is None or self._draws(event):
            return None
        return dragging.grip_at(box, self.viewport.to_sensor(event.position()), REACH_PX / self.viewport.scale)

    def _target_at(self, position: QPointF) -> int | None:
        """The one with the smallest box there, or else with its label there."""
        targets, labels = self.scene.targets if self.scene else [], self.annotations.label_places
        boxes = {index: one.result.box for index, one in enumerate(targets) if one.result and one.result.box}
        hit = [index for index, box in boxes.items() if self.viewport.rectangle(box).contains(position)]
        hit = hit or [index for index in boxes if labels.get(index, QRectF()).contains(position)]
        return min(hit, key=lambda index: boxes[index].extent_px, default=None)

    def _cursor(self, event: QMouseEvent) -> Qt.CursorShape:
        if (grip := self._grip(event)) is not None:
            turned = self.viewport.orientation.transform(QPointF(), QPointF(), 1).map(QPointF(*grip)).toPoint()
            return CURSORS[max((turned.x(), turned.y()), (-turned.x(), -turned.y()))]
        is_over_target = not self._draws(event) and self._target_at(event.position()) is not None
        return Qt.CursorShape.PointingHandCursor if is_over_target else Qt.CursorShape.CrossCursor

    def _paint_draft(self, painter: QPainter, scene: Scene) -> None:
        """What the operator is drawing, or else the handles that they could drag."""
        viewport, is_box = self.viewport, self.tool is tools.BOX and self.selected_zone is None
        colour = scene.selected.colour if is_box and not self._sizes_px else QColor(overlays.inks(scene).accent)
        painter.setPen(line_pen(colour, 1.5))
        painter.setBrush(faded(colour, 0.12))
        for size_px in self._sizes_px:
            square = QRectF(QPointF(), QSizeF(size_px, size_px) * viewport.scale)
            painter.drawRect(square.translated(viewport.area.center() - square.center()))
        outline = self._outline(self._drag, scene) if self._drag else self._corners
        points = viewport.transform.map(overlays.polygon(outline))
        if self._drag and self.tool.shape == "arrow":
            overlays.draw_arrow(painter, QLineF(points.first(), points.last()))
        elif outline:
            painter.drawPolygon(points)
        box, dots = self._handled_box(), points.toList() if self.tool.shape in ("line", "polygon") else []
        if box and not self._drag and min(box.w, box.h) * viewport.scale > 3 * HANDLE_PX:
            dots = [viewport.to_screen(dragging.handle_point(box, grip)) for grip in dragging.HANDLES]
        painter.setBrush(QColor("white"))
        for dot in dots:
            painter.drawEllipse(dot, HANDLE_PX / 2 + 0.5, HANDLE_PX / 2 + 0.5)
