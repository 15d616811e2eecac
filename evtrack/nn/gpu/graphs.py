"""Replay each pass as a CUDA graph: one launch in place of hundreds."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from operator import is_
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evtrack.nn.runner import BATCHES, Pass, Runner, signature


class Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Any]
    outputs: tuple[Any, ...]
    stacked: dict[int, list[Tensor]]
    """What the inputs that came as lists now hold. Templates seldom change, so most need no new copy."""


@dataclass(eq=False)
class GraphRunner(Runner):
    """A pass is captured for all of `batch_sizes` when it is first met, and never again. A batch takes the smallest
    graph that holds it, or the largest several times. Nothing here waits for the GPU."""

    batch_sizes: tuple[int, ...] = (1,)
    """In rising order."""
    _captured: dict[Hashable, list[Captured]] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __str__(self) -> str:
        return f"{super().__str__()}, CUDA graphs"

    def __call__(self, work: Pass, *inputs: Any) -> tuple[Any, ...]:
        key, count, most = signature(work, inputs), len(inputs[0]), self.batch_sizes[-1]
        with self._lock, torch.inference_mode(), torch.cuda.device(self.device):
            if key not in self._captured:
                self._captured[key] = [self._capture(work, inputs, size) for size in self.batch_sizes]
            if count <= most:
                return _replay(self._captured[key], inputs)
            chunks = [_replay(self._captured[key], _items(inputs, start, most)) for start in range(0, count, most)]
            return tuple(None if parts[0] is None else torch.cat(parts) for parts in zip(*chunks, strict=True))

    def fetch(self, tensor: Tensor) -> Callable[[], NDArray[Any]]:
        copy, done = tensor.to("cpu", non_blocking=True), torch.cuda.Event()
        done.record(torch.cuda.current_stream(self.device))

        def wait() -> NDArray[Any]:
            done.synchronize()
            return copy.numpy()

        return wait

    def _capture(self, work: Pass, inputs: tuple[Any, ...], size: int) -> Captured:
        firsts = map(self.stacked, _items(inputs, 0, 1))
        slots = [torch.cat([part] * size) if isinstance(part, Tensor) else part for part in firsts]
        run, graph, stream = partial(super().__call__, work, *slots), torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        # Once before the capture, so that kernels are compiled and libraries have their work space.
        with torch.cuda.stream(stream):
            run()
        torch.cuda.current_stream().wait_stream(stream)
        # The window's thread may be reading an earlier step's maps. And the first capture makes tensors for the random
        # generator, which a later one could not update if they were made in inference mode.
        with torch.inference_mode(False), torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            outputs = run()
        return Captured(graph, slots, outputs, {})


def _items(inputs: tuple[Any, ...], start: int, count: int) -> tuple[Any, ...]:
    return tuple(part[start : start + count] if isinstance(part, BATCHES) else part for part in inputs)


def _replay(captured: list[Captured], inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """The rest of the graph's batch keeps the items of earlier calls, whose outputs are dropped."""
    count = len(inputs[0])
    graph, slots, outputs, stacked = next(one for one in captured if one.inputs[0].shape[0] >= count)
    for number, (slot, part) in enumerate(zip(slots, inputs, strict=True)):
        held = stacked.pop(number, [])
        if isinstance(part, list):
            if len(held) != count or not all(map(is_, held, part)):
                torch.stack(part, out=slot[:count])
            stacked[number] = part.copy()
        elif isinstance(part, np.ndarray):
            # PyTorch reuses pinned memory, but only once the copy out of it has run.
            slot[:count].copy_(torch.from_numpy(part).pin_memory(), non_blocking=True)
        elif isinstance(part, Tensor):
            slot[:count].copy_(part)
    graph.replay()
    # The next replay overwrites the graph's own. Dense items are stacked by one kernel, and others by one each.
    dense = torch.contiguous_format
    return tuple(None if output is None else output[:count].clone(memory_format=dense) for output in outputs)
