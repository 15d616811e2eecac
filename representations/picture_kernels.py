"""The red and blue picture in two passes: mark a byte per pixel, which stays in the cache, then colour the marks.

Both passes wait on memory, so each has a few lines of LLVM that the compiler would not find by itself.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from evtrack.events import Events

ON_MARK, OFF_MARK = 1, 2
PAPER, ON_COLOUR, OFF_COLOUR = (255, 255, 255), (220, 30, 30), (30, 30, 200)
RUN_PX = 64
"""Marks are coloured this many at a time, so both arrays are padded to a whole number of runs."""
# The processor's own prefetching stops at every page.
PREFETCH_BYTES = 3072


@intrinsic
def _prefetch(typing_context: Any, address: Any) -> Any:
    """A hint to read into the second-level cache. It is harmless at any address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word, pointer = ir.IntType(32), ir.PointerType(ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(0), word(2), word(1)])

    return types.void(types.uintp), generate


@intrinsic
def _colour_run(typing_context: Any, marks_address: Any, colours_address: Any) -> Any:
    """RUN_PX marks to three times as many bytes, as one vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        narrow, wide = (ir.VectorType(ir.IntType(8), length) for length in (RUN_PX, 3 * RUN_PX))
        marks = builder.load(builder.inttoptr(arguments[0], narrow.as_pointer()), align=1, typ=narrow)
        thrice = ir.VectorType(ir.IntType(32), 3 * RUN_PX)([lane // 3 for lane in range(3 * RUN_PX)])
        marks, colours = builder.shuffle_vector(marks, marks, thrice), wide(list(OFF_COLOUR * RUN_PX))
        for mark, colour in ((ON_MARK, ON_COLOUR), (0, PAPER)):
            matches = builder.icmp_unsigned("==", marks, wide([mark] * 3 * RUN_PX))
            colours = builder.select(matches, wide(list(colour * RUN_PX)), colours)
        builder.store(colours, builder.inttoptr(arguments[1], wide.as_pointer()), align=1)

    return types.void(types.uintp, types.uintp), generate


@njit(nogil=True, cache=True)
def mark_events(marks: NDArray[np.uint8], width: int, events: Events) -> None:
    """marks: row-major pixels, in which each polarity sets its own bit."""
    ahead = events.ctypes.data + np.uint64(PREFETCH_BYTES)
    for event in events:
        _prefetch(ahead)
        ahead += np.uint64(events.itemsize)
        at = np.uint64(event["y"]) * np.uint64(width) + np.uint64(event["x"])
        marks[at] |= np.uint8(OFF_MARK) - np.uint8(event["on"])


@njit(nogil=True, cache=True)
def colour_marks(marks: NDArray[np.uint8], colours: NDArray[np.uint8]) -> None:
    """colours: three bytes for each mark. OFF wins where a pixel has both."""
    for first in range(0, len(marks), RUN_PX):
        _colour_run(marks.ctypes.data + np.uint64(first), colours.ctypes.data + np.uint64(3 * first))
