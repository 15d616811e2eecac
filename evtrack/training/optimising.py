"""How long, how fast and with which optimisers a network learns."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import msgspec
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from evtrack.training.muon import Muon


class Schedule(msgspec.Struct, frozen=True):
    steps: int
    batch: int
    """Over all processes."""
    rate: float
    seed: int = 0
    reuse: int = 1
    """How often a sample is learnt from. One part in so many of a batch is new."""


class Method(Protocol):
    largest_gradient_norm: ClassVar[float]

    def optimisers(self, network: nn.Module) -> list[Optimizer]:
        """A parameter group's `share`, if it has one, scales its rate."""

    def rate_share(self, step: int, steps: int) -> float: ...


@dataclass(frozen=True)
class MuonMethod:
    """Ours. In the same hour, a small network learns far more with Muon than with AdamW alone."""

    largest_gradient_norm: ClassVar[float] = 5
    warm_up_steps: int = 100
    decaying_share: float = 0.6

    def optimisers(self, network: nn.Module) -> list[Optimizer]:
        matrices = [p for name, p in network.named_parameters() if _is_hidden_matrix(name, p)]
        others = [p for name, p in network.named_parameters() if not _is_hidden_matrix(name, p)]
        return [
            Muon(matrices, 0, weight_decay=0.05),
            torch.optim.AdamW(others, 0, (0.9, 0.98), weight_decay=0, fused=True),
        ]

    def rate_share(self, step: int, steps: int) -> float:
        """Warm-up, a plateau, then a straight fall to zero."""
        warm_up = (step + 1) / min(self.warm_up_steps, 0.1 * steps)
        return min(1, warm_up, (steps - step) / (self.decaying_share * steps))


@dataclass(frozen=True)
class PapersMethod:
    """AdamW, with a tenth of the rate for what was pretrained, and for everything after `drop_share` of the steps."""

    largest_gradient_norm: ClassVar[float] = 0.1
    at_full_rate: tuple[str, ...]
    """The beginnings of parameters' names."""
    drop_share: float

    def optimisers(self, network: nn.Module) -> list[Optimizer]:
        fresh = [p for name, p in network.named_parameters() if name.startswith(self.at_full_rate)]
        others = [p for name, p in network.named_parameters() if not name.startswith(self.at_full_rate)]
        groups: list[dict[str, Any]] = [{"params": fresh}, {"params": others, "share": 0.1}]
        return [torch.optim.AdamW(groups, 0, weight_decay=1e-4, fused=True)]

    def rate_share(self, step: int, steps: int) -> float:
        return 1 if step < self.drop_share * steps else 0.1


def _is_hidden_matrix(name: str, parameter: Tensor) -> bool:
    return name.endswith("weight") and parameter.ndim >= 2 and min(parameter.shape[:2]) >= 4
