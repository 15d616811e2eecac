"""MCAP, ROS 2's usual container. A record is an opcode, a 64-bit length and its content."""

import re
import struct
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from evtrack.ingest.formats.ros.records import Chunk, RecordStorage
from evtrack.ingest.formats.ros.storage import MAX_CHUNK_BYTES, ROW_LENGTH, number_at
from evtrack.ingest.shared_file import SharedFile
from evtrack.jit import cached_njit

MAGIC = b"\x89MCAP0\r\n"
FOOTER, SCHEMA, CHANNEL, MESSAGE, CHUNK = range(2, 7)
RECORD = struct.Struct("<BQ")
# After the record's own head: the summary's start; then its offsets' start and its checksum, which are not needed.
FOOTER_RECORD = struct.Struct("<BQQ12x8s")
# After the record's own head and two times: the unpacked size, its checksum, and the length of the compression's name.
CHUNK_HEAD = struct.Struct("<25xQII")
# A message has a 16-bit channel, a 32-bit sequence number, and the 64-bit times of its recording and its publishing.
RECORD_BYTES, LOG_TIME_PLACE, MESSAGE_HEAD_BYTES = RECORD.size, 6, 22


@cached_njit(nogil=True)
def _walk(data: NDArray[np.uint8]) -> tuple[NDArray[np.int64], list[int], bool]:
    numbers: list[int] = []
    declarations, record = [], 0
    while record + RECORD_BYTES <= len(data):
        opcode, size, start = data[record], number_at(data, record + 1, 8), record + RECORD_BYTES
        if opcode == FOOTER or not opcode or not 0 <= size <= MAX_CHUNK_BYTES:
            break
        stop = start + size
        if opcode == MESSAGE:
            if start + MESSAGE_HEAD_BYTES > min(stop, len(data)):
                break
            channel, log_ns = number_at(data, start, 2), number_at(data, start + LOG_TIME_PLACE, 8)
            numbers.extend((channel, log_ns, start + MESSAGE_HEAD_BYTES, min(stop, len(data)), stop))
        elif SCHEMA <= opcode <= CHANNEL and stop <= len(data):
            declarations.append(record)
        record = stop
    is_whole = record == len(data) or (record < len(data) and data[record] == FOOTER)
    return np.array(numbers).reshape(-1, ROW_LENGTH), declarations, is_whole


class Mcap(RecordStorage):
    format = "ROS 2 bag (MCAP)"
    chunk_pattern = re.compile(
        rb"\x06.{4}\0{4}.{20}\0{4}.{4}(?:\0{4}|\x03\0\0\0lz4|\x04\0\0\0zstd).{4}\0{4}"
        # Or a loose message, whose two times are Unix times of the same days.
        rb"|\x05.{4}\0{4}.\0.{10}(.[\x10-\x3f]).{6}\1",
        re.DOTALL,
    )
    _walk = staticmethod(_walk)

    def __init__(self, file: SharedFile, report_loss: Callable[[str], object]) -> None:
        super().__init__(file, report_loss)
        self._schemas: dict[int, tuple[str, str]] = {}
        self.start, self.end = len(MAGIC), file.size
        footer_start = max(0, file.size - FOOTER_RECORD.size)
        opcode, _, summary_start, magic = FOOTER_RECORD.unpack(file.read_at(footer_start, FOOTER_RECORD.size))
        if (opcode, magic) == (FOOTER, MAGIC):
            # The summary is optional.
            self.summary_start = self.end = summary_start if self.start < summary_start < footer_start else footer_start

    def _locate(self, position: int, size: int) -> tuple[Chunk | None, int]:
        head = self.file.read_at(position, CHUNK_HEAD.size + 16)
        opcode, length = RECORD.unpack_from(head)
        following = position + RECORD.size + length
        if SCHEMA <= opcode <= MESSAGE:
            following = self._after_loose_messages(following, position + size)
            return Chunk(position, following - position), following
        if opcode != CHUNK:
            if not opcode or following > self.end:
                raise ValueError("the record is damaged")
            return None, following
        unpacked_size, checksum, name_size = CHUNK_HEAD.unpack_from(head)
        start = position + CHUNK_HEAD.size + name_size + 8
        (packed_size,) = struct.unpack_from("<Q", head, CHUNK_HEAD.size + name_size)
        if start + packed_size > following:
            raise ValueError("the chunk is damaged")
        compression = head[CHUNK_HEAD.size : CHUNK_HEAD.size + name_size]
        return Chunk(start, packed_size, compression, unpacked_size, checksum), following

    def _after_loose_messages(self, position: int, stop: int) -> int:
        """The recorder's preset `fastwrite` makes no chunks."""
        while position < min(stop, self.end - RECORD.size):
            opcode, length = RECORD.unpack(self.file.read_at(position, RECORD.size))
            if opcode != MESSAGE or length > stop - position:
                break
            position += RECORD.size + length
        return position

    def _read_declaration(self, records: bytes, start: int) -> None:
        number, schema = struct.unpack_from("<HH", records, start + RECORD.size)
        if records[start] == SCHEMA:
            type_name, _, definition = _strings(records, start + RECORD.size + 2, 3)
            self._schemas[number] = type_name, definition
        elif schema in self._schemas:
            name, serialisation = _strings(records, start + RECORD.size + 4, 2)
            type_name, definition = self._schemas[schema]
            self._declare(number, name, type_name, serialisation != "ros1", definition)


def _strings(data: bytes, offset: int, count: int) -> list[str]:
    """Each follows its length. Some schemas, such as Protobuf's, are no text."""
    strings = []
    for _ in range(count):
        start, offset = offset + 4, offset + 4 + struct.unpack_from("<I", data, offset)[0]
        strings.append(data[start:offset].decode(errors="replace"))
    return strings
