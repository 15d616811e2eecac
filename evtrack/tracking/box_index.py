"""Finds the boxes that touch a given one, without a look at all the others."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Generic, TypeVar

from evtrack.boxes import Box

Item = TypeVar("Item")


class BoxIndex(Generic[Item]):
    """Items with boxes, sorted by their left edges."""

    def __init__(self, entries: Iterable[tuple[Box, Item]] = ()) -> None:
        self._lefts: list[float] = []
        self._entries: list[tuple[Box, Item]] = []
        self._max_w = 0.0
        for box, item in entries:
            self.add(box, item)

    def add(self, box: Box, item: Item) -> None:
        place = bisect_left(self._lefts, box.x)
        self._lefts.insert(place, box.x)
        self._entries.insert(place, (box, item))
        self._max_w = max(self._max_w, box.w)

    def touching(self, box: Box) -> list[Item]:
        first, stop = bisect_left(self._lefts, box.x - self._max_w), bisect_left(self._lefts, box.x + box.w)
        return [item for other, item in self._entries[first:stop] if box.touches(other)]
