"""HDF5 recordings, in the layouts that `hdf5_layouts` recognises."""

from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  (registers Blosc and Zstd, which most datasets use)
import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.events import Events, make_events
from evtrack.ingest import hdf5_layouts
from evtrack.ingest.recording import LARGEST_SENSOR_SIDE_PX, LATEST_US, Recording
from evtrack.ingest.sensors import KNOWN_SENSORS, infer_sensor

BLOCK_ROWS = 2**18
# Past these, times are more likely in a finer unit than the layouts' microseconds (integers) or seconds (floats).
LATEST_PLAUSIBLE_US = 2**53
LONGEST_PLAUSIBLE_S = 12 * 3600
SLOWEST_PLAUSIBLE_EVENTS_PER_S = 100


class Hdf5Recording(Recording):
    format = "HDF5"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._file = h5py.File(path, "r", locking=False)
        try:
            self._table = self._choose_table()
            self._offset_us = hdf5_layouts.time_offset_us(self._file)
            self._index()
            self._set_sensor(*(hdf5_layouts.stated_sensor(self._file, self._table) or self._infer_sensor()))
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            self.close()
            raise self._fault(f"cannot be read ({error})") from error
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def _choose_table(self) -> hdf5_layouts.EventTable:
        tables = hdf5_layouts.find_tables(self._file)
        if not tables:
            held = ", ".join(hdf5_layouts.list_datasets(self._file)[:12]) or "nothing"
            raise RecordingError(f"{self.path} has no table of events (it holds {held}); store columns t, x, y and p.")
        table = tables[0]
        if len(tables) > 1:
            self._note(f"The file has {len(tables)} event tables; {table.name} is read.")
        if table.assumption:
            self._note(table.assumption)
        for dataset in table.datasets:
            creation = dataset.id.get_create_plist()
            for code, _, _, name in map(creation.get_filter, range(creation.get_nfilters())):
                if not h5py.h5z.filter_avail(code):
                    label = "Prophesee's ECF" if code == 0x8ECF else f"{name.decode('latin-1')!r} ({code})"
                    raise RecordingError(
                        f"{self.path} is compressed with the HDF5 filter {label}, which is not installed; "
                        "put its plugin on HDF5_PLUGIN_PATH, or open the original recording."
                    )
        return table

    def _index(self) -> None:
        rows = len(self._table)
        if not rows:
            return
        edges = [row for first in range(0, rows, BLOCK_ROWS) for row in (first, min(first + BLOCK_ROWS, rows) - 1)]
        stored = np.concatenate([self._read(slice(row, row + 1))[0] for row in edges])
        self._note(f"Times are in {'seconds' if stored.dtype.kind == 'f' else 'microseconds'}.")
        times_us = self._to_microseconds(stored)
        duration_s = (times_us[-1] - times_us[0]) / 1e6
        too_slow = duration_s > 600 and rows / duration_s < SLOWEST_PLAUSIBLE_EVENTS_PER_S
        if times_us[-1] > LATEST_PLAUSIBLE_US or (stored.dtype.kind == "f" and duration_s > LONGEST_PLAUSIBLE_S) or too_slow:
            raise RecordingError(
                f"The time unit of {self.path} is unclear: its times run from {stored[0]} to {stored[-1]}; "
                "store integer microseconds or floating-point seconds."
            )
        self._set_blocks(times_us.reshape(-1, 2).tolist())

    def _infer_sensor(self) -> tuple[int, int]:
        largest_x, largest_y = (side - 1 for side in hdf5_layouts.least_sensor(self._file))
        for first in range(0, len(self._table), BLOCK_ROWS):
            _, x, y, _ = self._read(slice(first, first + BLOCK_ROWS))
            largest_x, largest_y = max(largest_x, int(x.max())), max(largest_y, int(y.max()))
        if largest_y > largest_x and (largest_y + 1, largest_x + 1) in KNOWN_SENSORS:
            raise RecordingError(
                f"In {self.path}, x reaches {largest_x} and y {largest_y}, so the two columns look swapped; "
                "swap them, or state the size in a 'geometry' attribute such as '260x346'."
            )
        width, height, assumption = infer_sensor(largest_x, largest_y)
        self._note(assumption)
        return width, height

    def _read_block(self, block: int) -> Events:
        t, x, y, polarity = self._read(slice(block * BLOCK_ROWS, (block + 1) * BLOCK_ROWS))
        if not (polarity.min() >= -1 and polarity.max() <= 1):
            raise self._fault(f"has polarities from {polarity.min()} to {polarity.max()}, not 0/1 or −1/+1")
        if x.dtype.kind == "f" and (x.max() <= 1 and (x % 1).any()):
            raise self._fault("has coordinates between 0 and 1, not pixels")
        # Clipped first, or the cast to 16 bits could wrap a stray coordinate back onto the sensor.
        x, y = (column.astype(np.int64).clip(-1, LARGEST_SENSOR_SIDE_PX) for column in (x, y))
        return make_events(self._to_microseconds(t), x, y, polarity > 0)

    def _read(self, rows: slice) -> hdf5_layouts.Columns:
        try:
            return self._table.read(rows)
        except OSError as error:
            raise self._fault(f"cannot be read at row {rows.start} ({error})") from error

    def _to_microseconds(self, stored: NDArray[Any]) -> NDArray[np.int64]:
        if stored.dtype.kind == "f":
            stored = np.rint(np.nan_to_num(stored.astype(np.float64) * 1e6, nan=LATEST_US).clip(-LATEST_US, LATEST_US))
        return stored.astype(np.int64) + self._offset_us
