"""ROS 1's bag, version 2.0. A record is a header of `name=value` fields and then data, each after its 32-bit length."""

import re
import struct
from collections.abc import Callable, Container

from evtrack.ingest.formats.ros.storage import MAX_CHUNK_BYTES, Messages, RecordStorage, decompress
from evtrack.ingest.shared_file import SharedFile

MAGIC = b"#ROSBAG V2.0\n"
LENGTH = struct.Struct("<I")
MESSAGE, CHUNK, CONNECTION = b"\x02", b"\x05", b"\x07"
INDEXES = b"\x04", b"\x06"
MAX_HEADER_BYTES = 2**12
# A message's three fields, in any order: its connection, then the length of its data. It saves parsing each field.
MESSAGE_HEAD = re.compile(
    rb"\x26\0\0\0(?:\x09\0\0\0conn=(....)|\x04\0\0\0op=\x02|\x0d\0\0\0time=.{8}){3}(....)", re.DOTALL
)


class Bag(RecordStorage):
    format = "ROS 1 bag"
    chunk_pattern = re.compile(rb"[\x28\x29]\0\0\0(\x04\0\0\0op=\x05|[\x0f\x10]\0\0\0compression=|\x09\0\0\0size=)")

    def __init__(self, file: SharedFile, report_loss: Callable[[str], object]) -> None:
        super().__init__(file, report_loss)
        fields, start, size = _split(file.read_at(len(MAGIC), MAX_HEADER_BYTES), 0)
        if fields.get(b"encryptor"):
            raise ValueError("it is encrypted")
        self.start = len(MAGIC) + start + size
        index_start = int.from_bytes(fields[b"index_pos"], "little")
        self.summary_start = index_start if self.start <= index_start <= file.size else 0
        self.end = self.summary_start or file.size

    def _read_record(self, position: int) -> tuple[bytes, int]:
        fields, start, size = _split(self._file.read_at(position, MAX_HEADER_BYTES), 0)
        following = position + start + size
        if fields[b"op"] in INDEXES:
            return b"", following
        if fields[b"op"] != CHUNK:
            return self._read_bytes(position, start + size), following
        # The recorder fills in a chunk's sizes only when it is complete.
        if not size and not self.summary_start:
            size, following = min(MAX_CHUNK_BYTES, self.end - following), self.end
        unpacked_size = LENGTH.unpack(fields[b"size"])[0] or MAX_CHUNK_BYTES
        return decompress(self._read_bytes(position + start, size), fields[b"compression"], unpacked_size), following

    def _parse(self, records: bytes, channels: Container[int], messages: Messages) -> None:
        view, end = memoryview(records), 0
        while end < len(records):
            if head := MESSAGE_HEAD.match(records, end):
                op, connection, start, size = MESSAGE, head[1], head.end(), int.from_bytes(head[2], "little")
            else:
                fields, start, size = _split(records, end)
                op, connection = fields[b"op"], fields.get(b"conn")
            if (end := start + size) > len(records):
                raise ValueError("the record is cut")
            if op in INDEXES:
                continue
            (channel,) = LENGTH.unpack(connection or b"")
            if op == CONNECTION:
                self._declare(channel, fields[b"topic"].decode(), _fields(records[start:end])[b"type"].decode(), False)
            elif op != MESSAGE:
                raise ValueError("the record is of no known kind")
            elif channel in channels:
                messages.append((channel, view[start:end]))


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
