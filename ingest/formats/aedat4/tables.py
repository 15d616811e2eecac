"""Just enough FlatBuffers for AEDAT4's few tables, without generated code."""

import struct
from typing import Any

import flatbuffers
import numpy as np
from numpy.typing import NDArray

UNPACKERS = {code: struct.Struct(f"<{code}").unpack_from for code in "bBHiIq"}


class Table:
    """Reads fields by slot. Offsets that point outside the buffer raise ValueError or struct.error."""

    def __init__(self, buffer: bytes, position: int) -> None:
        self._buffer, self._position = buffer, position
        self._vtable = position - self._unpack("i", position)

    @classmethod
    def root(cls, buffer: bytes, identifier: bytes, start: int = 4) -> "Table":
        """`start` is 4 in a size-prefixed buffer, else 0."""
        if buffer[start + 4 : start + 8] != identifier:
            raise ValueError(f"not a {identifier.decode()} buffer")
        return cls(buffer, start + struct.unpack_from("<I", buffer, start)[0])

    def scalar(self, slot: int, code: str, default: int = 0) -> int:
        """`code` is struct's."""
        field = self._field(slot)
        return self._unpack(code, field) if field else default

    def array(self, slot: int, dtype: Any) -> NDArray[Any]:
        """A read-only view."""
        start, count = self._vector(slot)
        return np.frombuffer(self._buffer, dtype, count, start)

    def tables(self, slot: int) -> list["Table"]:
        start, _ = self._vector(slot)
        offsets = self.array(slot, "<u4").tolist()
        return [Table(self._buffer, start + 4 * index + offset) for index, offset in enumerate(offsets)]

    def with_tables(self, slot: int, kept: list["Table"]) -> bytearray:
        """A copy of the buffer in which a vector of tables lists only `kept`, which are some of its own."""
        start, _ = self._vector(slot)
        offsets = [table._position - (start + 4 * index) for index, table in enumerate(kept)]
        buffer = bytearray(self._buffer)
        struct.pack_into(f"<{1 + len(kept)}I", buffer, start - 4, len(kept), *offsets)
        return buffer

    def patch(self, copy: bytearray, slot: int, code: str, value: int) -> None:
        """Sets a scalar in a copy of the buffer. A field that was left at its default has no room for one."""
        if field := self._field(slot):
            struct.pack_into(f"<{code}", copy, field, value)

    def table_columns(self, slot: int, slots: range) -> list[NDArray[np.int64]]:
        """The 8-byte fields of a vector of tables, all at once: an index may have a million entries."""
        data = np.frombuffer(self._buffer, np.uint8)

        def gather(positions: NDArray[np.int64], dtype: str) -> NDArray[np.int64]:
            if positions.min(initial=0) < 0:
                raise ValueError("negative offset")
            at_every_byte = np.ndarray(len(data) - np.dtype(dtype).itemsize + 1, dtype, data, strides=(1,))
            return at_every_byte[positions].astype(np.int64)

        start, _ = self._vector(slot)
        offsets = self.array(slot, "<u4")
        tables = start + 4 * np.arange(len(offsets)) + offsets
        vtables = tables - gather(tables, "<i4")
        vtable_sizes, columns = gather(vtables, "<u2"), []
        for entry in (4 + 2 * field for field in slots):
            places = gather(vtables + entry * (entry < vtable_sizes), "<u2") * (entry < vtable_sizes)
            columns.append(gather((tables + places) * (places > 0), "<i8") * (places > 0))
        return columns

    def _vector(self, slot: int) -> tuple[int, int]:
        field = self._field(slot)
        if not field:
            return 0, 0
        start = field + self._unpack("I", field)
        return start + 4, self._unpack("I", start)

    def _field(self, slot: int) -> int:
        entry = 4 + 2 * slot
        offset = self._unpack("H", self._vtable + entry) if entry < self._unpack("H", self._vtable) else 0
        return self._position + offset if offset else 0

    def _unpack(self, code: str, position: int) -> int:
        if position < 0:
            raise ValueError("negative offset")
        return UNPACKERS[code](self._buffer, position)[0]


def add_table(builder: flatbuffers.Builder, fields: dict[int, tuple[str, int]]) -> int:
    """`fields` maps a slot to the builder's type name (`Int64`, `UOffsetTRelative`, ...) and a value."""
    builder.StartObject(max(fields) + 1)
    for slot, (kind, value) in fields.items():
        getattr(builder, f"Prepend{kind}Slot")(slot, value, None)
    return builder.EndObject()


def add_table_vector(builder: flatbuffers.Builder, tables: list[int]) -> int:
    builder.StartVector(4, len(tables), 4)
    for table in reversed(tables):
        builder.PrependUOffsetTRelative(table)
    return builder.EndVector()


def add_struct_vector(builder: flatbuffers.Builder, records: NDArray[Any]) -> int:
    builder.StartVector(records.itemsize, len(records), 8)
    builder.head -= records.nbytes
    builder.Bytes[builder.head : builder.head + records.nbytes] = np.ascontiguousarray(records).view(np.uint8).data
    return builder.EndVector()


def finish(builder: flatbuffers.Builder, root: int, identifier: bytes) -> bytes:
    """The size-prefixed buffer."""
    builder.FinishSizePrefixed(root, identifier)
    return bytes(builder.Output())
