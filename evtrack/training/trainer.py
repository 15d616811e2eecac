"""The optimisation loop, with checkpoints that survive a kill."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from evtrack.errors import SettingsError
from evtrack.models.decoding import find_peaks, pack_maps
from evtrack.training.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from evtrack.training.distributed import Distributed
from evtrack.training.graphed_update import GraphedUpdate, Update
from evtrack.training.passes import TrainingPass
from evtrack.training.recipes import Recipe
from evtrack.training.reuse import RecentBatches
from evtrack.training.samples import Answers, Batch

CHECKPOINT_EVERY_S = 60
# A full-size checkpoint takes seconds to write.
MAX_SAVING_SHARE = 0.02


class Trainer:
    def __init__(
        self,
        network: nn.Module,
        recipe: Recipe,
        processes: Distributed,
        dtype: torch.dtype,
        checkpoint: Path,
        command: str,
    ) -> None:
        """Resumes from `checkpoint` if it exists, and was made by the same `command`."""
        self.step, self.spec = 0, recipe.spec
        self._network, self._recipe, self._processes, self._dtype = network, recipe, processes, dtype
        self._checkpoint, self._command = checkpoint, command
        self._before_step = recipe.prepare(network) if recipe.prepare else lambda share: None
        self._optimisers = recipe.method.optimisers(network)
        self._scaler = torch.amp.GradScaler(processes.device.type, enabled=dtype == torch.float16)
        if saved := processes.from_main(lambda: read_checkpoint(checkpoint, command, recipe.spec)):
            self.step, self.spec = saved.step, saved.spec
            for part, state in zip(self._parts, saved.parts, strict=True):
                part.load_state_dict(state)
        self._pass = processes.wrap(TrainingPass(network))
        self._recent = RecentBatches(recipe.schedule.reuse, recipe.schedule.seed)
        self._update: Update = self._update_weights
        # A full-size network keeps a GPU busy as it is, and the scaler and other processes make a step wait for values.
        is_replayable = recipe.spec.network.detail_width and processes.size == 1 and not self._scaler.is_enabled()
        if is_replayable and processes.device.type == "cuda":
            self._update = GraphedUpdate(self._update_weights, network)

    @property
    def rate(self) -> float:
        schedule = self._recipe.schedule
        return schedule.rate * self._recipe.method.rate_share(self.step, schedule.steps)

    def run(self, batches: Iterable[Batch], hear: Callable[[int, Answers], None]) -> Iterator[float]:
        """Yields the loss after each step. `batches` runs from `self.step` on, and `hear` is told the answers."""
        due_s = time.monotonic() + CHECKPOINT_EVERY_S
        for batch in batches:
            loss, answers = self._learn(
                Batch(*(tensor.to(self._processes.device, non_blocking=True) for tensor in batch))
            )
            hear(self.step, answers)
            self.step += 1
            if (began_s := time.monotonic()) > due_s or self.step == self._recipe.schedule.steps:
                self.save()
                due_s = began_s + max(CHECKPOINT_EVERY_S, (time.monotonic() - began_s) / MAX_SAVING_SHARE)
            yield self._processes.mean(loss)

    def save(self) -> None:
        if self._processes.is_main:
            parts = [part.state_dict() for part in self._parts]
            write_checkpoint(self._checkpoint, Checkpoint(self._command, self.spec, self.step, parts))

    def _learn(self, fresh: Batch) -> tuple[Tensor, Answers]:
        schedule = self._recipe.schedule
        # For stochastic depth, so that it goes on alike after a resume.
        torch.manual_seed(hash((schedule.seed, self._processes.rank, self.step)) % 2**63)
        self._network.train()
        self._before_step(self.step / schedule.steps)
        rate = torch.full((), self.rate, device=self._processes.device)
        loss, norm, *found = self._update(rate, *self._recent.filled_up(fresh))
        # The scaler expects overflows, and skips those steps.
        if not math.isfinite(loss.item() if self._scaler.is_enabled() else norm.item()):
            raise SettingsError(f"Training diverged at step {self.step:,}; start again with a lower --rate.")
        # An overflow in half precision must not end a run with a box that is not a number.
        maps, queues = (part[: len(fresh.boxes)].nan_to_num(0.1, 0.1, 0.1).cpu().numpy() for part in found)
        peaks = [find_peaks(own, self.spec.decoding.peak_radius_cells)[0] for own in maps]
        return loss, Answers(np.array(peaks, np.float32), queues)

    def _update_weights(self, rate: Tensor, *fields: Tensor) -> tuple[Tensor, ...]:
        """Learns from a batch's fields. Returns the loss, the gradient's norm, and each first search's answers."""
        recipe, scaler, batch = self._recipe, self._scaler, Batch(*fields)
        self._network.zero_grad()
        with torch.autocast(self._processes.device.type, self._dtype, enabled=self._dtype != torch.float32):
            outputs = self._pass(batch.templates, batch.searches, batch.queue)
        loss = recipe.loss(outputs, batch)
        scaler.scale(loss).backward()
        for optimiser in self._optimisers:
            scaler.unscale_(optimiser)
        norm = nn.utils.clip_grad_norm_(self._network.parameters(), recipe.method.largest_gradient_norm)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group.update(lr=rate * group.get("share", 1), capturable=isinstance(self._update, GraphedUpdate))
            scaler.step(optimiser)
        scaler.update()
        maps = pack_maps(outputs.maps)[:: batch.searches.shape[1]].contiguous()
        return loss.detach(), norm, maps.detach(), outputs.queues.detach().float()

    @property
    def _parts(self) -> list[Any]:
        return [self._network, *self._optimisers, self._scaler]
