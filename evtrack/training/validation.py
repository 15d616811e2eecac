"""IoU on single windows that training never sees."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from evtrack.evaluation.sequences import Sequence
from evtrack.training.batches import VALIDATION
from evtrack.training.clips import ClipStyle, simulated_clips
from evtrack.training.dataset import LabelledDataset
from evtrack.training.losses import corners, iou_and_giou, peak_boxes
from evtrack.training.passes import TrainingPass
from evtrack.training.recipes import Recipe
from evtrack.training.samples import Sample, stack

MIN_DISTRACTORS = 2
SAMPLES_AT_ONCE = 16


def simulated_sample(rng: Generator, recipe: Recipe, style: ClipStyle) -> Sample:
    return recipe.sampler.plain(rng, simulated_clips(rng, recipe.spec, style, 1)[0], recipe.spec)


def validation_samples(recipe: Recipe, count: int, sequences: list[Sequence] | None = None) -> list[Sample]:
    """From `sequences`, or else from simulated scenes with distractors."""
    rngs = (np.random.default_rng([VALIDATION, index]) for index in range(count))
    if not sequences:
        return [simulated_sample(rng, recipe, replace(recipe.clips, min_distractors=MIN_DISTRACTORS)) for rng in rngs]
    with closing(LabelledDataset(sequences, recipe.spec)) as dataset:
        return [recipe.sampler.plain(rng, dataset.clip(rng), recipe.spec) for rng in rngs]


@torch.no_grad()
def mean_iou(network: nn.Module, samples: list[Sample], wrong_templates: bool = False) -> float:
    """At the unwindowed peak. `wrong_templates` gives each sample those of another."""
    batch, device, predict = stack(samples), next(network.parameters()).device, TrainingPass(network).eval()
    inputs = batch.templates.roll(int(wrong_templates), 0), batch.searches, batch.queue
    parts = zip(*(tensor.split(SAMPLES_AT_ONCE) for tensor in inputs), strict=True)
    found = torch.cat([peak_boxes(predict(*(tensor.to(device) for tensor in part)).maps).cpu() for part in parts])
    iou, _ = iou_and_giou(corners(found), corners(batch.boxes.flatten(0, 1)))
    return float(iou[batch.visibility.flatten() > 0].mean())
