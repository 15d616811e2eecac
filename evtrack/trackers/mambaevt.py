"""The tracking loop round MambaEVT."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from evtrack.boxes import Box
from evtrack.events import Image
from evtrack.nn.embedding import Embedded
from evtrack.nn.mambaevt import MambaEVT
from evtrack.results import Shelf
from evtrack.trackers.contract import Estimate, Tracker
from evtrack.trackers.crops import SEARCH_FACTOR, TEMPLATE_FACTOR, cut
from evtrack.trackers.decoding import decode
from evtrack.trackers.memory import Template, make_memory
from evtrack.trackers.specs import MambaEVTSpec


class MambaEVTTracker(Tracker):
    def __init__(self, network: MambaEVT, spec: MambaEVTSpec) -> None:
        super().__init__(spec.decoding.momentum)
        self._network, self._spec = network, spec
        self._device = next(network.parameters()).device

    @torch.inference_mode()
    def _take_templates(self, frame: Image, box: Box) -> None:
        self._first, self._first_embedded = self._template(frame, box)
        self._memory = make_memory(self._first, self._spec.memory)
        self._chosen = self._memory.step(self._first)
        self._fused: dict[tuple[Template, ...], Tensor] = {}

    @torch.inference_mode()
    def look(self, frame: Image, near: Box) -> Estimate:
        spec, libraries = self._spec, self._memory.libraries
        library = libraries[self._chosen]
        # A library that has not changed needs no new memory pass.
        self._fused = {held: self._fused[held] for held in libraries.values() if held in self._fused}
        if library not in self._fused:
            self._fused[library] = self._remember(library)
        search = cut(frame, near, SEARCH_FACTOR, spec.network.search_px, spec.crop)
        maps = self._network(self._first_embedded, self._fused[library][None], self._embed(search.pixels))
        estimate = decode(maps, search, near, spec.decoding, frame.shape[1], frame.shape[0])
        shelves = [
            Shelf(name, tuple(template.pixels for template in held), name == self._chosen)
            for name, held in libraries.items()
        ]
        return replace(estimate, shelves=(Shelf("first", (self._first.pixels,), True), *shelves))

    @torch.inference_mode()
    def learn(self, frame: Image, estimate: Estimate) -> None:
        self._chosen = self._memory.step(self._template(frame, estimate.box)[0])

    def _template(self, frame: Image, box: Box) -> tuple[Template, Embedded]:
        pixels = cut(frame, box, TEMPLATE_FACTOR, self._spec.network.template_px, self._spec.crop).pixels
        embedded = self._embed(pixels)
        return Template(pixels[..., :3], embedded.tokens[0], self._remember), embedded

    def _embed(self, pixels: Image) -> Embedded:
        return self._network.embed(torch.from_numpy(pixels)[None].to(self._device))

    def _remember(self, library: Sequence[Template]) -> Tensor:
        return self._network.remember(torch.stack([template.tokens for template in library])[None])[0]
