"""What a weights file declares besides its tensors: the network, its input, and how it is run."""

from functools import partial
from typing import Annotated, ClassVar, Literal, TypeAlias

from msgspec import Meta, Struct

from evtrack.errors import SettingsError
from evtrack.nn.mambaevt import MambaEVTConfig
from evtrack.nn.sttrack import STTrackConfig
from evtrack.representations.edges import edge_frame
from evtrack.representations.frames import Picture, Representation
from evtrack.representations.observation import Observation
from evtrack.representations.streams import Frame, Stream, padded_part
from evtrack.settings import Capacity, Interval, Share
from evtrack.trackers.crops import CropRule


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
    momentum: Share = 0
    """How much of its recent velocity the target is expected to keep. The search is centred there."""
    hold_below: Share = 0
    """Below this score the box moves only part of the way to the peak, and at a score of zero not at all."""
    smallest_side_px: Annotated[float, Meta(ge=1, le=64)] = 10


class MambaEVTSpec(Struct, frozen=True, tag="mambaevt", tag_field="model", forbid_unknown_fields=True):
    """The defaults are the released tracker."""

    name: ClassVar[str] = "mambaevt"
    needs_camera: ClassVar[bool] = False
    network: MambaEVTConfig = MambaEVTConfig()
    representation: Representation = Picture()
    crop: CropRule = "released"
    memory: Queue | Libraries = Queue()
    decoding: Decoding = Decoding()

    @property
    def reach(self) -> float:
        return self.representation.reach

    def draw(self, observation: Observation) -> Frame:
        return Frame(observation.width, observation.height, (observation.stream(self.representation),))


class TemplateUpdate(Struct, frozen=True, forbid_unknown_fields=True):
    """STTrack replaces its second template on every `interval`th window whose score exceeds `threshold`."""

    interval: Interval = 10
    threshold: Share = 0.75


RELEASED_UPDATES = {"events": TemplateUpdate(), "thermal": TemplateUpdate(5, 0.65), "depth": TemplateUpdate(50, 0.75)}


class STTrackSpec(Struct, frozen=True, tag="sttrack", tag_field="model", forbid_unknown_fields=True):
    """The defaults are the released tracker."""

    name: ClassVar[str] = "sttrack"
    network: STTrackConfig = STTrackConfig()
    representation: Representation = Picture()
    camera: Literal["rgb", "edges"] = "rgb"
    """How the first stream shows a camera frame."""
    without_camera: Representation | None = None
    """What the first stream shows when there is no camera frame; None if the network needs one."""
    crop: CropRule = "released"
    half_turn: bool = False
    """Also look at every crop turned by 180°, and average. A small network errs differently in the two views."""
    update: TemplateUpdate = TemplateUpdate()
    decoding: Decoding = Decoding()

    @classmethod
    def released(cls, modality: str) -> "STTrackSpec":
        return cls(update=RELEASED_UPDATES[modality])

    @property
    def needs_camera(self) -> bool:
        return self.without_camera is None

    @property
    def reach(self) -> float:
        return max(self.representation.reach, (self.without_camera or self.representation).reach)

    def draw(self, observation: Observation) -> Frame:
        """The first stream, then the events."""
        first: Stream
        if (camera := observation.camera) is not None:
            first = partial(padded_part, edge_frame(camera) if self.camera == "edges" else camera.rgb8())
        elif self.without_camera is not None:
            first = observation.stream(self.without_camera)
        else:
            raise SettingsError(
                "These STTrack weights need a camera frame, and the source has none by the first window's end; "
                "start after its first frame, or use the bundled STTrack, which works on events alone."
            )
        return Frame(observation.width, observation.height, (first, observation.stream(self.representation)))


Spec: TypeAlias = MambaEVTSpec | STTrackSpec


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
