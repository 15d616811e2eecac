"""What ROS 1's bag and MCAP have in common: a series of records, some of which are chunks that hold more."""

import re
import zlib
from abc import abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evtrack.ingest.formats.ros.storage import (
    DAMAGE,
    MAX_CHUNK_BYTES,
    PEEK_BYTES,
    Messages,
    Storage,
    decompress,
    gather,
    is_zeroed,
)

# A decompressor gives nothing before it has a whole block. Zstandard's fit into this, as do LZ4's smallest.
PACKED_PEEK_BYTES = 2**17 + 2**6
NO_RECORD = bytes(4)
# A block ends early if its chunks unpack to this many times its size.
MAX_UNPACKED_RATIO = 8


class Chunk(NamedTuple):
    """A stretch of the file that holds messages and declarations."""

    start: int
    size: int
    compression: bytes = b""
    unpacked_size: int = 0
    """Zero if it is not compressed, or not known. So is the checksum."""
    checksum: int = 0


class RecordStorage(Storage):
    """Positions are byte offsets."""

    chunk_pattern: ClassVar[re.Pattern[bytes]]
    """How a chunk begins, by which the next one is found after damage."""
    _walk: Callable[[NDArray[np.uint8]], tuple[NDArray[np.int64], list[int], bool]]
    """From records: the rows of their messages, the starts of their declarations, and whether all are whole."""
    summary_start = 0

    @abstractmethod
    def _locate(self, position: int, size: int) -> tuple[Chunk | None, int]:
        """The chunk that is there, or about `size` bytes of loose messages; and the next position.

        None for an index or the like. Raises one of DAMAGE.
        """

    @abstractmethod
    def _read_declaration(self, records: bytes, start: int) -> None:
        """Raises one of DAMAGE."""

    def read_summary(self) -> bool:
        if not self.summary_start:
            self._report_loss("The bag was cut or not closed properly; whatever reached the disk is read.")
            return False
        with suppress(*DAMAGE):
            return self._parse(self.file.read_at(self.summary_start, MAX_CHUNK_BYTES))[1] and bool(self.topics)
        return False

    def read(self, position: int, size: int, channels: Collection[int], is_peek: bool = False) -> tuple[Messages, int]:
        pieces: list[Messages] = []
        stop, room = min(self.end, position + size), MAX_UNPACKED_RATIO * size
        while position < stop and room > 0:
            following, is_whole = 0, True
            try:
                chunk, following = self._locate(position, size)
                room -= chunk.unpacked_size if chunk else 0
                if chunk and not (is_peek and pieces):
                    messages, is_whole = self._parse(self._peek(chunk) if is_peek else self._unpack(chunk))
                    pieces.append(messages)
            except DAMAGE:
                is_whole = False
            following = min(self.end, following or next(self.file.find(self.chunk_pattern, position + 1), self.end))
            if not is_whole and not is_peek:
                self._report_loss(
                    f"Bytes {position:,} to {following:,} are damaged or cut; some messages there are lost."
                )
            position = following
        return _joined(pieces), position

    def _peek(self, chunk: Chunk) -> bytes:
        if not chunk.compression:
            return self.file.read_at(chunk.start, min(chunk.size, PEEK_BYTES))
        for size in (PACKED_PEEK_BYTES, MAX_CHUNK_BYTES):
            if head := decompress(self.file.read_at(chunk.start, min(chunk.size, size)), chunk.compression, PEEK_BYTES):
                break
        return head

    def _unpack(self, chunk: Chunk) -> bytes:
        if max(chunk.size, chunk.unpacked_size) > MAX_CHUNK_BYTES:
            raise ValueError("the chunk is past the limit")
        stored, size = self.file.read_at(chunk.start, chunk.size), chunk.unpacked_size or MAX_CHUNK_BYTES
        records = decompress(stored, chunk.compression, size) if chunk.compression else stored
        is_wrong = len(records) != size or (chunk.checksum and chunk.checksum != zlib.crc32(records))
        # What is left of a cut chunk cannot be checked.
        if is_wrong and chunk.unpacked_size and len(stored) == chunk.size:
            raise ValueError("the chunk is damaged")
        # Writers may leave out the checksums, so zeros are looked for. They may begin just before the chunk's end.
        if not chunk.compression:
            ends_zeroed = self.file.read_at(chunk.start + chunk.size, len(NO_RECORD)) == NO_RECORD
            return records.rstrip(b"\0") if ends_zeroed else records
        # A compressor stores zeros as they are only amid what it cannot compress.
        if is_zeroed(_as_array(stored)) and not is_zeroed(_as_array(records)):
            raise ValueError("the chunk is zeroed")
        return records

    def _parse(self, records: bytes) -> tuple[Messages, bool]:
        """The messages up to any damage, and whether there is none."""
        rows, declarations, is_whole = self._walk(data := _as_array(records))
        for start in declarations:
            self._read_declaration(records, start)
        return Messages(data, rows), is_whole


def _as_array(data: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(data, np.uint8)


def _joined(pieces: list[Messages]) -> Messages:
    if len(pieces) < 2:
        return pieces[0] if pieces else gather([])
    offset = 0
    for data, rows in pieces:
        rows[:, 2:] += offset
        offset += len(data)
    return Messages(
        _as_array(b"".join([data.data for data, _ in pieces])), np.concatenate([rows for _, rows in pieces])
    )
