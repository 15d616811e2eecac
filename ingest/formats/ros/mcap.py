"""MCAP, ROS 2's usual container. A record is an opcode, a 64-bit length and its content."""

import re
import struct
import zlib
from collections.abc import Callable, Container

from evtrack.ingest.formats.ros.storage import MAX_CHUNK_BYTES, Messages, RecordStorage, decompress
from evtrack.ingest.shared_file import SharedFile

MAGIC = b"\x89MCAP0\r\n"
FOOTER, SCHEMA, CHANNEL, MESSAGE, CHUNK = range(2, 7)
RECORD = struct.Struct("<BQ")
# After the record's own head: the summary's start; then its offsets' start and its checksum, which are not needed.
FOOTER_RECORD = struct.Struct("<BQQ12x8s")
# After the record's own head and two times: the unpacked size, its checksum, and the length of the compression's name.
CHUNK_HEAD = struct.Struct("<25xQII")
# The channel, a sequence number and two times.
MESSAGE_HEAD = struct.Struct("<H20x")


class Mcap(RecordStorage):
    format = "ROS 2 bag (MCAP)"
    chunk_pattern = re.compile(rb"\x06.{4}\0{4}.{20}\0{4}.{4}(\0{4}|\x03\0\0\0lz4|\x04\0\0\0zstd).{4}\0{4}", re.DOTALL)

    def __init__(self, file: SharedFile, report_loss: Callable[[str], object]) -> None:
        super().__init__(file, report_loss)
        self._schemas: dict[int, str] = {}
        self.start, self.end = len(MAGIC), file.size
        footer_start = max(0, file.size - FOOTER_RECORD.size)
        opcode, _, summary_start, magic = FOOTER_RECORD.unpack(file.read_at(footer_start, FOOTER_RECORD.size))
        if (opcode, magic) == (FOOTER, MAGIC):
            # The summary is optional.
            self.summary_start = self.end = summary_start if self.start < summary_start < footer_start else footer_start

    def _read_record(self, position: int) -> tuple[bytes, int]:
        head = self._file.read_at(position, CHUNK_HEAD.size + 16)
        opcode, size = RECORD.unpack_from(head)
        following = position + RECORD.size + size
        if opcode in (SCHEMA, CHANNEL, MESSAGE):
            return self._read_bytes(position, RECORD.size + size), following
        if opcode != CHUNK:
            if not opcode or following > self.end:
                raise ValueError("the record is damaged")
            return b"", following
        unpacked_size, checksum, name_size = CHUNK_HEAD.unpack_from(head)
        start = position + CHUNK_HEAD.size + name_size + 8
        (packed_size,) = struct.unpack_from("<Q", head, CHUNK_HEAD.size + name_size)
        if start + packed_size > following:
            raise ValueError("the chunk is damaged")
        compression = head[CHUNK_HEAD.size : CHUNK_HEAD.size + name_size]
        records = decompress(self._read_bytes(start, packed_size), compression, unpacked_size or MAX_CHUNK_BYTES)
        # What is left of a cut chunk cannot be checked.
        if following <= self.end and (len(records) != unpacked_size or (checksum and checksum != zlib.crc32(records))):
            raise ValueError("the chunk is damaged")
        return records, following

    def _parse(self, records: bytes, channels: Container[int], messages: Messages) -> None:
        view, end = memoryview(records), 0
        while end < len(records):
            opcode, size = RECORD.unpack_from(records, end)
            if opcode == FOOTER:
                return
            start, end = end + RECORD.size, end + RECORD.size + size
            if not opcode or end > len(records):
                raise ValueError("the record is cut")
            if opcode == MESSAGE:
                if (channel := MESSAGE_HEAD.unpack_from(records, start)[0]) in channels:
                    messages.append((channel, view[start + MESSAGE_HEAD.size : end]))
            elif opcode == SCHEMA:
                self._schemas[struct.unpack_from("<H", records, start)[0]] = _string(records, start + 2)[0]
            elif opcode == CHANNEL:
                channel, schema = struct.unpack_from("<HH", records, start)
                name, after = _string(records, start + 4)
                if schema in self._schemas:
                    self._declare(channel, name, self._schemas[schema], _string(records, after)[0] != "ros1")


def _string(data: bytes, offset: int) -> tuple[str, int]:
    """And the offset after it."""
    end = offset + 4 + struct.unpack_from("<I", data, offset)[0]
    return data[offset + 4 : end].decode(), end
