"""What the networks' specs and trackers share."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace
from torch import Tensor

from evtrack.boxes import Box
from evtrack.errors import SettingsError
from evtrack.events import Image
from evtrack.models.crops import SEARCH_FACTOR, TEMPLATE_FACTOR, Crop, crop_around
from evtrack.nn.head import Maps
from evtrack.nn.isolation import isolated_torch
from evtrack.nn.runner import Runner
from evtrack.representations.observation import Observation
from evtrack.settings import ModelChoice
from evtrack.tracking.conduct import Conduct

if TYPE_CHECKING:
    from evtrack.models.specs import Spec

SpecKind = TypeVar("SpecKind", bound="Spec")
Options = TypeVar("Options", bound=Struct)


class NetworkTracker(Generic[SpecKind]):
    """Holds no target's state, so any number of targets and threads may share it."""

    def __init__(self, runner: Runner, spec: SpecKind) -> None:
        self.runner, self.spec = runner, spec
        # The authors' networks were trained on their datasets' windows only.
        self.conduct = Conduct(spec.lookback_windows, spec.crop == "released", spec.decoding, spec.evidence)

    def _template_pixels(self, frame: Observation, box: Box) -> Image:
        spec = self.spec
        return crop_around(spec.draw(frame), box, TEMPLATE_FACTOR, spec.network.template_px, spec.crop).pixels

    def _search_crop(self, frame: Observation, box: Box) -> Crop:
        spec = self.spec
        return crop_around(spec.draw(frame), box, SEARCH_FACTOR, spec.network.search_px, spec.crop)

    def _torch(self) -> AbstractContextManager[None]:
        # A compact network's operations are too small to share out: more threads only spin, and starve other work.
        return isolated_torch(single_threaded=bool(self.spec.network.detail_width))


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
