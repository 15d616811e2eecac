"""Places for labels beside their boxes, clear of one another, of other boxes and of the view's edge."""

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, QSizeF

GAP_PX = 3
RINGS = 8
# Costs, in covered screen pixels.
LABEL_COST, RANK_COST, MOVE_COST = 1000, 12, 60


class LabelPlacer:
    """It remembers each label's side of its box, so that labels do not flit about from one picture to the next."""

    def __init__(self) -> None:
        self._ranks: dict[Hashable, int] = {}

    def place(self, wanted: dict[Hashable, tuple[QRectF, QSizeF]], area: QRectF) -> dict[Hashable, QRectF]:
        """`wanted` has each label's box and size. The first ones get the best places."""
        boxes, earlier = [box for box, _ in wanted.values()], self._ranks
        placed: dict[Hashable, QRectF] = {}
        self._ranks = {}
        for key, (box, size) in wanted.items():
            best = QRectF(QPointF(round(box.left()), round(box.top() - GAP_PX - size.height())), size)
            if not area.contains(best) or any(map(best.intersects, [*boxes, *placed.values()])):
                places = _places(box, size.width(), size.height(), area)
                costs = LABEL_COST * _covered(places, placed.values()) + _covered(places, boxes)
                ranks = np.arange(len(places))
                self._ranks[key] = int((costs + RANK_COST * ranks + MOVE_COST * (ranks != earlier.get(key))).argmin())
                best = QRectF(QPointF(*places[self._ranks[key], :2]), size)
            placed[key] = best
        return placed


def _places(box: QRectF, width: float, height: float, area: QRectF) -> NDArray[np.float64]:
    """(places, 4): left, top, right and bottom, the best first. Each ring lies one line further out."""
    left, top, right, bottom = box.left(), box.top(), box.right(), box.bottom()
    above, below = top - GAP_PX - height, bottom + GAP_PX
    before, after = left - GAP_PX - width, right + GAP_PX
    nearest = [
        (left, above),
        (left, below),
        (right - width, above),
        (right - width, below),
        (after, top),
        (before, top),
    ]
    outwards = np.array([(0, -1), (0, 1), (0, -1), (0, 1), (0, 1), (0, -1)]) * (height + GAP_PX)
    corners = (nearest + np.arange(RINGS)[:, None, None] * outwards).reshape(-1, 2)
    # In a corner of the view, one column of labels may not be enough.
    corners = np.vstack([np.add(corners, (columns * (width + GAP_PX), 0)) for columns in (0, 1, -1)])
    corners = corners.clip((area.left(), area.top()), (area.right() - width, area.bottom() - height)).round()
    return np.hstack([corners, np.add(corners, (width, height))])


def _covered(places: NDArray[np.float64], rectangles: Iterable[QRectF]) -> NDArray[np.float64]:
    """(places,): the area that each shares with the others."""
    others = np.array([one.getCoords() for one in rectangles]).reshape(-1, 4)
    sides = np.minimum(places[:, None, 2:], others[:, 2:]) - np.maximum(places[:, None, :2], others[:, :2])
    return sides.clip(0).prod(2).sum(1)
