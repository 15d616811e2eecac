"""Write HDF5 whole or not at all.

The HDF5 library does not survive a failed write: it crashes on closing, or at exit. h5py also drops an exception raised
in a file object's methods, Ctrl-C included, and the data goes missing. So here no write ever fails and no signal
arrives while the library runs; both are raised once it has returned.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import ArrayLike, NDArray

from evtrack import interrupts
from evtrack.files import partial_path


@contextmanager
def write_hdf5(path: Path) -> Iterator["Hdf5Writer"]:
    """As `replace_atomically`, for an HDF5 file."""
    with partial_path(path) as partial, partial.open("w+b", buffering=0) as raw:
        writer = Hdf5Writer(_UnfailingFile(raw))
        try:
            writer.open()
            yield writer
        finally:
            try:
                writer.close()
            finally:
                # In case a signal came before the first call could defer it.
                writer.close()


class Hdf5Writer:
    """Names are paths such as `events/t`; groups are made as needed. It hands out no h5py object."""

    def __init__(self, file: "_UnfailingFile") -> None:
        self._file = file
        self._root: Any = None
        self._growing: dict[str, h5py.Dataset] = {}

    def open(self) -> None:
        with self._calling_library():
            self._root = h5py.File(self._file, "w")

    def close(self) -> None:
        with self._calling_library():
            if self._root is not None:
                self._root.close()
            self._root, self._growing = None, {}

    def write(self, name: str, values: ArrayLike) -> None:
        """Stores a small dataset in one piece, uncompressed."""
        with self._calling_library():
            self._root[name] = values

    def append(self, name: str, rows: NDArray[Any], chunk_rows: int, **storage: Any) -> None:
        """Adds `rows` (count, ...) to a dataset. The first call creates it, with `storage` as h5py's options.

        Raises ValueError if later rows have another shape or type.
        """
        with self._calling_library():
            shape = rows.shape[1:]
            if name not in self._growing:
                self._growing[name] = self._root.create_dataset(
                    name, (0, *shape), rows.dtype, maxshape=(None, *shape), chunks=(chunk_rows, *shape), **storage
                )
            dataset = self._growing[name]
            if (dataset.shape[1:], dataset.dtype) != (shape, rows.dtype):
                raise ValueError(f"The rows of {name} change their shape or type.")
            start = len(dataset)
            dataset.resize(start + len(rows), axis=0)
            dataset[start:] = rows

    def set_attribute(self, name: str, key: str, value: Any) -> None:
        """On the dataset or group `name`; the root is `/`."""
        with self._calling_library():
            if name not in self._root:
                self._root.create_group(name)
            self._root[name].attrs[key] = value

    @contextmanager
    def _calling_library(self) -> Iterator[None]:
        with interrupts.deferred():
            try:
                yield
            finally:
                if self._file.error:
                    raise self._file.error


class _UnfailingFile(io.RawIOBase):
    """From the first failure on, it keeps writes in memory, so that the library can read them back and close."""

    def __init__(self, raw: io.FileIO) -> None:
        self.error: OSError | None = None
        self._raw, self._position = raw, 0
        self._unwritten: list[tuple[int, bytes]] = []

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset if whence == io.SEEK_SET else self._raw.seek(offset, whence)
        return self._position

    def tell(self) -> int:
        return self._position

    def write(self, data: Any) -> int:
        view = rest = memoryview(data).cast("B")
        with self._noting_error():
            self._raw.seek(self._position)
            while rest and not self.error:
                rest = rest[self._raw.write(rest) :]
        if self.error:
            self._unwritten.append((self._position, bytes(view)))
        self._position += len(view)
        return len(view)

    def readinto(self, buffer: Any) -> int:
        view, start, stored = memoryview(buffer).cast("B"), self._position, b""
        with self._noting_error():
            self._raw.seek(start)
            stored = self._raw.read(len(view))
        view[:] = stored.ljust(len(view), b"\0")
        for offset, data in self._unwritten:
            first, end = max(start, offset), min(start + len(view), offset + len(data))
            if first < end:
                view[first - start : end - start] = data[first - offset : end - offset]
        self._position += len(view)
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        size = self._position if size is None else size
        with self._noting_error():
            self._raw.truncate(size)
        return size

    @contextmanager
    def _noting_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Without its traceback, which would keep a view of the library's buffer alive.
            self.error = self.error or OSError(error.errno, error.strerror)
        except ValueError:
            self.error = self.error or OSError("it was closed too early")
