"""The geometry of drawing, moving and resizing boxes and zones. Points are (x, y) in sensor pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from evtrack.boxes import Box

Point: TypeAlias = tuple[float, float]
Grip: TypeAlias = tuple[int, int]
"""For x and y: −1 is the low edge, 1 the high one, 0 neither. (0, 0) is the whole box."""

HANDLES: list[Grip] = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y]
ELLIPSE_CORNERS = 64


def handle_point(box: Box, grip: Grip) -> Point:
    return box.centre[0] + grip[0] * box.w / 2, box.centre[1] + grip[1] * box.h / 2


def grip_at(box: Box, point: Point, reach_px: float) -> Grip | None:
    """The handle within reach, else the box itself if the point is inside."""

    def distance(grip: Grip) -> float:
        return max(abs(a - b) for a, b in zip(handle_point(box, grip), point, strict=True))

    # The middle competes too, so that a box a few pixels wide can still be moved.
    nearest = min([(0, 0), *HANDLES], key=distance)
    inside = box.x <= point[0] <= box.x + box.w and box.y <= point[1] <= box.y + box.h
    return nearest if distance(nearest) <= reach_px else (0, 0) if inside else None


def corners_of(box: Box) -> list[Point]:
    return [handle_point(box, grip) for grip in ((-1, -1), (1, -1), (1, 1), (-1, 1))]


def ellipse_in(box: Box) -> list[Point]:
    (x, y), angles = box.centre, (math.tau * corner / ELLIPSE_CORNERS for corner in range(ELLIPSE_CORNERS))
    return [(x + box.w / 2 * math.cos(angle), y + box.h / 2 * math.sin(angle)) for angle in angles]


def bounds_of(points: Sequence[Point]) -> Box:
    xs, ys = zip(*points, strict=True)
    return Box(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))


def stretched(points: Sequence[Point], box: Box) -> list[Point]:
    """The same shape, with these bounds."""
    old = bounds_of(points)
    return [(box.x + (x - old.x) * box.w / (old.w or 1), box.y + (y - old.y) * box.h / (old.h or 1)) for x, y in points]


@dataclass
class Drag:
    start: Point
    end: Point
    original: Box | None = None
    """None while a new box is drawn."""
    grip: Grip = (1, 1)

    def box(self, width: int, height: int) -> Box:
        """Held on the sensor."""
        original = self.original or Box(*self.start, 0, 0)
        spans = []
        for axis, limit in enumerate((width, height)):
            low, high, shift = original[axis], original[axis] + original[axis + 2], self.end[axis] - self.start[axis]
            if self.grip == (0, 0):
                shift = min(max(shift, -low), limit - high)
            edges = (
                low + shift * (self.grip[axis] < 0 or self.grip == (0, 0)),
                high + shift * (self.grip[axis] > 0 or self.grip == (0, 0)),
            )
            spans.append(sorted(round(min(max(edge, 0), limit), 1) for edge in edges))
        (left, right), (top, bottom) = spans
        return Box(left, top, round(right - left, 1), round(bottom - top, 1))
