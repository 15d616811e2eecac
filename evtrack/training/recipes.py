"""The bundled models: their shapes, the clips and samples they learn from, and their passes over a batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from evtrack.nn.embedding import Embedded
from evtrack.nn.head import Maps
from evtrack.nn.mambaevt import MambaEVT, MambaEVTConfig
from evtrack.nn.sttrack import STTrack, STTrackConfig
from evtrack.representations.frames import MultiScale
from evtrack.trackers.specs import Decoding, Libraries, MambaEVTSpec, Spec, STTrackSpec, TemplateUpdate
from evtrack.training.clips import ClipStyle
from evtrack.training.trainer import Schedule


@dataclass(frozen=True)
class Recipe:
    spec: Spec
    schedule: Schedule
    clips: ClipStyle
    dynamic_template_odds: tuple[float, ...]
    """For one, two, three ... templates besides the first."""
    searches: int
    """Per sample. They share its templates, which would otherwise be half of the work."""
    ordered: bool
    stranger_share: float
    predict: Callable[[Any, Tensor, Tensor], Maps]
    """From the network and (batch, count, side, side, channels) templates and searches, to batch × searches maps."""
    borrows_from: str | None = None
    """A bundled model whose stem, matching, neck and head start this one."""


def predict_mambaevt(network: MambaEVT, templates: Tensor, searches: Tensor) -> Maps:
    embedded = network.embed(templates.flatten(0, 1))
    tokens = embedded.tokens.unflatten(0, templates.shape[:2])

    def per_search(tensor: Tensor) -> Tensor:
        return tensor.repeat_interleave(searches.shape[1], dim=0)

    detail = None if embedded.detail is None else per_search(embedded.detail[:: templates.shape[1]])
    memory = per_search(network.remember(tokens[:, 1:]))
    return network(Embedded(per_search(tokens[:, 0]), detail), memory, network.embed(searches.flatten(0, 1)))


def predict_sttrack(network: STTrack, templates: Tensor, searches: Tensor) -> Maps:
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


DECODING = Decoding(peak_radius_cells=1, size_inertia=0.7, momentum=0.45, smallest_side_px=3)

RECIPES = {
    "mambaevt": Recipe(
        spec=MambaEVTSpec(
            network=MambaEVTConfig(
                template_px=64,
                search_px=128,
                width=96,
                scan_channels=128,
                states=8,
                depth=2,
                head_widths=(16,),
                detail_width=64,
            ),
            representation=MultiScale((1, 2, 4)),
            crop="area",
            memory=Libraries(short_term=3, long_term=3, interval=5),
            decoding=DECODING,
        ),
        schedule=Schedule(steps=18_000, batch=12, rate=6e-3),
        clips=ClipStyle(run_steps=6),
        # Libraries of several lengths, so that their capacity stays a setting.
        dynamic_template_odds=(0.35, 0.25, 0.3, 0.1),
        searches=2,
        ordered=False,
        stranger_share=0.25,
        predict=predict_mambaevt,
    ),
    "sttrack": Recipe(
        spec=STTrackSpec(
            network=STTrackConfig(
                template_px=64,
                search_px=128,
                width=96,
                heads=3,
                mlp_width=128,
                adapter_width=32,
                depth=3,
                scan_channels=64,
                generator_depth=1,
                generator_states=8,
                fusion_states=8,
                head_widths=(16,),
                queue="last-four",
                two_way_scan=True,
                detail_width=64,
            ),
            representation=MultiScale((1, 2, 4)),
            camera="edges",
            without_camera=MultiScale((3, 5, 8)),
            crop="area",
            update=TemplateUpdate(interval=3, threshold=0.4),
            decoding=DECODING,
        ),
        schedule=Schedule(steps=7000, batch=6, rate=3e-3),
        clips=ClipStyle(run_steps=8, camera_share=0.5, halt_share=0.25),
        dynamic_template_odds=(1,),
        # The fifth is the first to see a full queue.
        searches=5,
        ordered=True,
        stranger_share=0.3,
        predict=predict_sttrack,
        borrows_from="mambaevt",
    ),
}
