"""What an STTrack weights file declares, and the options that an operator may set over it."""

from functools import partial
from typing import ClassVar, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from evtrack.errors import SettingsError
from evtrack.models.base import refuse_options, with_options
from evtrack.models.crops import CropRule
from evtrack.models.sttrack.network import QUEUE_TOKENS, STTrackConfig
from evtrack.representations.edges import edge_frame
from evtrack.representations.frames import Picture, Representation
from evtrack.representations.observation import Observation
from evtrack.representations.streams import Frame, Stream, padded_part
from evtrack.settings import MODEL_TITLES, Interval, ModelChoice, Share
from evtrack.tracking.conduct import Decoding, Evidence


class TemplateUpdate(Struct, frozen=True, forbid_unknown_fields=True):
    """STTrack replaces its second template on every `interval`th step whose score exceeds `threshold`."""

    interval: Interval = 10
    threshold: Share = 0.75


RELEASED_UPDATES = {"thermal": TemplateUpdate(5, 0.65), "depth": TemplateUpdate(50, 0.75)}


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
    evidence: Evidence = Evidence()

    @property
    def needs_camera(self) -> bool:
        return self.without_camera is None

    @property
    def queue_shape(self) -> tuple[int, ...]:
        """Of one target's temporal tokens, at the start."""
        return 2, QUEUE_TOKENS, self.network.width

    @property
    def lookback_windows(self) -> float:
        return max(self.representation.lookback_windows, (self.without_camera or self.representation).lookback_windows)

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

    def for_modality(self, modality: str) -> Self:
        """With the template update that the authors use for `thermal` or `depth` images."""
        return with_options(self, update=RELEASED_UPDATES.get(modality))

    def tuned(self, choice: ModelChoice) -> Self:
        """With the operator's update and queue options."""
        refuse_options(choice, MODEL_TITLES[self.name], "memory", "short_term", "long_term")
        if self.network.queue == "last-four":
            refuse_options(choice, "a model trained with the paper's queue", "queue")
        update = with_options(self.update, interval=choice.update_interval, threshold=choice.update_threshold)
        return replace(self, network=with_options(self.network, queue=choice.queue), update=update)
