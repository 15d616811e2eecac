"""The optimisation loop, with checkpoints that survive a kill."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
import torch
from torch import Tensor, nn

from evtrack.errors import SettingsError
from evtrack.files import replace_atomically
from evtrack.training.muon import Muon

Batch = TypeVar("Batch")

CHECKPOINT_EVERY_S = 60
WARM_UP_STEPS = 100
DECAYING_SHARE = 0.6
WEIGHT_DECAY = 0.05
LARGEST_GRADIENT_NORM = 5


class Schedule(msgspec.Struct, frozen=True):
    steps: int
    batch: int
    rate: float
    seed: int = 0

    def rate_at(self, step: int) -> float:
        """Warm-up, a plateau, then a straight fall to zero."""
        warm_up = (step + 1) / min(WARM_UP_STEPS, 0.1 * self.steps)
        return self.rate * min(1, warm_up, (self.steps - step) / (DECAYING_SHARE * self.steps))


class Trainer:
    def __init__(self, network: nn.Module, schedule: Schedule, checkpoint: Path) -> None:
        """Resumes from `checkpoint` if it exists."""
        self.step = 0
        self._network, self._schedule, self._checkpoint = network, schedule, checkpoint
        matrices = [p for name, p in network.named_parameters() if _is_hidden_matrix(name, p)]
        others = [p for name, p in network.named_parameters() if not _is_hidden_matrix(name, p)]
        self._optimisers = (
            Muon(matrices, schedule.rate, WEIGHT_DECAY),
            torch.optim.AdamW(others, schedule.rate, (0.9, 0.98), weight_decay=0, fused=True),
        )
        if checkpoint.exists():
            self._resume()

    def run(self, batches: Iterable[Batch], loss_of: Callable[[Batch], Tensor]) -> Iterator[float]:
        """Yields the loss after each step. `batches` runs from `self.step` to the schedule's end."""
        saved_s = time.monotonic()
        for batch in batches:
            self._network.train()
            self._network.zero_grad()
            loss = loss_of(batch)
            loss.backward()
            nn.utils.clip_grad_norm_(self._network.parameters(), LARGEST_GRADIENT_NORM, error_if_nonfinite=True)
            for optimiser in self._optimisers:
                optimiser.param_groups[0]["lr"] = self._schedule.rate_at(self.step)
                optimiser.step()
            self.step += 1
            if time.monotonic() - saved_s > CHECKPOINT_EVERY_S or self.step == self._schedule.steps:
                self.save()
                saved_s = time.monotonic()
            yield loss.item()

    def save(self) -> None:
        state = {
            "step": self.step,
            "schedule": msgspec.to_builtins(self._schedule),
            "network": self._network.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self._optimisers],
        }
        with replace_atomically(self._checkpoint) as file:
            torch.save(state, file)

    def _resume(self) -> None:
        state = torch.load(self._checkpoint, map_location="cpu", weights_only=True)
        if state["schedule"] != msgspec.to_builtins(self._schedule):
            raise SettingsError(
                f"{self._checkpoint} belongs to a run with {state['schedule']}; repeat those options, or delete it."
            )
        self.step = state["step"]
        self._network.load_state_dict(state["network"])
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)


def _is_hidden_matrix(name: str, parameter: Tensor) -> bool:
    return name.endswith("weight") and parameter.ndim >= 2 and min(parameter.shape[:2]) >= 4
