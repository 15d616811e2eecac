"""IoU on single windows that training never sees."""

from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from evtrack.evaluation.sequences import Sequence
from evtrack.training.batches import VALIDATION, followable_clip, stack, with_target
from evtrack.training.clips import ClipStyle, training_clip
from evtrack.training.footage import Footage
from evtrack.training.losses import corners, iou_and_giou, peak_boxes
from evtrack.training.passes import TrainingPass
from evtrack.training.recipes import Recipe
from evtrack.training.samples import Sample

FEWEST_DISTRACTORS = 2
SAMPLES_AT_ONCE = 16


def simulated_sample(rng: Generator, recipe: Recipe, style: ClipStyle) -> Sample:
    clip = followable_clip(rng, partial(training_clip, spec=recipe.spec, style=style))
    return recipe.sampler.plain(rng, *with_target(rng, clip), recipe.spec)


def validation_samples(recipe: Recipe, count: int, sequences: list[Sequence] | None = None) -> list[Sample]:
    """From `sequences`, or else from simulated scenes with distractors."""
    rngs = (np.random.default_rng([VALIDATION, index]) for index in range(count))
    if not sequences:
        return [
            simulated_sample(rng, recipe, replace(recipe.clips, fewest_distractors=FEWEST_DISTRACTORS)) for rng in rngs
        ]
    with closing(Footage(sequences, recipe.spec)) as footage:
        return [recipe.sampler.plain(rng, footage.clip(rng), 0, recipe.spec) for rng in rngs]


@torch.no_grad()
def mean_iou(network: nn.Module, samples: list[Sample], wrong_templates: bool = False) -> float:
    """At the unwindowed peak. `wrong_templates` gives each sample those of another."""
    (templates, searches, boxes, present), device = stack(samples), next(network.parameters()).device
    predict = TrainingPass(network).eval()
    parts = zip(
        templates.roll(int(wrong_templates), 0).split(SAMPLES_AT_ONCE), searches.split(SAMPLES_AT_ONCE), strict=True
    )
    found: Tensor = torch.cat([peak_boxes(predict(*(crops.to(device) for crops in part))).cpu() for part in parts])
    iou, _ = iou_and_giou(corners(found), corners(boxes.flatten(0, 1)))
    return float(iou[present.flatten()].mean())
