"""Places for labels beside their boxes, clear of one another, of other boxes and of the view's edge."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF, QSizeF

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
        boxes = np.array([box.getCoords() for box, _ in wanted.values()]).reshape(-1, 4)
        taken, ranks = np.zeros((len(boxes), 4)), {}
        for index, (key, (_, size)) in enumerate(wanted.items()):
            places = _places(boxes[index], size.width(), size.height(), area)
            costs = LABEL_COST * _covered(places, taken[:index]) + _covered(places, boxes)
            costs += RANK_COST * np.arange(len(places))
            if key in self._ranks and self._ranks[key] > 0:
                # Less than it gains by going home, unless that is as good as free.
                costs[1:] += MOVE_COST
                costs[self._ranks[key]] -= MOVE_COST
            ranks[key] = int(costs.argmin())
            taken[index] = places[ranks[key]]
        self._ranks = ranks
        return {
            key: QRectF(left, top, right - left, bottom - top)
            for key, (left, top, right, bottom) in zip(wanted, taken.tolist(), strict=True)
        }


def _places(box: NDArray[np.float64], width: float, height: float, area: QRectF) -> NDArray[np.float64]:
    """(places, 4): left, top, right and bottom, the best first. Each ring lies one line further out."""
    left, top, right, bottom = box.tolist()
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
    corners = corners.clip((area.left(), area.top()), (area.right() - width, area.bottom() - height)).round()
    return np.hstack([corners, np.add(corners, (width, height))])


def _covered(places: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    """(places,): the area that each shares with the others."""
    sides = np.minimum(places[:, None, 2:], others[:, 2:]) - np.maximum(places[:, None, :2], others[:, :2])
    return sides.clip(0).prod(2).sum(1)
