"""ROS plays a bag's messages in the order of their recording, in which a script need not have stored them."""

from array import array
from collections.abc import Collection
from typing import IO

import numpy as np
from numpy.typing import NDArray

from evtrack.ingest.formats.ros.messages import LOG_NS, NANOSECONDS, SECONDS, SEQUENCE
from evtrack.ingest.formats.ros.storage import Messages, Storage, gather
from evtrack.ingest.formats.ros.topics import Stream
from evtrack.ingest.recording import Progress
from evtrack.ingest.shared_file import SharedFile
from evtrack.jit import cached_njit

FIRST_ORDER = -(2**63), 0, 0
"""The nanosecond of recording, the stamp and the sequence number that stand before the first message."""


@cached_njit(nogil=True)
def are_in_order(heads: NDArray[np.int64], before: NDArray[np.int64]) -> bool:
    """`before` is as FIRST_ORDER, for the message before these. It is moved on to the last.

    If a message's own stamp or sequence number goes on, it was only the recorder's clock that was set back.
    """
    for head in heads:
        stamp_ns = head[SECONDS] * 10**9 + head[NANOSECONDS]
        if head[LOG_NS] < before[0] and stamp_ns <= before[1] and head[SEQUENCE] <= before[2]:
            return False
        before[0], before[1], before[2] = head[LOG_NS], stamp_ns, head[SEQUENCE]
    return True


class SortedCopy(Storage):
    """Some streams of a bag, copied to `file`. A channel is a stream's place among them, and a position a message's."""

    def __init__(
        self, parts: list[Storage], streams: list[Stream], file: IO[bytes], block_bytes: int, progress: Progress
    ) -> None:
        numbers = array("q")
        for number, part in enumerate(parts):
            places = {channel: place for place, stream in enumerate(streams) for channel in stream.channels[number]}
            position = part.start
            while position < part.end:
                progress(position / part.end)
                messages, position = part.read(position, block_bytes, places)
                for channel, log_ns, content in messages.of(places):
                    numbers.extend((places[channel], log_ns, file.tell(), file.write(content)))
        super().__init__(SharedFile(file), lambda text: None)
        rows = np.array(numbers).reshape(-1, 4)
        self._rows = rows[np.argsort(rows[:, 1], kind="stable")]
        self._sizes_before = self._rows[:, 3].cumsum() - self._rows[:, 3]
        self.start, self.end = 0, len(rows)

    def read(self, position: int, size: int, channels: Collection[int], is_peek: bool = False) -> tuple[Messages, int]:
        following = int(self._sizes_before.searchsorted(self._sizes_before[position] + size))
        rows = self._rows[position:following].tolist()
        return gather((place, log_ns, self.file.read_at(*stretch)) for place, log_ns, *stretch in rows), following
