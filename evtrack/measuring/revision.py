"""Revise a stream of rows from each target's later ones, and keep the stream's order."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Protocol

from evtrack.results import Result


class Reviser(Protocol):
    """Takes one target's rows, and gives each back once, in the same order."""

    def add(self, row: Result) -> list[Result]:
        """Returns the rows that have become final."""

    def finish(self) -> list[Result]:
        """Returns the rest."""


class Revision:
    """Gives each target a reviser of its own. A target that has no row in a window has ended."""

    def __init__(self, make_reviser: Callable[[], Reviser]) -> None:
        self._revisers, self._final = defaultdict[str, Reviser](make_reviser), defaultdict[str, deque[Result]](deque)
        self._order = deque[str]()
        """The targets of the rows that are held."""
        self._window_us, self._present = (0, 0), set[str]()

    def add(self, rows: Iterable[Result]) -> list[Result]:
        """Returns the rows that have become final."""
        for row in rows:
            if (row.t_start_us, row.t_us) != self._window_us:
                self._end(self._revisers.keys() - self._present)
                self._window_us, self._present = (row.t_start_us, row.t_us), set()
            self._present.add(row.target)
            self._order.append(row.target)
            self._final[row.target] += self._revisers[row.target].add(row)
        return self._ready()

    def finish(self) -> list[Result]:
        """Returns the rest."""
        self._end(set(self._revisers))
        return self._ready()

    def _end(self, names: set[str]) -> None:
        for name in names:
            self._final[name] += self._revisers.pop(name).finish()

    def _ready(self) -> list[Result]:
        rows = []
        while self._order and self._final[self._order[0]]:
            rows.append(self._final[self._order.popleft()].popleft())
        return rows
