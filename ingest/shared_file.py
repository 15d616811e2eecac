"""An open file that a process and its forked children can read at the same time."""

import errno
import os
import sys
from typing import IO


class SharedFile:
    """Reads the bytes that the file had on opening. One thread may use it at a time.

    Forked processes share a descriptor's position, so this keeps a position of its own.
    """

    def __init__(self, file: IO[bytes]) -> None:
        """The caller closes `file`."""
        self._file = file
        self._position = 0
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

    def check_whole(self) -> None:
        if os.fstat(self._file.fileno()).st_size < self.size:
            raise OSError(errno.EIO, "it was cut short while it was open")
