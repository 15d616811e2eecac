"""The tracking loop round STTrack."""

from dataclasses import replace

import torch

from evtrack.boxes import Box
from evtrack.events import Image
from evtrack.nn.embedding import Embedded
from evtrack.nn.sttrack import STTrack
from evtrack.results import Overlay, Shelf
from evtrack.trackers.contract import Estimate, Tracker
from evtrack.trackers.crops import SEARCH_FACTOR, TEMPLATE_FACTOR, cut
from evtrack.trackers.decoding import decode
from evtrack.trackers.specs import STTrackSpec


class STTrackTracker(Tracker):
    def __init__(self, network: STTrack, spec: STTrackSpec) -> None:
        super().__init__(spec.decoding.momentum)
        self._network, self._spec = network, spec
        self._device = next(network.parameters()).device

    @torch.inference_mode()
    def _take_templates(self, frame: Image, box: Box) -> None:
        self._frame_number = 0
        self._first, self._first_shelf = self._template(frame, box, "first")
        self._updated, self._updated_shelf = self._first, replace(self._first_shelf, name="updated")
        self._queue = self._network.empty_queue(batch=1)

    @torch.inference_mode()
    def look(self, frame: Image, near: Box) -> Estimate:
        spec = self._spec
        search = cut(frame, near, SEARCH_FACTOR, spec.network.search_px, spec.crop)
        step = self._network(self._first, self._updated, self._embed(search.pixels), self._queue)
        self._next_queue = step.queue
        estimate = decode(step.maps, search, near, spec.decoding, frame.shape[1], frame.shape[0])
        masks = Overlay(step.suppressed[0].cpu().numpy(), search.region)
        return replace(estimate, masks=masks, shelves=(self._first_shelf, self._updated_shelf))

    @torch.inference_mode()
    def learn(self, frame: Image, estimate: Estimate) -> None:
        self._queue = self._next_queue
        self._frame_number += 1
        update = self._spec.update
        if self._frame_number % update.interval == 0 and estimate.score > update.threshold:
            self._updated, self._updated_shelf = self._template(frame, estimate.box, "updated")

    def _template(self, frame: Image, box: Box, name: str) -> tuple[Embedded, Shelf]:
        pixels = cut(frame, box, TEMPLATE_FACTOR, self._spec.network.template_px, self._spec.crop).pixels
        second_stream = pixels[..., pixels.shape[-1] // 2 :]
        return self._embed(pixels), Shelf(name, (second_stream[..., :3],), True)

    def _embed(self, pixels: Image) -> Embedded:
        return self._network.embed(torch.from_numpy(pixels)[None].to(self._device))
