"""MambaEVT as a tracker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from evtrack.boxes import Box
from evtrack.events import Image
from evtrack.models.base import NetworkTracker
from evtrack.models.decoding import decode, pack_maps
from evtrack.models.mambaevt.memory import Memory, Template, make_memory
from evtrack.models.mambaevt.network import MambaEVT
from evtrack.models.mambaevt.spec import Libraries, MambaEVTSpec
from evtrack.nn.embedding import Embedded
from evtrack.representations.observation import Observation
from evtrack.results import Shelf
from evtrack.tracking.protocol import Candidate


@dataclass(eq=False)
class State:
    first: Template
    first_detail: Tensor | None
    memory: Memory
    fused: dict[tuple[Template, ...], Tensor]
    """Memory Mamba's output for each library that it has read."""
    newest: Template | None
    """Not yet offered to the memory. That waits for the next search, so that no box waits for a GPU to embed it."""

    @property
    def shelves(self) -> tuple[Shelf, ...]:
        libraries = (
            Shelf(name, tuple(template.pixels for template in held), name == self.memory.chosen)
            for name, held in self.memory.libraries.items()
        )
        return Shelf("first", (self.first.pixels,), True), *libraries


class MambaEVTTracker(NetworkTracker[MambaEVTSpec]):
    def init(self, frame: Observation, box: Box) -> State:
        with self._torch():
            first, detail = self._embedded(self._template_pixels(frame, box))
        return State(first, detail, make_memory(first, self.spec.memory), {}, first)

    def locate(
        self, frames: Sequence[Observation], states: Sequence[State], regions: Sequence[Box]
    ) -> list[list[Candidate]]:
        crops = list(map(self._search_crop, frames, regions))
        with self._torch():
            inputs = [(state.first.tokens, state.first_detail, self._recalled(state)) for state in states]
            batch = (
                parts[0] if len(parts) == 1 or parts[0] is None else torch.cat(parts)
                for parts in zip(*inputs, strict=True)
            )
            (maps,) = self.runner(_search, *batch, np.stack([crop.pixels for crop in crops]))
        radius_cells = self.spec.decoding.peak_radius_cells
        found = zip(maps.cpu().numpy(), crops, states, strict=True)
        return [decode(own, crop, radius_cells, state.shelves) for own, crop, state in found]

    def update(self, state: State, frame: Observation, candidate: Candidate) -> State:
        with self._torch():
            self._recalled(state)
            return replace(state, newest=self._embedded(self._template_pixels(frame, candidate.box))[0])

    def _recalled(self, state: State) -> Tensor:
        """The memory template for the next search, (1, tokens, width). The work is done once for each state."""
        if state.newest is not None:
            state.memory, state.newest = state.memory.stepped(state.newest), None
            state.fused = {held: state.fused[held] for held in state.memory.libraries.values() if held in state.fused}
        library = state.memory.libraries[state.memory.chosen]
        if library not in state.fused:
            (state.fused[library],) = self.runner(_remember, torch.stack([held.tokens for held in library], dim=1))
        return state.fused[library]

    def _embedded(self, pixels: Image) -> tuple[Template, Tensor | None]:
        tokens, detail, features = self.runner(_embed, pixels, isinstance(self.spec.memory, Libraries))
        return Template(pixels[..., :3], tokens, None if features is None else self.runner.fetch(features)), detail


def _embed(network: MambaEVT, pixels: Tensor, with_features: bool) -> tuple[Tensor | None, ...]:
    tokens, detail = network.embed(pixels[None])
    return tokens, detail, network.remember(tokens[None])[0].float() if with_features else None


def _remember(network: MambaEVT, library: Tensor) -> tuple[Tensor]:
    return (network.remember(library),)


def _search(network: MambaEVT, tokens: Tensor, detail: Tensor | None, memory: Tensor, crops: Tensor) -> tuple[Tensor]:
    return (pack_maps(network(Embedded(tokens, detail), memory, network.embed(crops))),)
