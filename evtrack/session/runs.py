"""A box that tracking starts from, and the rows that are tracked from it in each direction."""

import threading
from abc import ABC, abstractmethod
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from msgspec import Struct

from evtrack.boxes import Box
from evtrack.events import EARLIEST_US, LATEST_US
from evtrack.results import Result, Table
from evtrack.session.rows import (
    NO_ROWS,
    MapBudget,
    Rows,
    after,
    before,
    joined,
    within,
)
from evtrack.settings import ByDuration, Settings

Origin: TypeAlias = Literal["operator", "detector", "tracker"]

# Rows pass between a run's two tables under it, so that no reader misses one.
_moving_rows = threading.Lock()


class Keyframe(Struct, frozen=True):
    """A box that tracking starts from, and all that decides the rows that are tracked from it."""

    t_start_us: int
    box: Box
    settings: Settings
    weights_sha256: str
    origin: Origin = "operator"
    """Whose box it is. The tracker's marks where a swap or a join cut the track."""

    def rows_before(self, table: Table) -> Table:
        """Those of another box's rows whose windows come before this box's own."""
        windowing = self.settings.windowing
        length_us = windowing.length_us if isinstance(windowing, ByDuration) else 2
        table = within(table, (EARLIEST_US, self.t_start_us))
        return table[: bisect_left(table["t_us"], self.t_start_us + length_us)]

    def is_tracked_with(self, other: "Keyframe") -> bool:
        """Boxes that were drawn on the same window, with the same settings, are tracked together."""
        return (self.t_start_us, self.settings) == (other.t_start_us, other.settings)


@dataclass(eq=False)
class Run(ABC):
    """The rows from one box in one direction. One thread tracks; any may read."""

    keyframe: Keyframe
    rows: Rows = field(default_factory=Rows)
    """In the order in which they were tracked."""
    is_done: bool = False
    """Nothing is left to track, however far the target's present spans may reach."""
    earlier: Table = field(default_factory=NO_ROWS.copy)
    """In time order, the rows that stood here before this run began. Each stays until `rows` has passed it."""
    is_stored: bool = False
    """No job made these rows from this box alone, so a job would give others. See `editing.resumable`."""

    @property
    def reached_us(self) -> int:
        """Where its next row would begin."""
        return self._next_start_us(self.rows.table)

    @abstractmethod
    def reaches(self, limit_us: int) -> bool:
        """Whether it has every row between its box and this time."""

    def parts(self) -> tuple[Table, Table]:
        """Its own rows, and the earlier ones that it has yet to replace; each in time order."""
        with _moving_rows:
            own, earlier = self.rows.table, self.earlier
        return self._parts(own, earlier)

    @abstractmethod
    def table(self) -> Table:
        """Both parts, in time order."""

    def add(self, row: Result, maps: MapBudget | None, job: object) -> None:
        self.rows.append(row, maps, job)

    def restart(self, keyframe: Keyframe) -> None:
        """Makes room for a new run. `keyframe` is its own, with the checksum of the weights as they are now."""
        table = self.table()
        with _moving_rows:
            self.keyframe, self.rows, self.earlier = keyframe, Rows(), table
        self.rows.note_change()

    def finish(self) -> None:
        with _moving_rows:
            self.is_done, self.earlier = True, NO_ROWS
        self.rows.note_change()

    @abstractmethod
    def _next_start_us(self, own: Table) -> int: ...

    @abstractmethod
    def _parts(self, own: Table, earlier: Table) -> tuple[Table, Table]: ...


class Segment(Run):
    """The rows from one box onwards. They may run on past the next box."""

    def reaches(self, limit_us: int) -> bool:
        return self.is_done or self.reached_us >= limit_us

    def table(self) -> Table:
        return joined(self.parts())

    def add(self, row: Result, maps: MapBudget | None, job: object) -> None:
        super().add(row, maps, job)
        if len(self.earlier) and row.t_start_us >= self.earlier["t_start_us"][-1]:
            with _moving_rows:
                self.earlier = NO_ROWS

    def _next_start_us(self, own: Table) -> int:
        if not len(own):
            return self.keyframe.t_start_us
        return next_start_us(self.keyframe.settings, int(own["t_start_us"][-1]), int(own["t_us"][-1]))

    def _parts(self, own: Table, earlier: Table) -> tuple[Table, Table]:
        if len(earlier):
            earlier = after(within(earlier, (self._next_start_us(own), LATEST_US)), own)
        return own, earlier


class Backtrack(Run):
    """The rows that were tracked backwards from one box."""

    def reaches(self, limit_us: int) -> bool:
        return self.is_done or self.reached_us < limit_us

    def table(self) -> Table:
        return joined(self.parts()[::-1])

    def _next_start_us(self, own: Table) -> int:
        windowing = self.keyframe.settings.windowing
        stride_us = windowing.stride_us if isinstance(windowing, ByDuration) else 1
        return (int(own["t_start_us"][-1]) if len(own) else self.keyframe.t_start_us) - stride_us

    def _parts(self, own: Table, earlier: Table) -> tuple[Table, Table]:
        if len(earlier):
            earlier = before(within(earlier, (EARLIEST_US, self._next_start_us(own) + 1)), own[::-1])
        return own[::-1], earlier


def next_start_us(settings: Settings, t_start_us: int, t_us: int) -> int:
    """Where the window after this one begins."""
    windowing = settings.windowing
    return t_start_us + windowing.stride_us if isinstance(windowing, ByDuration) else max(t_us, t_start_us + 1)
