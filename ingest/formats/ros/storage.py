"""What the three containers of a bag have in common: topics, and messages that are read a chunk at a time."""

import bz2
import re
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Container
from typing import ClassVar, NamedTuple, TypeAlias

import lz4.frame
import numpy as np
import zstandard

from evtrack.ingest.shared_file import SharedFile

Messages: TypeAlias = list[tuple[int, memoryview]]
"""Each one's channel, and its serialised content."""

MAX_CHUNK_BYTES = 2**28
# No encoding of events and no compression gives this many zero bytes in a row, but a disk or a copy that fails does.
MIN_ZEROED_BYTES = 256
DAMAGE = (ValueError, KeyError, IndexError, RuntimeError, struct.error, zstandard.ZstdError)


class Topic(NamedTuple):
    name: str
    type: str
    """As ROS 1 spells it: dvs_msgs/EventArray."""
    is_cdr: bool
    """Whether it is serialised as in ROS 2."""


class Storage(ABC):
    """One file of a bag. A position is a number from `start` up to `end`, at which a chunk begins."""

    format: ClassVar[str]
    start: int
    end: int

    def __init__(self, file: SharedFile, report_loss: Callable[[str], object]) -> None:
        self._file, self._report_loss = file, report_loss
        self.topics: dict[int, Topic] = {}
        """By channel: those that are declared in what has been read so far."""

    @abstractmethod
    def read_summary(self) -> bool:
        """Fills `topics` from the file's own list. Returns False if there is none, and only a pass can find them."""

    @abstractmethod
    def read(self, position: int, channels: Container[int]) -> tuple[Messages, int]:
        """The chunk's intact messages on these channels, and the next position, which is the same for any."""

    def _declare(self, channel: int, name: str, type_name: str, is_cdr: bool) -> None:
        self.topics[channel] = Topic(name, type_name.replace("/msg/", "/"), is_cdr)


class RecordStorage(Storage):
    """A file that is a series of records, some of which are chunks that hold more. Positions are byte offsets."""

    chunk_pattern: ClassVar[re.Pattern[bytes]]
    """How a chunk begins, by which the next one is found after damage."""
    summary_start = 0

    @abstractmethod
    def _read_record(self, position: int) -> tuple[bytes, int]:
        """The records that this one holds, or itself; and the next position. Raises one of DAMAGE."""

    @abstractmethod
    def _parse(self, records: bytes, channels: Container[int], messages: Messages) -> None:
        """Adds to `messages` and `topics`. Raises one of DAMAGE at the first record that is not whole."""

    def read_summary(self) -> bool:
        if not self.summary_start:
            self._report_loss("The bag was cut or not closed properly; whatever reached the disk is read.")
            return False
        try:
            self._parse(self._file.read_at(self.summary_start, MAX_CHUNK_BYTES), (), [])
        except DAMAGE:
            return False
        return bool(self.topics)

    def read(self, position: int, channels: Container[int]) -> tuple[Messages, int]:
        messages: Messages = []
        following = None
        try:
            records, following = self._read_record(position)
            self._parse(records, channels, messages)
        except DAMAGE:
            following = min(self.end, following or next(self._file.find(self.chunk_pattern, position + 1), self.end))
            self._report_loss(f"Bytes {position:,} to {following:,} are damaged or cut; some messages there are lost.")
        return messages, min(following, self.end)

    def _read_bytes(self, offset: int, size: int) -> bytes:
        if size > MAX_CHUNK_BYTES:
            raise ValueError("the record is past the limit")
        return self._file.read_at(offset, size)


def is_zeroed(data: bytes | memoryview) -> bool:
    # Such a run covers one of these words, and they are quick to look at.
    probes = np.frombuffer(data, np.uint64, len(data) // 8)[:: MIN_ZEROED_BYTES // 8 - 1]
    return not probes.all() and bytes(MIN_ZEROED_BYTES) in bytes(data)


def decompress(data: bytes, compression: bytes, size: int = MAX_CHUNK_BYTES) -> bytes:
    """Up to `size` bytes. Of data that is cut, as much as it gives."""
    if not 0 <= size <= MAX_CHUNK_BYTES:
        raise ValueError("the chunk is past the limit")
    if compression in (b"", b"none"):
        return data
    # Writers may leave out the checksums.
    if is_zeroed(data):
        raise ValueError("the chunk is zeroed")
    if compression == b"lz4":
        return lz4.frame.LZ4FrameDecompressor().decompress(data, size)
    if compression == b"zstd":
        reader, pieces = zstandard.ZstdDecompressor().stream_reader(data), []
        while size > 0 and (piece := reader.read(min(size, 2**22))):
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)
    if compression == b"bz2":
        try:
            return bz2.BZ2Decompressor().decompress(data, size)
        except OSError as error:
            raise ValueError(error) from error
    raise ValueError("the compression is unknown")
