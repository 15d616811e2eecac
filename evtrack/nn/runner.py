"""Runs the passes of a network: on its device, in its precision, and with its scan."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from evtrack.nn.scan import scanning_with
from evtrack.settings import ScanBackEnd

Pass: TypeAlias = Callable[..., tuple[Any, ...]]
"""From the network and some inputs to tensors. It never reads a tensor's values, so it can be replayed as a graph."""


@dataclass(eq=False)
class Runner:
    network: nn.Module
    device: torch.device
    scan: ScanBackEnd
    dtype: torch.dtype = torch.float32

    def __str__(self) -> str:
        return f"{self.device.type}, {str(self.dtype).removeprefix('torch.')}, {self.scan} scan"

    def __call__(self, work: Pass, *inputs: Any) -> tuple[Any, ...]:
        """An input is an array, a tensor on the device, or a hashable constant."""
        is_mixed = self.dtype != torch.float32
        # Also in float32, to switch off the caller's own autocast.
        precision = torch.autocast(self.device.type, self.dtype if is_mixed else None, is_mixed, cache_enabled=False)
        moved = (torch.from_numpy(part).to(self.device) if isinstance(part, np.ndarray) else part for part in inputs)
        # Triton launches on the current device, whichever holds the tensors.
        place = torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()
        with torch.inference_mode(), scanning_with(self.scan), precision, place:
            return work(self.network, *moved)

    def fetch(self, tensor: Tensor) -> Callable[[], NDArray[Any]]:
        """Begins to copy `tensor` to the host. The function that is returned waits for that alone."""
        return tensor.cpu().numpy


def when_asked(tensor: Tensor) -> Callable[[], NDArray[Any]]:
    return lambda: tensor.cpu().numpy()
