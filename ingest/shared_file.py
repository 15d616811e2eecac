"""An open file that a process and its forked children can read at the same time."""

import errno
import os
import re
import sys
import threading
from collections.abc import Iterator
from typing import IO

FORK_LOCK = threading.RLock()
"""Hold it while in a library that has locks of its own. A child forked meanwhile would find those locked for ever."""
if sys.platform != "win32":
    os.register_at_fork(before=FORK_LOCK.acquire, after_in_parent=FORK_LOCK.release, after_in_child=FORK_LOCK.release)
SEARCH_BYTES, MAX_MATCH_BYTES = 2**20, 2**8


class SharedFile:
    """Reads the bytes that the file had on opening. One thread may use it at a time.

    Forked processes share a descriptor's position, so this keeps a position of its own.
    """

    def __init__(self, file: IO[bytes]) -> None:
        """The caller closes `file`."""
        self._file = file
        self._position = 0
        file.flush()
        self.size = file.seek(0, os.SEEK_END)

    def seek(self, offset: int) -> None:
        self._position = int(offset)

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        return self.read_at(self._position, self.size if size < 0 else size)

    def read_at(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes. Raises OSError if the file has been cut since it was opened."""
        offset = int(offset)
        size = max(0, min(int(size), self.size - offset))
        if sys.platform == "win32":
            self._file.seek(offset)
            data = self._file.read(size)
        else:
            data = os.pread(self._file.fileno(), size, offset)
        if len(data) < size:
            self.check_whole()
        self._position = offset + len(data)
        return data

    def find(self, pattern: re.Pattern[bytes], start: int) -> Iterator[int]:
        """The offsets, from `start` on, at which a short pattern occurs."""
        for base in range(start, self.size, SEARCH_BYTES):
            matches = pattern.finditer(self.read_at(base, SEARCH_BYTES + MAX_MATCH_BYTES))
            yield from (base + match.start() for match in matches if match.start() < SEARCH_BYTES)

    def check_whole(self) -> None:
        if os.fstat(self._file.fileno()).st_size < self.size:
            raise OSError(errno.EIO, "it was cut short while it was open")
