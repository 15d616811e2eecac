"""Where the sensor lies in the view: fitted, zoomed, panned, rotated and flipped."""

from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QTransform

from evtrack.boxes import Box
from evtrack.gui.dragging import Point

MAX_ZOOM = 64


class Orientation(NamedTuple):
    """The sensor is mirrored left to right first, and then turned clockwise."""

    quarter_turns: int = 0
    is_mirrored: bool = False

    def rotated(self) -> "Orientation":
        return Orientation((self.quarter_turns + 1) % 4, self.is_mirrored)

    def flipped(self, upside_down: bool) -> "Orientation":
        """As the picture is now shown: left to right, or top to bottom."""
        return Orientation(((2 if upside_down else 0) - self.quarter_turns) % 4, not self.is_mirrored)

    def transform(self, middle: QPointF, centre: QPointF, scale: float) -> QTransform:
        """From sensor pixels to the screen's, with the sensor's `middle` at the screen's `centre`."""
        return (
            QTransform.fromTranslate(centre.x(), centre.y())
            .rotate(90 * self.quarter_turns)
            .scale(-scale if self.is_mirrored else scale, scale)
            .translate(-middle.x(), -middle.y())
        )


class Viewport:
    def __init__(self) -> None:
        self.area = QRectF(0, 0, 1, 1)
        """The part of the screen that the sensor is fitted to."""
        self.sensor = QRectF(0, 0, 1, 1)
        self.orientation = Orientation()
        self._zoom, self._middle = 1.0, QPointF()

    @property
    def scale(self) -> float:
        """Screen pixels per sensor pixel."""
        size: QSizeF = self.sensor.size().transposed() if self.orientation.quarter_turns % 2 else self.sensor.size()
        return self._zoom * min(self.area.width() / size.width(), self.area.height() / size.height())

    @property
    def transform(self) -> QTransform:
        """From sensor pixels to the screen's."""
        middle = self._middle if self._zoom > 1 else self.sensor.center()
        return self.orientation.transform(middle, self.area.center(), self.scale)

    def to_screen(self, point: Point) -> QPointF:
        return self.transform.map(QPointF(*point))

    def to_sensor(self, position: QPointF) -> Point:
        point = self.transform.inverted()[0].map(position)
        return point.x(), point.y()

    def rectangle(self, box: Box) -> QRectF:
        """The box on the screen."""
        return self.transform.mapRect(QRectF(*box))

    def fit(self) -> None:
        self._zoom = 1.0

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        about = self.area.center() if about is None else about
        before = self.to_sensor(about)
        self._zoom = min(max(self._zoom * factor, 1), MAX_ZOOM)
        self.pan_by(about - self.to_screen(before))

    def pan_by(self, shift: QPointF) -> None:
        """The sensor always stays over the view's middle, so that it cannot be lost."""
        x, y = self.to_sensor(self.area.center() - shift)
        self._middle = QPointF(min(max(x, 0), self.sensor.width()), min(max(y, 0), self.sensor.height()))
