"""STTrack's pass over a training batch."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from evtrack.models.base import TrainingOutputs
from evtrack.models.sttrack.bsi_encoder import importance
from evtrack.models.sttrack.network import STTrack
from evtrack.nn.embedding import Embedded


def predict(network: STTrack, templates: Tensor, searches: Tensor, queues: Tensor) -> TrainingOutputs:
    """templates, searches: (batch, count, side, side, channels).

    The searches are in time order, and gradients flow through the queue.
    """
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
    fused, masks, noted = [], [], list[Tensor]()
    with ExitStack() as hooks:
        for block, quota in zip(backbone.blocks, backbone.suppressed_counts, strict=True):
            if quota and network.config.detail_width:
                hooks.enter_context(block.register_forward_hook(note_importance))
        for tokens in search_tokens.unflatten(1, (batch, count)).unbind(2):
            features, queue, suppressed = network.mix(
                first.tokens[:, ::count], updated.tokens[:, ::count], tokens, history[-1]
            )
            fused.append(features)
            masks.append(suppressed)
            history.append(queue)
    features, suppressed = (torch.stack(parts, dim=1).flatten(0, 1) for parts in (fused, masks))
    maps = network.predict(features, detail, suppressed)
    ranks = torch.stack(noted, dim=1).unflatten(1, (count, -1)).flatten(0, 1) if noted else None
    return TrainingOutputs(maps, history[1].transpose(0, 1), ranks)
