"""One training run, from fresh weights to a weights file."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from evtrack.nn.devices import choose_device
from evtrack.nn.mambaevt import MambaEVT
from evtrack.trackers.models import save_model
from evtrack.trackers.specs import MambaEVTSpec, TrainingRecord
from evtrack.training.batches import BATCHES, ClipPool, stack
from evtrack.training.clips import training_clip
from evtrack.training.losses import tracking_loss
from evtrack.training.mambaevt_recipe import COMPACT_MAMBAEVT, draw_batch, predict
from evtrack.training.trainer import Schedule, Trainer
from evtrack.training.validation import template_ious, validation_samples

VALIDATION_SCENES = 300


class Batches(IterableDataset[tuple[Tensor, ...]]):
    def __init__(self, spec: MambaEVTSpec, schedule: Schedule, first_step: int) -> None:
        self._spec, self._schedule, self._first_step = spec, schedule, first_step

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        spec, schedule = self._spec, self._schedule
        pool = ClipPool(schedule.seed, partial(training_clip, representation=spec.representation))
        for step in range(self._first_step, schedule.steps):
            rng = np.random.default_rng([BATCHES, schedule.seed, step])
            yield stack(draw_batch(rng, pool, step, spec, schedule.batch), torch.device("cpu"))


def train(
    out: Path,
    schedule: Schedule,
    device: str = "auto",
    report: Callable[[int, float], None] = lambda step, loss: None,
    spec: MambaEVTSpec = COMPACT_MAMBAEVT,
    validation_scenes: int = VALIDATION_SCENES,
) -> TrainingRecord:
    """Train on simulated scenes and write `out`. An interrupted run resumes from `OUT.checkpoint`."""
    target = choose_device(device)
    torch.manual_seed(schedule.seed)
    network = MambaEVT(spec.network).to(target, memory_format=torch.channels_last)  # type: ignore[call-overload]
    trainer = Trainer(network, schedule, out.with_name(f"{out.name}.checkpoint"))
    # Fails now, not in a minute, if the folder cannot be written.
    trainer.save()

    def loss_of(batch: tuple[Tensor, ...]) -> Tensor:
        templates, searches, boxes, present = (tensor.to(target) for tensor in batch)
        return tracking_loss(predict(network, templates, searches), boxes.flatten(0, 1), present.flatten())

    batches = DataLoader(
        Batches(spec, schedule, trainer.step), None, num_workers=1, prefetch_factor=8, multiprocessing_context="spawn"
    )
    for loss in trainer.run(batches, loss_of):
        report(trainer.step, loss)
    ious = template_ious(partial(predict, network.eval()), validation_samples(spec, validation_scenes), target)
    options = f"--steps {schedule.steps} --batch {schedule.batch} --rate {schedule.rate:g} --seed {schedule.seed}"
    record = TrainingRecord(f"evtrack train {options} --out {out.name}", schedule.steps, *ious)
    save_model(out, network, spec, record)
    return record
