"""MambaEVT's pass over a training batch."""

from torch import Tensor

from evtrack.models.base import TrainingOutputs
from evtrack.models.mambaevt.network import MambaEVT
from evtrack.nn.embedding import Embedded


def predict(network: MambaEVT, templates: Tensor, searches: Tensor, queues: Tensor) -> TrainingOutputs:
    """templates, searches: (batch, count, side, side, channels)."""
    embedded = network.embed(templates.flatten(0, 1))
    tokens = embedded.tokens.unflatten(0, templates.shape[:2])

    def per_search(tensor: Tensor) -> Tensor:
        return tensor.repeat_interleave(searches.shape[1], dim=0)

    detail = None if embedded.detail is None else per_search(embedded.detail[:: templates.shape[1]])
    memory = per_search(network.remember(tokens[:, 1:]))
    maps = network(Embedded(per_search(tokens[:, 0]), detail), memory, network.embed(searches.flatten(0, 1)))
    return TrainingOutputs(maps, queues)
