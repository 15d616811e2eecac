"""Boxes in sensor pixels."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple


class Box(NamedTuple):
    """The rectangle [x, x + w) × [y, y + h), with the origin at the sensor's top-left corner."""

    x: float
    y: float
    w: float
    h: float

    @classmethod
    def around(cls, centre_x: float, centre_y: float, w: float, h: float) -> "Box":
        return _box((centre_x - w / 2, centre_y - h / 2, w, h))

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.w / 2, self.y + self.h / 2

    @property
    def position(self) -> complex:
        """The centre as x + iy, for arithmetic."""
        x, y, w, h = self
        return complex(x + w / 2, y + h / 2)

    @property
    def extent_px(self) -> float:
        """Side of the square with the same area."""
        return math.sqrt(self.w * self.h)

    def scaled(self, factor: float) -> "Box":
        """About its centre."""
        return self.resized(factor * self.w, factor * self.h)

    def resized(self, w: float, h: float) -> "Box":
        """About its centre."""
        x, y, own_w, own_h = self
        return _box((x + own_w / 2 - w / 2, y + own_h / 2 - h / 2, w, h))

    def shifted(self, shift_px: complex) -> "Box":
        return _box((self.x + shift_px.real, self.y + shift_px.imag, self.w, self.h))

    def fitted_to(self, other: "Box") -> "Box":
        """Shifted as little as makes it lie within `other`; along an axis where that is the smaller, cover it."""
        x, y = (
            min(max(start, min(theirs, theirs + room)), max(theirs, theirs + room))
            for start, theirs, room in ((self.x, other.x, other.w - self.w), (self.y, other.y, other.h - self.h))
        )
        return Box(x, y, self.w, self.h)

    def towards(self, other: "Box", share: float) -> "Box":
        """The box that lies this share of the way to `other`."""
        (x, y, w, h), (to_x, to_y, to_w, to_h) = self, other
        return _box((x + share * (to_x - x), y + share * (to_y - y), w + share * (to_w - w), h + share * (to_h - h)))

    def pixels(self) -> tuple[slice, slice]:
        """The rows and columns that it touches, as an index into an image."""
        rows, columns = (
            slice(max(0, math.floor(start)), max(0, math.ceil(start + length)))
            for start, length in ((self.y, self.h), (self.x, self.w))
        )
        return rows, columns

    def intersection(self, other: "Box") -> "Box":
        """The shared part; its width or height is zero if there is none."""
        left, top = max(self.x, other.x), max(self.y, other.y)
        right, bottom = min(self.x + self.w, other.x + other.w), min(self.y + self.h, other.y + other.h)
        return Box(left, top, max(0.0, right - left), max(0.0, bottom - top))

    def union(self, other: "Box") -> "Box":
        """The smallest box round both."""
        left, top = min(self.x, other.x), min(self.y, other.y)
        return Box(
            left, top, max(self.x + self.w, other.x + other.w) - left, max(self.y + self.h, other.y + other.h) - top
        )

    def touches(self, other: "Box") -> bool:
        (x, y, w, h), (left, top, width, height) = self, other
        return left - w < x < left + width and top - h < y < top + height

    def overlap(self, other: "Box") -> float:
        """The share of the smaller box that lies in the other."""
        shared = self._shared_area(other)
        return shared and shared / min(self.w * self.h, other.w * other.h)

    def iou(self, other: "Box") -> float:
        shared = self._shared_area(other)
        return shared and shared / (self.w * self.h + other.w * other.h - shared)

    def _shared_area(self, other: "Box") -> float:
        if not self.touches(other):
            return 0.0
        _, _, w, h = self.intersection(other)
        return w * h


# Three times as quick as the constructor that NamedTuple writes, and a row makes dozens of boxes.
_box: Callable[[tuple[float, float, float, float]], Box] = partial(tuple.__new__, Box)
