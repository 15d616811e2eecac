"""What the capture process needs of a camera or a stream."""

from dataclasses import dataclass, field
from typing import Annotated, Protocol

import numpy as np
from msgspec import Meta, Struct

from evtrack.events import TRIGGER_DTYPE, CameraFrame, Events, Triggers, join_events

MAX_SENSITIVITY = 4
MAX_EXPOSURE_US = 1_000_000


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


@dataclass
class Batch:
    """Whatever arrived. Even an empty one shows that the device is alive."""

    events: Events = field(default_factory=lambda: join_events([]))
    frames: list[CameraFrame] = field(default_factory=list)
    triggers: Triggers = field(default_factory=lambda: np.zeros(0, TRIGGER_DTYPE))
    overflowed: bool = False
    """The driver lost an unknown number of events before these."""


class Device(Protocol):
    info: DeviceInfo

    def poll(self) -> Batch | None:
        """Waits a few milliseconds at most. Raises DeviceError on a fault, and EOFError at a stream's proper end."""

    def configure(self, settings: CameraSettings) -> None: ...
