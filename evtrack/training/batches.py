"""A seeded supply of batches. Batch n depends on the options and n alone, so a resumed run is the same run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import Dataset

from evtrack.errors import EvtrackError
from evtrack.evaluation import sequences as labelled
from evtrack.trackers.specs import Spec
from evtrack.training.clips import Clip, ClipStyle, training_clip
from evtrack.training.footage import Footage
from evtrack.training.samples import Sample, Sampler, followable, with_margin

TRAINING, VALIDATION, BATCHES, SUITE = 0, 1, 2, 9
"""The first word of every seed, which keeps their scenes apart."""

CLIPS_IN_POOL = 200


class ClipPool:
    """Each turn brings one new clip and retires the oldest. Simulating costs less than storing every clip."""

    def __init__(self, seed: int, lane: int, simulate: Callable[[Generator], Clip]) -> None:
        self._seed, self._lane, self._simulate = seed, lane, simulate
        self._clips: dict[int, Clip] = {}

    def draw(self, rng: Generator, turn: int) -> tuple[Clip, int]:
        """A clip and an object to follow in it."""
        for index in [index for index in self._clips if index < turn]:
            del self._clips[index]
        index = turn + int(rng.integers(CLIPS_IN_POOL))
        if index not in self._clips:
            own_rng = np.random.default_rng([TRAINING, self._seed, index, self._lane])
            self._clips[index] = followable_clip(own_rng, self._simulate)
        return with_target(rng, self._clips[index])


def followable_clip(rng: Generator, simulate: Callable[[Generator], Clip]) -> Clip:
    while not len(followable(clip := simulate(rng))):
        pass
    return clip


def with_target(rng: Generator, clip: Clip) -> tuple[Clip, int]:
    target = int(rng.choice(followable(clip)))
    return with_margin(rng, clip, target), target


@dataclass
class Batches(Dataset[tuple[Tensor, ...] | EvtrackError]):
    """Indexed by step. Each of `workers` copies must be asked for every `workers`th step, as DataLoader does."""

    spec: Spec
    sampler: Sampler
    style: ClipStyle
    sequences: list[labelled.Sequence]
    simulated_share: float
    size: int
    seed: int
    rank: int
    workers: int

    def __post_init__(self) -> None:
        self._pools: dict[int, ClipPool] = {}

    def __getitem__(self, step: int) -> tuple[Tensor, ...] | EvtrackError:
        rng = np.random.default_rng([BATCHES, self.seed, step, self.rank])
        try:
            return stack(self.sampler.batch(rng, self._clips(rng, step), self.spec))
        except EvtrackError as error:
            # Raised in a worker, its message would come back wrapped in a traceback.
            return error

    @cached_property
    def footage(self) -> Footage:
        return Footage(self.sequences, self.spec)

    def _clips(self, rng: Generator, step: int) -> Iterator[tuple[Clip, int]]:
        turn, worker = divmod(step, self.workers)
        if worker not in self._pools:
            simulate = partial(training_clip, spec=self.spec, style=self.style)
            self._pools[worker] = ClipPool(self.seed, self.rank * self.workers + worker, simulate)
        for _ in range(self.size):
            is_simulated = not self.sequences or rng.random() < self.simulated_share
            yield self._pools[worker].draw(rng, turn) if is_simulated else (self.footage.clip(rng), 0)


def stack(samples: Sequence[Sample]) -> tuple[Tensor, ...]:
    """The fields of a Sample, each with a leading batch axis."""
    return tuple(torch.from_numpy(np.stack(field)) for field in zip(*samples, strict=True))
