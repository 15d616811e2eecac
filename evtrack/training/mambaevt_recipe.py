"""The compact MambaEVT: its shape, its samples, and its pass over a batch."""

import numpy as np
from numpy.random import Generator
from torch import Tensor

from evtrack.nn.embedding import Embedded
from evtrack.nn.head import Maps
from evtrack.nn.mambaevt import MambaEVT, MambaEVTConfig
from evtrack.representations.frames import MultiScale
from evtrack.trackers.specs import Decoding, Libraries, MambaEVTSpec
from evtrack.training.batches import ClipPool
from evtrack.training.samples import Sample, draw_sample, turned

COMPACT_MAMBAEVT = MambaEVTSpec(
    network=MambaEVTConfig(
        template_px=64, search_px=128, width=96, scan_channels=128, states=8, depth=2, head_widths=(16,), detail_width=64
    ),
    representation=MultiScale((1, 2, 4)),
    crop="area",
    memory=Libraries(short_term=3, long_term=3, interval=5),
    decoding=Decoding(peak_radius_cells=1, size_inertia=0.7, smallest_side_px=3),
)
# Two search regions share each set of templates, which would otherwise be half of the work.
SEARCHES_PER_SAMPLE = 2


def draw_batch(rng: Generator, pool: ClipPool, step: int, spec: MambaEVTSpec, size: int) -> list[Sample]:
    # Libraries of several lengths, so that their capacity stays a setting.
    dynamic_templates = int(rng.choice(np.arange(1, 5), p=[0.35, 0.25, 0.3, 0.1]))
    return [
        turned(rng, draw_sample(rng, *pool.draw(rng, step), spec, dynamic_templates, SEARCHES_PER_SAMPLE))
        for _ in range(size)
    ]


def predict(network: MambaEVT, templates: Tensor, searches: Tensor) -> Maps:
    """templates and searches: (batch, count, side, side, channels). The maps' batch axis is batch × searches."""
    embedded = network.embed(templates.flatten(0, 1))
    tokens = embedded.tokens.unflatten(0, templates.shape[:2])

    def per_search(tensor: Tensor) -> Tensor:
        return tensor.repeat_interleave(searches.shape[1], dim=0)

    detail = None if embedded.detail is None else per_search(embedded.detail[:: templates.shape[1]])
    memory = per_search(network.remember(tokens[:, 1:]))
    return network(Embedded(per_search(tokens[:, 0]), detail), memory, network.embed(searches.flatten(0, 1)))
