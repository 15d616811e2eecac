"""What a weights file declares besides its tensors: the network, its input, and how it is run."""

from typing import Annotated, TypeAlias

from msgspec import Meta, Struct

from evtrack.nn.mambaevt import MambaEVTConfig
from evtrack.representations.frames import Picture, Representation
from evtrack.trackers.crops import CropRule

Capacity: TypeAlias = Annotated[int, Meta(ge=1, le=64)]
Interval: TypeAlias = Annotated[int, Meta(ge=1)]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]


class Queue(Struct, frozen=True, tag="queue", tag_field="kind", forbid_unknown_fields=True):
    """The latest templates, one every `interval` windows. The released tracker amounts to the defaults."""

    capacity: Capacity = 6
    interval: Interval = 1


class Libraries(Struct, frozen=True, tag="libraries", tag_field="kind", forbid_unknown_fields=True):
    """The paper's short- and long-term libraries, with its defaults."""

    short_term: Capacity = 10
    long_term: Capacity = 10
    interval: Interval = 5


class Decoding(Struct, frozen=True, forbid_unknown_fields=True):
    """From the head's maps to the next box. The defaults are the released trackers'."""

    peak_radius_cells: Annotated[int, Meta(ge=0, le=4)] = 0
    """Cells this near the peak vote on the box, weighted by their scores."""
    size_inertia: Share = 0
    """How much of the previous size is kept, at a score of zero; none is kept at a score of one."""
    smallest_side_px: Annotated[float, Meta(ge=1, le=64)] = 10


class MambaEVTSpec(Struct, frozen=True, tag="mambaevt", tag_field="model", forbid_unknown_fields=True):
    """The defaults are the released tracker."""

    network: MambaEVTConfig = MambaEVTConfig()
    representation: Representation = Picture()
    crop: CropRule = "released"
    memory: Queue | Libraries = Queue()
    decoding: Decoding = Decoding()


class TrainingRecord(Struct, frozen=True):
    command: str
    steps: int
    iou: float
    """On simulated validation scenes."""
    iou_with_wrong_template: float


class Description(Struct, frozen=True):
    """The JSON in our weights files."""

    format_version: int
    spec: MambaEVTSpec
    training: TrainingRecord
