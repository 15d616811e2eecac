"""Images, colours and pens as Qt draws them."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QIcon, QImage, QPainter, QPen, QPixmap

from evtrack.events import Image
from evtrack.representations.frames import Picture
from evtrack.representations.picture_kernels import OFF_COLOUR, ON_COLOUR, PAPER
from evtrack.results import target_colour
from evtrack.session.frame_renderer import View

# One table for each channel turns the light picture into the dark one, so ON and OFF share their green here too.
DARK_PAPER, DARK_ON_COLOUR, DARK_OFF_COLOUR = (9, 11, 15), (255, 120, 104), (66, 120, 255)


def to_qimage(pixels: NDArray[np.uint8]) -> QImage:
    """(height, width, 3 or 4). The result owns a copy, in the form that Qt scales fastest."""
    height, width, channels = pixels.shape
    image = QImage(width, height, QImage.Format.Format_RGB32 if channels == 3 else QImage.Format.Format_ARGB32)
    memory = np.frombuffer(image.bits(), np.uint8).reshape(height, width, 4)
    cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_RGB2BGRA if channels == 3 else cv2.COLOR_RGBA2BGRA, memory)
    return image


def tinted(colour: QColor, opacity: NDArray[np.floating]) -> QImage:
    """One colour, with an opacity from 0 to 1 for each of (height, width) pixels."""
    pixels = np.empty((*opacity.shape, 4), np.uint8)
    pixels[..., :3] = colour.red(), colour.green(), colour.blue()
    pixels[..., 3] = 255 * opacity
    return to_qimage(pixels)


def on_dark_paper(view: View) -> Image:
    """The red and blue picture for the dark theme. A camera frame beneath it keeps its tones."""
    assert isinstance(view.request.look, Picture)
    events = np.asarray(cv2.LUT(view.image, _dark_levels()), np.uint8)
    if view.camera is None or not view.request.camera_opacity:
        return events
    paper_share = 1 - view.request.camera_opacity
    darkening = [paper_share * (light - dark) for light, dark in zip(PAPER, DARK_PAPER, strict=True)]
    is_on, is_off = (cv2.inRange(view.image, np.array(colour), np.array(colour)) for colour in (ON_COLOUR, OFF_COLOUR))
    beneath = cv2.subtract(view.image, np.array([*darkening, 0]))
    return np.asarray(cv2.copyTo(events, cv2.bitwise_or(is_on, is_off), beneath), np.uint8)


@cache
def _dark_levels() -> NDArray[np.uint8]:
    levels = np.zeros((1, 256, 3), np.uint8)
    for light, dark in ((PAPER, DARK_PAPER), (ON_COLOUR, DARK_ON_COLOUR), (OFF_COLOUR, DARK_OFF_COLOUR)):
        levels[0, light, range(3)] = dark
    return levels


def colour_of(index: int) -> QColor:
    """A target's."""
    return QColor(*target_colour(index))


def faded(colour: QColor | str, opacity: float) -> QColor:
    colour = QColor(colour)
    colour.setAlphaF(opacity)
    return colour


def line_pen(colour: QColor | str, width: float = 1, style: Qt.PenStyle = Qt.PenStyle.SolidLine) -> QPen:
    """Its width is in screen pixels, whatever the zoom."""
    pen = QPen(QColor(colour), width, style)
    pen.setCosmetic(True)
    return pen


@cache
def swatch(index: int) -> QIcon:
    """A dot in a target's colour, for lists and menus."""
    pixmap = QPixmap(48, 48)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour_of(index))
        painter.drawEllipse(QRectF(8, 8, 32, 32))
    dot = QIcon(pixmap)
    dot.addPixmap(pixmap, QIcon.Mode.Selected)
    return dot
