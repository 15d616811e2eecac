"""Fills batches up with earlier samples, because a GPU learns from samples far faster than the cores make them."""

from collections import deque

import numpy as np
import torch

from evtrack.training.samples import Batch

KEPT_BATCHES = 600


class RecentBatches:
    def __init__(self, reuse: int, seed: int) -> None:
        """Each sample is used `reuse` times on average."""
        self._extra_count, self._rng = reuse - 1, np.random.default_rng(seed)
        self._batches: deque[Batch] = deque(maxlen=KEPT_BATCHES)

    def filled_up(self, fresh: Batch) -> Batch:
        """A batch that is `reuse` times as large, and begins with `fresh`."""
        if not self._extra_count:
            return fresh
        self._batches.append(fresh)
        alike = [batch for batch in self._batches if batch.templates.shape == fresh.templates.shape]
        picks = self._rng.choice(len(alike), self._extra_count, replace=len(alike) < self._extra_count)
        return Batch(*map(torch.cat, zip(fresh, *(alike[index] for index in picks), strict=True)))
