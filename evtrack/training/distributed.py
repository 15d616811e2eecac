"""The processes that train together under torchrun. Alone, a process is a team of one."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

# Imported after the group exists, as it otherwise would be, its default arguments would keep the group alive.
import torch.distributed.nn
from torch import Tensor, distributed, nn

from evtrack.nn.device_trial import faster_for_training
from evtrack.nn.devices import choose_device

Shared = TypeVar("Shared")


@dataclass(frozen=True)
class Distributed:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """Only the leader reads and writes the run's files, so the machines need share no disk."""
        return self.rank == 0

    def from_main(self, make: Callable[[], Shared]) -> Shared:
        parcel: list[Any] = [make() if self.is_main else None]
        if self.size > 1:
            distributed.broadcast_object_list(parcel)
        return parcel[0]

    def wrap(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the team."""
        if self.size == 1:
            return module
        # The released networks store parameters that they never use.
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)

    def mean(self, value: Tensor) -> float:
        if self.size > 1:
            distributed.all_reduce(value := value.detach().clone())
        return value.item() / self.size


@contextmanager
def joined_processes(device: str) -> Iterator[Distributed]:
    target = choose_device(device)
    if "WORLD_SIZE" not in os.environ:
        is_open = device == "auto" and target.type == "cuda"
        yield Distributed(_made_current(faster_for_training(target) if is_open else target))
        return
    if target.type == "cuda":
        target = _made_current(choose_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}"))
    distributed.init_process_group("nccl" if target.type == "cuda" else "gloo")
    try:
        yield Distributed(target, distributed.get_rank(), distributed.get_world_size())
    finally:
        # Whatever still holds the group keeps its threads running, and they can abort Python as it ends.
        gc.collect()
        distributed.destroy_process_group()


def _made_current(device: torch.device) -> torch.device:
    """Triton and NCCL launch on the current device, whichever holds the tensors."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    return device
