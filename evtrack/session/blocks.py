"""Rows as a session's file holds them: in blocks of bytes that are named by their checksums.

Blocks end at round times, not after a number of rows. So rows that stay make the same blocks whatever happens before
and after them, and an autosave needs to write only the others.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from evtrack.results import ROW_DTYPE, STATES, Table
from evtrack.session.rows import count_begun

STORED_ROW = np.dtype([("t_start_us", "<i8"), ("t_us", "<i8"), ("box", "<f8", 4), ("score", "<f8"), ("state", "u1")])
STORED_FIELDS = list(STORED_ROW.fields or ())
# Evenly spaced rows give blocks of this many, or up to twice as many.
BLOCK_ROWS, MAX_BLOCK_ROWS = 2**12, 2**15


class Blocks:
    """The blocks of one state of a session."""

    def __init__(self, known: "Blocks | None" = None) -> None:
        """The rows that `known` has seen are not read again."""
        self.tables: dict[str, Table] = {}
        """By name."""
        self._known = known._seen if known else {}
        self._seen: dict[tuple[int, ...], tuple[str, Table]] = {}
        """By their place in memory. Rows never change there, and holding them keeps others from taking it."""

    def add(self, *tables: Table) -> list[str]:
        """Returns the names of their blocks, in order."""
        names = []
        for block in (block for table in tables for block in _cut(table)):
            place = block.ctypes.data, len(block), *block.strides
            name = self._known[place][0] if place in self._known else _name(encode(block))
            self._seen[place], self.tables[name] = (name, block), block
            names.append(name)
        return names


def encode(block: Table) -> bytes:
    return block[STORED_FIELDS].astype(STORED_ROW).tobytes()


def decode(names: Sequence[str], size_bytes: int, read: Callable[[str], bytes]) -> Table:
    """The rows of these blocks, which have at most that size in all. Raises ValueError if one is damaged."""
    table, count = np.zeros(size_bytes // STORED_ROW.itemsize, ROW_DTYPE), 0
    for name in names:
        if _name(content := read(name)) != name:
            raise ValueError("its rows are damaged")
        block = np.frombuffer(content, STORED_ROW)
        table[STORED_FIELDS][count : count + len(block)] = checked_rows(block)
        count += len(block)
    return table[:count]


def checked_rows(table: Table) -> Table:
    """Raises ValueError unless each has a state, and a whole box or none."""
    boxes = table["box"]
    if (table["state"] >= len(STATES)).any() or not (np.isfinite(boxes).all(1) | np.isnan(boxes).all(1)).all():
        raise ValueError("a row has no valid box or state")
    return table


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _cut(table: Table) -> Iterator[Table]:
    starts_us = table["t_start_us"]
    spacing_us = int(starts_us[-1] - starts_us[0]) / (len(table) - 1) if len(table) > 1 else 0
    span_us = 2 ** round(spacing_us * BLOCK_ROWS).bit_length()
    while len(table):
        end_us = (int(table["t_start_us"][0]) // span_us + 1) * span_us
        count = max(1, count_begun(table[:MAX_BLOCK_ROWS], end_us)) if len(table) > BLOCK_ROWS else len(table)
        yield table[:count]
        table = table[count:]
