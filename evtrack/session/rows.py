"""A growing run of rows. One thread appends; any may read."""

from typing import Any, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.results import Result, State

STATES: tuple[State, ...] = get_args(State)
ROW_DTYPE = np.dtype([("t_start_us", "i8"), ("t_us", "i8"), ("box", "f8", 4), ("score", "f8"), ("state", "u1")])
Table: TypeAlias = NDArray[Any]
"""(rows,) of ROW_DTYPE. A lost row's box is NaN, and `state` indexes STATES."""
NO_ROWS: Table = np.zeros(0, ROW_DTYPE)

# Maps and templates take 11 to 42 kB a row.
MAX_ROWS_WITH_MAPS = 15_000
LIVE_ROWS, LIVE_ROWS_WITH_MAPS = 20_000, 2000

KeptMaps: TypeAlias = dict[int, Result]
"""Rows with their maps, by `t_us`."""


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
    def __init__(self, live: bool = False) -> None:
        """A recording's rows are all kept. Of a live source's, only the latest are."""
        self._live = live
        self._storage = np.zeros(256, ROW_DTYPE)
        self._with_maps: KeptMaps = {}
        self.table: Table = self._storage[:0]
        """Replaced, never changed, so that a reader's copy of it stays whole."""

    def append(self, result: Result, budget: MapBudget | None = None, run: object = None) -> None:
        """Without a budget, only live rows keep their maps."""
        kept = self.table
        if self._live and len(kept) and result.t_us <= kept["t_us"][-1]:
            kept = kept[:0].copy()
        if len(kept) == len(self._storage) or kept is not self.table:
            kept = kept[-LIVE_ROWS:] if self._live else kept
            self._storage = np.concatenate([kept, np.zeros(max(256, len(kept)), ROW_DTYPE)])
        box = result.box or (np.nan,) * 4
        self._storage[len(kept)] = result.t_start_us, result.t_us, box, result.score, STATES.index(result.state)
        if result.response is not None and self._live:
            self._with_maps[result.t_us] = result
        elif result.response is not None and budget:
            budget.keep(self._with_maps, result, run)
        if self._live and len(self._with_maps) > LIVE_ROWS_WITH_MAPS:
            del self._with_maps[next(iter(self._with_maps))]
        self.table = self._storage[: len(kept) + 1]

    def head(self, count: int) -> "Rows":
        """A copy of the first rows, which shares the maps."""
        rows = Rows()
        rows._storage = rows.table = self.table[:count].copy()
        rows._with_maps = self._with_maps
        return rows

    def result(self, row: np.void) -> Result:
        """One of `table`'s rows, with its maps if they are kept."""
        found = self._with_maps.get(int(row["t_us"]))
        return found if found and found.t_start_us == row["t_start_us"] else plain_result(row)


def plain_result(row: np.void) -> Result:
    box = None if np.isnan(row["box"][0]) else Box(*row["box"].tolist())
    return Result(int(row["t_start_us"]), int(row["t_us"]), box, float(row["score"]), STATES[row["state"]])


def centres_px(table: Table) -> NDArray[np.float64]:
    """(rows, 2)."""
    return table["box"][:, :2] + table["box"][:, 2:] / 2


def speeds_px_s(table: Table) -> NDArray[np.float64]:
    """(rows,): from the row before; NaN for the first, and next to a lost one."""
    steps_px = np.hypot(*np.diff(centres_px(table), axis=0, prepend=np.nan).T)
    return steps_px * 1e6 / np.maximum(np.diff(table["t_us"], prepend=0), 1)


def next_doubtful_us(table: Table, after_us: int) -> int | None:
    """Where the next run of uncertain or lost rows begins."""
    doubtful = table["state"] >= STATES.index("uncertain")
    begins_us = table["t_start_us"][doubtful & ~np.append(False, doubtful)[:-1]]
    return next((t_us for t_us in begins_us.tolist() if t_us > after_us), None)
