"""A seeded supply of batches, made in the trainer's process or in workers."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from torch.utils.data import DataLoader, Dataset

from evtrack.errors import EvtrackError
from evtrack.evaluation.sequences import Sequence
from evtrack.models.specs import Spec
from evtrack.processes import start_loader_worker
from evtrack.training.clips import Clip, ClipStyle, simulated_clips
from evtrack.training.dataset import LabelledDataset
from evtrack.training.samples import Answers, Batch, Sampler, Supply, stack

TRAINING, VALIDATION, BATCHES, FITTING, SUITE = 0, 1, 2, 3, 9
"""The first word of every seed, which keeps their scenes apart."""

CLIPS_PER_SCENE = 2
PREFETCHED_BATCHES = 4

Order: TypeAlias = tuple[int, list[tuple[int, Answers]]]
"""The step whose batch is wanted, and the answers to earlier steps' batches from the same worker."""


@dataclass
class Batches(Dataset[Batch | EvtrackError]):
    """Each worker has its own copy, and so its own scenes and runs."""

    spec: Spec
    sampler: Sampler
    style: ClipStyle
    sequences: list[Sequence]
    simulated_share: float
    size: int
    seed: int
    rank: int

    def __post_init__(self) -> None:
        self._unused_clips: list[Clip] = []

    def __getitem__(self, order: Order) -> Batch | EvtrackError:
        step, heard = order
        try:
            for earlier_step, answers in heard:
                self._supply.hear(earlier_step, answers)
            return stack(self._supply.draw(np.random.default_rng([BATCHES, self.seed, step, self.rank]), step))
        except EvtrackError as error:
            # Raised in a worker, its message would come back wrapped in a traceback.
            return error

    @cached_property
    def dataset(self) -> LabelledDataset:
        return LabelledDataset(self.sequences, self.spec)

    @cached_property
    def _supply(self) -> Supply:
        return self.sampler.supply(self._clip, self.spec, self.size)

    def _clip(self, rng: Generator) -> Clip:
        if self.sequences and rng.random() >= self.simulated_share:
            return self.dataset.clip(rng)
        self._unused_clips = self._unused_clips or simulated_clips(rng, self.spec, self.style, CLIPS_PER_SCENE)
        return self._unused_clips.pop()


class Feed:
    """The batches for `steps`, in order. It carries the network's answers back to the worker that made each."""

    def __init__(self, batches: Batches, steps: range, workers: int, pin_memory: bool) -> None:
        self._batches, self._steps, self._workers, self._pin_memory = batches, steps, workers, pin_memory
        self._unsent: defaultdict[int, list[tuple[int, Answers]]] = defaultdict(list)

    def __iter__(self) -> Iterator[Batch]:
        options: dict[str, Any] = {"prefetch_factor": PREFETCHED_BATCHES, "multiprocessing_context": "spawn"}
        options |= {"num_workers": self._workers, "worker_init_fn": start_loader_worker}
        options = options if self._workers else {}
        orders = ((step, self._unsent.pop(self._worker_of(step), [])) for step in self._steps)
        try:
            for batch in DataLoader(self._batches, None, sampler=orders, pin_memory=self._pin_memory, **options):
                if isinstance(batch, EvtrackError):
                    raise batch
                yield batch
        finally:
            self._batches.dataset.close()

    def hear(self, step: int, answers: Answers) -> None:
        self._unsent[self._worker_of(step)].append((step, answers))

    def _worker_of(self, step: int) -> int:
        # DataLoader asks its workers in turn.
        return step % max(1, self._workers)
