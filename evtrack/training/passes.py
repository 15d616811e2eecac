"""Each network's pass over a batch: (batch, count, side, side, channels) templates and searches, to one map each."""

import torch
from torch import Tensor, nn

from evtrack.nn.embedding import Embedded
from evtrack.nn.head import Maps
from evtrack.nn.mambaevt import MambaEVT
from evtrack.nn.sttrack import STTrack


class TrainingPass(nn.Module):
    """A module, because DistributedDataParallel must see the whole pass as one call."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, templates: Tensor, searches: Tensor) -> Maps:
        if isinstance(self.network, MambaEVT):
            return _predict_mambaevt(self.network, templates, searches)
        assert isinstance(self.network, STTrack)
        return _predict_sttrack(self.network, templates, searches)


def _predict_mambaevt(network: MambaEVT, templates: Tensor, searches: Tensor) -> Maps:
    embedded = network.embed(templates.flatten(0, 1))
    tokens = embedded.tokens.unflatten(0, templates.shape[:2])

    def per_search(tensor: Tensor) -> Tensor:
        return tensor.repeat_interleave(searches.shape[1], dim=0)

    detail = None if embedded.detail is None else per_search(embedded.detail[:: templates.shape[1]])
    memory = per_search(network.remember(tokens[:, 1:]))
    return network(Embedded(per_search(tokens[:, 0]), detail), memory, network.embed(searches.flatten(0, 1)))


def _predict_sttrack(network: STTrack, templates: Tensor, searches: Tensor) -> Maps:
    """The searches are in time order, and gradients flow through the queue."""
    batch, count = searches.shape[:2]
    embedded = network.embed(templates.flatten(0, 1))

    def per_search(template: int) -> Embedded:
        tokens, detail = (
            part if part is None else part[:, template :: templates.shape[1]].repeat_interleave(count, dim=1)
            for part in embedded
        )
        assert tokens is not None
        return Embedded(tokens, detail)

    first, updated = per_search(0), per_search(1)
    search_tokens, detail = network.match(first, updated, network.embed(searches.flatten(0, 1)))
    queue, fused = network.empty_queue(batch), []
    for tokens in search_tokens.unflatten(1, (batch, count)).unbind(2):
        features, queue, _ = network.mix(first.tokens[:, ::count], updated.tokens[:, ::count], tokens, queue)
        fused.append(features)
    return network.predict(torch.stack(fused, dim=1).flatten(0, 1), detail)
