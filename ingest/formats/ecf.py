"""Prophesee's ECF compression, which HDF5 has no filter for.

A chunk holds its event count and two mode bits, the first time, run-length time steps, and then rows, columns and
polarities, run-length coded or bit-packed as the modes say. evlib decodes it too, but only whole files, and it
misreads chunks that begin at a small time.
"""

from functools import lru_cache
from typing import Any

import h5py
import numpy as np
from numba import njit
from numpy.typing import NDArray

from evtrack.jit import cached_njit

MAX_CHUNK_EVENTS = 65_535
HEADER_BYTES = 12
ALL_PACKED, COLUMNS_PACKED = 2, 1
FIELDS = "t", "x", "y", "p"

Bytes = NDArray[np.uint8]
Numbers = NDArray[np.int64]
# A damaged chunk then raises IndexError instead of reading or writing out of bounds.
decoder = cached_njit(nogil=True, boundscheck=True)


class EcfDataset:
    """Reads like the h5py dataset that it wraps, in slices. Raises OSError where that is damaged."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset, self._chunk_rows = dataset, dataset.chunks[0]
        self._chunk = lru_cache(maxsize=2)(self._read_chunk)

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        table = np.zeros(rows.stop - rows.start, self._dataset.dtype)
        for first in range(
            rows.start - rows.start % self._chunk_rows, rows.stop if len(table) else 0, self._chunk_rows
        ):
            low, high = max(first, rows.start), min(first + self._chunk_rows, rows.stop)
            if len(chunk := self._chunk(first)) < high - first:
                raise OSError("an ECF chunk is too short")
            table[low - rows.start : high - rows.start] = chunk[low - first : high - first]
        return table

    def _read_chunk(self, first: int) -> NDArray[Any]:
        try:
            is_unfiltered, data = self._dataset.id.read_direct_chunk((first,))
            if is_unfiltered:
                return np.frombuffer(data, self._dataset.dtype)
            columns = decode_chunk(data)
        except (IndexError, ValueError, RuntimeError) as error:
            raise OSError("an ECF chunk is damaged") from error
        chunk = np.zeros(len(columns[0]), self._dataset.dtype)
        for name, column in zip(FIELDS, columns, strict=True):
            chunk[name] = column
        return chunk


def decode_chunk(content: bytes) -> list[Numbers]:
    """Times, x, y and polarities. Raises IndexError or ValueError."""
    data = np.frombuffer(content, np.uint8)
    count, mode = divmod(int(data[:4].view("<u4")[0]), 4)
    if count > MAX_CHUNK_EVENTS:
        raise ValueError("too many events")
    t, x, y, p = np.zeros((4, count), np.int64)
    position = _decode_times(data, int(data[4:HEADER_BYTES].view("<i8")[0]), t)
    if mode & ALL_PACKED:
        packed = _unpack(data[position:], count, 32)
        return [t, packed >> 1 & 0x7FF, packed >> 12 & 0x7FF, packed & 1]
    position = _decode_runs(data, position, 2, 5, y)
    if mode & COLUMNS_PACKED:
        packed = _unpack(data[position:], count, 16)
        return [t, packed >> 1, y, packed & 1]
    _decode_runs(data, _decode_columns(data, position, x), 1, 7, p)
    return [t, x, y, p]


def _unpack(data: Bytes, count: int, word_bits: int) -> Numbers:
    """Four values to every three words. A value that straddles two words has its low bits in the earlier."""
    groups, quarter = -(-count // 4), word_bits // 4
    words = data[: groups * 3 * word_bits // 8].view(f"<u{word_bits // 8}").reshape(groups, 3).astype(np.int64)
    tops = [words[:, index] >> (index + 1) * quarter for index in range(3)]
    bottoms = [words[:, index] & (1 << (index + 1) * quarter) - 1 for index in range(3)]
    values = tops[0], bottoms[0] | tops[1] << quarter, bottoms[1] | tops[2] << 2 * quarter, bottoms[2]
    return np.stack(values, axis=1).ravel()[:count]


@njit(inline="always")
def _number(data: Bytes, position: int, size: int) -> int:
    return int(np.int64(data[position]) | (np.int64(data[position + 1]) << 8 if size == 2 else 0))


@decoder
def _decode_times(data: Bytes, t_us: int, times_us: Numbers) -> int:
    """A byte is a step and a repeat count, a nibble each. A step of 15 carries one nibble of a longer step."""
    position, done, shift = HEADER_BYTES, 0, 0
    while done < len(times_us):
        step, repeats = divmod(_number(data, position, 1), 16)
        position += 1
        if step == 15:
            t_us, shift = t_us + (repeats << min(shift, 56)), shift + 4
            continue
        if repeats == 15:
            repeats, position = _number(data, position, 2), position + 2
        t_us, shift = t_us + step, 0
        times_us[done : done + repeats] = t_us
        done += repeats
    return position


@decoder
def _decode_runs(data: Bytes, position: int, size: int, count_bits: int, values: Numbers) -> int:
    """A word of `size` bytes is a value above a repeat count; the largest count says that a 16-bit one follows."""
    done = 0
    while done < len(values):
        value, repeats = divmod(_number(data, position, size), 1 << count_bits)
        position += size
        if repeats == (1 << count_bits) - 1:
            repeats, position = _number(data, position, 2), position + 2
        values[done : done + repeats] = value
        done += repeats
    return position


@decoder
def _decode_columns(data: Bytes, position: int, columns: Numbers) -> int:
    """A word is a column above five flags, one for each of the next five columns."""
    done = 0
    while done < len(columns):
        first, flags = divmod(_number(data, position, 2), 32)
        position += 2
        for offset in range(6):
            if (flags | 32) >> 5 - offset & 1 and done < len(columns):
                columns[done] = first + offset
                done += 1
    return position
