"""Every camera that neuromorphic-drivers runs."""

from collections import deque
from dataclasses import replace
from itertools import pairwise
from typing import Any

import neuromorphic_drivers as drivers
import numpy as np

from evtrack.errors import DeviceError
from evtrack.events import FALLING_EDGE, PULSE, RISING_EDGE, CameraFrame, make_events, make_triggers
from evtrack.ingest.live.device import (
    NO_SENSITIVITY,
    THRESHOLD_RATIO_PER_STEP,
    Batch,
    CameraSettings,
    DeviceInfo,
    Found,
)

POLL_S = 0.005
OFFSET_PER_STEP = 10
TRIGGER_KINDS = np.array([FALLING_EDGE, RISING_EDGE, PULSE])
"""By the driver's number."""


def discover() -> list[Found]:
    return [Found(row.serial or "", row.name.value, row.error) for row in drivers.list_devices()]


def open_camera(found: Found) -> "NeuromorphicCamera":
    # Each model has a module of its own name. With its configuration, the driver tries that model alone.
    configuration = getattr(drivers, drivers.Name(found.model).name.lower()).Configuration()
    return NeuromorphicCamera(drivers.open(configuration, POLL_S, serial=found.serial), configuration, found)


class NeuromorphicCamera:
    def __init__(self, device: Any, configuration: Any, found: Found) -> None:
        self._device, self._configuration, self._ready = device, configuration, deque[Batch]()
        size, has_frames = device.properties(), hasattr(configuration, "exposure_us")
        name = f"{found.model.split(maxsplit=1)[-1].replace(' ', '')}_{found.serial}"
        self.info = DeviceInfo(name, size.width, size.height, f"camera:{found.serial}", has_frames, has_triggers=True)

    def poll(self) -> Batch | None:
        if not self._ready:
            try:
                status, packet = next(self._device)
            except RuntimeError as error:
                raise DeviceError(f"The camera was unplugged or failed ({error}); plug it in again.") from error
            # On a timeout there is still a packet, an empty one.
            if status.ring is None:
                return None
            self._ready.extend(_batches(packet, status.ring.current_t))
        return self._ready.popleft()

    def configure(self, settings: CameraSettings) -> None:
        configuration = self._configuration
        if settings.exposure_us and self.info.has_frames:
            configuration = replace(configuration, exposure_us=settings.exposure_us)
        if settings.sensitivity:
            biases = _with_sensitivity(configuration.biases, self._device.biases_bounds(), settings.sensitivity)
            configuration = replace(configuration, biases=biases)
        self._device.update_configuration(configuration)


def _batches(packet: Any, reached_us: int) -> list[Batch]:
    """The packet, cut wherever the driver lost data."""
    batches = [Batch()]
    if (raw := packet.polarity_events) is not None:
        events, overflows = (
            make_events(raw["t"], raw["x"], raw["y"], raw["on"]),
            packet.polarity_events_overflow_indices,
        )
        cuts = pairwise([0, *([] if overflows is None else overflows.tolist()), len(events)])
        batches = [Batch(events[first:end], overflowed=index > 0) for index, (first, end) in enumerate(cuts)]
    last = batches[-1]
    last.reached_us = reached_us
    last.frames = [CameraFrame(frame.t, frame.pixels) for frame in getattr(packet, "frames", ())]
    if (triggers := packet.trigger_events) is not None:
        # The last field is `rising`, or for a DAVIS `polarity`.
        last.triggers = make_triggers(triggers["t"], TRIGGER_KINDS[triggers[triggers.dtype.names[-1]].astype(int)])
    return batches


def _with_sensitivity(biases: Any, bounds: Any, steps: int) -> Any:
    if not hasattr(biases, "diff_on"):
        raise DeviceError(NO_SENSITIVITY)
    changed = {}
    for name in ("diff_on", "diff_off"):
        if biases.diff:
            # Older sensors take levels, and a threshold is a level's distance from `diff`.
            value = round(biases.diff + (getattr(biases, name) - biases.diff) * THRESHOLD_RATIO_PER_STEP**steps)
        else:
            # Newer ones take offsets from the factory's trim, and a lower one is a lower threshold.
            value = -OFFSET_PER_STEP * steps
        changed[name] = min(max(value, getattr(bounds, name).minimum), getattr(bounds, name).maximum)
    return replace(biases, **changed)
