"""Asks for events before a kernel needs them. The processor's own prefetching stops at every page."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from evtrack.events import Events
from evtrack.jit import inner_njit

AHEAD_EVENTS = 512


@inner_njit
def prefetch_after(events: Events, index: int) -> None:
    """For a kernel that has come to this event. It is harmless near the array's end."""
    _prefetch(events.ctypes.data + np.uint64((index + AHEAD_EVENTS) * events.itemsize))


@intrinsic
def _prefetch(typing_context: Any, address: Any) -> Any:
    """A hint to read into the cache. It is harmless at any address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word, pointer = ir.IntType(32), ir.PointerType(ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(0), word(3), word(1)])

    return types.void(types.uintp), generate
