"""The line beneath the picture: a hint on the left, and on the right a scale bar and a key to the maps on show."""

import math

from PySide6.QtCore import QLineF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QLinearGradient, QPainter

from evtrack.gui import maps
from evtrack.gui.painting import DARK_PAPER, faded, line_pen
from evtrack.gui.scene import Layers, Scene
from evtrack.gui.themes import theme

HEIGHT_PX, SWATCH_PX, GAP_PX, MAX_BAR_PX = 26, 22, 14, 90
MASK_TITLES = {maps.FRAMES: "frame masked", maps.EVENTS: "events masked"}


def round_below(limit: float) -> float:
    """The largest of 1, 2, 5, 10, 20 and so on, at any power of ten, that is within the limit."""
    power = 10.0 ** math.floor(math.log10(limit))
    return max(step * power for step in (1, 2, 5) if step == 1 or step * power <= limit)


def draw_legend(painter: QPainter, area: QRectF, hint: str, scene: Scene, layers: Layers, scale: float) -> list[str]:
    """`scale` is in screen pixels per sensor pixel. Returns the key's titles."""
    area, calibration = area.adjusted(10, 0, -10, 0), scene.calibration
    length = round_below(MAX_BAR_PX / scale * calibration.units_per_px)
    bar = _entry(painter, area, f"{length:g} {calibration.unit_name}", length / calibration.units_per_px * scale)
    painter.drawLine(QLineF(bar.bottomLeft(), bar.bottomRight()).translated(0, -bar.height() / 2))
    for x in (bar.left(), bar.right()):
        painter.drawLine(QLineF(x, bar.top() + 2, x, bar.bottom() - 2))
    entries = _key(scene, layers)
    for title, brush in entries.items():
        swatch = _entry(painter, area, title, SWATCH_PX)
        painter.fillRect(swatch, QColor(*DARK_PAPER) if scene.is_dark else QColor("white"))
        painter.setPen(line_pen(theme().faint))
        painter.setBrush(brush)
        painter.drawRect(swatch)
    painter.setPen(QColor(theme().ink))
    fitted = painter.fontMetrics().elidedText(hint, Qt.TextElideMode.ElideRight, int(area.width()))
    painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, fitted)
    return list(entries)


def _key(scene: Scene, layers: Layers) -> dict[str, QBrush]:
    entries, result = {}, scene.result
    if result and result.masks:
        entries = {MASK_TITLES[stream]: maps.mask_brush(stream, scene.is_dark) for stream in layers.mask_streams}
    if result and result.response and layers.response:
        shades = QLinearGradient(0, 0, 1, 0)
        shades.setCoordinateMode(QLinearGradient.CoordinateMode.ObjectMode)
        shades.setStops([(0, faded(maps.GLOW_COLOUR, 0)), (1, maps.GLOW_COLOUR)])
        entries["response"] = QBrush(shades)
    return entries


def _entry(painter: QPainter, area: QRectF, title: str, width_px: float) -> QRectF:
    """Write the title at the right of `area`, and take its room from that. Returns the place for its sign."""
    painter.setPen(QColor(theme().muted))
    painter.drawText(area, Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignRight, title)
    left = round(area.right() - painter.fontMetrics().horizontalAdvance(title) - 6 - width_px)
    area.setRight(left - GAP_PX)
    return QRectF(left + 0.5, round(area.center().y()) - 5.5, width_px, 11)
