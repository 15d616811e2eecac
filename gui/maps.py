"""The network's response and masks, drawn so that the target stays visible. Painters here work in sensor pixels."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QPainter, QPainterPath

from evtrack.gui.painting import line_pen, tinted
from evtrack.results import Overlay

GLOW_COLOUR, GLOW_OPACITY = QColor(255, 196, 0), 0.6
CONTOUR_SCORES = (0.2, 0.4, 0.6, 0.8)
GLOW_SIDE, CONTOUR_SIDE = 96, 384
FRAMES, EVENTS = 0, 1
"""The streams, as they index the masks."""


def draw_glow(painter: QPainter, response: Overlay, is_dark: bool) -> None:
    """The higher the score, the stronger. It tints the paper, and covers no event."""
    modes = QPainter.CompositionMode
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
    painter.setCompositionMode(modes.CompositionMode_Screen if is_dark else modes.CompositionMode_Multiply)
    painter.drawImage(QRectF(*response.region), tinted(GLOW_COLOUR, GLOW_OPACITY * _smoothed(response, GLOW_SIDE)))
    painter.restore()


def draw_contours(painter: QPainter, response: Overlay, is_dark: bool) -> None:
    """One line for each of CONTOUR_SCORES."""
    scores, region = _smoothed(response, CONTOUR_SIDE), response.region
    painter.setPen(line_pen(GLOW_COLOUR.lighter(140) if is_dark else GLOW_COLOUR.darker(125)))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for score in CONTOUR_SCORES:
        for contour in cv2.findContours((scores >= score).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_TC89_L1)[0]:
            points = (contour[:, 0] + 0.5) * region.w / CONTOUR_SIDE + region[:2]
            painter.drawPolygon([QPointF(x, y) for x, y in points.tolist()])


def mask_brush(stream: int, is_dark: bool) -> QBrush:
    """A veil for the events and hatching for the frames, which stay distinct where they overlap."""
    if stream == FRAMES:
        return QBrush(QColor(140, 148, 163), Qt.BrushStyle.BDiagPattern)
    return QBrush(QColor(44, 50, 62, 165) if is_dark else QColor(204, 210, 220, 150))


def draw_mask(painter: QPainter, masks: Overlay, layer: int, stream: int, is_dark: bool) -> None:
    """Dim the suppressed cells. A `layer` past the model's last shows its last."""
    cells, transform = QPainterPath(), painter.transform()
    for row, column in np.argwhere(masks.values[min(layer, len(masks.values) - 1), stream]).tolist():
        cells.addRect(QRectF(*masks.cell_box(row, column)))
    painter.save()
    # In screen pixels, or the hatching would grow with the zoom. Antialiasing would show the seams between cells.
    painter.resetTransform()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
    painter.fillPath(transform.map(cells), mask_brush(stream, is_dark))
    painter.restore()


def _smoothed(response: Overlay, side: int) -> NDArray[np.float32]:
    scores = cv2.resize(response.values.astype(np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
    return np.asarray(scores, np.float32).clip(0, 1)
