"""MambaEVT's two rules for which past templates Memory Mamba reads."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from evtrack.events import Image
from evtrack.trackers.specs import Libraries, Queue

# The library starts as copies of one template, whose determinant is zero; this keeps such determinants comparable.
GRAM_RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class Template:
    pixels: Image
    tokens: Tensor
    """(1, tokens, width), as embedded."""
    fetch_features: Callable[[], NDArray[np.float32]] | None
    """(tokens, width): this template alone through Memory Mamba. The queue needs none."""

    @cached_property
    def signature(self) -> NDArray[np.float64]:
        """A unit vector: the dot product of two is their features' Pearson correlation, averaged over channels."""
        assert self.fetch_features is not None
        features = self.fetch_features().astype(np.float64)
        centred = features - features.sum(0) / len(features)
        return (centred / np.sqrt(np.maximum((centred * centred).sum(0), 1e-24) * features.shape[1])).ravel()


class Memory(Protocol):
    @property
    def libraries(self) -> dict[str, tuple[Template, ...]]:
        """By name, each oldest first."""

    def step(self, candidate: Template) -> str:
        """Consider the previous window's template, and name the library to use for this window."""


class QueueMemory:
    def __init__(self, first: Template, settings: Queue) -> None:
        self._queue = deque([first] * settings.capacity, maxlen=settings.capacity)
        self._interval, self._steps = settings.interval, 0

    @property
    def libraries(self) -> dict[str, tuple[Template, ...]]:
        return {"queue": tuple(self._queue)}

    def step(self, candidate: Template) -> str:
        if self._steps % self._interval == 0:
            self._queue.append(candidate)
        self._steps += 1
        return "queue"


class LibraryMemory:
    """A short-term queue, whose leavers join the long-term library if they make it more diverse."""

    def __init__(self, first: Template, settings: Libraries) -> None:
        self._short = deque([first] * settings.short_term)
        self._long = [first] * settings.long_term
        self._interval, self._steps = settings.interval, 0

    @property
    def libraries(self) -> dict[str, tuple[Template, ...]]:
        return {"short-term": tuple(self._short), "long-term": tuple(self._long)}

    def step(self, candidate: Template) -> str:
        # Choose first: once the candidate is in the short-term library, that one would always win.
        likeness = {
            name: max(float(candidate.signature @ template.signature) for template in library)
            for name, library in self.libraries.items()
        }
        self._steps += 1
        if self._steps % self._interval == 0:
            self._short.append(candidate)
            self._offer_to_long_term(self._short.popleft())
        return max(likeness, key=likeness.__getitem__)

    def _offer_to_long_term(self, leaver: Template) -> None:
        if leaver in self._long:
            return
        # Slot 0 keeps the operator's template, the only one known to be right.
        swaps = [[*self._long[:slot], *self._long[slot + 1 :], leaver] for slot in range(1, len(self._long))]
        self._long = max([self._long, *swaps], key=diversity)


def diversity(library: Sequence[Template]) -> float:
    """The logarithm of the Gram determinant."""
    signatures = np.stack([template.signature for template in library])
    return float(np.linalg.slogdet(signatures @ signatures.T + GRAM_RIDGE * np.eye(len(library))).logabsdet)


def make_memory(first: Template, settings: Queue | Libraries) -> Memory:
    return QueueMemory(first, settings) if isinstance(settings, Queue) else LibraryMemory(first, settings)
