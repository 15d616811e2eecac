"""Replay each pass of a compact network as a flat list of kernel calls, on memory that is laid out once.

It is to the CPU what a CUDA graph is to a GPU: torch's own cost for an operation is more than such a network's work.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from numba import typeof
from numba.core.dispatcher import Dispatcher
from torch import Tensor, nn

from evtrack.nn.cpu.lowering import lower
from evtrack.nn.cpu.recording import Recorder, storage_of, tensors_in, with_tensors
from evtrack.nn.cpu.steps import Step
from evtrack.nn.isolation import isolated_torch
from evtrack.nn.runner import BATCHES, Pass, Runner, signature

CACHE_LINE_BYTES = 64


@dataclass(eq=False)
class ReplayRunner(Runner):
    """A batch goes through item by item, so that the working memory stays in the cache."""

    in_bytes: bool = False
    """Whether the larger layers multiply in 8 bits. That needs `gemm.MULTIPLIES_BYTES`."""
    _idle: dict[Hashable, list["Program"]] = field(default_factory=dict)
    """A thread that finds none records its own, so threads never wait for one another."""

    def __str__(self) -> str:
        return super().__str__() + ", 8-bit products" * self.in_bytes

    def __call__(self, work: Pass, *inputs: Any) -> tuple[Any, ...]:
        idle = self._idle.setdefault(signature(work, inputs), [])
        try:
            program = idle.pop()
        except IndexError:
            with _with_torch():
                program = self._record(work, inputs)
        with _with_torch() if program.uses_torch else nullcontext(), np.errstate(all="ignore"):
            outputs = program.run([part for part in inputs if isinstance(part, BATCHES)])
        idle.append(program)
        return outputs

    def isolated(self, single_threaded: bool) -> AbstractContextManager[None]:
        """Not needed: a call isolates torch itself, in the few cases that use it."""
        return nullcontext()

    def _record(self, work: Pass, inputs: tuple[Any, ...]) -> "Program":
        firsts = [self.stacked(part[:1]).clone() if isinstance(part, BATCHES) else part for part in inputs]
        slots = list(tensors_in(firsts))
        recorder = Recorder(slots)

        def recorded(network: nn.Module, *given: Any) -> tuple[Any, ...]:
            with recorder:
                return work(network, *given)

        outputs = super().__call__(recorded, *firsts)
        return Program(slots, *lower(recorder, outputs, self.in_bytes), outputs)


@contextmanager
def _with_torch() -> Iterator[None]:
    with isolated_torch(single_threaded=True), torch.inference_mode():
        yield


class Program:
    """One pass for one item."""

    def __init__(self, inputs: list[Tensor], steps: list[Step], varying: set[int], outputs: tuple[Any, ...]) -> None:
        move = _plan_memory([inputs, *(step.arguments for step in steps), outputs], varying)
        self._inputs, self._outputs = with_tensors((inputs, outputs), lambda tensor: move(tensor).numpy())
        self._calls = [_bound(step, move) for step in steps]
        self.uses_torch = not all(step.takes_arrays for step in steps)

    def run(self, batches: Sequence[Any]) -> tuple[Any, ...]:
        count = len(batches[0])
        results = [None if out is None else np.empty((count, *out.shape[1:]), out.dtype) for out in self._outputs]
        for index in range(count):
            for slot, batch in zip(self._inputs, batches, strict=True):
                item = batch[index]
                slot[0] = item.numpy() if isinstance(item, Tensor) else item
            for call in self._calls:
                call()
            for result, out in zip(results, self._outputs, strict=True):
                if result is not None:
                    result[index] = out[0]
        return tuple([None if result is None else torch.from_numpy(result) for result in results])


def _bound(step: Step, move: Callable[[Tensor], Tensor]) -> Callable[[], Any]:
    function, arguments, takes_arrays = step
    arguments = with_tensors(arguments, (lambda tensor: move(tensor).detach().numpy()) if takes_arrays else move)
    if isinstance(function, np.ufunc):
        return partial(function, *arguments[1:], out=arguments[0])
    if isinstance(function, Dispatcher):
        # The compiled version itself, or Numba would look at every argument's type on every call.
        function = function.compile(tuple(map(typeof, arguments)))
    return partial(function, *arguments)


def _plan_memory(uses: list[Any], varying: set[int]) -> Callable[[Tensor], Tensor]:
    """Gives each varying storage the first free place in one block, from its first use to its last.

    `uses` holds the tensors of each step. Returns what takes a tensor to the same view of its new place.
    """
    first, last, sizes = dict[int, int](), dict[int, int](), dict[int, int]()
    for number, use in enumerate(uses):
        for tensor in tensors_in(use):
            if (storage := storage_of(tensor)) in varying:
                first.setdefault(storage, number)
                last[storage] = number
                sizes[storage] = -(-tensor.untyped_storage().nbytes() // CACHE_LINE_BYTES) * CACHE_LINE_BYTES
    starts, live, total = dict[int, int](), list[int](), 0
    for storage, number in first.items():
        live, start = sorted((other for other in live if last[other] >= number), key=starts.__getitem__), 0
        for other in live:
            if start + sizes[storage] <= starts[other]:
                break
            start = starts[other] + sizes[other]
        starts[storage], total = start, max(total, start + sizes[storage])
        live.append(storage)
    block = torch.zeros(total, dtype=torch.uint8)

    def move(tensor: Tensor) -> Tensor:
        if (start := starts.get(storage_of(tensor))) is None:
            return tensor
        offset = start // tensor.element_size() + int(tensor.storage_offset())
        return block.view(tensor.dtype).as_strided(tensor.shape, tensor.stride(), offset)

    return move
