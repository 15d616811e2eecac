"""What the model saw and thought: its response, STTrack's BSI masks, and the templates that it holds."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QPainter, QPaintEvent, QTransform
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QLabel, QVBoxLayout, QWidget

from evtrack.boxes import Box
from evtrack.gui.painting import draw_box, draw_mask, draw_response, line_pen, state_colour, to_qimage, viridis
from evtrack.gui.scene import Layers, Scene
from evtrack.results import Result

GAP_PX, LINE_PX, MAX_TEMPLATE_PX = 6, 20, 56
NO_TRACK = "The response map and the templates appear here while an object is tracked."
NO_MAPS = (
    "This row has no maps. The network does not run on your own box, nor while the target rests or is lost; "
    "and a saved session keeps only boxes (Track ▸ Track again brings the maps back)."
)


class MapsView(QWidget):
    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.scene: Scene | None = None
        self.tiles: dict[str, QRectF] = {}
        """Where each picture was last drawn."""
        self._layers = layers
        self.setMinimumSize(260, 260)

    def paintEvent(self, event: QPaintEvent) -> None:
        scene, self.tiles = self.scene, {}
        result = scene.result if scene else None
        with QPainter(self) as painter:
            if not (scene and result and result.response and result.search_region):
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect().adjusted(12, 0, -12, 0), flags, NO_MAPS if result else NO_TRACK)
                return
            tile = partial(self._tile, painter, result)
            half_px = min((self.width() - GAP_PX) / 2, self.height() / 3.7)
            side_px = half_px if result.masks else min(self.width() - 60, self.height() / 2.5)
            response = partial(draw_response, response=result.response, least_opacity=0.55)
            top = tile(result.response.region, "Response", QRectF(0, LINE_PX, side_px, side_px), scene.image, response)
            self._scale_bar(painter, QRectF(side_px + GAP_PX, LINE_PX, 12, side_px))
            if result.masks:
                camera = scene.view.camera
                streams = (
                    ("Frame", to_qimage(camera)) if camera is not None else ("Slow events", scene.image),
                    ("Events", scene.image),
                )
                for stream, (name, image) in enumerate(streams):
                    area = QRectF(stream * (half_px + GAP_PX), top + LINE_PX, half_px, half_px)
                    tile(
                        result.masks.region,
                        f"BSI: {name.lower()}",
                        area,
                        image,
                        partial(draw_mask, masks=result.masks, layer=self._layers.bsi_layer, stream=stream),
                    )
                top += LINE_PX + half_px + GAP_PX
            self._shelves(painter, result, top)

    def _tile(
        self,
        painter: QPainter,
        result: Result,
        region: Box,
        title: str,
        area: QRectF,
        image: QImage,
        overlay: Callable[[QPainter], None],
    ) -> float:
        """Returns where the next row may begin."""
        self.tiles[title] = area
        self._caption(painter, area.left(), area.top() - LINE_PX, title)
        scale = area.width() / region.w
        painter.save()
        painter.setClipRect(area)
        painter.fillRect(area, QColor(150, 150, 150))
        painter.setTransform(
            QTransform(scale, 0, 0, scale, area.left() - scale * region.x, area.top() - scale * region.y)
        )
        painter.drawImage(0, 0, image)
        overlay(painter)
        if result.box:
            draw_box(painter, result.box, result.state)
        painter.restore()
        return area.bottom() + GAP_PX

    def _scale_bar(self, painter: QPainter, area: QRectF) -> None:
        painter.drawImage(area, to_qimage(viridis()[::-1, None]))
        for text, share in (("1", 0), ("0.5", 0.5), ("0", 1)):
            self._caption(painter, area.right() + 4, area.top() + share * (area.height() - LINE_PX), text)

    def _shelves(self, painter: QPainter, result: Result, top: float) -> None:
        longest = max(len(shelf.templates) for shelf in result.shelves)
        rows = 1 if longest == 1 else len(result.shelves)
        side_px = max(
            12, min(MAX_TEMPLATE_PX, self.width() / longest - 3, (self.height() - top) / rows - LINE_PX - GAP_PX)
        )
        left = 0.0
        for shelf in result.shelves:
            title = shelf.name.capitalize() + " (in use)" * (shelf.in_use and rows > 1)
            self._caption(painter, left, top, title)
            for index, template in enumerate(shelf.templates):
                area = QRectF(left + 1 + index * (side_px + 3), top + LINE_PX, side_px, side_px)
                self.tiles.setdefault(title, area)
                painter.drawImage(area, to_qimage(template))
                if shelf.in_use:
                    painter.setPen(line_pen(state_colour("tracking"), 2))
                    painter.drawRect(area)
            left, top = (left + self.width() / 2, top) if rows == 1 else (0, top + LINE_PX + side_px + GAP_PX)

    def _caption(self, painter: QPainter, left: float, top: float, text: str) -> None:
        painter.setPen(self.palette().windowText().color())
        painter.drawText(QRectF(left, top, self.width(), LINE_PX), Qt.AlignmentFlag.AlignVCenter, text)


class ModelPanel(QWidget):
    layer_changed = Signal()

    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self._layers = layers
        self.maps, self.layer_choice, self._chooser = MapsView(layers), QComboBox(), QWidget()
        self.layer_choice.setToolTip(
            "Shaded cells were withheld from the exchange between the streams after this layer"
        )
        self.layer_choice.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.layer_choice.activated.connect(self._choose_layer)
        row = QHBoxLayout(self._chooser)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(QLabel("BSI layer"))
        row.addWidget(self.layer_choice, 1)
        self._chooser.hide()
        column = QVBoxLayout(self)
        column.addWidget(self._chooser)
        column.addWidget(self.maps, 1)

    def show_scene(self, scene: Scene | None) -> None:
        shown = self.maps.scene
        if scene is shown or (
            scene and shown and (scene.identity, scene.active) == (shown.identity, shown.active) and scene.result
        ):
            return
        self.maps.scene = scene
        self.maps.update()
        if not (scene and scene.result and scene.result.response):
            return
        masks = scene.result.masks
        self._chooser.setVisible(masks is not None)
        if masks and self.layer_choice.count() != len(masks.values):
            self.layer_choice.clear()
            self.layer_choice.addItems(
                [f"{layer}: {cells.mean():.0%} suppressed" for layer, cells in enumerate(masks.values)]
            )
            self._choose_layer(len(masks.values) - 1)

    def _choose_layer(self, layer: int) -> None:
        self._layers.bsi_layer = layer
        self.layer_choice.setCurrentIndex(layer)
        self.maps.update()
        self.layer_changed.emit()
