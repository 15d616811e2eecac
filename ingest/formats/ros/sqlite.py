"""ROS 2's SQLite container: the tables `topics` and `messages`. Positions are the messages' row numbers."""

import math
import os
import shutil
from bisect import bisect_left
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import apsw
import numpy as np

from evtrack.ingest.formats.ros.storage import MAX_CHUNK_BYTES, PEEK_BYTES, ROW_LENGTH, Messages, Storage, gather
from evtrack.ingest.shared_file import FORK_LOCK, SharedFile

MAGIC = b"SQLite format 3\0"
# A block costs several queries, so it is larger than in other containers.
BLOCK_FACTOR, MAX_BLOCK_ROWS = 2, 2**8
MAX_ROW = 2**62
# Some rows from all over the longest block, and most from its start, which is all of a short one.
SAMPLING_QUERY = (
    "SELECT avg(length(data)) FROM messages WHERE rowid IN (?1, ?1 + 1, ?1 + 4, ?1 + 15, ?1 + 62, ?1 + 255)"
)
# Holds a block's pages from its listing until its data is read. A larger cache is slower.
CACHE_KIB = 1200
# A damaged schema's message may not be text, and a damaged row's length may be more than SQLite will allocate.
DAMAGE = (apsw.Error, UnicodeDecodeError, MemoryError)


def write_ahead_logs(paths: list[Path]) -> list[Path]:
    """Where SQLite keeps the latest messages, if the recorder was killed."""
    logs = (path.with_name(f"{path.name}-wal") for path in paths)
    return [log for log in logs if log.is_file() and log.stat().st_size]


class Sqlite(Storage):
    format = "ROS 2 bag (SQLite)"

    def __init__(
        self, file: SharedFile, report_loss: Callable[[str], object], path: Path, copy_path: Callable[[], Path]
    ) -> None:
        """`copy_path` gives a place for a copy, if the file must be mended."""
        super().__init__(file, report_loss)
        # The header has 1 for pages of 64 KiB.
        torn_bytes = file.size % max(512, int.from_bytes(file.read_at(16, 2).replace(b"\0\1", b"\1\0\0"), "big"))
        logs, uri = write_ahead_logs([path]), f"{path.absolute().as_uri()}?immutable=1"
        self._stored_bytes = file.size + sum(log.stat().st_size for log in logs)
        if logs or torn_bytes:
            # SQLite writes in order to take in a log, and would fill up a torn page with zeros.
            shutil.copyfile(path, copy := copy_path())
            os.truncate(copy, file.size - torn_bytes)
            for log in logs:
                shutil.copyfile(log, f"{copy}-wal")
            uri = copy.as_uri()
        with FORK_LOCK:
            try:
                self._database = apsw.Connection(uri, apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_URI)
                self._database.limit(apsw.SQLITE_LIMIT_LENGTH, MAX_CHUNK_BYTES)
                # Without this, a file that is shorter than its header says is refused whole.
                self._database.execute("PRAGMA writable_schema = ON")
                self._database.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
                self._read_topics()
                self._database.execute("SELECT topic_id, timestamp, data FROM messages LIMIT 0")
            except (*DAMAGE, TypeError) as error:
                raise ValueError(f"its SQLite database lacks a bag's tables: {error}") from error
            # No row takes less than a byte.
            self.start, self.end = 0, file.size
            with suppress(*DAMAGE):
                self.end = 1 + min(self._database.execute("SELECT max(rowid) FROM messages").get or 0, MAX_ROW)

    def close(self) -> None:
        with FORK_LOCK:
            self._database.close()

    def read(self, position: int, size: int, channels: Collection[int], is_peek: bool = False) -> tuple[Messages, int]:
        self.file.check_whole()
        with FORK_LOCK:
            try:
                first = self._database.execute("SELECT min(rowid) FROM messages WHERE rowid >= ?", [position]).get
            except DAMAGE:
                self._report_damage(position)
                return gather([]), self._next_readable(position)
            first = self.end if first is None else min(max(position, first), self.end)
            following = min(self.end, first + self._count_rows(first, BLOCK_FACTOR * size))
            rows = self._list(first, following, channels, 1 if is_peek else MAX_BLOCK_ROWS)
            return self._fetch(rows, PEEK_BYTES if is_peek else None), following

    def _count_rows(self, first: int, size: int) -> int:
        """How many rows take about `size` bytes, judged by a few: to list them all is to read most of the file."""
        with suppress(*DAMAGE):
            length = self._database.execute(SAMPLING_QUERY, [first]).get or 1
            return min(MAX_BLOCK_ROWS, math.ceil(size / length))
        return 1

    def _list(self, first: int, stop: int, channels: Collection[int], most: int) -> list[Any]:
        """The number, length, channel and nanosecond of recording of those rows that are on these channels."""
        query = (
            "SELECT rowid, length(data), CAST(topic_id AS INTEGER), CAST(ifnull(timestamp, 0) AS INTEGER) "
            "FROM messages NOT INDEXED WHERE rowid >= ? AND rowid < ? AND typeof(data) = 'blob' "
            f"AND topic_id IN ({','.join(map(str, channels))}) LIMIT ?"
        )
        rows: list[Any] = []
        while first < stop:
            try:
                rows.extend(self._database.execute(query, [first, stop, most]))
                break
            except DAMAGE:
                self._report_damage(first := max(first, rows[-1][0] + 1) if rows else first)
                first = self._next_readable(first)
        return rows[:most]

    def _fetch(self, rows: list[Any], cut_bytes: int | None) -> Messages:
        """The data of these rows, read straight into one array. With `cut_bytes`, the start of a single row."""
        # A damaged row may claim any length.
        data = np.empty(cut_bytes or min(sum(row[1] for row in rows), self._stored_bytes), np.uint8)
        numbers: list[int] = []
        buffer, blob, start = data.data, None, 0
        with ExitStack() as handles:
            for row, length, channel, log_ns in rows:
                size = min(length, cut_bytes) if cut_bytes else length
                try:
                    if length > MAX_CHUNK_BYTES:
                        raise ValueError("the message is past the limit")
                    if blob is None:
                        blob = self._database.blob_open("main", "messages", "data", row, False)
                        handles.callback(blob.close, force=True)
                    else:
                        blob.reopen(row)
                    blob.read_into(buffer, start, size)
                    numbers += (channel, log_ns, start, start + size, start + length)
                    start += size
                except (*DAMAGE, ValueError):
                    self._report_damage(row)
                    # A handle that has failed cannot be moved to another row.
                    blob = None
        return Messages(data[:start], np.array(numbers, np.int64).reshape(-1, ROW_LENGTH))

    def _report_damage(self, row: int) -> None:
        self._report_loss(f"The database is cut or damaged at message {row:,}; messages there are lost.")

    def _read_topics(self) -> None:
        definitions = {}
        # Recorders before ROS 2 Iron store none.
        with suppress(*DAMAGE):
            query = "SELECT topic_type, encoded_message_definition FROM message_definitions"
            definitions = {row[0]: row[1] for row in self._database.execute(query)}
        query = "SELECT id, name, type, serialization_format FROM topics"
        for channel, name, type_name, serialisation in self._database.execute(query):
            definition = str(definitions.get(type_name, ""))
            self._declare(int(channel), str(name), str(type_name), serialisation != "ros1", definition)

    def _next_readable(self, damaged: int) -> int:
        def is_readable(row: int) -> bool:
            try:
                self._database.execute("SELECT data FROM messages WHERE rowid >= ? LIMIT 1", [row]).fetchall()
            except DAMAGE:
                return False
            return True

        step = 1
        while damaged + step < self.end and not is_readable(damaged + step):
            step *= 2
        rows = range(damaged + step // 2 + 1, min(damaged + step, self.end))
        return min(self.end, rows.start + bisect_left(rows, True, key=is_readable))
