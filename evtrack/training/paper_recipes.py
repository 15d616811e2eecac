"""The papers' recipes, at full size."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from torch import Tensor, nn
from torch.nn import functional as F

from evtrack.models.mambaevt.network import MambaEVTConfig
from evtrack.models.mambaevt.spec import Libraries, MambaEVTSpec
from evtrack.models.sttrack.network import STTrack, STTrackConfig
from evtrack.models.sttrack.spec import STTrackSpec
from evtrack.nn.vim import VimStack
from evtrack.training.clips import ClipStyle
from evtrack.training.losses import papers_loss
from evtrack.training.optimising import PapersMethod, Schedule
from evtrack.training.paper_samples import PapersSampler
from evtrack.training.recipes import Recipe

DROPPED_SHARE = 0.1
UNSUPPRESSED_SHARE = 9 / 15


def _drop_at_times(share: float, layer: nn.Module, inputs: object, update: Tensor) -> Tensor:
    """Stochastic depth: a block's update is left out for some of the batch's sequences."""
    return update * F.dropout(update.new_ones(*update.shape[:-2], 1, 1), share) if layer.training else update


def _prepare_mambaevt(network: nn.Module) -> Callable[[float], None]:
    # In the released code it reaches only the last block.
    for stack in network.children():
        if isinstance(stack, VimStack):
            stack.layers[-1].get_submodule("mixer").register_forward_hook(partial(_drop_at_times, DROPPED_SHARE))
    return lambda share_done: None


def _prepare_sttrack(network: nn.Module) -> Callable[[float], None]:
    assert isinstance(network, STTrack)
    backbone, counts = network.backbone, network.backbone.suppressed_counts
    for depth, block in enumerate(backbone.blocks):
        share = DROPPED_SHARE * depth / max(1, len(counts) - 1)
        for name in ("attn.proj", "mlp"):
            block.get_submodule(name).register_forward_hook(partial(_drop_at_times, share))

    def before_step(share_done: float) -> None:
        backbone.suppressed_counts = counts if share_done >= UNSUPPRESSED_SHARE else [0] * len(counts)
        # Its batch norms keep OSTrack's statistics.
        network.box_head.eval()

    return before_step


MAMBAEVT = Recipe(
    spec=MambaEVTSpec(memory=Libraries()),
    schedule=Schedule(steps=50 * 60_000 // 32, batch=32, rate=4e-4, seed=42),
    clips=ClipStyle(),
    sampler=PapersSampler(dynamic_templates=7, searches=1, grey_share=0.05),
    loss=papers_loss,
    method=PapersMethod(at_full_rate=("box_head.",), drop_share=30 / 50),
    prepare=_prepare_mambaevt,
)
PAPER_RECIPES = {
    "mambaevt-paper": MAMBAEVT,
    "mambaevt-p-paper": replace(
        MAMBAEVT, spec=MambaEVTSpec(network=MambaEVTConfig(separate_memory=True), memory=Libraries())
    ),
    "sttrack-paper": Recipe(
        spec=STTrackSpec(network=STTrackConfig(queue="last-four", two_way_scan=True)),
        schedule=Schedule(steps=15 * 15_000 // 32, batch=32, rate=1e-4, seed=42),
        clips=ClipStyle(camera_share=1),
        sampler=PapersSampler(dynamic_templates=1, searches=4, gap_frames=200),
        loss=papers_loss,
        method=PapersMethod(at_full_rate=("backbone.BSI.", "TSG.", "MambaFusion."), drop_share=10 / 15),
        prepare=_prepare_sttrack,
    ),
}
