"""MambaEVT as a tracker."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from evtrack.boxes import Box
from evtrack.models.base import NetworkTracker
from evtrack.models.decoding import decode, pack_maps
from evtrack.models.mambaevt.memory import Library, Memory, Template, admit, make_memory, signatures
from evtrack.models.mambaevt.network import MambaEVT
from evtrack.models.mambaevt.spec import Libraries, MambaEVTSpec
from evtrack.nn.embedding import Embedded
from evtrack.representations.observation import Observation
from evtrack.results import Shelf
from evtrack.tracking.protocol import Candidate


class Offer(NamedTuple):
    """Where to cut a new template."""

    frame: Observation
    box: Box
    enters: bool
    """If not, it only chooses the library."""


@dataclass(eq=False)
class Appearance:
    """What is known of a target's looks. The next search completes it, for all targets in one batch."""

    first: Template
    first_detail: Tensor | None
    memory: Memory
    fused: dict[Library, Tensor]
    """Memory Mamba's (tokens, width) output for the libraries that it has read."""
    offer: Offer | None = None
    recalled: Tensor | None = None
    """That output for the chosen library, once it is complete."""

    @cached_property
    def shelves(self) -> tuple[Shelf, ...]:
        libraries, chosen = self.memory
        shelves = [Shelf(name, tuple([one.pixels for one in held]), name == chosen) for name, held in libraries.items()]
        return Shelf("first", (self.first.pixels,), True), *shelves


class State(NamedTuple):
    appearance: Appearance
    steps: int = 0


class MambaEVTTracker(NetworkTracker[MambaEVTSpec]):
    def init(self, frame: Observation, box: Box) -> State:
        with self._torch():
            (first,), detail = self._templates([frame], [box])
            memory = make_memory(first, self.spec.memory)
            # Both libraries, so that no length of library is first met in mid-track.
            fused = self._remembered(list(memory.libraries.values()))
            return State(Appearance(first, None if detail is None else detail[0], memory, fused))

    def prepare(self, states: Sequence[State]) -> None:
        """Takes in the templates that `update` has offered."""
        if incomplete := [state.appearance for state in states if state.appearance.recalled is None]:
            with self._torch():
                self._complete(list(dict.fromkeys(incomplete)))

    def locate(
        self, frames: Sequence[Observation], states: Sequence[State], regions: Sequence[Box]
    ) -> list[list[Candidate]]:
        self.prepare(states)
        known = [state.appearance for state in states]
        with self._torch():
            crops, searched = self._search_crops(frames, regions)
            details = None if known[0].first_detail is None else [one.first_detail for one in known]
            tokens, memories = [one.first.tokens for one in known], [one.recalled for one in known]
            (maps,) = self.runner(_search, crops, tokens, details, memories)
            return decode(maps, searched, self.spec.decoding, [one.shelves for one in known])

    def update(self, state: State, frame: Observation, candidate: Candidate) -> State:
        known, steps, settings = state.appearance, state.steps + 1, self.spec.memory
        enters = steps % settings.interval == 0
        # The paper chooses a library on every step. Our models do so only when they cut a template anyway.
        if enters or (isinstance(settings, Libraries) and self.spec.crop == "released"):
            if known.offer:
                with self._torch():
                    self._complete([known])
            offer = Offer(frame, candidate.box, enters)
            known = Appearance(known.first, known.first_detail, known.memory, known.fused, offer)
        return State(known, steps)

    def _complete(self, known: list[Appearance]) -> None:
        if offers := {one: one.offer for one in known if one.offer}:
            self._take(offers)
        wanted = [one.memory.libraries[one.memory.chosen] for one in known]
        new = self._remembered([held for one, held in zip(known, wanted, strict=True) if held not in one.fused])
        for one, chosen in zip(known, wanted, strict=True):
            one.fused = {held: one.fused[held] for held in one.memory.libraries.values() if held in one.fused}
            one.recalled = one.fused[chosen] = one.fused[chosen] if chosen in one.fused else new[chosen]

    def _take(self, offers: dict[Appearance, Offer]) -> None:
        frames, boxes, _ = zip(*offers.values(), strict=True)
        entering = {}
        for (one, offer), template in zip(offers.items(), self._templates(frames, boxes)[0], strict=True):
            # Choose first: once the template is in the short-term library, that one would always win.
            one.memory, one.offer = one.memory.choosing_for(template), None
            if offer.enters:
                entering[one] = template
        if entering:
            memories = admit([one.memory for one in entering], list(entering.values()))
            for one, memory in zip(entering, memories, strict=True):
                one.memory = memory

    def _templates(self, frames: Sequence[Observation], boxes: Sequence[Box]) -> tuple[list[Template], Tensor | None]:
        """The templates, and their detail."""
        crops, has_libraries = self._template_crops(frames, boxes), isinstance(self.spec.memory, Libraries)
        pictures = self._pictures(crops)
        tokens, detail, vectors = self.runner(_embed, crops, has_libraries)
        on_host = self.runner.fetch(vectors) if has_libraries else lambda: np.empty((len(crops), 0), np.float32)
        parts = zip(tokens.unbind(), pictures(), on_host(), strict=True)
        return [Template(pixels, own, vector.copy()) for own, pixels, vector in parts], detail

    def _remembered(self, libraries: list[Library]) -> dict[Library, Tensor]:
        by_length, fused = defaultdict(list), dict[Library, Tensor]()
        for library in dict.fromkeys(libraries):
            by_length[len(library)].append(library)
        for batch in by_length.values():
            slots = ([template.tokens for template in slot] for slot in zip(*batch, strict=True))
            fused.update(zip(batch, self.runner(_remember, *slots)[0].unbind(), strict=True))
        return fused


def _embed(network: MambaEVT, crops: Tensor, with_signatures: bool) -> tuple[Tensor | None, ...]:
    tokens, detail = network.embed(crops)
    return tokens, detail, signatures(network.remember(tokens[:, None])) if with_signatures else None


def _remember(network: MambaEVT, *templates: Tensor) -> tuple[Tensor]:
    return (network.remember(torch.stack(templates, dim=1)),)


def _search(network: MambaEVT, crops: Tensor, tokens: Tensor, detail: Tensor | None, memory: Tensor) -> tuple[Tensor]:
    return (pack_maps(network(Embedded(tokens, detail), memory, network.embed(crops))),)
