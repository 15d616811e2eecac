"""Everything that decides a track's rows, besides the source and the box. Sessions store these as they are."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct

from evtrack.boxes import Box
from evtrack.errors import SettingsError
from evtrack.weights import bundled_weights

MODEL_TITLES = {"mambaevt": "MambaEVT", "sttrack": "STTrack"}
MIN_WINDOW_US, MAX_WINDOW_US = 100, 60_000_000
MAX_WINDOW_EVENTS = 50_000_000
MAX_TARGETS = 256
OPTION_NAMES = {
    "name": "model",
    "noise_us": "noise-filter",
    "refractory_us": "refractory",
    "min_size_px": "min-size",
    "max_size_px": "max-size",
}

Checked = TypeVar("Checked")
ScanBackEnd: TypeAlias = Literal["numba", "triton", "mamba-ssm", "reference"]
Capacity: TypeAlias = Annotated[int, Meta(ge=1, le=64)]
Interval: TypeAlias = Annotated[int, Meta(ge=1)]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]
Size: TypeAlias = Annotated[float, Meta(ge=1, le=2**15)]
Span: TypeAlias = Annotated[int, Meta(ge=1, le=MAX_WINDOW_US)]


class ByDuration(Struct, frozen=True, tag="duration", tag_field="kind", forbid_unknown_fields=True):
    length_us: Span
    stride_us: Span


class ByCount(Struct, frozen=True, tag="count", tag_field="kind", forbid_unknown_fields=True):
    events: Annotated[int, Meta(ge=1, le=MAX_WINDOW_EVENTS)]


class ByFrame(Struct, frozen=True, tag="frame", tag_field="kind", forbid_unknown_fields=True):
    """From one camera frame to the next; in an image folder, one image."""


Windowing: TypeAlias = ByDuration | ByCount | ByFrame


class Filters(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """All off by default."""

    hot_pixels: bool = False
    """Drop the events of pixels that keep firing far more often than their neighbours."""
    noise_us: Span | None = None
    """Drop an event unless a neighbouring pixel fired at most this long before."""
    refractory_us: Span | None = None
    """Drop an event that follows its pixel's last kept one sooner than this."""
    excluded: tuple[Box, ...] = ()


class ModelChoice(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """None leaves a matter to the weights file."""

    name: Literal["mambaevt", "sttrack"] | None = None
    weights: str | None = None
    memory: Literal["libraries", "queue"] | None = None
    short_term: Capacity | None = None
    long_term: Capacity | None = None
    update_interval: Interval | None = None
    update_threshold: Share | None = None
    queue: Literal["v2024", "v2025"] | None = None
    scan: Literal["auto"] | ScanBackEnd = "auto"
    precision: Literal["auto", "float32", "half"] = "auto"
    """`auto` is half on a GPU, and float32 on a CPU."""

    @property
    def path(self) -> Path:
        return Path(self.weights) if self.weights else bundled_weights(self.name or "mambaevt")


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    windowing: Windowing | None = None
    """None: chosen from the events in the first box."""
    model: ModelChoice = ModelChoice()
    filters: Filters = Filters()
    raw: bool = False
    """The network's box on every row, with one step for each window, and no motion filter or states."""


class Detect(Struct, frozen=True, forbid_unknown_fields=True):
    """Which moving objects become targets. An object's size is the longer side of its box."""

    min_size_px: Size = 6
    max_size_px: Size | None = None
    """None: the sensor's longer side."""
    max_targets: Annotated[int, Meta(ge=1, le=MAX_TARGETS)] = 20
    """At one time."""

    def __post_init__(self) -> None:
        if self.max_size_px is not None and self.max_size_px < self.min_size_px:
            raise SettingsError(
                f"The smallest size, {self.min_size_px:g} px, is above the largest, {self.max_size_px:g} px; swap them."
            )

    def size_range_px(self, width: int, height: int) -> tuple[float, float]:
        """On a sensor of this size."""
        return self.min_size_px, self.max_size_px or max(width, height, self.min_size_px)


def checked(kind: type[Checked], **fields: Any) -> Checked:
    """`kind(**fields)`, with the limits in its annotations enforced."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        complaint, _, place = str(error).partition(" - at `$.")
        field = place.rstrip("`")
        option = f"--{OPTION_NAMES.get(field, field.replace('_', '-'))}" if field else "an option"
        raise SettingsError(f"The value of {option} is not allowed ({complaint}); see --help.") from error
