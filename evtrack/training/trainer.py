"""The optimisation loop, with checkpoints that survive a kill."""

import math
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from evtrack.errors import SettingsError
from evtrack.files import replace_atomically
from evtrack.training.passes import TrainingPass
from evtrack.training.recipes import Recipe
from evtrack.training.team import Team

FORMAT_VERSION = 1
CHECKPOINT_EVERY_S = 60
# A full-size checkpoint takes seconds to write.
LARGEST_SAVING_SHARE = 0.02


class Trainer:
    def __init__(
        self, network: nn.Module, recipe: Recipe, team: Team, dtype: torch.dtype, checkpoint: Path, command: str
    ) -> None:
        """Resumes from `checkpoint` if it exists, and was made by the same `command`."""
        self.step = 0
        self._network, self._recipe, self._team, self._dtype = network, recipe, team, dtype
        self._checkpoint, self._command = checkpoint, command
        self._before_step = recipe.prepare(network) if recipe.prepare else lambda share: None
        self._optimisers = recipe.method.optimisers(network)
        self._scaler = torch.amp.GradScaler(team.device.type, enabled=dtype == torch.float16)
        if state := team.from_leader(self._read_checkpoint):
            self.step = state["step"]
            for part, saved in zip(self._parts, state["parts"], strict=True):
                part.load_state_dict(saved)
        self._pass = team.in_step(TrainingPass(network))

    @property
    def rate(self) -> float:
        schedule = self._recipe.schedule
        return schedule.rate * self._recipe.method.rate_share(self.step, schedule.steps)

    def run(self, batches: Iterable[Iterable[Tensor]]) -> Iterator[float]:
        """Yields the loss after each step. `batches` runs from `self.step` on."""
        due_s = time.monotonic() + CHECKPOINT_EVERY_S
        for batch in batches:
            loss = self._learn(*(tensor.to(self._team.device, non_blocking=True) for tensor in batch))
            self.step += 1
            if (began_s := time.monotonic()) > due_s or self.step == self._recipe.schedule.steps:
                self.save()
                due_s = began_s + max(CHECKPOINT_EVERY_S, (time.monotonic() - began_s) / LARGEST_SAVING_SHARE)
            yield self._team.mean(loss)

    def save(self) -> None:
        if self._team.leads:
            state = {"format_version": FORMAT_VERSION, "command": self._command, "step": self.step}
            with replace_atomically(self._checkpoint) as file:
                torch.save(state | {"parts": [part.state_dict() for part in self._parts]}, file)

    def _learn(self, templates: Tensor, searches: Tensor, boxes: Tensor, present: Tensor) -> Tensor:
        recipe, network, scaler = self._recipe, self._network, self._scaler
        # For stochastic depth, so that a resumed run is the same run.
        torch.manual_seed(hash((recipe.schedule.seed, self._team.rank, self.step)) % 2**63)
        network.train().zero_grad()
        self._before_step(self.step / recipe.schedule.steps)
        with torch.autocast(self._team.device.type, self._dtype, enabled=self._dtype != torch.float32):
            maps = self._pass(templates, searches)
        loss = recipe.loss(maps, boxes.flatten(0, 1), present.flatten())
        scaler.scale(loss).backward()
        for optimiser in self._optimisers:
            scaler.unscale_(optimiser)
        norm = nn.utils.clip_grad_norm_(network.parameters(), recipe.method.largest_gradient_norm)
        # The scaler expects overflows, and skips those steps.
        if not math.isfinite(loss.item() if scaler.is_enabled() else norm.item()):
            raise SettingsError(f"Training diverged at step {self.step:,}; start again with a lower --rate.")
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = self.rate * group.get("share", 1)
            scaler.step(optimiser)
        scaler.update()
        return loss

    @property
    def _parts(self) -> list[Any]:
        return [self._network, *self._optimisers, self._scaler]

    def _read_checkpoint(self) -> dict[str, Any] | None:
        if not self._checkpoint.exists():
            return None
        try:
            state = torch.load(self._checkpoint, map_location="cpu", weights_only=True)
            version, command = state["format_version"], state["command"]
        except Exception as error:  # Torch's reader fails in as many ways as a file can be wrong.
            raise SettingsError(
                f"{self._checkpoint} is not a checkpoint; delete it, or choose another --out."
            ) from error
        if version > FORMAT_VERSION:
            raise SettingsError(f"{self._checkpoint} was saved by a newer evtrack; upgrade evtrack.")
        if command != self._command:
            raise SettingsError(f"{self._checkpoint} belongs to `{command}`; repeat those options, or delete it.")
        return state
