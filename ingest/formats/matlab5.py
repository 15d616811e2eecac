"""MAT files of version 5, which MATLAB writes for -v6 and -v7: numeric matrices, also inside structures.

An element is a type, a length and data, padded to eight bytes. SciPy's reader loads whole variables, and crashes the
process on some damaged files.
"""

import math
import struct
import tempfile
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evtrack.errors import RecordingError
from evtrack.ingest.columns import match_names
from evtrack.ingest.formats.archives import MAX_UNPACKED_RATIO, PIECE_BYTES, max_unpacked_bytes
from evtrack.ingest.formats.matlab import TD, MatlabTable
from evtrack.ingest.formats.numpy_arrays import NumpyRecording, StoredArray
from evtrack.ingest.shared_file import SharedFile

HEADER_BYTES = 128
# A matrix is stored in the smallest type that holds its values, whatever its class.
NUMBER_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
MATRIX, COMPRESSED = 14, 15
STRUCTURE_CLASS, NUMBER_CLASSES, OPAQUE_CLASS, COMPLEX_FLAG = 2, range(6, 16), 17, 0x800
MAX_DEPTH, MAX_DESCRIPTION_BYTES = 8, 2**16


class Element(NamedTuple):
    type: int
    start: int
    """Of its data."""
    size: int


class Matlab5Recording(MatlabTable, NumpyRecording):
    format = "MATLAB 5"
    _structure = ""

    @property
    def _table_name(self) -> str:
        return self._structure

    def _open_arrays(self) -> dict[str, StoredArray]:
        file = self._open_file()
        self._byte_order = ">" if file.read_at(HEADER_BYTES - 2, 2) == b"MI" else "<"
        self._unpacked_bytes = 0
        arrays: dict[str, StoredArray] = {}
        for element in self._elements(file, HEADER_BYTES, file.size):
            self._progress(element.start / file.size)
            content = self._inflate(file, element) if element.type == COMPRESSED else file
            try:
                variable = element if content is file else next(self._elements(content, 0, content.size))
                arrays.update(self._arrays_in(content, variable, None))
            except (ValueError, StopIteration, struct.error):
                self._report_loss(f"The variable at byte {element.start:,} is cut or damaged.")
        if not arrays:
            raise RecordingError(
                f"{self.path} holds no numeric matrix, alone or in a structure; save a table with table2array first."
            )
        return arrays if self.options.datasets else self._of_one_structure(arrays)

    def _of_one_structure(self, arrays: dict[str, StoredArray]) -> dict[str, StoredArray]:
        """By their own names, the fields of a structure that has named columns; all arrays if there is none."""
        structures: dict[str, dict[str, StoredArray]] = {}
        for path, array in arrays.items():
            structure, _, field = path.rpartition("/")
            structures.setdefault(structure, {})[field] = array
        tables = sorted(
            (name for name, fields in structures.items() if match_names(fields)), key=lambda name: name != TD
        )
        if not tables:
            return arrays
        self._structure = tables[self._choose_camera([name or "/" for name in tables], "event tables")]
        self._is_chosen = True
        self._unread += [f"the array {path}" for path in arrays if path.rpartition("/")[0] != self._structure]
        return structures[self._structure]

    def _elements(self, file: SharedFile, start: int, end: int) -> Iterator[Element]:
        while start + 8 <= min(end, file.size):
            kind, size = struct.unpack(f"{self._byte_order}II", file.read_at(start, 8))
            if not kind:
                self._report_loss("The file is zeroed midway; the variables after that are lost.")
                return
            # Up to four bytes of data fit in place of the length, which then shares a word with the type.
            yield Element(kind & 0xFFFF, start + 4, kind >> 16) if kind >> 16 else Element(kind, start + 8, size)
            start += 8 if kind >> 16 else 8 + size + (kind != COMPRESSED) * (-size % 8)

    def _arrays_in(self, file: SharedFile, matrix: Element, path: str | None) -> Iterator[tuple[str, StoredArray]]:
        """`path` is that of a structure's field, which stores no name of its own."""
        if matrix.type != MATRIX or not matrix.size:
            return
        parts = self._elements(file, matrix.start, matrix.start + matrix.size)

        def describing(code: str) -> list[int]:
            part = next(parts, None)
            if part is None or part.size > MAX_DESCRIPTION_BYTES:
                raise ValueError("the description is cut")
            return np.frombuffer(file.read_at(part.start, part.size), self._byte_order + code).tolist()

        flags, _ = describing("u4")
        if flags & 0xFF == OPAQUE_CLASS:
            self._leave_unread(f"the object {path or _text(describing('u1'))}")
            return
        shape, name = tuple(describing("u4")), _text(describing("u1"))
        if not (path := path or name):
            # MATLAB's own store of what its objects hold.
            return
        if flags & 0xFF == STRUCTURE_CLASS and math.prod(shape) == 1 and path.count("/") < MAX_DEPTH:
            (length,), names = describing("u4"), describing("u1")
            for first, field in zip(range(0, len(names), length), parts, strict=False):
                yield from self._arrays_in(file, field, f"{path}/{_text(names[first : first + length])}")
        elif flags & 0xFF in NUMBER_CLASSES and not flags & COMPLEX_FLAG:
            values = next(parts, None)
            if values is None or values.type not in NUMBER_TYPES:
                raise ValueError("the values are missing")
            dtype = np.dtype(self._byte_order + NUMBER_TYPES[values.type])
            if values.size != math.prod(shape) * dtype.itemsize:
                raise ValueError("the values do not fill the matrix")
            yield path, StoredArray(shape, True, dtype, values.start, file.size, lambda: file)
        else:
            self._leave_unread(f"the variable {path}")

    def _inflate(self, file: SharedFile, element: Element) -> SharedFile:
        """As far as it is intact. Nothing of a variable counts whose checksum is wrong."""
        unpacked = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        inflater, end = zlib.decompressobj(), min(file.size, element.start + element.size)
        try:
            for start in range(element.start, end, PIECE_BYTES):
                self._unpacked_bytes += unpacked.write(
                    inflater.decompress(file.read_at(start, min(PIECE_BYTES, end - start)))
                )
                if self._unpacked_bytes > max_unpacked_bytes(file.size):
                    raise ValueError(f"it unpacks to more than the limit of {MAX_UNPACKED_RATIO} times its size")
        except zlib.error:
            unpacked.truncate(0)
        return SharedFile(unpacked)


def _text(codes: list[int]) -> str:
    return bytes(codes).partition(b"\0")[0].decode("latin-1")
