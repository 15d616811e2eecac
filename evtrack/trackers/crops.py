"""Square crops round a box, and the way back from a crop to the sensor."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import cv2
import numpy as np

from evtrack.boxes import Box
from evtrack.events import Image

TEMPLATE_FACTOR = 2
SEARCH_FACTOR = 4
# Smaller targets are not magnified further: their events would turn into blurred tiles.
SMALLEST_EXTENT_PX = 10

CropRule: TypeAlias = Literal["released", "area"]
"""`released` is the papers' code, quirks included. `area` keeps thin edges, and follows each stream's three
channels with a fourth that marks the box."""


@dataclass(frozen=True)
class Crop:
    pixels: Image
    """(size, size, channels)."""
    region: Box
    """The square of the sensor that the network's output is measured against; it may overhang the sensor."""

    def to_sensor(self, centre_x: float, centre_y: float, w: float, h: float) -> Box:
        """The box whose centre and size are given as fractions of the crop."""
        left, top, side, _ = self.region
        return Box.around(left + centre_x * side, top + centre_y * side, w * side, h * side)

    def to_fractions(self, box: Box) -> tuple[float, float, float, float]:
        """The inverse of `to_sensor`."""
        left, top, side, _ = self.region
        return (box.centre[0] - left) / side, (box.centre[1] - top) / side, box.w / side, box.h / side


def cut(frame: Image, box: Box, factor: int, size_px: int, rule: CropRule) -> Crop:
    """The square with `factor` times the box's extent, centred on it and resized to `size_px`."""
    if rule == "released":
        side = math.ceil(factor * box.extent_px)
        # The released code never reads the last row and column, and decodes as if the corner were not rounded.
        square, _ = _padded_square(frame[:-1, :-1], box, side)
        return Crop(_resize(square, size_px, cv2.INTER_LINEAR), Box.around(*box.centre, side, side))
    side = math.ceil(factor * max(box.extent_px, SMALLEST_EXTENT_PX))
    planes = []
    for first_channel in range(0, frame.shape[2], 3):
        square, region = _padded_square(frame[..., first_channel : first_channel + 3], box, side)
        planes += [_resize_keeping_edges(square, size_px), _box_mask(box, region, size_px)]
    return Crop(np.asarray(cv2.merge(planes), np.uint8), region)


def _resize_keeping_edges(square: Image, size_px: int) -> Image:
    shrink = len(square) / size_px
    if shrink <= 1:
        return _resize(square, size_px, cv2.INTER_LINEAR)
    # Averaging fades a one-pixel edge by the shrink factor; this gives it back.
    return np.asarray(cv2.convertScaleAbs(_resize(square, size_px, cv2.INTER_AREA), alpha=shrink), np.uint8)


def _resize(square: Image, size_px: int, interpolation: int) -> Image:
    return np.asarray(cv2.resize(square, (size_px, size_px), interpolation=interpolation), np.uint8)


def _padded_square(frame: Image, box: Box, side: int) -> tuple[Image, Box]:
    left, top = (round(centre - side / 2) for centre in box.centre)
    region = Box(left, top, side, side)
    x, y, w, h = map(int, region.intersection(Box(0, 0, frame.shape[1], frame.shape[0])))
    square = np.zeros((side, side, frame.shape[2]), np.uint8)
    square[y - top : y - top + h, x - left : x - left + w] = frame[y : y + h, x : x + w]
    return square, region


def _box_mask(box: Box, region: Box, size_px: int) -> Image:
    """(size, size): how much of each crop pixel the box covers. Events alone often show only two of its sides."""
    edges = np.arange(size_px + 1, dtype=np.float32)
    scale = size_px / region.w
    columns = np.diff(edges.clip((box.x - region.x) * scale, (box.x + box.w - region.x) * scale))
    rows = np.diff(edges.clip((box.y - region.y) * scale, (box.y + box.h - region.y) * scale))
    return np.outer(rows, 255 * columns).astype(np.uint8)
