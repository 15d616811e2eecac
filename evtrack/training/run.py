"""One training run, from fresh weights to a weights file."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.utils.data import DataLoader, IterableDataset

from evtrack.nn.checkpoints import read_checkpoint
from evtrack.nn.devices import choose_device, has_fast_bfloat16
from evtrack.trackers.models import build_network, save_model
from evtrack.trackers.specs import TrainingRecord
from evtrack.training.batches import BATCHES, ClipPool, stack
from evtrack.training.clips import training_clip
from evtrack.training.losses import tracking_loss
from evtrack.training.recipes import Recipe
from evtrack.training.samples import Sample, draw_sample, turned, with_stranger
from evtrack.training.trainer import Schedule, Trainer
from evtrack.training.validation import template_ious, validation_samples
from evtrack.weights import bundled_weights

VALIDATION_SCENES = 300
BORROWED_PARTS = ("backbone.patch_embed.", "matching.", "neck.", "box_head.")


class Batches(IterableDataset[tuple[Tensor, ...]]):
    def __init__(self, recipe: Recipe, schedule: Schedule, first_step: int) -> None:
        self._recipe, self._schedule, self._first_step = recipe, schedule, first_step

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        recipe, schedule = self._recipe, self._schedule
        pool = ClipPool(schedule.seed, partial(training_clip, spec=recipe.spec, style=recipe.clips))
        for step in range(self._first_step, schedule.steps):
            rng = np.random.default_rng([BATCHES, schedule.seed, step])
            yield stack(self._draw(rng, pool, step), torch.device("cpu"))

    def _draw(self, rng: Generator, pool: ClipPool, step: int) -> list[Sample]:
        recipe = self._recipe
        odds = recipe.dynamic_template_odds
        shape = 1 + int(rng.choice(len(odds), p=odds)), recipe.searches, recipe.ordered
        # Strangers come from the same group, or the mere presence of camera frames would give them away.
        by_camera: dict[bool, list[Sample]] = {False: [], True: []}
        for _ in range(self._schedule.batch):
            clip, target = pool.draw(rng, step)
            by_camera[clip[0][0].has_camera].append(turned(rng, draw_sample(rng, clip, target, recipe.spec, *shape)))
        return [
            with_stranger(sample, group[index - 1])
            if len(group) > 1 and rng.random() < recipe.stranger_share
            else sample
            for group in by_camera.values()
            for index, sample in enumerate(group)
        ]


def train(
    recipe: Recipe,
    schedule: Schedule,
    out: Path,
    device: str = "auto",
    report: Callable[[int, float], None] = lambda step, loss: None,
    validation_scenes: int = VALIDATION_SCENES,
) -> TrainingRecord:
    """Train on simulated scenes and write `out`. An interrupted run resumes from `OUT.checkpoint`."""
    target = choose_device(device)
    torch.manual_seed(schedule.seed)
    network = _fresh_network(recipe).to(target, memory_format=torch.channels_last)  # type: ignore[call-overload]
    trainer = Trainer(network, schedule, out.with_name(f"{out.name}.checkpoint"))
    # Fails now, not in a minute, if the folder cannot be written.
    trainer.save()

    def loss_of(batch: tuple[Tensor, ...]) -> Tensor:
        templates, searches, boxes, present = (tensor.to(target) for tensor in batch)
        with torch.autocast(target.type, torch.bfloat16, enabled=has_fast_bfloat16(target)):
            maps = recipe.predict(network, templates, searches)
        return tracking_loss(maps, boxes.flatten(0, 1), present.flatten())

    batches = DataLoader(
        Batches(recipe, schedule, trainer.step), None, num_workers=1, prefetch_factor=8, multiprocessing_context="spawn"
    )
    for loss in trainer.run(batches, loss_of):
        report(trainer.step, loss)
    samples = validation_samples(recipe, validation_scenes)
    ious = template_ious(partial(recipe.predict, network.eval()), samples, target)
    options = f"--steps {schedule.steps} --batch {schedule.batch} --rate {schedule.rate:g} --seed {schedule.seed}"
    record = TrainingRecord(
        f"evtrack train --model {recipe.spec.name} {options} --out {out.name}", schedule.steps, *ious
    )
    save_model(out, network, recipe.spec, record)
    return record


def _fresh_network(recipe: Recipe) -> nn.Module:
    network = build_network(recipe.spec)
    if recipe.borrows_from:
        lender, _ = read_checkpoint(bundled_weights(recipe.borrows_from))
        borrowed = {name: tensor for name, tensor in lender.items() if name.startswith(BORROWED_PARTS)}
        network.load_state_dict(network.state_dict() | borrowed)
    return network
