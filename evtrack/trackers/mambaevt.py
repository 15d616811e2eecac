"""The tracking loop round MambaEVT."""

from dataclasses import replace

import torch
from torch import Tensor

from evtrack.boxes import Box
from evtrack.nn.embedding import Embedded
from evtrack.nn.head import Maps
from evtrack.nn.mambaevt import MambaEVT
from evtrack.nn.runner import Runner
from evtrack.representations.streams import Frame
from evtrack.results import Shelf
from evtrack.trackers.contract import Estimate, Tracker
from evtrack.trackers.crops import SEARCH_FACTOR, TEMPLATE_FACTOR, cut
from evtrack.trackers.decoding import decode, find_peaks
from evtrack.trackers.memory import Template, make_memory
from evtrack.trackers.specs import Libraries, MambaEVTSpec


class MambaEVTTracker(Tracker):
    def __init__(self, run: Runner, spec: MambaEVTSpec) -> None:
        super().__init__(spec.decoding.momentum)
        self._run, self._spec = run, spec

    def _take_templates(self, frame: Frame, box: Box) -> None:
        self._first, self._first_detail = self._template(frame, box)
        self._memory = make_memory(self._first, self._spec.memory)
        self._candidate: Template | None = self._first
        self._fused: dict[tuple[Template, ...], Tensor] = {}

    def look(self, frame: Frame, near: Box) -> Estimate:
        spec = self._spec
        search = cut(frame, near, SEARCH_FACTOR, spec.network.search_px, spec.crop)
        inputs = self._first.tokens, self._first_detail, self._recall(), search.pixels
        peak, *maps = self._run(_search, *inputs, spec.decoding.peak_radius_cells)
        shelves = [
            Shelf(name, tuple(template.pixels for template in held), name == self._chosen)
            for name, held in self._memory.libraries.items()
        ]
        estimate = decode(peak.tolist(), Maps(*maps), search, near, spec.decoding, frame)
        return replace(estimate, shelves=(Shelf("first", (self._first.pixels,), True), *shelves))

    def learn(self, frame: Frame, estimate: Estimate) -> None:
        # The memory considers it at the next look, so that this window's box never waits for a GPU to embed it.
        self._candidate, _ = self._template(frame, estimate.box)

    def _recall(self) -> Tensor:
        if self._candidate is not None:
            self._chosen, self._candidate = self._memory.step(self._candidate), None
        libraries = self._memory.libraries
        library = libraries[self._chosen]
        # A library that has not changed needs no new memory pass.
        self._fused = {held: self._fused[held] for held in libraries.values() if held in self._fused}
        if library not in self._fused:
            (self._fused[library],) = self._run(_remember, torch.stack([held.tokens for held in library], dim=1))
        return self._fused[library]

    def _template(self, frame: Frame, box: Box) -> tuple[Template, Tensor | None]:
        spec = self._spec
        pixels = cut(frame, box, TEMPLATE_FACTOR, spec.network.template_px, spec.crop).pixels
        tokens, detail, features = self._run(_embed, pixels, isinstance(spec.memory, Libraries))
        return Template(pixels[..., :3], tokens, None if features is None else self._run.fetch(features)), detail


def _embed(network: MambaEVT, pixels: Tensor, with_features: bool) -> tuple[Tensor | None, ...]:
    tokens, detail = network.embed(pixels[None])
    return tokens, detail, network.remember(tokens[None])[0].float() if with_features else None


def _remember(network: MambaEVT, library: Tensor) -> tuple[Tensor]:
    return (network.remember(library),)


def _search(
    network: MambaEVT, tokens: Tensor, detail: Tensor | None, memory: Tensor, pixels: Tensor, radius_cells: int
) -> tuple[Tensor, ...]:
    maps = network(Embedded(tokens, detail), memory, network.embed(pixels[None]))
    return find_peaks(maps, radius_cells)[0], *maps
