"""Scores on simulated scenes that training never sees."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from evtrack.nn.head import Maps
from evtrack.training.batches import VALIDATION, followable_clip, stack
from evtrack.training.clips import ClipStyle, training_clip
from evtrack.training.losses import corners, iou_and_giou
from evtrack.training.recipes import Recipe
from evtrack.training.samples import SCATTERED_SHARE, Sample, draw_sample, followable

FEWEST_DISTRACTORS = 2


def fresh_sample(rng: Generator, recipe: Recipe, style: ClipStyle, scattered_share: float = SCATTERED_SHARE) -> Sample:
    """From a scene of its own."""
    clip = followable_clip(rng, partial(training_clip, spec=recipe.spec, style=style))
    shape = min(3, len(recipe.dynamic_template_odds)), recipe.searches, recipe.ordered
    return draw_sample(rng, clip, int(rng.choice(followable(clip))), recipe.spec, *shape, scattered_share)


def validation_samples(recipe: Recipe, count: int) -> list[Sample]:
    """From scenes with distractors; the search regions are placed with the papers' jitter."""
    style = replace(recipe.clips, fewest_distractors=FEWEST_DISTRACTORS)
    return [fresh_sample(np.random.default_rng([VALIDATION, index]), recipe, style, 1) for index in range(count)]


@torch.no_grad()
def template_ious(
    predict: Callable[[Tensor, Tensor], Maps], samples: list[Sample], device: torch.device
) -> tuple[float, float]:
    """Mean IoU at the unwindowed peak: with each sample's own templates, and with those of another scene."""
    templates, searches, boxes, present = stack(samples, device)

    def mean_iou(templates: Tensor) -> float:
        parts = [predict(*part) for part in zip(templates.split(16), searches.split(16), strict=True)]
        maps = Maps(*map(torch.cat, zip(*parts, strict=True)))
        peaks = maps.score.flatten(1).argmax(1)
        found = maps.boxes().flatten(2)[torch.arange(len(peaks)), :, peaks]
        iou, _ = iou_and_giou(corners(found), corners(boxes.flatten(0, 1)))
        return float(iou[present.flatten()].mean())

    return mean_iou(templates), mean_iou(templates.roll(1, dims=0))
