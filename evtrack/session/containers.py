"""The bytes of a session's file: a JSON document, and the rows that it refers to by name.

Format 3 is a ZIP archive. Formats 1 and 2 are the document alone, with the rows in it as text.
"""

import codecs
import hashlib
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Protocol

import msgspec

from evtrack.boxes import Box
from evtrack.errors import OutputError
from evtrack.files import replace_atomically
from evtrack.results import STATES, Result, Table, as_table
from evtrack.session import blocks
from evtrack.session.rows import joined

DOCUMENT_NAME, ROWS_FOLDER = "session.json", "rows"
ZIP_MARK = b"PK"
MAX_SESSION_BYTES = 2**30
SIZE_LIMIT = f"the limit of {MAX_SESSION_BYTES // 2**30} GiB"
BLOCK_NAME = re.compile("[0-9a-f]{64}")
TEXT_ROWS = re.compile(rb'"rows"\s*:\s*\[')
# A library call holds the GIL to its end, so text is given to it in parts of this size.
TEXT_PART_BYTES = 2**18
DAMAGE = (OSError, ValueError, OverflowError, EOFError, NotImplementedError, zipfile.BadZipFile)
"""What reading raises. A flipped bit can name a kind of compression that zipfile lacks."""


class Container(Protocol):
    sha256: str
    """It differs for other work."""

    @property
    def document(self) -> bytes: ...

    def rows(self, names: list[str]) -> Table: ...


def rows_folder(autosave: Path) -> Path:
    """An autosave's blocks lie here, beside its archive, so that each is written only once."""
    return autosave.with_suffix(f".{ROWS_FOLDER}")


def write_container(path: Path, document: bytes, tables: Mapping[str, Table]) -> str:
    """Returns the container's `sha256`."""
    if len(document) + sum(table.nbytes for table in tables.values()) > MAX_SESSION_BYTES:
        raise OutputError(f"{path} would be larger than {SIZE_LIMIT}; export a target's track, and remove the target.")
    with replace_atomically(path) as file:
        # The document comes first and is not compressed, so a session can be told by its first bytes.
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(DOCUMENT_NAME), document)
            for name, table in tables.items():
                archive.writestr(zipfile.ZipInfo(f"{ROWS_FOLDER}/{name}"), blocks.encode(table))
        return _archive_sha256(document, file.tell())


@contextmanager
def open_container(path: Path) -> Iterator[Container]:
    """It and its `rows` raise one of DAMAGE."""
    # A buffer would copy an old format's text once more, holding the GIL.
    with path.open("rb", buffering=0) as file:
        if (size_bytes := os.fstat(file.fileno()).st_size) > MAX_SESSION_BYTES:
            raise ValueError(f"it is larger than {SIZE_LIMIT}")
        is_archive = file.read(len(ZIP_MARK)) == ZIP_MARK
        file.seek(0)
        yield _Archive(file, size_bytes, rows_folder(path)) if is_archive else _Text(file.read())


def _archive_sha256(document: bytes, size_bytes: int) -> str:
    """The document names every block by its checksum, so the rows need not be read."""
    return hashlib.sha256(document + str(size_bytes).encode()).hexdigest()


class _Archive:
    def __init__(self, file: BinaryIO, size_bytes: int, folder: Path) -> None:
        self._archive, self._folder, self._left_bytes = zipfile.ZipFile(file), folder, MAX_SESSION_BYTES
        self._sizes_bytes = {member.filename: member.file_size for member in self._archive.infolist()}
        if DOCUMENT_NAME not in self._sizes_bytes:
            raise ValueError(f"it has no {DOCUMENT_NAME}")
        if any(member.flag_bits & 1 or member.compress_type for member in self._archive.infolist()):
            raise ValueError("it is encrypted or compressed")
        self.document = self._archive.read(DOCUMENT_NAME)
        self.sha256 = _archive_sha256(self.document, size_bytes)

    def rows(self, names: list[str]) -> Table:
        if not all(map(BLOCK_NAME.fullmatch, names)):
            raise ValueError("its rows have no valid names")
        size_bytes = sum(map(self._size_bytes, names))
        self._left_bytes -= size_bytes
        if self._left_bytes < 0:
            raise ValueError(f"its rows are larger than {SIZE_LIMIT}")
        return blocks.decode(names, size_bytes, self._read)

    def _size_bytes(self, name: str) -> int:
        return self._sizes_bytes.get(f"{ROWS_FOLDER}/{name}") or (self._folder / name).stat().st_size

    def _read(self, name: str) -> bytes:
        member = f"{ROWS_FOLDER}/{name}"
        return self._archive.read(member) if member in self._sizes_bytes else (self._folder / name).read_bytes()


class _Text:
    """Each list of rows is taken out of the document, and is named by its number."""

    def __init__(self, content: bytes) -> None:
        self._content, self.sha256 = content, hashlib.sha256(content).hexdigest()
        self._tables: list[Table] = []

    @cached_property
    def document(self) -> bytes:
        content, parts, place = self._content, list[bytes](), 0
        while found := TEXT_ROWS.search(content, place):
            parts += content[place : found.end()], b'"%d"' % len(self._tables)
            place = content.index(b"]", found.end())
            self._tables.append(self._parse(found.end(), place))
        return b"".join([*parts, content[place:]]).removeprefix(codecs.BOM_UTF8)

    def rows(self, names: list[str]) -> Table:
        return joined(self._tables[int(name)] for name in names)

    def _parse(self, start: int, end: int) -> Table:
        tables = []
        while start < end:
            stop = self._content.find(b'",', start + TEXT_PART_BYTES, end) + 1 or end
            lines = msgspec.json.decode(b"[%b]" % self._content[start:stop], type=list[str])
            tables.append(blocks.checked_rows(as_table(map(_parse_row, lines))))
            start = stop + 1
        return joined(tables)


def _parse_row(line: str) -> Result:
    start_us, end_us, x, y, w, h, score, state = line.split(",")
    box = Box(float(x), float(y), float(w), float(h)) if x else None
    return Result(int(start_us), int(end_us), box, float(score or "nan"), STATES[STATES.index(state)])
