"""Replays a whole optimisation step as a CUDA graph. A compact network's step is thousands of very small kernels."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import TypeAlias

import torch
from torch import Tensor, nn

Update: TypeAlias = Callable[..., tuple[Tensor, ...]]

# Before a capture, so that kernels are compiled and the optimisers have their state.
PLAIN_STEPS = 2


class GraphedUpdate:
    """Stands in for `update`, which must never read a tensor's values. The next call overwrites the outputs."""

    def __init__(self, update: Update, network: nn.Module) -> None:
        self._update, self._modules, self._stream = update, list(network.modules()), torch.cuda.Stream()
        self._calls: Counter[Hashable] = Counter()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor], tuple[Tensor, ...]]] = {}

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        key = *(part.shape for part in inputs), *(module.training for module in self._modules)
        self._calls[key] += 1
        if self._calls[key] <= PLAIN_STEPS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                outputs = self._update(*inputs)
            torch.cuda.current_stream().wait_stream(self._stream)
            return outputs
        if key not in self._graphs:
            graph, slots = torch.cuda.CUDAGraph(), [part.clone() for part in inputs]
            # The loader's thread goes on pinning memory.
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._graphs[key] = graph, slots, self._update(*slots)
        graph, slots, outputs = self._graphs[key]
        for slot, part in zip(slots, inputs, strict=True):
            slot.copy_(part)
        graph.replay()
        return outputs
