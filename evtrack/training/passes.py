"""Each network's pass over a batch: (batch, count, side, side, channels) templates and searches, to one map each."""

from contextlib import ExitStack
from typing import NamedTuple

import torch
from torch import Tensor, nn

from evtrack.nn.bsi_encoder import importance
from evtrack.nn.embedding import Embedded
from evtrack.nn.head import Maps
from evtrack.nn.mambaevt import MambaEVT
from evtrack.nn.sttrack import STTrack


class Outputs(NamedTuple):
    maps: Maps
    """For batch × searches crops."""
    queues: Tensor
    """(batch, 2, tokens, width): STTrack's temporal tokens after each sample's first search; else (batch, 0)."""
    importance: Tensor | None = None
    """(batch × searches, layers, 2, search tokens): what BSI ranks the cells by, in the layers that suppress."""


class TrainingPass(nn.Module):
    """A module, because DistributedDataParallel must see the whole pass as one call."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, templates: Tensor, searches: Tensor, queues: Tensor) -> Outputs:
        if isinstance(self.network, MambaEVT):
            return Outputs(_predict_mambaevt(self.network, templates, searches), queues)
        assert isinstance(self.network, STTrack)
        return _predict_sttrack(self.network, templates, searches, queues)


def _predict_mambaevt(network: MambaEVT, templates: Tensor, searches: Tensor) -> Maps:
    embedded = network.embed(templates.flatten(0, 1))
    tokens = embedded.tokens.unflatten(0, templates.shape[:2])

    def per_search(tensor: Tensor) -> Tensor:
        return tensor.repeat_interleave(searches.shape[1], dim=0)

    detail = None if embedded.detail is None else per_search(embedded.detail[:: templates.shape[1]])
    memory = per_search(network.remember(tokens[:, 1:]))
    return network(Embedded(per_search(tokens[:, 0]), detail), memory, network.embed(searches.flatten(0, 1)))


def _predict_sttrack(network: STTrack, templates: Tensor, searches: Tensor, queues: Tensor) -> Outputs:
    """The searches are in time order, and gradients flow through the queue."""
    (batch, count), backbone = searches.shape[:2], network.backbone
    embedded = network.embed(templates.flatten(0, 1))

    def per_search(template: int) -> Embedded:
        tokens, detail = (
            part if part is None else part[:, template :: templates.shape[1]].repeat_interleave(count, dim=1)
            for part in embedded
        )
        assert tokens is not None
        return Embedded(tokens, detail)

    def note_importance(block: nn.Module, inputs: object, outputs: tuple[Tensor, Tensor, Tensor]) -> None:
        noted.append(importance(*outputs[1:], backbone.layout).unflatten(0, (2, batch)).transpose(0, 1))

    first, updated = per_search(0), per_search(1)
    search_tokens, detail = network.match(first, updated, network.embed(searches.flatten(0, 1)))
    history = [queues.transpose(0, 1) if queues.numel() else network.empty_queue(batch)]
    fused, noted = [], list[Tensor]()
    with ExitStack() as hooks:
        for block, suppressed in zip(backbone.blocks, backbone.suppressed_counts, strict=True):
            if suppressed and network.config.detail_width:
                hooks.enter_context(block.register_forward_hook(note_importance))
        for tokens in search_tokens.unflatten(1, (batch, count)).unbind(2):
            features, queue, _ = network.mix(first.tokens[:, ::count], updated.tokens[:, ::count], tokens, history[-1])
            fused.append(features)
            history.append(queue)
    maps = network.predict(torch.stack(fused, dim=1).flatten(0, 1), detail)
    ranks = torch.stack(noted, dim=1).unflatten(1, (count, -1)).flatten(0, 1) if noted else None
    return Outputs(maps, history[1].transpose(0, 1), ranks)
