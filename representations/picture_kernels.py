"""The red and blue picture in two passes: mark two bits per pixel, which stay in the cache, then colour the marks.

Both passes wait on memory. Without the prefetch and the few lines of LLVM here, they take half as long again or more.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from evtrack.events import Events
from evtrack.jit import cached_njit, inner_njit
from evtrack.representations.prefetching import prefetch_after

ON_MARK, OFF_MARK = 1, 2
PAPER, ON_COLOUR, OFF_COLOUR = (255, 255, 255), (220, 30, 30), (30, 30, 200)
MARK_BITS, MARKS_PER_BYTE = 2, 4
RUN_PX = 64
"""Marks are coloured this many at a time, so both arrays are padded to a whole number of runs."""
EVENTS_PER_CACHE_LINE = 4


@intrinsic
def _colour_run(typing_context: Any, marks_address: Any, colours_address: Any) -> Any:
    """RUN_PX marks to three bytes each, as one vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        narrow, wide = (ir.VectorType(ir.IntType(8), length) for length in (RUN_PX // MARKS_PER_BYTE, 3 * RUN_PX))
        marks = builder.load(builder.inttoptr(arguments[0], narrow.as_pointer()), align=1, typ=narrow)
        bytes_, places = zip(*(divmod(lane // 3, MARKS_PER_BYTE) for lane in range(3 * RUN_PX)), strict=True)
        marks = builder.shuffle_vector(marks, marks, ir.VectorType(ir.IntType(32), 3 * RUN_PX)(list(bytes_)))
        colours = wide(list(PAPER * RUN_PX))
        for mark, colour in ((ON_MARK, ON_COLOUR), (OFF_MARK, OFF_COLOUR)):
            bits = builder.and_(marks, wide([mark << MARK_BITS * place for place in places]))
            colours = builder.select(builder.icmp_unsigned("!=", bits, wide(0)), wide(list(colour * RUN_PX)), colours)
        builder.store(colours, builder.inttoptr(arguments[1], wide.as_pointer()), align=1)

    return types.void(types.uintp, types.uintp), generate


@inner_njit
def _mark(marks: NDArray[np.uint8], width: int, event: Any) -> None:
    at = np.uint64(np.uint16(event["y"])) * np.uint64(width) + np.uint64(np.uint16(event["x"]))
    byte, place = at // np.uint64(MARKS_PER_BYTE), at % np.uint64(MARKS_PER_BYTE)
    marks[byte] |= (np.uint64(OFF_MARK) - np.uint64(event["on"])) << (np.uint64(MARK_BITS) * place)


@cached_njit(nogil=True, _nrt=False)
def mark_events(marks: NDArray[np.uint8], width: int, events: Events) -> None:
    """marks: row-major pixels, four to a byte, in which each polarity sets its own bit."""
    lines = len(events) // EVENTS_PER_CACHE_LINE
    for line in range(lines):
        first = line * EVENTS_PER_CACHE_LINE
        prefetch_after(events, first)
        for offset in range(EVENTS_PER_CACHE_LINE):
            _mark(marks, width, events[np.uint64(first + offset)])
    for event in events[lines * EVENTS_PER_CACHE_LINE :]:
        _mark(marks, width, event)


@cached_njit(nogil=True, _nrt=False)
def colour_marks(marks: NDArray[np.uint8], colours: NDArray[np.uint8]) -> None:
    """colours: three bytes for each mark. OFF wins where a pixel has both."""
    for first in range(0, len(marks), RUN_PX // MARKS_PER_BYTE):
        _colour_run(marks.ctypes.data + np.uint64(first), colours.ctypes.data + np.uint64(3 * MARKS_PER_BYTE * first))
