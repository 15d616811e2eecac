"""ROS 2's SQLite container: the tables `topics` and `messages`. Positions are the messages' row numbers."""

import os
import shutil
from bisect import bisect_left
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import apsw

from evtrack.ingest.formats.ros.storage import MAX_CHUNK_BYTES, Messages, Storage, gather
from evtrack.ingest.shared_file import FORK_LOCK, SharedFile

MAGIC = b"SQLite format 3\0"
MAX_BLOCK_ROWS = 2**12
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
                self._read_topics()
                self._database.execute("SELECT topic_id, timestamp, data FROM messages LIMIT 0")
            except (*DAMAGE, TypeError) as error:
                raise ValueError(f"its SQLite database lacks a bag's tables: {error}") from error
            # No row takes less than a byte.
            self.start, self.end = 0, file.size
            with suppress(*DAMAGE):
                self.end = 1 + (self._database.execute("SELECT max(rowid) FROM messages").get or 0)

    def close(self) -> None:
        with FORK_LOCK:
            self._database.close()

    def read(self, position: int, size: int, channels: Collection[int], is_peek: bool = False) -> tuple[Messages, int]:
        self.file.check_whole()
        # SQLite reads a row's data only if it is asked for.
        query = (
            "SELECT rowid, topic_id, CAST(ifnull(timestamp, 0) AS INTEGER), ifnull(length(data), 0), "
            f"CASE WHEN topic_id IN ({','.join(map(str, channels))}) AND rowid <= ? THEN data END "
            f"FROM messages WHERE rowid >= ? LIMIT {MAX_BLOCK_ROWS}"
        )
        messages, following = [], self.end
        with FORK_LOCK:
            try:
                last_wanted = position if is_peek else self.end - 1
                for row, channel, log_ns, length, data in self._database.execute(query, [last_wanted, position]):
                    position = following = max(position, row) + 1
                    if isinstance(data, bytes):
                        messages.append((channel, log_ns, data))
                    if (size := size - length) <= 0:
                        break
            except DAMAGE:
                self._report_loss(f"The database is cut or damaged at message {position:,}; messages there are lost.")
                following = self._next_readable(position)
        return gather(messages), min(following, self.end)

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
