"""What the capture process needs of a camera or a stream."""

import re
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, Protocol

import numpy as np
from msgspec import Meta, Struct

from evtrack.events import EARLIEST_US, TRIGGER_DTYPE, CameraFrame, Events, Triggers, join_events

MAX_SENSITIVITY = 4
MAX_EXPOSURE_US = 1_000_000
THRESHOLD_RATIO_PER_STEP = 0.87
NO_SENSITIVITY = "evtrack cannot set this model's sensitivity; set it back to 0."
SOURCE_LINE = re.compile(r"^.*\.[ch]pp\(\d+\): .*\n")


class Found(NamedTuple):
    """A camera that a driver lists."""

    serial: str
    model: str
    error: str | None = None
    """Why the driver cannot read its serial number."""


class CameraSettings(Struct, frozen=True):
    sensitivity: Annotated[int, Meta(ge=-MAX_SENSITIVITY, le=MAX_SENSITIVITY)] = 0
    """Steps from the camera's own thresholds; more gives more events, and more noise."""
    exposure_us: Annotated[int, Meta(ge=0, le=MAX_EXPOSURE_US)] = 0
    """Of camera frames; zero is automatic."""


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    width: int
    height: int
    address: str
    """Reopens this very device, even if it was opened as plain `camera`."""
    has_frames: bool = False
    has_triggers: bool = False
    is_camera: bool = True
    """A camera has settings, and is never silent while it works."""

    @property
    def sensor(self) -> str:
        """In words, what must stay the same across a reconnection."""
        return f"a {self.width}×{self.height} sensor{' with frames' if self.has_frames else ''}"


@dataclass
class Batch:
    """Whatever arrived. Even an empty one shows that the device is alive."""

    events: Events = field(default_factory=lambda: join_events([]))
    frames: list[CameraFrame] = field(default_factory=list)
    triggers: Triggers = field(default_factory=lambda: np.zeros(0, TRIGGER_DTYPE))
    overflowed: bool = False
    """The driver lost an unknown number of events before these."""
    reached_us: int = EARLIEST_US
    """The sensor's time before which every event has now been delivered, if the device can tell."""


class Device(Protocol):
    info: DeviceInfo

    def poll(self) -> Batch | None:
        """Waits a few milliseconds at most. Raises DeviceError on a fault, and EOFError at a stream's proper end."""

    def configure(self, settings: CameraSettings) -> None: ...


def driver_reason(error: Exception) -> str:
    """A driver's error on one line. dv-processing puts a C++ signature before the reason, and a stack trace after."""
    text = SOURCE_LINE.sub("", str(error).partition("Stacktrace:")[0])
    return " ".join(text.split()).removesuffix(".") or type(error).__name__
