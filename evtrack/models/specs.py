"""The table of models, and what a weights file declares besides its tensors."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from msgspec import Struct
from torch import nn

from evtrack.models.base import TrainingOutputs
from evtrack.models.mambaevt import training_pass as mambaevt_training
from evtrack.models.mambaevt.network import MambaEVT
from evtrack.models.mambaevt.spec import MambaEVTSpec
from evtrack.models.mambaevt.tracker import MambaEVTTracker
from evtrack.models.sttrack import training_pass as sttrack_training
from evtrack.models.sttrack.network import STTrack
from evtrack.models.sttrack.spec import STTrackSpec
from evtrack.models.sttrack.tracker import STTrackTracker

Spec: TypeAlias = MambaEVTSpec | STTrackSpec
Model: TypeAlias = MambaEVTTracker | STTrackTracker
"""A loaded network, as a tracker."""


class ModelKind(NamedTuple):
    spec: type[Spec]
    network: Callable[[Any], nn.Module]
    tracker: Callable[..., Model]
    training_pass: Callable[..., TrainingOutputs]
    """From the network, templates, searches and queues."""
    own_tensor: str
    """How the name of a tensor begins that tells the authors' checkpoint from those of the later rows."""


MODELS = {
    "sttrack": ModelKind(STTrackSpec, STTrack, STTrackTracker, sttrack_training.predict, "MambaFusion."),
    "mambaevt": ModelKind(MambaEVTSpec, MambaEVT, MambaEVTTracker, mambaevt_training.predict, ""),
}


class TrainingRecord(Struct, frozen=True):
    command: str
    steps: int
    iou: float
    """On simulated validation scenes."""
    iou_with_wrong_template: float


class Description(Struct, frozen=True):
    """The JSON in our weights files."""

    format_version: int
    spec: Spec
    training: TrainingRecord
