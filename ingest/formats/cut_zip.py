"""A zip file without its end, where `zipfile` looks for the list of members. Each member also has its own header."""

import re
import struct
import sys
import zipfile
from itertools import pairwise
from typing import IO

from evtrack.ingest.shared_file import SharedFile

# A header: the signature, a version, flags that do not lock the member, and a method of packing that `zipfile` has.
HEADER_PATTERN = re.compile(rb"PK\x03\x04.\0[\0\2\4\6\x08\x0a\x0c\x0e].[\0\x08\x0c\x0e]\0.{20}", re.DOTALL)
# Of that, the method, and the lengths of the name and of an extra field, which follow. Its sizes may be left out.
HEADER = struct.Struct("<8xH16xHH")


class CutZip:
    """What `archives` needs of a `zipfile.ZipFile`. Reading a member ends with EOFError, as that of a cut gzip does."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, shared = file, SharedFile(file)
        self._members: dict[str, tuple[int, zipfile.ZipInfo]] = {}
        for position, end in pairwise([*shared.find(HEADER_PATTERN, 0), shared.size]):
            method, name_size, extra_size = HEADER.unpack(shared.read_at(position, HEADER.size))
            member = zipfile.ZipInfo(shared.read(name_size).decode(errors="replace"))
            start = shared.tell() + extra_size
            member.compress_type, member.compress_size, member.file_size = method, end - start, sys.maxsize
            self._members[member.filename] = start, member

    def namelist(self) -> list[str]:
        """Without the earlier members that are not named for events: the events may have been in the lost part."""
        names = list(self._members)
        return [name for name in names if "event" in name.lower() or name == names[-1]]

    def open(self, name: str) -> zipfile.ZipExtFile:
        start, member = self._members[name]
        self._file.seek(start)
        return _CutMember(self._file, "r", member)


class _CutMember(zipfile.ZipExtFile):
    def read1(self, n: int | None) -> bytes:  # type: ignore[override]
        if piece := super().read1(n):
            return piece
        raise EOFError
