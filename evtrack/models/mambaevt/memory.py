"""MambaEVT's two rules for which past templates Memory Mamba reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from evtrack.events import Image
from evtrack.models.mambaevt.spec import Libraries, Queue

# The library starts as copies of one template, whose determinant is zero; this keeps such determinants comparable.
GRAM_RIDGE = 1e-3
QUEUE, SHORT_TERM, LONG_TERM = "queue", "short-term", "long-term"


@dataclass(eq=False, slots=True)
class Template:
    pixels: Image
    tokens: Tensor
    """(tokens, width), as embedded."""
    signature: NDArray[np.float32]
    """From `signatures`. The queue needs none, and has an empty one."""


Library: TypeAlias = tuple[Template, ...]
"""Oldest first."""


class Memory(NamedTuple):
    """A queue; or a short-term queue, whose leavers join a long-term library if they make it more diverse."""

    libraries: dict[str, Library]
    chosen: str
    """The library that Memory Mamba reads."""

    def choosing_for(self, candidate: Template) -> "Memory":
        """The memory with the library chosen that holds the template most like `candidate`."""
        if QUEUE in self.libraries:
            return self
        likeness = candidate.signature.dot
        short, long = (max([likeness(held.signature) for held in library]) for library in self.libraries.values())
        return Memory(self.libraries, LONG_TERM if long > short else SHORT_TERM)


def make_memory(first: Template, settings: Queue | Libraries) -> Memory:
    if isinstance(settings, Queue):
        return Memory({QUEUE: (first,) * settings.capacity}, QUEUE)
    return Memory({SHORT_TERM: (first,) * settings.short_term, LONG_TERM: (first,) * settings.long_term}, SHORT_TERM)


def signatures(features: Tensor) -> Tensor:
    """(batch, tokens, width), each a template alone through Memory Mamba, to unit vectors.

    The dot product of two is their features' Pearson correlation, averaged over channels.
    """
    by_channel = features.float().mT.contiguous()
    return F.normalize(by_channel - by_channel.mean(-1, keepdim=True), dim=-1).flatten(1) / features.shape[2] ** 0.5


def admit(memories: Sequence[Memory], candidates: Sequence[Template]) -> list[Memory]:
    """Each memory after its candidate has entered. All must have the same settings."""
    pairs = zip(memories, candidates, strict=True)
    if QUEUE in memories[0].libraries:
        return [Memory({QUEUE: (*memory.libraries[QUEUE][1:], new)}, QUEUE) for memory, new in pairs]
    kept = _most_diverse([(*memory.libraries[LONG_TERM], memory.libraries[SHORT_TERM][0]) for memory in memories])
    return [
        Memory({SHORT_TERM: (*memory.libraries[SHORT_TERM][1:], new), LONG_TERM: long_term}, memory.chosen)
        for (memory, new), long_term in zip(pairs, kept, strict=True)
    ]


def _most_diverse(pools: Sequence[Library]) -> list[Library]:
    """Each pool is a long-term library and a leaver. Drops the template that leaves the largest Gram determinant."""
    vectors = (np.array([template.signature for template in pool]) for pool in pools)
    grams = np.array([np.vecdot(own[:, None], own) for own in vectors], np.float64) + GRAM_RIDGE * np.eye(len(pools[0]))
    # The determinant without template i is the whole one times entry (i, i) of the inverse.
    remaining = np.linalg.inv(grams).diagonal(axis1=1, axis2=2)
    # Slot 0 keeps the operator's template, the only one known to be right.
    dropped = (1 + remaining[:, 1:].argmax(1)).tolist()
    return [
        pool[:-1] if pool[-1] in pool[:-1] else pool[:slot] + pool[slot + 1 :]
        for pool, slot in zip(pools, dropped, strict=True)
    ]
