"""A folder of numbered .npz or .npy files, one for each frame, as ESIM and Time Lens write them."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from evtrack.errors import RecordingError
from evtrack.ingest import tabular
from evtrack.ingest.formats.folders import numbered_arrays
from evtrack.ingest.formats.numpy_arrays import DAMAGE, NumpyRecording, StoredArray, read_columns
from evtrack.ingest.index_cache import Index
from evtrack.ingest.tabular import Columns

# A file is read whole.
MAX_FILE_ROWS = 2**24


class NumpyFolder(NumpyRecording):
    """A block is as many files as give a usual block's rows."""

    format = "NumPy folder"

    def _stored_files(self) -> list[Path]:
        return numbered_arrays(self._absolute_path)

    def _open_table(self) -> None:
        self._paths = self._stored_files()
        with ExitStack() as opened:
            arrays = self._first_with_rows(opened)
            self._columns, unit = self._choose_columns(arrays)
            index = self._cached(self._build_index)
            self._blocks = np.split(index["files"], index["splits"])
            self._set_times(index["edges"], int(index["rows"]), unit)
            self._find_sensor(arrays)

    def _first_with_rows(self, opened: ExitStack) -> dict[str, StoredArray]:
        for path in self._paths:
            opened.close()
            try:
                arrays = self._arrays_of(path, opened)
            except DAMAGE:
                continue
            if any(array.is_table and array.stored_rows > 1 for array in arrays.values()):
                return arrays
        raise RecordingError(f"No file in {self.path} holds a table of events; choose another folder.")

    def _build_index(self) -> Index:
        files: list[int] = []
        splits, edges, rows, block_rows = [], [], 0, tabular.BLOCK_ROWS
        for number, path in enumerate(self._paths):
            self._progress(number / len(self._paths))
            if (columns := self._read_file(path)) and len(times := self._without_non_finite(columns)[0]):
                if block_rows >= tabular.BLOCK_ROWS:
                    splits.append(len(files))
                    edges.append([times[0], times[-1]])
                    block_rows = 0
                files.append(number)
                edges[-1][1] = times[-1]
                rows, block_rows = rows + len(times), block_rows + len(times)
        return {
            "files": np.array(files, np.intp),
            "splits": np.array(splits[1:], np.intp),
            "edges": np.array(edges).reshape(-1, 2),
            "rows": np.array(rows),
        }

    def _read_columns(self, block: int) -> Columns:
        pieces = [columns for number in self._blocks[block] if (columns := self._read_file(self._paths[number]))]
        return [np.concatenate(parts) for parts in zip(*pieces, strict=True)] or [np.zeros(0)] * 4

    def _read_file(self, path: Path) -> Columns:
        """None of the columns if the file is damaged, or unlike the first."""
        try:
            with ExitStack() as opened:
                arrays = self._arrays_of(path, opened)
                rows = self._count_rows(arrays, f" of {path.name}")
                if rows > MAX_FILE_ROWS:
                    raise RecordingError(f"{path} is past the limit of {MAX_FILE_ROWS:,} rows; open it by itself.")
                return read_columns(arrays, self._columns, slice(0, rows)) if rows else []
        except (*DAMAGE, LookupError):
            self._report_loss(f"{path.name} is damaged or lacks a column, and was skipped.")
            return []
