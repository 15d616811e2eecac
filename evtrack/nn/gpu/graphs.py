"""Replay each pass as a CUDA graph: one launch in place of hundreds."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evtrack.nn.runner import Pass, Runner

# Before a capture, so that kernels are compiled and libraries have their work space.
WARM_UP_RUNS = 2


class Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Any]
    outputs: tuple[Any, ...]


@dataclass(eq=False)
class GraphRunner(Runner):
    """A pass is captured the first time that it meets inputs of a given shape. Nothing here waits for the GPU."""

    _captured: dict[Hashable, Captured] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __str__(self) -> str:
        return f"{super().__str__()}, CUDA graphs"

    def __call__(self, work: Pass, *inputs: Any) -> tuple[Any, ...]:
        # PyTorch reuses pinned memory, but only once the copy out of it has run.
        given = [torch.from_numpy(part).pin_memory() if isinstance(part, np.ndarray) else part for part in inputs]
        key = work, *((part.shape, part.dtype) if isinstance(part, Tensor) else part for part in given)
        with self._lock, torch.inference_mode(), torch.cuda.device(self.device):
            if key not in self._captured:
                self._captured[key] = self._capture(work, given)
            graph, slots, outputs = self._captured[key]
            for slot, part in zip(slots, given, strict=True):
                if isinstance(part, Tensor):
                    slot.copy_(part, non_blocking=True)
            graph.replay()
            # The next replay overwrites the graph's own.
            return tuple(None if output is None else output.clone() for output in outputs)

    def fetch(self, tensor: Tensor) -> Callable[[], NDArray[Any]]:
        copy, done = tensor.to("cpu", non_blocking=True), torch.cuda.Event()
        done.record(torch.cuda.current_stream(self.device))

        def wait() -> NDArray[Any]:
            done.synchronize()
            return copy.numpy()

        return wait

    def _capture(self, work: Pass, given: list[Any]) -> Captured:
        slots = [part.to(self.device, copy=True) if isinstance(part, Tensor) else part for part in given]
        run, graph, stream = partial(super().__call__, work, *slots), torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_RUNS):
                run()
        torch.cuda.current_stream().wait_stream(stream)
        # The window's thread may be reading an earlier step's maps.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            outputs = run()
        return Captured(graph, slots, outputs)
