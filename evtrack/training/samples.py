"""Training samples: templates and search regions cut from a clip, with their labels."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from evtrack.boxes import Box
from evtrack.events import Image
from evtrack.models.crops import TEMPLATE_FACTOR, Crop, crop_around
from evtrack.models.specs import Spec
from evtrack.training.clips import Clip

Floats = NDArray[np.float32]

MAX_OTHERS = 3
NO_QUEUE = np.zeros(0, np.float32)


class Sample(NamedTuple):
    templates: Image
    """(1 + dynamic templates, side, side, channels); the operator's comes first."""
    searches: Image
    """(searches, side, side, channels)."""
    boxes: Floats
    """(searches, 4): the target's centre and size, as fractions of the search crop."""
    visibility: Floats
    """(searches,): 0 where the crop does not show the target, up to 1."""
    others: Floats
    """(searches, 3, 4): the same for the nearest other objects; zeros where there are fewer."""
    queue: Floats = NO_QUEUE
    """STTrack's temporal tokens from the windows before, (2, tokens, width). Empty if the sample starts without."""


class Batch(NamedTuple):
    """The fields of `Sample`, each with a leading batch axis."""

    templates: Tensor
    searches: Tensor
    boxes: Tensor
    visibility: Tensor
    others: Tensor
    queue: Tensor


class Answers(NamedTuple):
    """What the network made of each sample's first search region."""

    peaks: Floats
    """(batch, 6), each the first of `find_peaks`."""
    queues: Floats
    """(batch, 2, tokens, width): STTrack's temporal tokens after it; (batch, 0) for MambaEVT."""


class Supply(Protocol):
    """A stream of training samples."""

    def draw(self, rng: Generator, step: int) -> list[Sample]:
        """A batch's samples, all of one shape."""

    def hear(self, step: int, answers: Answers) -> None:
        """Takes in the network's answers to an earlier batch."""


class ClipSource(Protocol):
    def __call__(self, rng: Generator, /) -> Clip: ...


class Sampler(Protocol):
    def supply(self, clips: ClipSource, spec: Spec, batch: int) -> Supply: ...

    def plain(self, rng: Generator, clip: Clip, spec: Spec) -> Sample:
        """For validation: the search regions are placed with the papers' jitter, and nothing is augmented."""


def stack(samples: Sequence[Sample]) -> Batch:
    return Batch(*(torch.from_numpy(np.stack(field)) for field in zip(*samples, strict=True)))


def jitter(rng: Generator, box: Box, shift: float, scale: float) -> Box:
    """Normal errors: `shift` in extents, `scale` in log size."""
    centre = box.centre + rng.normal(0, shift * box.extent_px, 2)
    size = np.array([box.w, box.h]) * np.exp(rng.normal(0, scale) + rng.normal(0, 0.7 * scale, 2))
    return Box.around(*centre.tolist(), *size.tolist())


def scatter(rng: Generator, box: Box) -> Box:
    """The papers' search jitter."""
    size = np.array([box.w, box.h]) * np.exp(rng.normal(0, 0.25, 2))
    centre = box.centre + 3 * np.sqrt(size.prod()) * rng.uniform(-0.5, 0.5, 2)
    return Box.around(*centre.tolist(), *size.tolist())


def crop_template(clip: Clip, row: int, box: Box, spec: Spec) -> Image:
    return crop_around(clip.frame(row), box, TEMPLATE_FACTOR, spec.network.template_px, spec.crop).pixels


def labelled(clip: Clip, templates: Sequence[Image], rows: Sequence[int], crops: Sequence[Crop]) -> Sample:
    """The sample whose search regions are `crops`, one from each of the clip's `rows`."""
    regions = np.array([crop.region for crop in crops], np.float32)[:, None]
    objects = np.concatenate([clip.boxes[rows, None], clip.others[rows], np.zeros((len(rows), MAX_OTHERS, 4))], axis=1)
    centres = (objects[..., :2] + objects[..., 2:] / 2 - regions[..., :2]) / regions[..., 2:]
    boxes = np.concatenate([centres, objects[..., 2:] / regions[..., 2:]], axis=-1).astype(np.float32)
    distances = np.where(objects[..., 2] > 0, np.abs(centres - 0.5).max(-1), 1)
    nearest = distances[:, 1:].argsort(axis=1)[:, :MAX_OTHERS, None]
    others = np.take_along_axis(boxes[:, 1:] * (distances[:, 1:, None] < 0.5), nearest, axis=1)
    visibility = clip.visibility[rows] * (distances[:, 0] < 0.5)
    return Sample(np.stack(templates), np.stack([crop.pixels for crop in crops]), boxes[:, 0], visibility, others)
