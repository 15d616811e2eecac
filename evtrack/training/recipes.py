"""What a recipe is, and those of the bundled models."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from evtrack.models.base import TrainingOutputs
from evtrack.models.mambaevt.network import MambaEVTConfig
from evtrack.models.mambaevt.spec import Libraries, MambaEVTSpec
from evtrack.models.specs import Spec
from evtrack.models.sttrack.network import STTrackConfig
from evtrack.models.sttrack.spec import STTrackSpec, TemplateUpdate
from evtrack.representations.frames import Graded
from evtrack.tracking.conduct import Decoding
from evtrack.training.clips import ClipStyle
from evtrack.training.losses import tracking_loss
from evtrack.training.optimising import Method, MuonMethod, Schedule
from evtrack.training.own_runs import OwnRunsSampler
from evtrack.training.samples import Batch, Sampler

# Two for each step.
STEM_NORM_BATCHES = 6000


@dataclass(frozen=True)
class Recipe:
    spec: Spec
    schedule: Schedule
    clips: ClipStyle
    sampler: Sampler
    loss: Callable[[TrainingOutputs, Batch], Tensor] = tracking_loss
    method: Method = MuonMethod()  # noqa: RUF009  (frozen)
    borrows_from: str | None = None
    """A bundled model whose stem, matching, neck and head start this one."""
    prepare: Callable[[nn.Module], Callable[[float], None]] | None = None
    """Fits a network out for training, and returns what to call before each step with the share of steps done."""


def freeze_stem_norms(network: nn.Module) -> Callable[[float], None]:
    """Freezes the stem's batch statistics once it has learnt for a while.

    Templates and search regions pass through it in separate batches with unlike statistics, but a tracker has one set
    for both. A network that has not trained with that set loses nearly two points of IoU.
    """
    norms = [part for part in network.get_submodule("backbone.patch_embed").modules() if type(part) is nn.BatchNorm2d]

    def before_step(share: float) -> None:
        if norms[0].get_buffer("num_batches_tracked") >= STEM_NORM_BATCHES:
            for norm in norms:
                norm.eval()

    return before_step


DECODING = Decoding(peak_radius_cells=1, size_inertia=0.7, momentum=0.45, hold_below=0.15, smallest_side_px=3)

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
            representation=Graded(),
            crop="binned",
            memory=Libraries(short_term=3, long_term=3, interval=5),
            decoding=DECODING,
        ),
        schedule=Schedule(steps=36_000, batch=16, rate=5e-3),
        clips=ClipStyle(),
        # Libraries of several lengths, so that their capacity stays a setting.
        sampler=OwnRunsSampler((0.45, 0.15, 0.4)),
        prepare=freeze_stem_norms,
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
                withholds_detail=True,
            ),
            representation=Graded(),
            camera="edges",
            without_camera=Graded((3, 5, 8), (0.6, 0.5, 0.4)),
            crop="binned",
            update=TemplateUpdate(interval=3, threshold=0.4),
            decoding=DECODING,
        ),
        schedule=Schedule(steps=7000, batch=6, rate=3e-3),
        clips=ClipStyle(camera_share=0.3, halt_share=0.2),
        sampler=OwnRunsSampler((1,)),
        borrows_from="mambaevt",
        prepare=freeze_stem_norms,
    ),
}
