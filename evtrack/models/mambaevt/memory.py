"""MambaEVT's two rules for which past templates Memory Mamba reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from evtrack.events import Image
from evtrack.models.mambaevt.spec import Libraries, Queue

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


class QueueMemory(NamedTuple):
    settings: Queue
    queue: tuple[Template, ...]
    steps: int = 0
    chosen: str = "queue"

    @property
    def libraries(self) -> dict[str, tuple[Template, ...]]:
        """By name, each oldest first."""
        return {"queue": self.queue}

    def stepped(self, candidate: Template) -> "QueueMemory":
        """The memory after it has been offered one more template."""
        queue = self.queue if self.steps % self.settings.interval else (*self.queue[1:], candidate)
        return self._replace(queue=queue, steps=self.steps + 1)


class LibraryMemory(NamedTuple):
    """A short-term queue, whose leavers join the long-term library if they make it more diverse."""

    settings: Libraries
    short_term: tuple[Template, ...]
    long_term: tuple[Template, ...]
    steps: int = 0
    chosen: str = "short-term"
    """The library that was most like the latest template."""

    @property
    def libraries(self) -> dict[str, tuple[Template, ...]]:
        """By name, each oldest first."""
        return {"short-term": self.short_term, "long-term": self.long_term}

    def stepped(self, candidate: Template) -> "LibraryMemory":
        """The memory after it has been offered one more template."""
        # Choose first: once the candidate is in the short-term library, that one would always win.
        likeness = {
            name: max(float(candidate.signature @ template.signature) for template in library)
            for name, library in self.libraries.items()
        }
        memory = self._replace(steps=self.steps + 1, chosen=max(likeness, key=likeness.__getitem__))
        if memory.steps % self.settings.interval:
            return memory
        leaver, *stayers = self.short_term
        return memory._replace(short_term=(*stayers, candidate), long_term=self._long_term_with(leaver))

    def _long_term_with(self, leaver: Template) -> tuple[Template, ...]:
        held = self.long_term
        if leaver in held:
            return held
        # Slot 0 keeps the operator's template, the only one known to be right.
        swaps = [(*held[:slot], *held[slot + 1 :], leaver) for slot in range(1, len(held))]
        return max([held, *swaps], key=diversity)


Memory: TypeAlias = QueueMemory | LibraryMemory


def diversity(library: Sequence[Template]) -> float:
    """The logarithm of the Gram determinant."""
    signatures = np.stack([template.signature for template in library])
    return float(np.linalg.slogdet(signatures @ signatures.T + GRAM_RIDGE * np.eye(len(library))).logabsdet)


def make_memory(first: Template, settings: Queue | Libraries) -> Memory:
    if isinstance(settings, Queue):
        return QueueMemory(settings, (first,) * settings.capacity)
    return LibraryMemory(settings, (first,) * settings.short_term, (first,) * settings.long_term)
