"""What HDF5, MATLAB, NumPy and text share: four columns of any number type, in any unit, on an unstated sensor."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.events import Events
from evtrack.ingest.checks import MAX_SENSOR_SIDE_PX, Survey
from evtrack.ingest.columns import US_PER_UNIT, format_order, signed_polarity
from evtrack.ingest.index_cache import Index
from evtrack.ingest.options import NeedsOption
from evtrack.ingest.recording import Recording
from evtrack.ingest.repairs import MAX_JUMPS_BACK, MAX_TIME_US, Times
from evtrack.ingest.sensors import infer_sensor, known_sensor
from evtrack.ingest.table_order import JumpCause, explain_jumps
from evtrack.ingest.time_units import infer_unit, usual_unit

Columns: TypeAlias = list[NDArray[Any]]
"""t, x, y and polarity."""

BLOCK_ROWS = 2**18
# Sorting holds the whole table in memory.
MAX_SORTED_ROWS = 50_000_000
SAMPLED_BLOCKS = 4
# A sample that comes this close to both far edges of a known sensor saves a pass over the file.
SURE_REACH = 0.97


class TabularRecording(Recording):
    own_options: ClassVar[tuple[str, ...]] = ("time-unit", "time-jumps", "columns", "datasets", "camera")
    is_table = True
    overruled_unit: str | None = None
    """The usual unit of such times, where the events ruled it out."""
    _order: Sequence[int] = range(4)
    """The places of t, x, y and polarity, as the `columns` option counts them."""
    _sorted: Columns | None = None

    @abstractmethod
    def _read_columns(self, block: int) -> Columns:
        """Empty if the block is damaged."""

    def _set_times(self, edges: NDArray[Any], rows: int, unit: str | None, layout_unit: str | None = None) -> None:
        """edges: (blocks, 2), each block's first and last stored time.

        `unit` is the one that the file states, and `layout_unit` the one that files of its layout have.
        """
        self._rows = rows
        self._block_count = len(edges)
        if self.options.time_jumps == "sort" and rows:
            edges = self._sort()
        self.time_unit = self.options.time_unit or unit or self._infer_unit(edges, layout_unit)
        self._set_blocks(self._to_microseconds(edges))
        if not self.options.time_jumps:
            self._check_jumps()

    def _check_jumps(self) -> None:
        cause = explain_jumps(self._timeline.jumps, self._block_count, lru_cache(maxsize=3)(self._read_block))
        if cause is JumpCause.GROUPED_ROWS:
            message = f"The rows of {self.path} are grouped by polarity or by place; {self._sorting_advice()}."
        elif cause is JumpCause.UNKNOWN:
            message = (
                f"Time jumps back in {self.path}, and its events do not show why. If its rows are parts of one "
                f"recording, {self._sorting_advice()}; if the clock was reset, or separate runs follow one another, "
                "use --read time-jumps=reset."
            )
        else:
            return
        raise NeedsOption.usually(message, time_jumps="reset")

    def _infer_unit(self, edges: NDArray[Any], layout_unit: str | None) -> str:
        if not self._rows:
            return "us"
        blocks = (self._finite_columns(block) for block in range(self._block_count))
        if (columns := next((columns for columns in blocks if len(columns[0])), None)) is None:
            raise self._fault("has no row of finite numbers")
        # Rows in another order say little of the unit, so the order is settled first.
        times = columns[0].astype(np.float64, copy=False)
        if np.count_nonzero(np.diff(times) < -0.1 * np.ptp(times)) > MAX_JUMPS_BACK:
            raise self._disorder_error()
        unit = infer_unit(columns[:3], edges, self._rows, layout_unit, str(self.path))
        if unit != (usual := usual_unit(columns[0])):
            self.overruled_unit = usual
        reason = f", because no sensor gives these events in {usual}" if self.overruled_unit else ""
        self._note(f"The file states no time unit; {unit} is assumed{reason}.")
        return unit

    def _sort(self) -> NDArray[Any]:
        """Reads the table into memory, in time order. Returns the new blocks' edges."""
        if self._rows > MAX_SORTED_ROWS:
            raise RecordingError(f"{self.path} has {self._rows:,} rows; {self._sorting_advice()}.")
        pieces = []
        for block in range(self._block_count):
            self._progress(block / self._block_count)
            pieces.append(self._finite_columns(block))
        columns = [np.concatenate(parts) for parts in zip(*pieces, strict=True)]
        pieces.clear()
        order = np.argsort(columns[0], kind="stable")
        for place, column in enumerate(columns):
            columns[place] = column[order]
        self._sorted = columns
        self._rows = len(order)
        edges = columns[0][block_edge_rows(self._rows)]
        self._block_count = len(edges)
        return edges

    def _sorting_advice(self) -> str:
        if self._rows > MAX_SORTED_ROWS:
            return f"sort the rows by time yourself, as evtrack sorts at most {MAX_SORTED_ROWS:,}"
        return "sort them with --read time-jumps=sort"

    def _disorder_error(self) -> RecordingError:
        message = f"The events of {self.path} are not in time order; {self._sorting_advice()}."
        return NeedsOption.usually(message, time_jumps="sort")

    def _finite_columns(self, block: int) -> Columns:
        if self._sorted is not None:
            return [column[block * BLOCK_ROWS : (block + 1) * BLOCK_ROWS] for column in self._sorted]
        return self._without_non_finite(self._read_columns(block))

    def _without_non_finite(self, columns: Columns) -> Columns:
        if all(column.dtype.kind != "f" or np.isfinite(column).all() for column in columns):
            return columns
        self._report_loss("Rows that hold NaN or infinity were skipped.")
        is_finite = np.all([np.isfinite(column) for column in columns], axis=0)
        return [column[is_finite] for column in columns]

    def _swapped_order(self) -> str:
        """The `columns` option that exchanges x and y."""
        t, x, y, polarity = self._order
        return format_order([t, y, x, polarity])

    def _remedy_for_strays(self, found: Survey) -> str:
        if found.largest_x < self.height and found.largest_y < self.width:
            return f", so x and y look swapped; exchange them with --read columns={self._swapped_order()}"
        return super()._remedy_for_strays(found)

    def _infer_sensor(self, least: tuple[int, int] = (1, 1)) -> None:
        """`least` is a lower bound on the size."""
        if self.options.sensor:
            return self._set_sensor(*self.options.sensor)
        sampled = np.unique(np.linspace(0, self._block_count - 1, SAMPLED_BLOCKS * bool(self._block_count), dtype=int))
        largest = self._largest(sampled.tolist())
        if len(sampled) < self._block_count and not known_sensor(*largest, SURE_REACH):
            largest = tuple(self._cached(self._survey_all, "sensor")["largest"].tolist())
        largest_x, largest_y = (max(found, side - 1) for found, side in zip(largest, least, strict=True))
        if largest_y > largest_x and known_sensor(largest_y, largest_x, 0.9):
            raise RecordingError(
                f"In {self.path}, x reaches {largest_x} and y {largest_y}, so the two columns look swapped; exchange "
                f"them with --read columns={self._swapped_order()}, or confirm with --read "
                f"sensor={largest_x + 1}x{largest_y + 1}."
            )
        if max(largest_x, largest_y) >= MAX_SENSOR_SIDE_PX:
            raise self._fault(f"has coordinates past the limit of {MAX_SENSOR_SIDE_PX} pixels a side")
        width, height, assumption = infer_sensor(largest_x, largest_y)
        self._note(assumption)
        self._set_sensor(width, height)

    def _survey_all(self) -> Index:
        return {"largest": np.array(self._largest(list(range(self._block_count))))}

    def _largest(self, blocks: list[int]) -> tuple[int, int]:
        found = [(0, 0)]
        for done, block in enumerate(blocks):
            if len(blocks) > SAMPLED_BLOCKS:
                self._progress(done / len(blocks))
            _, x, y, _ = self._finite_columns(block)
            found.append(_largest_coordinates(x, y))
        return max(x for x, _ in found), max(y for _, y in found)

    def _read_block(self, block: int) -> Events:
        return self._read_and_check(block)[0]

    def _read_and_check(self, block: int) -> tuple[Events, bool]:
        t_us, *others = self._valid_columns(block)
        return self._checks.pack([t_us, *map(_whole, others)], self.width, self.height)

    def _stored_times(self, block: int) -> Times:
        return self._valid_columns(block)[0].astype(np.int64, copy=False)

    def _valid_columns(self, block: int) -> Columns:
        """With the times in microseconds. Raises RecordingError if the columns cannot be what they are taken for."""
        t, x, y, stored = self._finite_columns(block)
        if not len(t):
            return [np.zeros(0, np.int64)] * 4
        polarity = signed_polarity(stored, is_start=not block)
        low, high = polarity.min(initial=0), polarity.max(initial=0)
        if (
            low < -1
            or high > 1
            or (low < 0 and not polarity.all())
            or (polarity.dtype.kind == "f" and (polarity != np.rint(polarity)).any())
        ):
            values = ", ".join(f"{value:g}" for value in np.unique(stored)[:6].tolist())
            remedy = "check the order that you gave" if self.options.columns else "save the events with such polarities"
            raise RecordingError(f"The polarities of {self.path} are {values}, not 0/1 or −1/+1; {remedy}.")
        if x.dtype.kind == "f" and len(x) and x.max() <= 1 and (x % 1).any():
            raise self._fault("has coordinates between 0 and 1, not pixels")
        t_us = t if self.time_unit == "us" and t.dtype.kind != "f" else self._to_microseconds(t)
        return [t_us, x, y, polarity]

    def _to_microseconds(self, stored: NDArray[Any]) -> NDArray[np.int64]:
        if stored.dtype.kind != "f" and self.time_unit in ("us", "ns"):
            return stored.astype(np.int64) // round(1 / US_PER_UNIT[self.time_unit])
        with np.errstate(over="ignore", invalid="ignore"):
            times_us = np.multiply(stored, US_PER_UNIT[self.time_unit], dtype=np.float64)
        times_us[np.isnan(times_us)] = 0
        return np.rint(times_us.clip(-MAX_TIME_US, MAX_TIME_US, out=times_us), out=times_us).astype(np.int64)


def block_edge_rows(rows: int) -> NDArray[np.intp]:
    """(blocks, 2): each block's first and last row."""
    firsts = np.arange(0, rows, BLOCK_ROWS)
    return np.stack([firsts, np.minimum(firsts + BLOCK_ROWS, rows) - 1], axis=1)


def _largest_coordinates(x: NDArray[Any], y: NDArray[Any]) -> tuple[int, int]:
    """Leaving out the few that no sensor has; if there are many, the first of them, so that the file is refused."""

    def largest(values: NDArray[Any]) -> int:
        if (most := values.max(initial=0)) < MAX_SENSOR_SIDE_PX:
            return int(most)
        possible = values[values < MAX_SENSOR_SIDE_PX]
        return int(possible.max(initial=0)) if len(possible) >= len(values) - 16 else MAX_SENSOR_SIDE_PX

    return largest(x), largest(y)


def _whole(column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.kind != "f":
        return column
    return np.floor(column.astype(np.float64).clip(-1, MAX_SENSOR_SIDE_PX)).astype(np.int64)
