"""What MATLAB's tables have in common in either container: they may count from 1."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evtrack.ingest.index_cache import Index
from evtrack.ingest.sensors import KNOWN_SENSORS
from evtrack.ingest.tabular import Columns, TabularRecording

# The structure of events in Orchard's AER functions, which has microseconds and counts pixels from 1.
TD = "TD"


class MatlabTable(TabularRecording):
    """Goes before a container's reader among a class's bases."""

    _origins = (0, 0, 0, 0)
    """What is subtracted from t, x, y and polarity."""

    @property
    @abstractmethod
    def _table_name(self) -> str:
        """The path of the structure or matrix that is read."""

    def _set_times(self, edges: NDArray[Any], rows: int, unit: str | None, layout_unit: str | None = None) -> None:
        is_td = self._table_name.rpartition("/")[2] == TD
        if rows:
            least, most = self._cached(lambda: self._find_extremes(len(edges)), "extremes")["extremes"]
            # No index from 0 reaches a sensor's width or height.
            is_one_past = any(
                most[0] <= w and most[1] <= h and (most[0] == w or most[1] == h) for w, h in KNOWN_SENSORS
            )
            origin = int(min(least[:2]) >= 1 and (is_td or is_one_past))
            self._origins = 0, origin, origin, int(least[2] >= 1 and most[2] == 2)
            self._note(f"The pixels are taken to count from {origin}.")
            if self._origins[3]:
                self._note("Polarity 1 is taken for OFF, and 2 for ON.")
        super()._set_times(edges, rows, unit, "us" if is_td and not (edges % 1).any() else layout_unit)

    def _find_extremes(self, block_count: int) -> Index:
        """(2, 3): the least and the greatest x, y and polarity."""
        least, most = np.full(3, np.inf), np.full(3, -np.inf)
        for block in range(block_count):
            self._progress(block / block_count)
            columns = self._finite_columns(block)[1:]
            if len(columns[0]):
                least = np.minimum(least, [column.min() for column in columns])
                most = np.maximum(most, [column.max() for column in columns])
        return {"extremes": np.stack([least, most])}

    def _read_columns(self, block: int) -> Columns:
        columns = super()._read_columns(block)  # type: ignore[safe-super]
        return [column - origin if origin else column for column, origin in zip(columns, self._origins, strict=True)]
