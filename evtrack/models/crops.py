"""Square crops round a box, and the way back from a crop to the sensor."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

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


class Square(NamedTuple):
    """The part of the sensor that a crop shows."""

    left: int
    top: int
    side_px: int
    bin_px: int

    @property
    def box(self) -> Box:
        return Box(self.left, self.top, self.side_px, self.side_px)

    def within(self, box: Box, size_px: int) -> tuple[float, float, float, float]:
        """The box's left, top, width and height in the pixels of the crop."""
        scale = size_px / self.side_px
        return scale * (box.x - self.left), scale * (box.y - self.top), scale * box.w, scale * box.h


def square_around(box: Box, factor: int, size_px: int, rule: CropRule) -> Square:
    """The square with `factor` times the box's extent, centred on it."""
    x, y, w, h = box
    side = math.ceil(factor * max(math.sqrt(w * h), 0 if rule == "released" else MIN_EXTENT_PX))
    bin_px = max(1, round(side / size_px)) if rule == "binned" else 1
    side += -side % bin_px
    return Square(round(x + w / 2 - side / 2), round(y + h / 2 - side / 2), side, bin_px)


def crop_around(frame: Frame, box: Box, factor: int, size_px: int, rule: CropRule) -> Crop:
    """The square of `square_around`, resized to `size_px`."""
    left, top, side, bin_px = square = square_around(box, factor, size_px, rule)
    parts = [stream(left, top, side, side, bin_px) for stream in frame.streams]
    if rule == "released":
        # The released code never reads the last row and column, and decodes as if the corner were not rounded.
        for part in parts:
            part[max(0, frame.height - 1 - top) :] = part[:, max(0, frame.width - 1 - left) :] = 0
        planes, region = [_resize(part, size_px) for part in parts], Box.around(*box.centre, side, side)
    else:
        mark = _box_glow if rule == "binned" and factor == SEARCH_FACTOR else _box_mask
        mask = mark(*square.within(box, size_px), size_px)
        resize = _resize_keeping_edges if rule == "area" else _resize
        planes, region = [plane for part in parts for plane in (resize(part, size_px), mask)], square.box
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
    glow, across = np.empty((size_px, size_px), np.uint8), np.empty(size_px, np.float32)
    for column in range(size_px):
        across[column] = math.exp(-(((column + 0.5 - left - w / 2) / (GLOW_RADIUS * w)) ** 2))
    for row in range(size_px):
        level = np.float32(255 * math.exp(-(((row + 0.5 - top - h / 2) / (GLOW_RADIUS * h)) ** 2)))
        for column in range(size_px):
            glow[row, column] = np.int32(level * across[column])
    return glow
