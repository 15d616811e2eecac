"""A growing run of rows, and the slicing of tables of rows. One thread appends; any may read."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import lru_cache
from itertools import count
from typing import TypeAlias

import numpy as np

from evtrack.results import ROW_DTYPE, Result, Table, is_doubtful, plain_result
from evtrack.session.spans import Span

NO_ROWS: Table = np.zeros(0, ROW_DTYPE)
# NumPy copies records field by field, and opaque ones several times as fast.
OPAQUE_ROW = np.dtype((np.void, ROW_DTYPE.itemsize))
TIMES = ("t_start_us", "t_us")
MIN_CAPACITY = 256

# Maps and templates take 11 to 42 kB a row.
MAX_ROWS_WITH_MAPS = 15_000
LIVE_ROWS, LIVE_ROWS_WITH_MAPS = 20_000, 2000

KeptMaps: TypeAlias = dict[int, Result]
"""Rows with their maps, by `t_us`."""

next_revision = count().__next__
"""A number that is larger than any it has given before."""


class MapBudget:
    """Decides, for a whole session, which rows keep their maps: the first ones of the latest runs."""

    def __init__(self) -> None:
        self._held: dict[int, tuple[KeptMaps, int]] = {}
        """Each with the identity of the run that fills it, the oldest first."""
        self._count = 0

    def keep(self, maps: KeptMaps, result: Result, run: object) -> None:
        self._held.setdefault(id(maps), (maps, id(run)))
        if self._count >= MAX_ROWS_WITH_MAPS:
            if (oldest := next((key for key, (_, owner) in self._held.items() if owner != id(run)), None)) is None:
                return
            others = self._held[oldest][0]
            if others:
                others.popitem()
                self._count -= 1
            if not others:
                del self._held[oldest]
        self._count += result.t_us not in maps
        maps[result.t_us] = result


class Rows:
    latest_revision = 0
    """That of whichever rows changed last, so that one comparison tells an idle window that none have."""

    def __init__(self, table: Table = NO_ROWS, live: bool = False) -> None:
        """A recording's rows are all kept. Of a live source's, only the latest are."""
        self._live, self._storage = live, table
        self._with_maps: KeptMaps = {}
        self.table = table
        """Replaced, never changed, so that a reader's copy of it stays whole."""
        self.revision = next_revision()

    def append(self, result: Result, budget: MapBudget | None = None, run: object = None) -> None:
        """Without a budget, only live rows keep their maps."""
        kept = self.table
        if len(kept) == len(self._storage):
            kept = kept[-LIVE_ROWS:] if self._live else kept
            self._storage = np.empty(len(kept) + max(MIN_CAPACITY, len(kept)), ROW_DTYPE)
            self._storage.view(OPAQUE_ROW)[: len(kept)] = kept.view(OPAQUE_ROW)
        self._storage[len(kept)] = result.as_record()
        if result.response is not None and self._live:
            self._with_maps[result.t_us] = result
        elif result.response is not None and budget:
            budget.keep(self._with_maps, result, run)
        if self._live and len(self._with_maps) > LIVE_ROWS_WITH_MAPS:
            del self._with_maps[next(iter(self._with_maps))]
        self.table = self._storage[: len(kept) + 1]
        self.note_change()

    def note_change(self) -> None:
        self.revision = Rows.latest_revision = next_revision()

    def part(self, table: Table) -> "Rows":
        """`table`, which has some of these rows, with their maps."""
        rows = Rows(table)
        rows._with_maps = self._with_maps
        return rows

    def result(self, row: np.void) -> Result:
        """One of `table`'s rows, with its maps if they are kept."""
        found = self._with_maps.get(int(row["t_us"]))
        return found if found and found.t_start_us == row["t_start_us"] else plain_result(row)


def joined(tables: Iterable[Table]) -> Table:
    """One table, which is copied only if several have rows."""
    filled = [table for table in tables if len(table)] or [NO_ROWS]
    if len(filled) == 1:
        return filled[0]
    return np.concatenate([table.view(OPAQUE_ROW) for table in filled]).view(ROW_DTYPE)


def copied(table: Table) -> Table:
    return table.view(OPAQUE_ROW).copy().view(ROW_DTYPE)


def count_begun(table: Table, t_us: int) -> int:
    """How many rows begin before `t_us`."""
    starts_us = table["t_start_us"]
    if not len(table) or starts_us[-1] < t_us:
        return len(table)
    # NumPy's searchsorted would first copy the whole strided column.
    return 0 if starts_us[0] >= t_us else bisect_left(starts_us, t_us)


def within(table: Table, span: Span) -> Table:
    return table[count_begun(table, span[0]) : count_begun(table, span[1])]


def before(table: Table, later: Table) -> Table:
    """The rows of `table` whose windows begin and end before those of `later`."""
    if not len(later) or not len(table):
        return table
    return table[: min(bisect_left(table[name], later[name][0]) for name in TIMES)]


def after(table: Table, earlier: Table) -> Table:
    """The rows of `table` whose windows begin and end after those of `earlier`."""
    if not len(earlier) or not len(table):
        return table
    return table[max(bisect_right(table[name], earlier[name][-1]) for name in TIMES) :]


@lru_cache(maxsize=64)
def absent_rows(starts_us: range, length_us: int) -> Table:
    """Lost rows with a score of 1, which marks them as the operator's word."""
    table = np.full(len(starts_us), np.array(Result(0, 0, None, 1.0, "lost").as_record(), ROW_DTYPE))
    table["t_start_us"] = np.arange(starts_us.start, starts_us.stop, starts_us.step)
    table["t_us"] = table["t_start_us"] + length_us
    return table


def next_doubtful_us(table: Table, after_us: int) -> int | None:
    """Where the next run of uncertain or lost rows begins."""
    doubtful = is_doubtful(table)
    begins_us = table["t_start_us"][doubtful & ~np.append(False, doubtful)[:-1]]
    return next(iter(begins_us[begins_us > after_us][:1].tolist()), None)
