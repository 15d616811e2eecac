"""Boxes in sensor pixels."""

import math
from typing import NamedTuple


class Box(NamedTuple):
    """The rectangle [x, x + w) × [y, y + h), with the origin at the sensor's top-left corner."""

    x: float
    y: float
    w: float
    h: float

    @classmethod
    def around(cls, centre_x: float, centre_y: float, w: float, h: float) -> "Box":
        return cls(centre_x - w / 2, centre_y - h / 2, w, h)

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.w / 2, self.y + self.h / 2

    @property
    def extent_px(self) -> float:
        """Side of the square with the same area."""
        return math.sqrt(self.w * self.h)

    def scaled(self, factor: float) -> "Box":
        """About its centre."""
        return Box.around(*self.centre, factor * self.w, factor * self.h)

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

    def touches(self, other: "Box") -> bool:
        return min(self.intersection(other)[2:]) > 0

    def iou(self, other: "Box") -> float:
        shared = self.intersection(other)
        overlap = shared.w * shared.h
        return overlap / (self.w * self.h + other.w * other.h - overlap) if overlap else 0.0
