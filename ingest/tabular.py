"""What HDF5, NumPy and text recordings share: four columns of any number type, in any unit, on an unstated sensor."""

from abc import abstractmethod
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.events import Events, join_events
from evtrack.ingest.checks import LARGEST_SENSOR_SIDE_PX
from evtrack.ingest.columns import US_PER_UNIT, infer_unit
from evtrack.ingest.index_cache import Index
from evtrack.ingest.recording import LARGEST_TIME_US, Recording
from evtrack.ingest.sensors import infer_sensor, known_sensor

Columns: TypeAlias = list[NDArray[Any]]
"""t, x, y and polarity."""

BLOCK_ROWS = 2**18
UNIT_SAMPLE_ROWS = 2**15
SAMPLED_BLOCKS = 4
# A sample that comes this close to both far edges of a known sensor saves a pass over the file.
SURE_REACH = 0.97


class TabularRecording(Recording):
    own_options: ClassVar[tuple[str, ...]] = ("time-unit", "columns", "datasets", "camera")

    @abstractmethod
    def _read_columns(self, block: int) -> Columns:
        """Empty if the block is damaged."""

    def _set_times(self, edges: NDArray[Any], rows: int, unit: str | None) -> None:
        """edges: (blocks, 2), each block's first and last stored time. `unit` is the one that the file states."""
        self._block_count, self._unit = len(edges), self.options.time_unit or unit or "us"
        if rows and not (self.options.time_unit or unit):
            sample = self._read_columns(0)[0][:UNIT_SAMPLE_ROWS]
            sample = sample[np.isfinite(sample)] if len(sample) else edges.ravel()
            if not len(sample):
                raise self._fault("has times that are not numbers")
            self._unit = infer_unit(sample, _usual_span(sample, edges, rows), rows, str(self.path))
            self._note(f"The file states no time unit; {self._unit} is assumed.")
        self._set_blocks(self._to_microseconds(edges))

    def _infer_sensor(self, least: tuple[int, int] = (1, 1), largest: tuple[int, int] | None = None) -> None:
        """`least` is a lower bound on the size; `largest` the largest x and y, where a pass has already found them."""
        if self.options.sensor:
            return self._set_sensor(*self.options.sensor)
        if largest is None:
            sampled = np.unique(
                np.linspace(0, self._block_count - 1, SAMPLED_BLOCKS * bool(self._block_count), dtype=int)
            )
            largest = self._largest(sampled.tolist())
            if len(sampled) < self._block_count and not known_sensor(*largest, SURE_REACH):
                largest = tuple(self._cached(self._survey_all, "sensor")["largest"].tolist())
        largest_x, largest_y = (max(found, side - 1) for found, side in zip(largest, least, strict=True))
        if largest_y > largest_x and known_sensor(largest_y, largest_x, 0.9):
            raise RecordingError(
                f"In {self.path}, x reaches {largest_x} and y {largest_y}, so the two columns look swapped; give their "
                "true order with --read columns=t,y,x,p or the like, or confirm with --read "
                f"sensor={largest_x + 1}x{largest_y + 1}."
            )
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
            _, x, y, _ = self._read_columns(block)
            found.append(largest_coordinates(x, y))
        return max(x for x, _ in found), max(y for _, y in found)

    def _read_block(self, block: int) -> Events:
        return self._read_and_check(block)[0]

    def _read_and_check(self, block: int) -> tuple[Events, bool]:
        t, x, y, polarity = self._read_columns(block)
        if not len(t):
            return join_events([]), True
        if any(column.dtype.kind == "f" and not np.isfinite(column).all() for column in (t, x, y, polarity)):
            self._report_loss("Rows that hold NaN or infinity were skipped.")
            whole = np.isfinite(t) & np.isfinite(x) & np.isfinite(y) & np.isfinite(polarity)
            t, x, y, polarity = t[whole], x[whole], y[whole], polarity[whole]
        low, high = polarity.min(initial=0), polarity.max(initial=0)
        if (
            low < -1
            or high > 1
            or (low < 0 and not polarity.all())
            or (polarity.dtype.kind == "f" and (polarity % 1).any())
        ):
            values = ", ".join(f"{value:g}" for value in np.unique(polarity)[:6].tolist())
            raise RecordingError(
                f"The polarities of {self.path} are {values}, not 0/1 or −1/+1; export it again, or name the right "
                "column with --read columns=..."
            )
        if x.dtype.kind == "f" and len(x) and x.max() <= 1 and (x % 1).any():
            raise self._fault("has coordinates between 0 and 1, not pixels")
        t_us = t if self._unit == "us" and t.dtype.kind != "f" else self._to_microseconds(t)
        return self._checks.pack([t_us, *map(_whole, (x, y, polarity))], self.width, self.height)

    def _to_microseconds(self, stored: NDArray[Any]) -> NDArray[np.int64]:
        if stored.dtype.kind != "f" and self._unit in ("us", "ns"):
            return stored.astype(np.int64) // round(1 / US_PER_UNIT[self._unit])
        with np.errstate(over="ignore", invalid="ignore"):
            times_us = np.nan_to_num(stored.astype(np.float64) * US_PER_UNIT[self._unit])
        return np.rint(times_us.clip(-LARGEST_TIME_US, LARGEST_TIME_US)).astype(np.int64)


def block_edge_rows(rows: int) -> NDArray[np.intp]:
    """(blocks, 2): each block's first and last row."""
    firsts = np.arange(0, rows, BLOCK_ROWS)
    return np.stack([firsts, np.minimum(firsts + BLOCK_ROWS, rows) - 1], axis=1)


def largest_coordinates(x: NDArray[Any], y: NDArray[Any]) -> tuple[int, int]:
    """Leaving out the few that no sensor has; if there are many, the first of them, so that the file is refused."""

    def largest(values: NDArray[Any]) -> int:
        possible = values[values < LARGEST_SENSOR_SIDE_PX]
        return int(possible.max(initial=0)) if len(possible) >= len(values) - 16 else LARGEST_SENSOR_SIDE_PX

    return largest(x), largest(y)


def _whole(column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.kind != "f":
        return column
    return np.floor(column.astype(np.float64).clip(-1, LARGEST_SENSOR_SIDE_PX)).astype(np.int64)


def _usual_span(sample: NDArray[Any], edges: NDArray[Any], rows: int) -> float:
    """The time that all rows cover, less the longest jumps: a pause or a stale stamp says nothing of the unit."""
    steps = np.sort(np.diff(np.sort(sample).astype(np.float64)))
    span = steps[: len(steps) - min(4, len(steps) // 20)].sum() * rows / len(sample)
    later = np.diff(edges[1:].astype(np.float64), axis=1).clip(0)
    return float(max(span, np.nan_to_num(np.median(later)) * len(later) if len(later) > 2 else 0))
