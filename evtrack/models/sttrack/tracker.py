"""STTrack as a tracker."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from evtrack.boxes import Box
from evtrack.events import Image
from evtrack.models.base import NetworkTracker
from evtrack.models.crops import Crop
from evtrack.models.decoding import decode, pack_maps
from evtrack.models.sttrack.network import STTrack
from evtrack.models.sttrack.spec import STTrackSpec
from evtrack.nn.embedding import Embedded
from evtrack.nn.head import Maps
from evtrack.nn.runner import when_asked
from evtrack.representations.observation import Observation
from evtrack.results import Overlay, Shelf
from evtrack.tracking.protocol import Candidate


class State(NamedTuple):
    """Every tensor begins with the axes (2 streams, views)."""

    first: Embedded
    updated_tokens: Tensor
    queue: Tensor
    shelves: tuple[Shelf, Shelf]
    steps: int = 0


class STTrackTracker(NetworkTracker[STTrackSpec]):
    def init(self, frame: Observation, box: Box) -> State:
        first, queue, shelf = self._template(frame, box, "first")
        return State(first, first.tokens, queue, (shelf, replace(shelf, name="updated")))

    def locate(
        self, frames: Sequence[Observation], states: Sequence[State], regions: Sequence[Box]
    ) -> list[list[Candidate]]:
        crops = list(map(self._search_crop, frames, regions))
        # One of the released queues grows over the first steps, and only equal lengths make a batch.
        batches = defaultdict(list)
        for index, state in enumerate(states):
            batches[state.queue.shape].append(index)
        found: dict[int, list[Candidate]] = {}
        for indices in batches.values():
            answers = self._locate_batch([states[i] for i in indices], [crops[i] for i in indices])
            found.update(zip(indices, answers, strict=True))
        return [found[index] for index in range(len(states))]

    def update(self, state: State, frame: Observation, candidate: Candidate) -> State:
        state, update = state._replace(queue=candidate.carry, steps=state.steps + 1), self.spec.update
        if state.steps % update.interval or candidate.score * candidate.prior <= update.threshold:
            return state
        updated, _, shelf = self._template(frame, candidate.box, "updated")
        return state._replace(updated_tokens=updated.tokens, shelves=(state.shelves[0], shelf))

    def _locate_batch(self, states: list[State], crops: list[Crop]) -> list[list[Candidate]]:
        inputs = zip(*((*state.first, state.updated_tokens, state.queue) for state in states), strict=True)
        views = np.concatenate([self._views(crop.pixels) for crop in crops])
        with self._torch():
            batch = (parts[0] if len(parts) == 1 or parts[0] is None else torch.cat(parts, dim=1) for parts in inputs)
            maps, queues, suppressed = self.runner(_search, *batch, views, self.spec.half_turn)
        radius_cells = self.spec.decoding.peak_radius_cells
        found = zip(maps.cpu().numpy(), crops, states, suppressed, queues.chunk(len(states), dim=1), strict=True)
        return [
            decode(own, crop, radius_cells, state.shelves, Overlay(when_asked(masks), crop.region), queue)
            for own, crop, state, masks, queue in found
        ]

    def _template(self, frame: Observation, box: Box, name: str) -> tuple[Embedded, Tensor, Shelf]:
        """The embedded template, an empty queue to go with it, and its picture."""
        pixels = self._template_pixels(frame, box)
        with self._torch():
            tokens, detail, queue = self.runner(_embed, self._views(pixels))
        second_stream = pixels[..., pixels.shape[-1] // 2 :]
        return Embedded(tokens, detail), queue, Shelf(name, (second_stream[..., :3],), True)

    def _views(self, pixels: Image) -> Image:
        """(1 or 2, side, side, channels). They pass through the network as a batch, each with its own queue."""
        return np.array([pixels, cv2.flip(pixels, -1)], np.uint8) if self.spec.half_turn else pixels[None]


def merge_half_turns(maps: Maps) -> Maps:
    """Merges the maps of each crop with those of its half turn, which follow it. A view's boxes count by its score."""

    def upright(views: Tensor, sign: int = 1) -> Tensor:
        # Cell i is the place i, which a half turn takes to cells − i. So the first row and column have no partner.
        both = torch.stack([views[::2], views[::2]])
        both[1, ..., 1:, 1:] = sign * views[1::2, ..., 1:, 1:].flip(-2, -1)
        return both

    scores = upright(maps.score)
    shares = (scores / scores.sum(0))[:, :, None]
    size, offset = ((shares * part).sum(0) for part in (upright(maps.size), upright(maps.offset, -1)))
    return Maps(scores.mean(0), size, offset)


def _embed(network: STTrack, views: Tensor) -> tuple[Tensor | None, ...]:
    return *network.embed(views), network.empty_queue(len(views))


def _search(
    network: STTrack,
    first_tokens: Tensor,
    first_detail: Tensor | None,
    updated_tokens: Tensor,
    queue: Tensor,
    views: Tensor,
    half_turn: bool,
) -> tuple[Tensor, ...]:
    step = network(Embedded(first_tokens, first_detail), Embedded(updated_tokens, None), network.embed(views), queue)
    if half_turn:
        return pack_maps(merge_half_turns(step.maps)), step.queue, step.suppressed[::2]
    return pack_maps(step.maps), step.queue, step.suppressed
