"""A model's input, drawn only where the model looks, so that a step's cost does not grow with the sensor."""

from functools import partial
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from evtrack.boxes import Box
from evtrack.events import Image
from evtrack.representations.frames import Graded
from evtrack.representations.windows import Window


class Stream(Protocol):
    def __call__(self, left: int, top: int, width: int, height: int, bin_px: int = 1, /) -> Image:
        """A new (height / bin_px, width / bin_px, 3) image of that part of the sensor, which is black beyond it."""


class GradedStream(NamedTuple):
    """A stream that is drawn straight from the events, in bins."""

    window: Window
    representation: Graded
    noise: float = 0
    """From `excess_noise`."""

    def __call__(self, left: int, top: int, width: int, height: int, bin_px: int = 1, /) -> Image:
        return self.representation.render(self.window, width, height, left, top, bin_px, self.noise)


class Frame(NamedTuple):
    width: int
    height: int
    streams: tuple[Stream, ...]

    @classmethod
    def of(cls, pixels: Image) -> "Frame":
        """pixels: (height, width, 3 × streams)."""
        height, width, channels = pixels.shape
        return cls(width, height, tuple(partial(padded_part, part) for part in np.dsplit(pixels, channels // 3)))


def padded_part(image: Image, left: int, top: int, width: int, height: int, bin_px: int = 1) -> Image:
    x, y, w, h = map(int, Box(left, top, width, height).intersection(Box(0, 0, image.shape[1], image.shape[0])))
    part = np.zeros((height, width, image.shape[2]), np.uint8)
    part[y - top : y - top + h, x - left : x - left + w] = image[y : y + h, x : x + w]
    return binned(part, bin_px)


def binned(image: Image, bin_px: int) -> Image:
    """The image with squares of `bin_px` as its pixels. They are brightened, because averaging fades thin edges."""
    if bin_px == 1:
        return image
    means = cv2.resize(image, None, fx=1 / bin_px, fy=1 / bin_px, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.convertScaleAbs(means, alpha=bin_px**0.5), np.uint8)
