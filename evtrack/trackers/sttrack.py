"""The tracking loop round STTrack."""

from dataclasses import replace

import cv2
import numpy as np
from torch import Tensor

from evtrack.boxes import Box
from evtrack.events import Image
from evtrack.nn.embedding import Embedded
from evtrack.nn.head import Maps
from evtrack.nn.runner import Runner, when_asked
from evtrack.nn.sttrack import STTrack
from evtrack.representations.streams import Frame
from evtrack.results import Overlay, Shelf
from evtrack.trackers.contract import Estimate, Tracker
from evtrack.trackers.crops import SEARCH_FACTOR, TEMPLATE_FACTOR, cut
from evtrack.trackers.decoding import decode, find_peaks, merge_half_turn
from evtrack.trackers.specs import STTrackSpec


class STTrackTracker(Tracker):
    def __init__(self, run: Runner, spec: STTrackSpec) -> None:
        super().__init__(spec.decoding.momentum)
        self._run, self._spec = run, spec

    def _take_templates(self, frame: Frame, box: Box) -> None:
        self._frame_number = 0
        self._first, self._first_shelf = self._template(frame, box, "first")
        self._updated, self._updated_shelf = self._first, replace(self._first_shelf, name="updated")
        self._queue: Tensor | None = None

    def look(self, frame: Frame, near: Box) -> Estimate:
        spec = self._spec
        search = cut(frame, near, SEARCH_FACTOR, spec.network.search_px, spec.crop)
        inputs = *self._first, self._updated.tokens, self._queue, self._views(search.pixels)
        peak, self._next_queue, suppressed, *maps = self._run(_search, *inputs, spec.decoding.peak_radius_cells)
        estimate = decode(peak.tolist(), Maps(*maps), search, near, spec.decoding, frame)
        masks = Overlay(when_asked(suppressed), search.region)
        return replace(estimate, masks=masks, shelves=(self._first_shelf, self._updated_shelf))

    def learn(self, frame: Frame, estimate: Estimate) -> None:
        self._queue = self._next_queue
        self._frame_number += 1
        update = self._spec.update
        if self._frame_number % update.interval == 0 and estimate.score > update.threshold:
            self._updated, self._updated_shelf = self._template(frame, estimate.box, "updated")

    def _template(self, frame: Frame, box: Box, name: str) -> tuple[Embedded, Shelf]:
        pixels = cut(frame, box, TEMPLATE_FACTOR, self._spec.network.template_px, self._spec.crop).pixels
        second_stream = pixels[..., pixels.shape[-1] // 2 :]
        return Embedded(*self._run(_embed, self._views(pixels))), Shelf(name, (second_stream[..., :3],), True)

    def _views(self, pixels: Image) -> Image:
        """(1 or 2, side, side, channels). They pass through the network as a batch, each with its own queue."""
        return np.array([pixels, cv2.flip(pixels, -1)], np.uint8) if self._spec.half_turn else pixels[None]


def _embed(network: STTrack, views: Tensor) -> Embedded:
    return network.embed(views)


def _search(
    network: STTrack,
    first_tokens: Tensor,
    first_detail: Tensor | None,
    updated_tokens: Tensor,
    queue: Tensor | None,
    views: Tensor,
    radius_cells: int,
) -> tuple[Tensor, ...]:
    templates = Embedded(first_tokens, first_detail), Embedded(updated_tokens, None)
    step = network(*templates, network.embed(views), network.empty_queue(len(views)) if queue is None else queue)
    maps = merge_half_turn(step.maps) if len(views) == 2 else step.maps
    return find_peaks(maps, radius_cells)[0], step.queue, step.suppressed[0], *maps
