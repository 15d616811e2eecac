"""What the model saw and thought: its response, STTrack's BSI masks, and the templates that it holds."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QImage, QLinearGradient, QPainter, QPaintEvent
from PySide6.QtWidgets import QComboBox, QVBoxLayout, QWidget

from evtrack.gui import maps
from evtrack.gui.overlays import draw_box
from evtrack.gui.painting import faded, line_pen, to_qimage
from evtrack.gui.scene import Layers, Scene
from evtrack.gui.themes import theme
from evtrack.gui.widgets import label, row
from evtrack.results import Overlay, Shelf

GAP_PX, LINE_PX, BAR_PX, MAX_TEMPLATE_PX = 8, 22, 44, 96
REDRAW_MS = 60
NO_TRACK = "While a target is tracked, this shows where the network sees it, and the templates that it knows it by."
NO_MAPS = (
    "This row has no maps: the network does not run on your own box, nor while the target rests or is lost. "
    "A saved session keeps only boxes; R tracks again, and brings the maps back."
)


class MapsView(QWidget):
    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.scene: Scene | None = None
        """The last one in which the selected target had maps."""
        self.message = NO_TRACK
        self.tiles: dict[str, QRectF] = {}
        """Where each picture was last drawn."""
        self._layers = layers
        self.setMinimumSize(240, 260)

    def paintEvent(self, event: QPaintEvent) -> None:
        scene, self.tiles = self.scene, {}
        result = scene.result if scene else None
        with QPainter(self) as painter:
            if not (scene and result and result.response):
                painter.setPen(QColor(theme().muted))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect().adjusted(24, 0, -24, 0), flags, self.message)
                return
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if result.masks:
                self._lay_out_with_masks(painter, scene, result.response, result.masks, result.shelves)
            else:
                side_px = min(self.width() - BAR_PX, 0.6 * self.height())
                top = self._response(painter, scene, result.response, side_px)
                rows = [result.shelves[:2], *((shelf,) for shelf in result.shelves[2:])]
                self._shelves(painter, rows, QRectF(0, top, self.width(), self.height() - top))

    def _response(self, painter: QPainter, scene: Scene, response: Overlay, side_px: float) -> float:
        """Returns where the next row may begin."""

        def overlay() -> None:
            maps.draw_glow(painter, response, scene.is_dark)
            maps.draw_contours(painter, response, scene.is_dark)

        area = QRectF(0, LINE_PX, side_px, side_px)
        self._tile(painter, scene, response, "Response", area, scene.image, overlay)
        bar = QRectF(area.right() + GAP_PX, area.top(), 8, side_px)
        shades = QLinearGradient(bar.bottomLeft(), bar.topLeft())
        shades.setStops([(0, faded(maps.GLOW_COLOUR, 0.05)), (1, maps.GLOW_COLOUR)])
        painter.fillRect(bar, shades)
        for score in maps.CONTOUR_SCORES:
            self._caption(painter, bar.right() + 4, bar.bottom() - score * side_px - LINE_PX / 2, f"{score:g}")
        return area.bottom() + GAP_PX

    def _lay_out_with_masks(
        self, painter: QPainter, scene: Scene, response: Overlay, masks: Overlay, shelves: tuple[Shelf, ...]
    ) -> None:
        """The templates stand beside the response, and the two streams beneath."""
        room_px = self.height() - 2 * LINE_PX - GAP_PX - 1
        small_px = min((self.width() - GAP_PX) / 2, 0.45 * room_px)
        side_px = min(0.62 * self.width(), room_px - small_px)
        top, left = self._response(painter, scene, response, side_px), side_px + BAR_PX + GAP_PX
        self._shelves(painter, [(shelf,) for shelf in shelves], QRectF(left, 0, self.width() - left, top))
        camera = scene.view.camera
        first = ("Frame", to_qimage(camera)) if camera is not None else ("Slow events", scene.image)
        for stream, (name, image) in enumerate((first, ("Events", scene.image))):
            area = QRectF(stream * (small_px + GAP_PX), top + LINE_PX, small_px, small_px)
            overlay = partial(maps.draw_mask, painter, masks, self._layers.bsi_layer, stream, scene.is_dark)
            self._tile(painter, scene, masks, f"Mask: {name.lower()}", area, image, overlay)

    def _tile(
        self,
        painter: QPainter,
        scene: Scene,
        grid: Overlay,
        title: str,
        area: QRectF,
        image: QImage,
        overlay: Callable[[], None],
    ) -> None:
        """The part of the sensor under `grid`, turned like the main view."""
        self.tiles[title] = area
        self._caption(painter, area.left(), area.top() - LINE_PX, title)
        painter.save()
        painter.setClipRect(area)
        painter.fillRect(area, QColor(theme().stage))
        middle = QPointF(*grid.region.centre)
        painter.setTransform(scene.orientation.transform(middle, area.center(), area.width() / grid.region.w))
        painter.setClipRect(image.rect(), Qt.ClipOperation.IntersectClip)
        painter.drawImage(0, 0, image)
        overlay()
        if scene.result and scene.result.box:
            draw_box(painter, QRectF(*scene.result.box), scene.result.state, scene.selected.colour, 2)
        painter.restore()
        painter.setPen(line_pen(theme().line))
        painter.drawRect(area.adjusted(0.5, 0.5, -0.5, -0.5))

    def _shelves(self, painter: QPainter, rows: list[tuple[Shelf, ...]], room: QRectF) -> None:
        has_choice = not all(shelf.in_use for shelves in rows for shelf in shelves)
        # Between two shelves in a row, there is room for one more template.
        longest = max(sum(len(shelf.templates) + 1 for shelf in shelves) - 1 for shelves in rows)
        fitting_px = min(room.width() / max(longest, 1) - 4, room.height() / len(rows) - LINE_PX - 2)
        side_px, top = max(12, min(MAX_TEMPLATE_PX, fitting_px)), room.top()
        for shelves in rows:
            left = room.left() + 1
            for shelf in shelves:
                title = shelf.name.capitalize() + (" (in use)" if shelf.in_use and has_choice else "")
                self._caption(painter, left - 1, top, title)
                for index, template in enumerate(shelf.templates):
                    area = QRectF(left + index * (side_px + 4), top + LINE_PX, side_px, side_px)
                    self.tiles.setdefault(title, area)
                    painter.drawImage(area, to_qimage(template))
                    painter.setPen(line_pen(theme().accent if shelf.in_use else theme().line, 1.5))
                    painter.drawRect(area)
                left += max(len(shelf.templates) * (side_px + 4), painter.fontMetrics().horizontalAdvance(title)) + 14
            top += LINE_PX + side_px + 2

    def _caption(self, painter: QPainter, left: float, top: float, text: str) -> None:
        painter.setPen(QColor(theme().muted))
        painter.drawText(QRectF(left, top, self.width(), LINE_PX), Qt.AlignmentFlag.AlignVCenter, text)


class ModelPanel(QWidget):
    layer_changed = Signal()

    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self._layers = layers
        self.maps, self.layer_choice, self.caption = MapsView(layers), QComboBox(), label(role="heading")
        self.caption.setMinimumWidth(1)
        # Less often than the main view, which has the first call on the window's time.
        self._redraw = QTimer(self, singleShot=True, interval=REDRAW_MS)
        self._redraw.timeout.connect(self.maps.update)
        self.layer_choice.setToolTip("Dimmed cells were withheld from the other stream after this BSI layer")
        self.layer_choice.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.layer_choice.activated.connect(self._choose_layer)
        self.layer_choice.hide()
        top = row(self.caption, self.layer_choice)
        top.setStretch(0, 1)
        column = QVBoxLayout(self)
        column.setContentsMargins(12, 8, 12, 8)
        column.setSpacing(2)
        column.addLayout(top)
        column.addWidget(self.maps, 1)

    def show_scene(self, scene: Scene | None) -> None:
        """A row without maps leaves the target's last ones on show, with their time."""
        result, kept = scene.result if scene else None, self.maps.scene
        if scene and result and result.response:
            kept = scene
        elif not (scene and kept and kept.selected.name == scene.selected.name):
            kept = None
        message = NO_MAPS if result else NO_TRACK
        if kept is not self.maps.scene or message != self.maps.message:
            self.maps.scene, self.maps.message = kept, message
            if not self._redraw.isActive():
                self._redraw.start()
        is_old = kept is not scene and not (result and result.state == "tracking")
        self.caption.setText("" if not kept else kept.selected.name + (f", last at {kept.time}" if is_old else ""))
        masks = kept.result.masks if kept and kept.result else None
        self.layer_choice.setVisible(masks is not None)
        if masks and self.layer_choice.count() != len(masks.values):
            self.layer_choice.clear()
            self.layer_choice.addItems(
                [f"Layer {layer}: {one.mean():.0%} off" for layer, one in enumerate(masks.values)]
            )
            self._choose_layer(len(masks.values) - 1)

    def _choose_layer(self, layer: int) -> None:
        self._layers.bsi_layer = layer
        self.layer_choice.setCurrentIndex(layer)
        self.maps.update()
        self.layer_changed.emit()
