"""ROS 1's bag, version 2.0. A record is a header of `name=value` fields and then data, each after its 32-bit length."""

import re
import struct
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from evtrack.ingest.formats.ros.records import Chunk, RecordStorage
from evtrack.ingest.formats.ros.storage import MAX_CHUNK_BYTES, ROW_LENGTH, number_at
from evtrack.ingest.shared_file import SharedFile
from evtrack.jit import cached_njit

MAGIC = b"#ROSBAG V2.0\n"
LENGTH = struct.Struct("<I")
MESSAGE, INDEX, CHUNK, CHUNK_INDEX, CONNECTION = 2, 4, 5, 6, 7
MAX_HEADER_BYTES = 2**12
OP_NAME, CONNECTION_NAME, TIME_NAME = (int.from_bytes(name, "little") for name in (b"op=", b"conn=", b"time="))


@cached_njit(nogil=True)
def _walk(data: NDArray[np.uint8]) -> tuple[NDArray[np.int64], list[int], bool]:
    numbers: list[int] = []
    declarations, record = [], 0
    while record + 4 <= len(data):
        end, header_end = record + 4, record + 4 + number_at(data, record, 4)
        if header_end + 4 > len(data):
            break
        op = channel = log_ns = -1
        while end + 4 <= header_end:
            field, size = end + 4, number_at(data, end, 4)
            end = field + size
            if end > header_end:
                break
            if size == 4 and number_at(data, field, 3) == OP_NAME:
                op = number_at(data, end - 1, 1)
            elif size == 9 and number_at(data, field, 5) == CONNECTION_NAME:
                channel = number_at(data, end - 4, 4)
            elif size == 13 and number_at(data, field, 5) == TIME_NAME:
                log_ns = number_at(data, end - 8, 4) * 10**9 + number_at(data, end - 4, 4)
        stop = header_end + 4 + number_at(data, header_end, 4)
        if op == MESSAGE and min(channel, log_ns) >= 0:
            numbers.extend((channel, log_ns, header_end + 4, min(stop, len(data)), stop))
        elif op == CONNECTION and stop <= len(data):
            declarations.append(record)
        elif op != CHUNK_INDEX:
            break
        record = stop
    return np.array(numbers).reshape(-1, ROW_LENGTH), declarations, record == len(data)


class Bag(RecordStorage):
    format = "ROS 1 bag"
    chunk_pattern = re.compile(rb"[\x28\x29]\0\0\0(\x04\0\0\0op=\x05|[\x0f\x10]\0\0\0compression=|\x09\0\0\0size=)")
    _walk = staticmethod(_walk)

    def __init__(self, file: SharedFile, report_loss: Callable[[str], object]) -> None:
        super().__init__(file, report_loss)
        fields, start, size = _split(file.read_at(len(MAGIC), MAX_HEADER_BYTES), 0)
        if fields.get(b"encryptor"):
            raise ValueError("it is encrypted")
        self.start = len(MAGIC) + start + size
        index_start = int.from_bytes(fields[b"index_pos"], "little")
        self.summary_start = index_start if self.start <= index_start <= file.size else 0
        self.end = self.summary_start or file.size

    def _locate(self, position: int, size: int) -> tuple[Chunk | None, int]:
        fields, start, stored_size = _split(self.file.read_at(position, MAX_HEADER_BYTES), 0)
        (op,), following = fields[b"op"], position + start + stored_size
        if op != CHUNK:
            return None if op == INDEX else Chunk(position, following - position), following
        # The recorder fills in a chunk's sizes only when it is complete.
        if not stored_size and not self.summary_start:
            stored_size, following = min(MAX_CHUNK_BYTES, self.end - following), self.end
        if fields[b"compression"] == b"none":
            return Chunk(position + start, stored_size), following
        return Chunk(position + start, stored_size, fields[b"compression"], *LENGTH.unpack(fields[b"size"])), following

    def _read_declaration(self, records: bytes, start: int) -> None:
        fields, start, size = _split(records, start)
        details = _fields(records[start : start + size])
        (channel,), definition = LENGTH.unpack(fields[b"conn"]), details.get(b"message_definition", b"")
        self._declare(
            channel, fields[b"topic"].decode(), details[b"type"].decode(), False, definition.decode("latin-1")
        )


def _split(data: bytes, offset: int) -> tuple[dict[bytes, bytes], int, int]:
    """A record's fields, and the start and size of its data."""
    header_end = offset + 4 + LENGTH.unpack_from(data, offset)[0]
    (size,) = LENGTH.unpack_from(data, header_end)
    return _fields(data[offset + 4 : header_end]), header_end + 4, size


def _fields(header: bytes) -> dict[bytes, bytes]:
    fields, end = {}, 0
    while end < len(header):
        start, end = end + 4, end + 4 + LENGTH.unpack_from(header, end)[0]
        name, value = header[start:end].split(b"=", 1)
        fields[name] = value
    return fields
