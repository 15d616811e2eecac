"""The steps of a replay, and the copies that give their operands the layout that a kernel needs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from evtrack.nn.cpu.recording import storage_of, tensors_in

WORDS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


class Step(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    """For a ufunc, the first is `out`."""
    takes_arrays: bool = True
    """In place of the tensors among its arguments."""


class UnusualError(Exception):
    """This form of an operation is left to torch."""


def require(condition: object) -> None:
    if not condition:
        raise UnusualError


def flat(tensor: Tensor) -> Tensor:
    """All the memory from the tensor's first value to its last."""
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.as_strided((span,), (1,))


def offsets(tensor: Tensor, axes: int) -> NDArray[np.int64]:
    """Where each item of the first `axes` axes begins in `flat`."""
    indices = np.indices(tensor.shape[:axes], np.int64)
    return np.tensordot(np.array(tensor.stride()[:axes], np.int64), indices, 1)


def has_dense_rows(tensor: Tensor) -> bool:
    return tensor.stride(-1) == 1 or tensor.shape[-1] == 1


def inside(frame: Tensor, margins: tuple[int, ...]) -> Tensor:
    """What lies within margins that are given as for `F.pad`."""
    for axis, (before, after) in enumerate(zip(margins[::2], margins[1::2], strict=True), start=1):
        frame = frame.narrow(-axis, before, frame.shape[-axis] - before - after)
    return frame


class StepWriter:
    def __init__(self, varying: set[int]) -> None:
        self.varying, self.steps = varying, list[Step]()
        self._scratches: list[Tensor] = []
        """Kept alive, so that no constant gets the address of one."""
        self._frames: dict[tuple[Any, ...], Tensor] = {}

    def _emit(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.steps.append(Step(function, arguments))

    def _varies(self, value: Any) -> bool:
        return any(storage_of(tensor) in self.varying for tensor in tensors_in(value))

    def _scratch(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        scratch = torch.empty(shape, dtype=dtype)
        self._scratches.append(scratch)
        self.varying.add(storage_of(scratch))
        return scratch

    def _dense(self, tensor: Tensor) -> Tensor:
        if tensor.is_contiguous() or not self._varies(tensor):
            return tensor.contiguous()
        self._copy(scratch := self._scratch(*tensor.shape, dtype=tensor.dtype), tensor)
        return scratch

    def _dense_rows(self, tensor: Tensor) -> Tensor:
        return tensor if has_dense_rows(tensor) else self._dense(tensor)

    def _padded(self, tensor: Tensor, margins: tuple[int, ...]) -> Tensor:
        """As `F.pad`, until the next call. The margins are never written, so they stay zero."""
        if not any(margins):
            return self._dense(tensor)
        frame = self._frames.setdefault((tensor.shape, tensor.dtype, margins), F.pad(tensor, margins).contiguous())
        self._copy(inside(frame, margins), tensor)
        return frame

    def _copy(self, out: Tensor, values: Tensor) -> None:
        word = WORDS.get(out.shape[-1]) if out.dtype == values.dtype == torch.uint8 else None
        # NumPy's loop costs as much for a pixel's four bytes as for a long row.
        if word and all(_lies_in_words(part, word.itemsize) for part in (out, values)):
            out, values = out.view(word), values.view(word)
        self._emit(np.copyto, out, values, "unsafe")


def _lies_in_words(values: Tensor, size: int) -> bool:
    return values.stride(-1) == 1 and not any(step % size for step in (values.storage_offset(), *values.stride()[:-1]))
