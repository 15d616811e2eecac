"""A model's input, drawn only where the model looks, so that a step's cost does not grow with the sensor."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from evtrack.boxes import Box
from evtrack.events import Image

Stream: TypeAlias = Callable[[int, int, int, int], Image]
"""From left, top, width and height to a new (height, width, 3) image of that part, which is black off the sensor."""


class Frame(NamedTuple):
    width: int
    height: int
    streams: tuple[Stream, ...]

    @classmethod
    def of(cls, pixels: Image) -> "Frame":
        """pixels: (height, width, 3 × streams)."""
        height, width, channels = pixels.shape
        return cls(width, height, tuple(partial(padded_part, part) for part in np.dsplit(pixels, channels // 3)))

    def drawn(self) -> "Frame":
        """The same, drawn in full now: quicker for a small frame that is cut many times."""
        images = [stream(0, 0, self.width, self.height) for stream in self.streams]
        return self._replace(streams=tuple(partial(padded_part, image) for image in images))


def padded_part(image: Image, left: int, top: int, width: int, height: int) -> Image:
    x, y, w, h = map(int, Box(left, top, width, height).intersection(Box(0, 0, image.shape[1], image.shape[0])))
    part = np.zeros((height, width, image.shape[2]), np.uint8)
    part[y - top : y - top + h, x - left : x - left + w] = image[y : y + h, x : x + w]
    return part
