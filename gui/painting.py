"""Images, colours and overlays as Qt draws them. Painters here work in sensor pixels."""

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QImage, QPainter, QPainterPath, QPen

from evtrack.boxes import Box
from evtrack.results import STATE_COLOURS, Overlay, State

# So that states differ by more than colour.
STATE_LINES: dict[State, Qt.PenStyle] = {"resting": Qt.PenStyle.DashLine, "uncertain": Qt.PenStyle.DotLine}
STREAM_BRUSHES = (QBrush(QColor(213, 94, 0), Qt.BrushStyle.BDiagPattern), QBrush(QColor(60, 60, 60, 120)))
"""For the suppressed cells of the first stream and of the events; they stay distinct where they overlap."""


def to_qimage(pixels: NDArray[np.uint8]) -> QImage:
    """(height, width, 3 or 4). The result owns a copy, in the form that Qt scales fastest."""
    height, width, channels = pixels.shape
    image = QImage(width, height, QImage.Format.Format_RGB32 if channels == 3 else QImage.Format.Format_ARGB32)
    memory = np.frombuffer(image.bits(), np.uint8).reshape(height, width, 4)
    cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_RGB2BGRA if channels == 3 else cv2.COLOR_RGBA2BGRA, memory)
    return image


@cache
def viridis() -> NDArray[np.uint8]:
    """(256, 3) RGB."""
    return np.array(cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_VIRIDIS)[0, :, ::-1], np.uint8)


def state_colour(state: State) -> QColor:
    return QColor(*STATE_COLOURS[state])


def line_pen(colour: QColor, width: float = 1, style: Qt.PenStyle = Qt.PenStyle.SolidLine) -> QPen:
    """Its width is in screen pixels, whatever the zoom."""
    pen = QPen(colour, width, style)
    pen.setCosmetic(True)
    return pen


def draw_box(painter: QPainter, box: Box, state: State, width: float = 2) -> None:
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.setPen(line_pen(state_colour(state), width, STATE_LINES.get(state, Qt.PenStyle.SolidLine)))
    painter.drawRect(QRectF(*box))


def draw_response(painter: QPainter, response: Overlay, least_opacity: float) -> None:
    """Scores from 0 to 1 in viridis, the more opaque the higher."""
    scores = response.values.clip(0, 1)
    opacity = 255 * (least_opacity + (0.9 - least_opacity) * np.minimum(1, 1.5 * scores))
    colours = np.dstack([viridis()[(255 * scores).astype(np.uint8)], opacity.astype(np.uint8)])
    painter.drawImage(QRectF(*response.region), to_qimage(colours))


def draw_mask(painter: QPainter, masks: Overlay, layer: int, stream: int) -> None:
    """A `layer` past the model's last shows its last."""
    suppressed: NDArray[Any] = masks.values[min(layer, len(masks.values) - 1), stream]
    cells, transform = QPainterPath(), painter.transform()
    for row, column in np.argwhere(suppressed).tolist():
        cells.addRect(QRectF(*masks.cell_box(row, column)))
    # In screen pixels, or the hatching would grow with the zoom.
    painter.save()
    painter.resetTransform()
    painter.fillPath(transform.map(cells), STREAM_BRUSHES[stream])
    painter.restore()
