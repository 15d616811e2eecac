"""Square crops round a box, and the way back from a crop to the sensor."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import cv2
import numpy as np

from evtrack.boxes import Box
from evtrack.events import Image
from evtrack.jit import cached_njit
from evtrack.representations.shrinking import shrink_keeping_edges
from evtrack.representations.streams import Frame

TEMPLATE_FACTOR = 2
SEARCH_FACTOR = 4
# Smaller targets are not magnified further: their events would turn into blurred tiles.
MIN_EXTENT_PX = 10
# In box sides: how far from its centre the blurred mark has fallen to 1/e.
GLOW_RADIUS = 0.69

CropRule: TypeAlias = Literal["released", "area", "binned"]
"""`released` is the papers' code, quirks included. The others follow each stream's three channels with a fourth that
marks the box. `area` draws every pixel and shrinks the picture. `binned` draws at about the crop's own resolution,
so that a large box costs no more than a small one, and blurs the mark in search regions: shown the sharp edges of
its previous box, a network repeats them instead of looking."""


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


def crop_around(frame: Frame, box: Box, factor: int, size_px: int, rule: CropRule) -> Crop:
    """The square with `factor` times the box's extent, centred on it and resized to `size_px`."""
    side = math.ceil(factor * max(box.extent_px, MIN_EXTENT_PX * (rule != "released")))
    bin_px = max(1, round(side / size_px)) if rule == "binned" else 1
    side += -side % bin_px
    left, top = (round(centre - side / 2) for centre in box.centre)
    squares = [stream(left, top, side, side, bin_px) for stream in frame.streams]
    if rule == "released":
        # The released code never reads the last row and column, and decodes as if the corner were not rounded.
        for square in squares:
            square[max(0, frame.height - 1 - top) :] = square[:, max(0, frame.width - 1 - left) :] = 0
        planes, region = [_resize(square, size_px) for square in squares], Box.around(*box.centre, side, side)
    else:
        scale = size_px / side
        mark = _box_glow if rule == "binned" and factor == SEARCH_FACTOR else _box_mask
        mask = mark(scale * (box.x - left), scale * (box.y - top), scale * box.w, scale * box.h, size_px)
        resize = _resize_keeping_edges if rule == "area" else _resize
        planes = [plane for square in squares for plane in (resize(square, size_px), mask)]
        region = Box(left, top, side, side)
    return Crop(np.asarray(cv2.merge(planes), np.uint8), region)


def _resize_keeping_edges(square: Image, size_px: int) -> Image:
    return _resize(square, size_px) if len(square) <= size_px else shrink_keeping_edges(square, size_px)


def _resize(square: Image, size_px: int) -> Image:
    return np.asarray(cv2.resize(square, (size_px, size_px), interpolation=cv2.INTER_LINEAR), np.uint8)


@cached_njit(nogil=True)
def _box_mask(left: float, top: float, w: float, h: float, size_px: int) -> Image:
    """(size, size): how much of each crop pixel the box covers. Events alone often show only two of its sides."""
    mask = np.zeros((size_px, size_px), np.uint8)
    for row in range(max(0, int(top)), min(size_px, int(top + h) + 1)):
        down = min(row + 1, top + h) - max(row, top)
        for column in range(max(0, int(left)), min(size_px, int(left + w) + 1)):
            mask[row, column] = 255 * down * (min(column + 1, left + w) - max(column, left))
    return mask


@cached_njit(nogil=True)
def _box_glow(left: float, top: float, w: float, h: float, size_px: int) -> Image:
    """(size, size): a Gaussian with the box's centre and proportions."""
    places = np.arange(size_px) + 0.5
    across = np.exp(-(((places - left - w / 2) / (GLOW_RADIUS * w)) ** 2)).astype(np.float32)
    down = 255 * np.exp(-(((places - top - h / 2) / (GLOW_RADIUS * h)) ** 2))
    glow = np.empty((size_px, size_px), np.uint8)
    for row in range(size_px):
        level = np.float32(down[row])
        for column in range(size_px):
            glow[row, column] = np.int32(level * across[column])
    return glow
