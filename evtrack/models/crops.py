"""Square crops round a box, and the way back from a crop to the sensor."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import Image
from evtrack.jit import cached_njit, inner_njit, larger, smaller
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
        pixels = cv2.merge([_resize(part, size_px) for part in parts])
        return Crop(np.asarray(pixels, np.uint8), Box.around(*box.centre, side, side))
    resize, is_glow = _resize_keeping_edges if rule == "area" else _resize, rule == "binned" and factor == SEARCH_FACTOR
    # A word for each pixel, so that marking and merging vectorise.
    planes = [cv2.cvtColor(resize(part, size_px), cv2.COLOR_RGB2RGBA).view(np.int32)[..., 0] for part in parts]
    for plane in planes:
        _mark_box(plane, np.empty(size_px, np.float32), *square.within(box, size_px), is_glow)
    words = planes[0] if len(planes) == 1 else cv2.merge(planes)
    return Crop(words.view(np.uint8).reshape(size_px, size_px, -1), square.box)


def _resize_keeping_edges(square: Image, size_px: int) -> Image:
    return _resize(square, size_px) if len(square) <= size_px else shrink_keeping_edges(square, size_px)


def _resize(square: Image, size_px: int) -> Image:
    return np.asarray(cv2.resize(square, (size_px, size_px), interpolation=cv2.INTER_LINEAR), np.uint8)


@cached_njit(nogil=True, error_model="numpy", _nrt=False)
def _mark_box(
    pixels: NDArray[np.int32], across: NDArray[np.float32], left: float, top: float, w: float, h: float, is_glow: bool
) -> None:
    """Draws the box into the last of each pixel's four bytes. Events alone often show only two of its sides.

    pixels: (size, size). `across` is room for one row.
    """
    for column in range(len(across)):
        across[column] = _mark_level(column - left, w, is_glow)
    for row in range(len(pixels)):
        level = np.float32(255 * _mark_level(row - top, h, is_glow))
        for column in range(len(across)):
            pixels[row, column] = pixels[row, column] & 0xFFFFFF | np.int32(level * across[column]) << 24


@inner_njit
def _mark_level(edge: float, length: float, is_glow: bool) -> float:
    """For a pixel that begins `edge` after the box: a Gaussian round the box's centre, or the share that it covers."""
    if is_glow:
        distance = (edge + 0.5 - length / 2) / (GLOW_RADIUS * length)
        return math.exp(-distance * distance)
    return larger(0.0, smaller(1.0, length - edge) - larger(0.0, -edge))
