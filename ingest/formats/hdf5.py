"""HDF5 recordings, in the layouts that `hdf5_layouts` recognises."""

import math
import re
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import product
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  (registers Blosc and Zstd, which most datasets use)
import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError, SettingsError
from evtrack.events import FALLING_EDGE, RISING_EDGE, Triggers, make_triggers
from evtrack.ingest.formats import hdf5_layouts
from evtrack.ingest.formats.hdf5_layouts import upright
from evtrack.ingest.index_cache import Index
from evtrack.ingest.tabular import BLOCK_ROWS, Columns, TabularRecording, block_edge_rows

FORMAT_ATTRIBUTE, FORMAT_VERSION = "evtrack_format", 1
ASSUMPTIONS_DATASET = "assumptions"
# Datasets that only describe or index the events.
METADATA = re.compile(r"(.*/)?(width|height|t_offset|ms_to_idx|ms_map_idx)|CD/indexes|EXT_TRIGGER/indexes")
TRIGGER_DATASETS = ("triggers/t", "triggers/kind", "EXT_TRIGGER/events")
ECF_FILTER = 0x8ECF
MAX_CHUNK_BYTES = 2**28
MAX_ROWS = 2**36
# What h5py raises on a damaged file, besides OSError.
DAMAGE = (KeyError, TypeError, ValueError, RuntimeError, IndexError, OverflowError, AttributeError)


class Hdf5Recording(TabularRecording):
    format = "HDF5"
    _ahead: tuple[int, Future[Columns] | None] = (-1, None)

    _frame_datasets: tuple[h5py.Dataset, ...] = ()

    def unread_parts(self) -> list[str]:
        with self._reading():
            read = {dataset.name.lstrip("/") for dataset in self._frame_datasets}
            read.update(TRIGGER_DATASETS, [ASSUMPTIONS_DATASET] if self._inherited else [])
            tables = {dataset.name for dataset, _ in self._table.columns}
            for dataset, part in self._table.columns:
                read.add(dataset.name.lstrip("/") + ("" if part is None else f"/{part}"))
            names: list[str] = []
            for dataset in hdf5_layouts.all_datasets(self._file):
                names += hdf5_layouts.column_paths(dataset) if dataset.name in tables else [dataset.name.lstrip("/")]
        return [f"the dataset {name}" for name in names if name not in read and not METADATA.fullmatch(name)]

    def _after_fork(self) -> None:
        super()._after_fork()
        self._ahead = -1, None

    def _open(self) -> None:
        # HDF5 reads zeros past the end of a file that is cut while open, so the length is watched apart.
        self._stored = self._open_file()
        self._file = file = self._resources.enter_context(self._open_hdf5())
        self._resources.callback(lambda: wait(filter(None, self._ahead[1:])))
        try:
            if file.attrs.get(FORMAT_ATTRIBUTE, 0) > FORMAT_VERSION:
                raise RecordingError(f"{self.path} was written by a newer evtrack; upgrade evtrack.")
            self._table = table = self._readable(self._choose_table(file))
            if self.options.time_offset_us is None:
                self._offset_us = hdf5_layouts.time_offset_us(file)
            self._order = table.order
            self._inherited = _stored_assumptions(file)
            edges = self._cached(self._read_edges)["edges"]
            self._set_times(edges, table.rows, table.unit, hdf5_layouts.layout_unit(file, table))
            if stated := hdf5_layouts.stated_sensor(file, table):
                self._set_sensor(*stated)
            else:
                self._infer_sensor(hdf5_layouts.least_sensor(file))
            self._find_frames(file)
        except DAMAGE as error:
            raise self._fault(f"cannot be read ({error})") from error

    def _open_hdf5(self) -> h5py.File:
        """HDF5 refuses a file that this process has open with other flags, or that another process has locked.

        h5py's defaults come first, so that the caller can still open the file after us.
        """
        errors = []
        for swmr, locking in product((False, True), (None, False, True)):
            try:
                return h5py.File(self.path, "r", locking=locking, swmr=swmr)
            except OSError as error:
                errors.append(error)
        raise RecordingError(f"{self.path} is a cut or damaged HDF5 file ({errors[0]}); copy it again.") from errors[0]

    def _choose_table(self, file: h5py.File) -> hdf5_layouts.EventTable:
        if self.options.datasets:
            if self.options.camera:
                raise SettingsError("datasets already names the table; leave out camera.")
            return hdf5_layouts.mapped_table(file, self.options.datasets).reordered(self.options.columns)
        nodes = hdf5_layouts.candidates(file)
        if not nodes:
            remedy = (
                "name the time, x, y and polarity datasets with --read datasets=T,X,Y,P"
                if hdf5_layouts.has_four_columns(file)
                else "save the events as four one-dimensional datasets called t, x, y and p"
            )
            raise RecordingError(
                f"{self.path} has no table of events that evtrack knows (it holds {hdf5_layouts.list_datasets(file)}); "
                f"{remedy}."
            )
        node = nodes[self._choose_camera([node.name for node in nodes], "event tables")]
        table = hdf5_layouts.table_of(node, self.options.columns)
        if table.assumption:
            self._note(table.assumption)
        return table

    def _readable(self, table: hdf5_layouts.EventTable) -> hdf5_layouts.EventTable:
        """The table, once its storage is checked; with our own decoder, if it needs that."""
        if len({upright(dataset.shape)[0] for dataset, _ in table.columns}) > 1:
            self._report_loss(f"The columns differ in length; the first {table.rows:,} rows are read.")
        for dataset, part in table.columns:
            dtype = dataset.dtype[part] if isinstance(part, str) else dataset.dtype
            rows, *width = upright(dataset.shape)
            chunk_bytes = math.prod(dataset.chunks or (BLOCK_ROWS, *width)) * dataset.dtype.itemsize
            if dtype.kind not in "biuf" or rows > MAX_ROWS or chunk_bytes > MAX_CHUNK_BYTES:
                raise RecordingError(
                    f"{dataset.name} in {self.path} is not numeric, or is past the limits of {MAX_ROWS:,} rows and "
                    f"{MAX_CHUNK_BYTES // 2**20} MiB a chunk; store it again within them."
                )
            if dataset.external or dataset.is_virtual or dataset.file != self._file:
                raise RecordingError(f"{dataset.name} in {self.path} is stored in other files; repack it into one.")
            if rows and not dataset.id.get_storage_size():
                raise self._fault(f"declares {rows:,} rows in {dataset.name} but stores none")
            creation = dataset.id.get_create_plist()
            for code, _, _, name in map(creation.get_filter, range(creation.get_nfilters())):
                if code == ECF_FILTER and not h5py.h5z.filter_avail(code):
                    from evtrack.ingest.formats.ecf import EcfDataset

                    return replace(table, reader=EcfDataset(dataset))
                if not h5py.h5z.filter_avail(code):
                    raise RecordingError(
                        f"{self.path} is compressed with the HDF5 filter {name.decode('latin-1')!r} ({code}), which is "
                        "not installed; put its plugin on HDF5_PLUGIN_PATH, or open the original recording."
                    )
        return table

    def _read_edges(self) -> Index:
        edge_rows, times = block_edge_rows(self._table.rows).ravel().tolist(), []
        for done, row in enumerate(edge_rows):
            self._progress(done / len(edge_rows))
            (found,) = self._read(slice(row, row + 1), 1)
            times.append(found[np.isfinite(found)])
        readable = np.flatnonzero(list(map(len, times)))
        if edge_rows and not len(readable):
            raise self._fault("has no readable time")
        # A damaged edge borrows the next readable one's time.
        nearest = readable.searchsorted(np.arange(len(times))).clip(max=len(readable) - 1)
        return {"edges": np.concatenate(times or [np.zeros(0, np.int64)])[nearest].reshape(-1, 2)}

    def _read_columns(self, block: int) -> Columns:
        """In a straight read, the next block is decompressed on another thread while this one is used."""
        ahead_block, ahead = self._ahead
        columns = ahead.result() if ahead and ahead_block == block else self._decompress(block)
        self._stored.check_whole()
        self._ahead = block + 1, None
        if ahead_block == block and (block + 1) * BLOCK_ROWS < self._table.rows:
            # The thread ends with its block, so an abandoned read leaves nothing running.
            pool = ThreadPoolExecutor(1, "evtrack reader")
            self._ahead = block + 1, pool.submit(self._decompress, block + 1)
            pool.shutdown(wait=False)
        return columns

    def _decompress(self, block: int) -> Columns:
        return self._read(slice(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, self._table.rows)))

    def _read(self, rows: slice, count: int = 4) -> Columns:
        """Without the rows in damaged chunks."""
        try:
            return self._table.read(rows, count)
        except OSError:
            self._stored.check_whole()
            step = min(upright(dataset.shape, dataset.chunks or (BLOCK_ROWS,))[0] for dataset, _ in self._table.columns)
            middle = max(rows.start // step + 1, (rows.start + rows.stop) // 2 // step) * step
            if middle >= rows.stop:
                if count > 1:
                    self._report_loss(f"Rows {rows.start:,} to {rows.stop:,} are damaged, and were skipped.")
                return self._table.read(slice(0, 0), count)
            halves = self._read(slice(rows.start, middle), count), self._read(slice(middle, rows.stop), count)
            return [np.concatenate(pair) for pair in zip(*halves, strict=True)]

    def _find_frames(self, file: h5py.File) -> None:
        """Ours, MVSEC's and v2e's are one dataset with another for the times."""
        group = self._table.name.rpartition("/")[0]
        for pixels, times in (
            ("frames/pixels", "frames/t"),
            (f"{group}/image_raw", f"{group}/image_raw_ts"),
            ("frame", "frame_ts"),
        ):
            self._frames, stored = file.get(pixels), file.get(times)
            if isinstance(self._frames, h5py.Dataset) and isinstance(stored, h5py.Dataset):
                shaped = self._frames.shape[1:] in ((self.height, self.width), (self.height, self.width, 3))
                if (
                    shaped
                    and self._frames.dtype in (np.uint8, np.uint16)
                    and stored.shape == self._frames.shape[:1]
                    and len(stored) < 2**24
                ):
                    self._frame_datasets = self._frames, stored
                    return self._set_frames(self._to_microseconds(stored[()]), np.zeros(len(stored)))

    def _read_frame(self, number: int) -> NDArray[Any] | None:
        self._stored.check_whole()
        try:
            return self._frames[number]
        except OSError:
            self._report_loss(f"Frame {number:,} is damaged, and was skipped.")
            return None

    def _read_triggers(self) -> tuple[Triggers, NDArray[np.intp]]:
        self._stored.check_whole()
        try:
            if "triggers/kind" in self._file:
                triggers = make_triggers(self._file["triggers/t"][: 2**24], self._file["triggers/kind"][: 2**24])
            elif "EXT_TRIGGER/events" in self._file:
                stored = self._file["EXT_TRIGGER/events"][: 2**24]
                triggers = make_triggers(stored["t"], np.where(stored["p"] > 0, RISING_EDGE, FALLING_EDGE))
            else:
                return super()._read_triggers()
        except (OSError, *DAMAGE):
            self._report_loss("The triggers are damaged, and were skipped.")
            return super()._read_triggers()
        return triggers, np.zeros(len(triggers), np.intp)


def _stored_assumptions(file: h5py.File) -> list[str]:
    if FORMAT_ATTRIBUTE not in file.attrs or ASSUMPTIONS_DATASET not in file:
        return []
    return file[ASSUMPTIONS_DATASET].asstr(errors="replace")[:].tolist()
