"""NumPy recordings: a .npy table, a .npz of columns, or a folder of them as EV-IMO2 ships it. Nothing is unpickled."""

import math
import shutil
import tempfile
import tokenize
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from evtrack.errors import RecordingError, SettingsError
from evtrack.ingest.columns import infer_order, is_on_its_side, match_names, parse_order, sample_rows, unit_in
from evtrack.ingest.formats.archives import MAX_UNPACKED_RATIO, max_unpacked_bytes
from evtrack.ingest.shared_file import SharedFile
from evtrack.ingest.tabular import BLOCK_ROWS, Columns, TabularRecording, block_edge_rows

ColumnPlaces: TypeAlias = list[tuple[str, str | int]]
"""For t, x, y and polarity: the array's name, and the field or column in it."""

EVIMO_FILES = {name: f"dataset_events_{name}.npy" for name in ("t", "xy", "p")}
SIDES = ("width", "height")
WIDEST_ROW_BYTES = 1024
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
    """An array in a file that is read a slice at a time; mapping it would count against the process's memory."""

    def __init__(
        self,
        shape: tuple[int, ...],
        by_column: bool,
        dtype: np.dtype[Any],
        start: int,
        size: int,
        open_data: Callable[[], SharedFile],
    ) -> None:
        """The values begin at `start` in a file of `size` bytes. `open_data` is called only if they are needed."""
        if is_on_its_side(shape):
            shape, by_column = shape[::-1], not by_column
        self.dtype, self._open_data = dtype, cache(open_data)
        self._start, self._by_column = start, by_column and len(shape) == 2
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


def read_columns(arrays: dict[str, StoredArray], places: ColumnPlaces, rows: slice) -> Columns:
    stored = {name: arrays[name].read(rows) for name in dict(places)}
    return [stored[name][part][:, 0] if isinstance(part, str) else stored[name][:, part] for name, part in places]


def _npy_array(file: SharedFile | IO[bytes], size: int, open_data: Callable[[], SharedFile]) -> StoredArray:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, by_column, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which could run code")
    return StoredArray(shape, by_column, dtype, file.tell(), size, open_data)


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo, resources: ExitStack) -> SharedFile:
    """A compressed member cannot seek, so it is unpacked into a nameless temporary file."""
    unpacked = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    with archive.open(member) as packed:
        shutil.copyfileobj(packed, unpacked)
    return SharedFile(unpacked)


class NumpyRecording(TabularRecording):
    format = "NumPy"
    _is_chosen = False
    """Whether the `camera` option has already picked the arrays."""

    def _open(self) -> None:
        try:
            self._open_table()
        except DAMAGE as error:
            raise RecordingError(
                f"{self.path} is not readable {self.format} data ({error}); save plain arrays again."
            ) from error

    def _open_table(self) -> None:
        self._arrays = arrays = self._open_arrays()
        self._columns, unit = self._choose_columns(arrays)
        self._stored_rows = self._count_rows(arrays)
        # A column is unpacked when it is first read.
        for done, place in enumerate(self._columns):
            self._progress(done / len(self._columns))
            read_columns(arrays, [place], slice(0, 0))
        edge_rows = block_edge_rows(self._stored_rows).ravel().tolist()
        edges = [read_columns(arrays, self._columns[:1], slice(row, row + 1))[0] for row in edge_rows]
        self._set_times(np.concatenate(edges or [np.zeros(0)]).reshape(-1, 2), self._stored_rows, unit)
        self._find_sensor(arrays)

    def _count_rows(self, arrays: dict[str, StoredArray], origin: str = "") -> int:
        """How many rows all four columns have whole."""
        used = [(arrays[name], part) for name, part in self._columns]
        if not any(array.rows * array.width for array, _ in used):
            return 0
        for array, part in used:
            if not array.is_table or (array.dtype[part] if isinstance(part, str) else array.dtype).kind not in "biuf":
                raise ValueError("its columns are not numbers")
        rows = min(array.stored_rows for array, _ in used)
        if rows < (stated := max(array.rows for array, _ in used)):
            self._report_loss(f"The data{origin} is cut short: {rows:,} of {stated:,} rows are whole.")
        return rows

    def _find_sensor(self, arrays: dict[str, StoredArray]) -> None:
        sides = [arrays[name].read(slice(0, 1)) for name in SIDES if name in arrays and arrays[name].width == 1]
        if len(sides) == 2 and all(side.size == 1 and side.dtype.kind in "iuf" and side % 1 == 0 for side in sides):
            self._set_sensor(*(int(side.item()) for side in sides))
        else:
            self._infer_sensor()

    def _open_arrays(self) -> dict[str, StoredArray]:
        if self.path.is_dir():
            return {key: self._arrays_of(self.path / name, self._resources)[""] for key, name in EVIMO_FILES.items()}
        return self._arrays_of(self.path, self._resources)

    def _arrays_of(self, path: Path, resources: ExitStack) -> dict[str, StoredArray]:
        """A .npz file's by name, or that of a .npy file under the empty name."""
        file = SharedFile(resources.enter_context(path.open("rb")))
        if file.read(2) != b"PK":
            file.seek(0)
            return {"": _npy_array(file, file.size, lambda: file)}
        archive = resources.enter_context(zipfile.ZipFile(path))
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        if sum(member.file_size for member in members) > max_unpacked_bytes(file.size):
            raise ValueError(f"it unpacks to more than the limit of {MAX_UNPACKED_RATIO} times its size")
        arrays = {}
        for member in members:
            try:
                with archive.open(member) as packed:
                    array = _npy_array(packed, member.file_size, partial(_unpack, archive, member, resources))
                    arrays[member.filename.removesuffix(".npy")] = array
            except ValueError as error:
                self._note(f"The array {member.filename} is skipped: {error}.")
        return arrays

    def _choose_columns(self, arrays: dict[str, StoredArray]) -> tuple[ColumnPlaces, str | None]:
        """And the time unit, if it is named. The rest is noted as unread."""
        columns, unit = self._find_columns({name: array for name, array in arrays.items() if array.is_table})
        for name, array in arrays.items():
            if used := [part for owner, part in columns if owner == name]:
                others = [part for part in array.dtype.names or range(array.width) if part not in used]
                self._unread += [f"column {part if isinstance(part, str) else part + 1}" for part in others]
            elif name not in SIDES:
                self._unread.append(f"the array {name}")
        return columns, unit

    def _find_columns(self, arrays: dict[str, StoredArray]) -> tuple[ColumnPlaces, str | None]:
        options = self.options
        named: dict[str, tuple[str, str | int]] = {}
        for name, array in arrays.items():
            if array.width == 1:
                named |= (
                    {field: (name, field) for field in array.dtype.names} if array.dtype.names else {name: (name, 0)}
                )
            elif name == "xy" and array.width == 2:
                named |= {"x": (name, 0), "y": (name, 1)}
        names = list(named)
        if options.datasets and not set(options.datasets) <= set(names):
            raise SettingsError(f"{self.path} lacks one of {', '.join(options.datasets)}; it holds {', '.join(names)}.")
        matrices = [name for name, array in arrays.items() if 4 <= array.width <= 8 and array.dtype.kind in "iuf"]
        if called := options.datasets or [names[place] for place in match_names(names) or ()]:
            if options.camera not in (None, "1") and not self._is_chosen:
                raise SettingsError(f"{self.path} is read by the names of its columns; leave out camera.")
            self._order = parse_order(options.columns or "txyp", 4)
            return [named[called[place]] for place in self._order], unit_in(called[self._order[0]])
        matrices = [name for name in matrices if "event" in name.lower()] or matrices
        if not matrices:
            lengths = Counter(arrays[name].rows for name, _ in named.values() if arrays[name].rows > 1)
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
        return [(name, place) for place in places], None

    def _read_columns(self, block: int) -> Columns:
        rows = slice(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, self._stored_rows))
        return read_columns(self._arrays, self._columns, rows)
