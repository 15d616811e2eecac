"""Runs the passes of a network: on its device, in its precision, and with its scan."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from evtrack.nn.isolation import full_float32, isolated_torch
from evtrack.nn.scan import scanning_with
from evtrack.settings import ScanBackEnd

Pass: TypeAlias = Callable[..., tuple[Any, ...]]
"""From the network and some inputs to tensors, or None in place of one. It never reads a tensor's values, so it can be
recorded and replayed. Every tensor's first axis is the batch, whose items do not affect one another."""

BATCHES = np.ndarray, Tensor, list
"""The inputs that have an item for each target: an array, a tensor on the device, or a list of such tensors, which
nobody changes. Any other input is a hashable constant, and the first input is never one."""


@dataclass(eq=False)
class Runner:
    network: nn.Module
    device: torch.device
    scan: ScanBackEnd
    dtype: torch.dtype = torch.float32

    def __str__(self) -> str:
        return f"{self.device.type}, {str(self.dtype).removeprefix('torch.')}, {self.scan} scan"

    def __call__(self, work: Pass, *inputs: Any) -> tuple[Any, ...]:
        """See `BATCHES` for the inputs. The outputs are the caller's to keep."""
        is_mixed = self.dtype != torch.float32
        # Also in float32, to switch off the caller's own autocast.
        precision = torch.autocast(self.device.type, self.dtype if is_mixed else None, is_mixed, cache_enabled=False)
        exact = nullcontext() if is_mixed else full_float32(self.device.type)
        with torch.inference_mode(), scanning_with(self.scan), precision, exact, self.on_device():
            return work(self.network, *map(self.stacked, inputs))

    def isolated(self, single_threaded: bool) -> AbstractContextManager[None]:
        """To be held round the calls. See `isolated_torch`."""
        return isolated_torch(single_threaded)

    def on_device(self) -> AbstractContextManager[Any]:
        """Triton launches on the current device, whichever holds the tensors."""
        return torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()

    def stacked(self, part: Any) -> Any:
        """An input as the pass takes it."""
        if isinstance(part, np.ndarray):
            return torch.from_numpy(part).to(self.device)
        return torch.stack(part) if isinstance(part, list) else part

    def fetch(self, tensor: Tensor) -> Callable[[], NDArray[Any]]:
        """Begins to copy `tensor` to the host. The function that is returned waits for that alone."""
        return tensor.cpu().numpy


def signature(work: Pass, inputs: tuple[Any, ...]) -> Hashable:
    """What a recording of a pass depends on, apart from the size of the batch."""
    return work, *(tuple(part[0].shape) if isinstance(part, BATCHES) else part for part in inputs)


def when_asked(tensor: Tensor) -> Callable[[], NDArray[Any]]:
    return lambda: tensor.cpu().numpy()
