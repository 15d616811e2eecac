"""What the networks' specs and trackers share."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from torch import Tensor

from evtrack.boxes import Box
from evtrack.errors import SettingsError
from evtrack.events import Image
from evtrack.models.crops import SEARCH_FACTOR, TEMPLATE_FACTOR, crop_around, square_around
from evtrack.nn.head import Maps
from evtrack.nn.runner import Runner
from evtrack.representations.observation import Observation
from evtrack.representations.streams import GradedStream
from evtrack.settings import ModelChoice
from evtrack.tracking.conduct import Conduct

if TYPE_CHECKING:
    from evtrack.models.specs import Spec

SpecKind = TypeVar("SpecKind", bound="Spec")
Options = TypeVar("Options", bound=Struct)
Crops: TypeAlias = Image | Tensor
"""(batch, side, side, channels) uint8, where they were drawn."""

# Fewer are drawn on the CPU in the time that the GPU's kernels take to launch.
MIN_GPU_CROPS = 4


class NetworkTracker(Generic[SpecKind]):
    """Holds no target's state, so any number of targets and threads may share it."""

    def __init__(self, runner: Runner, spec: SpecKind) -> None:
        self.runner, self.spec = runner, spec
        # The authors' networks were trained on their datasets' windows only.
        self.conduct = Conduct(spec.lookback_windows, spec.crop == "released", spec.decoding, spec.evidence)

    def _template_crops(self, frames: Sequence[Observation], boxes: Sequence[Box]) -> Crops:
        return self._crops(frames, boxes, TEMPLATE_FACTOR, self.spec.network.template_px)[0]

    def _search_crops(self, frames: Sequence[Observation], boxes: Sequence[Box]) -> tuple[Crops, list[Box]]:
        return self._crops(frames, boxes, SEARCH_FACTOR, self.spec.network.search_px)

    def _crops(
        self, frames: Sequence[Observation], boxes: Sequence[Box], factor: int, size_px: int
    ) -> tuple[Crops, list[Box]]:
        """The crops, and the region of each."""
        rule, runner = self.spec.crop, self.runner
        drawn = {key: self.spec.draw(frame) for key, frame in {id(frame): frame for frame in frames}.items()}
        if (
            len(boxes) >= MIN_GPU_CROPS
            and (runner.scan, rule) == ("triton", "binned")
            and all(isinstance(stream, GradedStream) for frame in drawn.values() for stream in frame.streams)
        ):
            from evtrack.models.gpu_crops import draw_crops

            streams: list[Any] = [drawn[id(frame)].streams for frame in frames]
            squares = [square_around(box, factor, size_px, rule) for box in boxes]
            with runner.on_device():
                pixels = draw_crops(streams, squares, boxes, size_px, factor == SEARCH_FACTOR, runner.device)
            return pixels, [square.box for square in squares]
        pairs = zip(frames, boxes, strict=True)
        crops = [crop_around(drawn[id(frame)], box, factor, size_px, rule) for frame, box in pairs]
        return np.array([crop.pixels for crop in crops]), [crop.region for crop in crops]

    def _pictures(self, crops: Crops, stream: int = 0, streams: int = 1) -> Callable[[], list[Image]]:
        """Begins to fetch templates for the shelves: one stream of each, without the mark."""
        on_host = self.runner.fetch(crops) if isinstance(crops, Tensor) else lambda: crops
        first = stream * crops.shape[-1] // streams
        # Copies, or a result would keep the whole batch alive, in pinned memory.
        return lambda: [pixels.copy()[..., first : first + 3] for pixels in on_host()]

    def _torch(self) -> AbstractContextManager[None]:
        # A compact network's operations are too small to share out: more threads only spin, and starve other work.
        return self.runner.isolated(single_threaded=bool(self.spec.network.detail_width))


class TrainingOutputs(NamedTuple):
    """What a network's training pass gives for a batch."""

    maps: Maps
    """For batch × searches crops."""
    queues: Tensor
    """(batch, 2, tokens, width): the temporal tokens after each sample's first search; (batch, 0) without any."""
    importance: Tensor | None = None
    """(batch × searches, layers, 2, search tokens): what BSI ranks the cells by, in the layers that suppress."""


def with_options(options: Options, **changes: Any) -> Options:
    """`options` with those of the changes that are not None."""
    return replace(options, **{name: value for name, value in changes.items() if value is not None})


def refuse_options(choice: ModelChoice, subject: str, *names: str) -> None:
    """Raises SettingsError if the operator has set any of these."""
    for name in names:
        if getattr(choice, name) is not None:
            raise SettingsError(f"--{name.replace('_', '-')} does not apply to {subject}; leave it out.")
