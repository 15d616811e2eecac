"""Targets, zones and the time, drawn over a video's frame."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from evtrack.boxes import Box
from evtrack.events import Image
from evtrack.measuring.zones import Zone
from evtrack.results import STATES, Colour, Table

FONT, FONT_SCALE, PADDING_PX = cv2.FONT_HERSHEY_SIMPLEX, 0.5, 4
BLACK, WHITE, ZONE_COLOUR = (0, 0, 0), (255, 255, 255), (110, 110, 110)


class Shown(NamedTuple):
    name: str
    colour: Colour
    trail: Table
    """Ends with the row on show."""


def annotate(image: Image, zoom: int, caption: str, targets: Sequence[Shown], zones: Sequence[Zone]) -> None:
    """A label has the target's name, and its state unless that is `tracking`. A lost target has only its trail."""
    for zone in zones:
        cv2.polylines(image, [_pixels(zone.corners_px, zoom)], True, ZONE_COLOUR, 1, cv2.LINE_AA)
    labels = []
    for name, colour, trail in targets:
        boxes, state = trail["box"], STATES[trail["state"][-1]]
        centres = boxes[:, :2] + boxes[:, 2:] / 2
        steps = np.stack([centres[:-1], centres[1:]], axis=1)
        cv2.polylines(
            image, list(_pixels(steps[~np.isnan(steps).any(axis=(1, 2))], zoom)), False, colour, 2, cv2.LINE_AA
        )
        if not np.isnan(boxes[-1, 0]):
            x, y, w, h = _pixels(boxes[-1], zoom).tolist()
            # The white rim sets the box off from dense events.
            for ink, thickness in ((WHITE, 4), (colour, 2)):
                cv2.rectangle(image, (x, y), (x + w, y + h), ink, thickness)
            labels.append((" ".join(filter(None, (name, "" if state == "tracking" else f"({state})"))), colour, x, y))
    taken: list[Box] = []
    for text, colour, x, y in [(caption, WHITE, 0, 0), *labels]:
        if text:
            taken.append(_label(image, text, colour, x - 1, y, taken))


def _label(image: Image, text: str, colour: Colour, x: int, y: int, taken: list[Box]) -> Box:
    """Draws it above the point, or at the nearest height that is free. Returns where."""
    (width, height), _ = cv2.getTextSize(text, FONT, FONT_SCALE, 1)
    w, h = width + 2 * PADDING_PX, height + 2 * PADDING_PX
    x = max(0, min(x, image.shape[1] - w))
    places = [Box(x, max(0, min(y + lines * h, len(image) - h)), w, h) for lines in (-1, -2, 0, -3, 1, 2)]
    place = next((place for place in places if not any(map(place.touches, taken))), places[0])
    y = int(place.y)
    cv2.rectangle(image, (x, y), (x + w - 1, y + h - 1), colour, cv2.FILLED)
    cv2.putText(image, text, (x + PADDING_PX, y + h - PADDING_PX - 2), FONT, FONT_SCALE, BLACK, 1, cv2.LINE_AA)
    return place


def _pixels(points: ArrayLike, zoom: int) -> NDArray[np.int32]:
    return np.multiply(points, zoom).clip(-1e5, 1e5).round().astype(np.int32)
