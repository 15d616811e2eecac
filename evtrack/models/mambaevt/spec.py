"""What a MambaEVT weights file declares, and the options that an operator may set over it."""

from typing import ClassVar, Self

from msgspec import Struct
from msgspec.structs import replace

from evtrack.models.base import refuse_options, with_options
from evtrack.models.crops import CropRule
from evtrack.models.mambaevt.network import MambaEVTConfig
from evtrack.representations.frames import Picture, Representation
from evtrack.representations.observation import Observation
from evtrack.representations.streams import Frame
from evtrack.settings import MODEL_TITLES, Capacity, Interval, ModelChoice
from evtrack.tracking.conduct import Decoding, Evidence


class Queue(Struct, frozen=True, tag="queue", tag_field="kind", forbid_unknown_fields=True):
    """The latest templates, one every `interval` steps. The released tracker amounts to the defaults."""

    capacity: Capacity = 6
    interval: Interval = 1


class Libraries(Struct, frozen=True, tag="libraries", tag_field="kind", forbid_unknown_fields=True):
    """The paper's short- and long-term libraries, with its defaults."""

    short_term: Capacity = 10
    long_term: Capacity = 10
    interval: Interval = 5


class MambaEVTSpec(Struct, frozen=True, tag="mambaevt", tag_field="model", forbid_unknown_fields=True):
    """The defaults are the released tracker."""

    name: ClassVar[str] = "mambaevt"
    needs_camera: ClassVar[bool] = False
    queue_shape: ClassVar[tuple[int, ...]] = (0,)
    """It has no temporal tokens."""
    network: MambaEVTConfig = MambaEVTConfig()
    representation: Representation = Picture()
    crop: CropRule = "released"
    memory: Queue | Libraries = Queue()
    decoding: Decoding = Decoding()
    evidence: Evidence = Evidence()

    @property
    def lookback_windows(self) -> float:
        return self.representation.lookback_windows

    def draw(self, observation: Observation) -> Frame:
        return Frame(observation.width, observation.height, (observation.stream(self.representation),))

    def for_modality(self, modality: str) -> Self:
        """The released tracker treats all kinds of image alike."""
        return self

    def tuned(self, choice: ModelChoice) -> Self:
        """With the operator's memory options."""
        refuse_options(choice, MODEL_TITLES[self.name], "queue", "update_threshold")
        memory = self.memory
        if choice.memory == "queue" and not isinstance(memory, Queue):
            memory = Queue(capacity=memory.short_term)
        if choice.memory == "libraries" and not isinstance(memory, Libraries):
            memory = Libraries()
        if isinstance(memory, Queue):
            refuse_options(choice, "the queue memory", "long_term")
            memory = with_options(memory, capacity=choice.short_term)
        else:
            memory = with_options(memory, short_term=choice.short_term, long_term=choice.long_term)
        return replace(self, memory=with_options(memory, interval=choice.update_interval))
