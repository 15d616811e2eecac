"""NumPy recordings: a .npy table, a .npz of columns, or a folder of them as EV-IMO2 ships it. Nothing is unpickled."""

import math
import shutil
import tempfile
import tokenize
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from evtrack.errors import RecordingError, SettingsError
from evtrack.ingest.columns import infer_order, match_names, parse_order, sample_rows, unit_in
from evtrack.ingest.shared_file import SharedFile
from evtrack.ingest.tabular import BLOCK_ROWS, Columns, TabularRecording, block_edge_rows

EVIMO_FILES = {name: f"dataset_events_{name}.npy" for name in ("t", "xy", "p")}
WIDEST_ROW_BYTES = 1024
# Events shrink tenfold at most. Past this, unpacking would only fill the disk.
MAX_UNPACKED_RATIO = 200
DAMAGE = (
    ValueError,
    TypeError,
    EOFError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
    RuntimeError,
)


class StoredArray:
    """A .npy array that is read a slice at a time; mapping it would count against the process's memory."""

    def __init__(self, file: SharedFile | IO[bytes], size: int, open_data: Callable[[], SharedFile]) -> None:
        """`file` gives the header of the `size` bytes. `open_data` is called only if the values are needed."""
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, by_column, self.dtype = read_header(file)
        if self.dtype.hasobject:
            raise ValueError("it holds pickled objects, which could run code")
        # A 4×N matrix is the same table on its side.
        if len(shape) == 2 and shape[0] == 4 < shape[1]:
            shape, by_column = shape[::-1], not by_column
        self._open_data = cache(open_data)
        self._start, self._by_column = file.tell(), by_column and len(shape) == 2
        self.rows, self.width = (shape or (1,))[0], math.prod(shape[1:])
        self.is_table = (
            len(shape) in (1, 2) and self.rows >= 0 and 0 < self.width * self.dtype.itemsize <= WIDEST_ROW_BYTES
        )
        stored = (size - self._start) // max(1, self.dtype.itemsize)
        whole_rows = stored - (self.width - 1) * self.rows if self._by_column else stored // max(1, self.width)
        self.stored_rows = max(0, min(self.rows, whole_rows))

    def read(self, rows: slice) -> NDArray[Any]:
        """(rows, width)."""
        count = min(rows.stop, self.stored_rows) - rows.start
        if self._by_column:
            return np.stack([self._items(c * self.rows + rows.start, count) for c in range(self.width)], axis=1)
        return self._items(rows.start * self.width, count * self.width).reshape(-1, self.width)

    def _items(self, first: int, count: int) -> NDArray[Any]:
        item_bytes = self.dtype.itemsize
        data = self._open_data().read_at(self._start + first * item_bytes, count * item_bytes)
        return np.frombuffer(data, self.dtype)


def _plain_array(file: SharedFile) -> StoredArray:
    file.seek(0)
    return StoredArray(file, file.size, lambda: file)


class NumpyRecording(TabularRecording):
    format = "NumPy"

    def _open(self) -> None:
        try:
            self._open_table(self._open_arrays())
        except DAMAGE as error:
            raise RecordingError(
                f"{self.path} is not readable NumPy data ({error}); save plain arrays again."
            ) from error

    def _open_table(self, arrays: dict[str, StoredArray]) -> None:
        self._columns, unit = self._choose_columns({name: array for name, array in arrays.items() if array.is_table})
        if any((a.dtype[part] if isinstance(part, str) else a.dtype).kind not in "biuf" for a, part in self._columns):
            raise self._fault("has columns that are not numbers")
        for name, array in arrays.items():
            used = [part for owner, part in self._columns if owner is array]
            if used:
                others = [part for part in array.dtype.names or range(array.width) if part not in used]
                self._unread += [f"column {part if isinstance(part, str) else part + 1}" for part in others]
            elif name not in ("width", "height"):
                self._unread.append(f"the array {name}")
        self._stored_rows = min(array.stored_rows for array, _ in self._columns)
        if self._stored_rows < (stated := max(array.rows for array, _ in self._columns)):
            self._report_loss(f"The data is cut short: {self._stored_rows:,} of {stated:,} rows are whole.")
        edges = [self._read(slice(row, row + 1))[0] for row in block_edge_rows(self._stored_rows).ravel().tolist()]
        self._set_times(np.concatenate(edges or [np.zeros(0)]).reshape(-1, 2), self._stored_rows, unit)
        sides = [
            arrays[name].read(slice(0, 1)) for name in ("width", "height") if name in arrays and arrays[name].width == 1
        ]
        if len(sides) == 2 and all(side.size == 1 and side.dtype.kind in "iu" for side in sides):
            self._set_sensor(*(int(side.item()) for side in sides))
        else:
            self._infer_sensor()

    def _open_arrays(self) -> dict[str, StoredArray]:
        if self.path.is_dir():
            return {key: _plain_array(self._open_file(self.path / name)) for key, name in EVIMO_FILES.items()}
        if (file := self._open_file()).read(2) != b"PK":
            return {"": _plain_array(file)}
        archive = self._resources.enter_context(zipfile.ZipFile(self.path))
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        if sum(member.file_size for member in members) > 2**28 + MAX_UNPACKED_RATIO * file.size:
            raise ValueError(f"it unpacks to more than the limit of {MAX_UNPACKED_RATIO} times its size")
        arrays = {}
        for done, member in enumerate(members):
            name, unpack = (
                member.filename.removesuffix(".npy"),
                partial(self._unpack, archive, member, done / len(members)),
            )
            try:
                with archive.open(member) as packed:
                    arrays[name] = StoredArray(packed, member.file_size, unpack)
            except ValueError as error:
                self._note(f"The array {member.filename} is skipped: {error}.")
        return arrays

    def _unpack(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, share_done: float) -> SharedFile:
        """A compressed member cannot seek, so it is unpacked into a nameless temporary file."""
        self._progress(share_done)
        unpacked = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with archive.open(member) as packed:
            shutil.copyfileobj(packed, unpacked)
        unpacked.flush()
        return SharedFile(unpacked)

    def _choose_columns(self, arrays: dict[str, StoredArray]) -> tuple[list[tuple[StoredArray, str | int]], str | None]:
        """For t, x, y and polarity: the array, and the field or column in it. Then the time unit, if it is named."""
        options = self.options
        named: dict[str, tuple[StoredArray, str | int]] = {}
        for name, array in arrays.items():
            if array.width == 1:
                named |= (
                    {field: (array, field) for field in array.dtype.names} if array.dtype.names else {name: (array, 0)}
                )
            elif name == "xy" and array.width == 2:
                named |= {"x": (array, 0), "y": (array, 1)}
        names = list(named)
        if options.datasets and not set(options.datasets) <= set(names):
            raise SettingsError(f"{self.path} lacks one of {', '.join(options.datasets)}; it holds {', '.join(names)}.")
        matrices = [name for name, array in arrays.items() if 4 <= array.width <= 8 and array.dtype.kind in "iuf"]
        if called := options.datasets or [names[place] for place in match_names(names) or ()]:
            if options.camera not in (None, "1"):
                raise SettingsError(f"{self.path} is read by the names of its columns; leave out camera.")
            self._order = parse_order(options.columns or "txyp", 4)
            return [named[called[place]] for place in self._order], unit_in(called[self._order[0]])
        matrices = [name for name in matrices if "event" in name.lower()] or matrices
        if not matrices:
            lengths = Counter(array.rows for array, _ in named.values() if array.rows > 1)
            remedy = (
                "name the time, x, y and polarity arrays with --read datasets=T,X,Y,P"
                if max(lengths.values(), default=0) >= 4
                else "save the events as an N×4 array"
            )
            held = ", ".join(filter(None, names)) or "no named columns"
            raise RecordingError(f"{self.path} has no table of events (it holds {held}); {remedy}.")
        name = matrices[self._choose_camera(matrices, "event tables")]
        if options.columns or not arrays[name].stored_rows:
            places = parse_order(options.columns or "txyp", arrays[name].width)
        else:
            places, assumption = infer_order(sample_rows(arrays[name].stored_rows, arrays[name].read), str(self.path))
            self._note(assumption)
        self._order = places
        return [(arrays[name], place) for place in places], None

    def _read_columns(self, block: int) -> Columns:
        return self._read(slice(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, self._stored_rows)))

    def _read(self, rows: slice) -> Columns:
        stored = {array: array.read(rows) for array in {array for array, _ in self._columns}}
        return [
            stored[array][part][:, 0] if isinstance(part, str) else stored[array][:, part]
            for array, part in self._columns
        ]
