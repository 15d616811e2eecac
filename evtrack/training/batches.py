"""An endless, seeded supply of batches. Batch n depends on the seed and n alone, so a resumed run is the same run."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from evtrack.training.clips import Clip
from evtrack.training.samples import Sample, followable

TRAINING, VALIDATION, BATCHES = range(3)
"""The first word of every seed, which keeps training scenes, validation scenes and batches apart."""

CLIPS_IN_POOL = 200


class ClipPool:
    """Each step brings one new clip and retires the oldest. Simulating costs less than storing every clip."""

    def __init__(self, seed: int, simulate: Callable[[Generator], Clip], size: int = CLIPS_IN_POOL) -> None:
        self._seed, self._simulate, self._size = seed, simulate, size
        self._clips: dict[int, Clip] = {}

    def draw(self, rng: Generator, step: int) -> tuple[Clip, int]:
        """A clip and an object to follow in it."""
        for index in [index for index in self._clips if index < step]:
            del self._clips[index]
        index = step + int(rng.integers(self._size))
        if index not in self._clips:
            self._clips[index] = followable_clip(np.random.default_rng([TRAINING, self._seed, index]), self._simulate)
        return self._clips[index], int(rng.choice(followable(self._clips[index])))


def followable_clip(rng: Generator, simulate: Callable[[Generator], Clip]) -> Clip:
    while not len(followable(clip := simulate(rng))):
        pass
    return clip


def stack(samples: Sequence[Sample], device: torch.device) -> tuple[Tensor, ...]:
    """The fields of a Sample, each with a leading batch axis."""
    return tuple(torch.from_numpy(np.stack(field)).to(device) for field in zip(*samples, strict=True))
