"""What the containers of a bag have in common: topics, and messages that are read a block at a time."""

import bz2
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from typing import Any, ClassVar, NamedTuple

import lz4.frame
import numpy as np
import zstandard
from numba import njit
from numpy.typing import NDArray

from evtrack.ingest.shared_file import SharedFile
from evtrack.jit import cached_njit

MAX_CHUNK_BYTES = 2**28
# No encoding of events gives this many zero bytes in a row, but a disk or a copy that fails does.
MIN_ZEROED_BYTES = 256
DAMAGE = (ValueError, KeyError, IndexError, RuntimeError, struct.error, zstandard.ZstdError)
ROW_LENGTH = 5
PEEK_BYTES = 2**12


class Topic(NamedTuple):
    name: str
    type: str
    """As ROS 1 spells it: dvs_msgs/EventArray."""
    is_cdr: bool
    """Whether it is serialised as in ROS 2."""


class Messages(NamedTuple):
    data: NDArray[np.uint8]
    rows: NDArray[np.int64]
    """(messages, 5): the channel, the nanosecond of recording, the start and the stop in `data`, and the stop that
    the message would have had if it were not cut."""

    def of(self, channels: Collection[int]) -> list[tuple[int, int, bytes]]:
        """As `gather` takes them."""
        rows = self.rows[np.isin(self.rows[:, 0], list(channels))].tolist()
        return [(channel, log_ns, self.data[start:stop].tobytes()) for channel, log_ns, start, stop, _ in rows]


def gather(messages: Iterable[tuple[int, int, bytes]]) -> Messages:
    """From each one's channel, nanosecond of recording, and content."""
    numbers: list[int] = []
    contents, stop = [], 0
    for channel, log_ns, content in messages:
        start, stop = stop, stop + len(content)
        contents.append(content)
        numbers += (channel, log_ns, start, stop, stop)
    return Messages(np.frombuffer(b"".join(contents), np.uint8), np.array(numbers, np.int64).reshape(-1, ROW_LENGTH))


class Storage(ABC):
    """One file of a bag. A position is a number from `start` up to `end`, at which a block begins."""

    format: ClassVar[str]
    start: int
    end: int

    def __init__(self, file: SharedFile, report_loss: Callable[[str], object]) -> None:
        self.file, self._report_loss = file, report_loss
        self.topics: dict[int, Topic] = {}
        """By channel: those that are declared in what has been read so far."""
        self.definitions: dict[str, str] = {}
        """By type, where the bag has them."""

    def read_summary(self) -> bool:
        """Fills `topics` from the file's own list. Returns False if there is none, and only a pass can find them."""
        return True

    @abstractmethod
    def read(self, position: int, size: int, channels: Collection[int], is_peek: bool = False) -> tuple[Messages, int]:
        """A block of about `size` stored bytes: at least its messages on these channels, and the next position.

        A peek need give only the first of them, and may cut that. The next position depends on neither.
        """

    def _declare(self, channel: int, name: str, type_name: str, is_cdr: bool, definition: str) -> None:
        topic = Topic(name, type_name.replace("/msg/", "/"), is_cdr)
        # A bag declares each channel twice, and only damage makes the two differ.
        self.topics.setdefault(channel, topic)
        self.definitions[topic.type] = definition


@njit(inline="always")
def number_at(data: NDArray[np.uint8], start: int, size: int) -> int:
    """Little-endian, and unsigned below eight bytes. The caller checks the bounds."""
    number: Any = 0
    for place in range(size):
        number |= np.int64(data[np.uint64(start + place)]) << 8 * place
    return number


@cached_njit(nogil=True)
def is_zeroed(data: NDArray[np.uint8]) -> bool:
    # Such a run covers the eight bytes at one of these places.
    for place in range(0, len(data) - 7, MIN_ZEROED_BYTES - 8):
        if not number_at(data, place, 8):
            run = 0
            for byte in data[max(0, place - MIN_ZEROED_BYTES) : place + MIN_ZEROED_BYTES]:
                run = 0 if byte else run + 1
                if run == MIN_ZEROED_BYTES:
                    return True
    return False


def decompress(data: bytes, compression: bytes, size: int = MAX_CHUNK_BYTES) -> bytes:
    """Up to `size` bytes. Of data that is cut, as much as it gives."""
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
