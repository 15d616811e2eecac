"""STTrack as a tracker."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from evtrack.boxes import Box
from evtrack.models.base import NetworkTracker
from evtrack.models.decoding import decode, pack_maps
from evtrack.models.sttrack.network import STTrack
from evtrack.models.sttrack.spec import STTrackSpec
from evtrack.nn.embedding import Embedded
from evtrack.nn.head import Maps
from evtrack.nn.runner import when_asked
from evtrack.representations.observation import Observation
from evtrack.results import Overlay, Shelf
from evtrack.tracking.protocol import Candidate


@dataclass(eq=False, slots=True)
class Template:
    """It is cut and embedded at the next search, with the other targets' in one batch."""

    name: str
    source: tuple[Observation, Box] | None
    """None once it has been."""
    embedded: Embedded = field(init=False)
    shelf: Shelf = field(init=False)


class State(NamedTuple):
    """Every tensor begins with the axes (2 streams, views). With `half_turn` there are two views, each with a queue."""

    first: Template
    updated: Template
    queue: Tensor
    steps: int = 0


class STTrackTracker(NetworkTracker[STTrackSpec]):
    def init(self, frame: Observation, box: Box) -> State:
        first, updated = Template("first", (frame, box)), Template("updated", None)
        with self._torch():
            (queue,) = self._embed([first])
        updated.embedded, updated.shelf = first.embedded, replace(first.shelf, name=updated.name)
        return State(first, updated, queue)

    def prepare(self, states: Sequence[State]) -> None:
        """Embeds the templates that `update` has asked for."""
        if waiting := list(dict.fromkeys(state.updated for state in states if state.updated.source)):
            with self._torch():
                self._embed(waiting)

    def locate(
        self, frames: Sequence[Observation], states: Sequence[State], regions: Sequence[Box]
    ) -> list[list[Candidate]]:
        self.prepare(states)
        # One of the released queues grows over the first steps, and only equal lengths make a batch.
        batches = defaultdict(list)
        for index, state in enumerate(states):
            batches[state.queue.shape].append(index)
        found: dict[int, list[Candidate]] = {}
        with self._torch():
            for indices in batches.values():
                batch = zip(*((frames[i], states[i], regions[i]) for i in indices), strict=True)
                found.update(zip(indices, self._locate_batch(*batch), strict=True))
        return [found[index] for index in range(len(states))]

    def update(self, state: State, frame: Observation, candidate: Candidate) -> State:
        updated, steps, rule = state.updated, state.steps + 1, self.spec.update
        if steps % rule.interval == 0 and candidate.score * candidate.prior > rule.threshold:
            updated = Template("updated", (frame, candidate.box))
        return State(state.first, updated, candidate.carry, steps)

    def _locate_batch(
        self, frames: Sequence[Observation], states: Sequence[State], boxes: Sequence[Box]
    ) -> list[list[Candidate]]:
        crops, regions = self._search_crops(frames, boxes)
        inputs = zip(*((*one.first.embedded, one.updated.embedded.tokens, one.queue) for one in states), strict=True)
        batch = (None if parts[0] is None else list(parts) for parts in inputs)
        maps, queues, suppressed = self.runner(_search, crops, *batch, self.spec.half_turn)
        masks = [Overlay(when_asked(own), region) for own, region in zip(suppressed.unbind(), regions, strict=True)]
        shelves, carries = [(state.first.shelf, state.updated.shelf) for state in states], queues.unbind()
        return decode(maps, regions, self.spec.decoding, shelves, masks, carries)

    def _embed(self, templates: list[Template]) -> Tensor:
        """Completes the templates, and returns an empty queue for each."""
        crops = self._template_crops(*zip(*(one.source for one in templates if one.source), strict=True))
        pictures = self._pictures(crops, stream=1, streams=2)
        tokens, detail, queues = self.runner(_embed, crops, self.spec.half_turn)
        for index, (template, pixels) in enumerate(zip(templates, pictures(), strict=True)):
            template.embedded = Embedded(tokens[index], None if detail is None else detail[index])
            template.shelf, template.source = Shelf(template.name, (pixels,), True), None
        return queues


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


def _views(crops: Tensor, half_turn: bool) -> Tensor:
    return torch.stack([crops, crops.flip(1, 2)], dim=1).flatten(0, 1) if half_turn else crops


def _by_target(tensor: Tensor, targets: int) -> Tensor:
    """The network's (2 streams, targets × views, ...) to (targets, 2 streams, views, ...)."""
    return tensor.unflatten(1, (targets, -1)).transpose(0, 1)


def _by_stream(tensor: Tensor) -> Tensor:
    """The inverse of `_by_target`."""
    return tensor.transpose(0, 1).flatten(1, 2)


def _embed(network: STTrack, crops: Tensor, half_turn: bool) -> tuple[Tensor | None, ...]:
    views = _views(crops, half_turn)
    parts = *network.embed(views), network.empty_queue(len(views))
    return tuple(None if part is None else _by_target(part, len(crops)) for part in parts)


def _search(
    network: STTrack,
    crops: Tensor,
    first_tokens: Tensor,
    first_detail: Tensor | None,
    updated_tokens: Tensor,
    queue: Tensor,
    half_turn: bool,
) -> tuple[Tensor, ...]:
    first = Embedded(_by_stream(first_tokens), None if first_detail is None else _by_stream(first_detail))
    updated, search = Embedded(_by_stream(updated_tokens), None), network.embed(_views(crops, half_turn))
    maps, queue, suppressed = network(first, updated, search, _by_stream(queue))
    if half_turn:
        maps, suppressed = merge_half_turns(maps), suppressed[::2]
    return pack_maps(maps), _by_target(queue, len(crops)), suppressed
