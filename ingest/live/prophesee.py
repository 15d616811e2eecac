"""The Prophesee EVK4, through neuromorphic-drivers."""

from typing import Any

import neuromorphic_drivers as drivers
import numpy as np

from evtrack.errors import DeviceError
from evtrack.events import FALLING_EDGE, RISING_EDGE, make_events, make_triggers
from evtrack.ingest.live.device import Batch, CameraSettings, DeviceInfo

POLL_S = 0.005
BIAS_PER_STEP = 10


def discover() -> list[tuple[str, str]]:
    """Serial numbers and models."""
    try:
        found = drivers.list_devices()
    except RuntimeError:  # A machine without USB.
        return []
    return [(row.serial, row.name.value) for row in found if row.name == drivers.Name.PROPHESEE_EVK4 and row.serial]


def open_camera(serial: str) -> "Evk4":
    return Evk4(drivers.open(drivers.prophesee_evk4.Configuration(), POLL_S, serial=serial), serial)


class Evk4:
    def __init__(self, device: Any, serial: str) -> None:
        self._device = device
        size = device.properties()
        self.info = DeviceInfo(f"EVK4_{serial}", size.width, size.height, f"camera:{serial}", has_triggers=True)

    def poll(self) -> Batch | None:
        try:
            _, packet = next(self._device)
        except (RuntimeError, StopIteration) as error:
            raise DeviceError(f"The camera was unplugged or failed ({error}); plug it in again.") from error
        if packet is None:
            return None
        batch = Batch(overflowed=packet.polarity_events_overflow_indices is not None)
        if (events := packet.polarity_events) is not None:
            batch.events = make_events(events["t"], events["x"], events["y"], events["on"])
        if (triggers := packet.trigger_events) is not None:
            batch.triggers = make_triggers(triggers["t"], np.where(triggers["rising"], RISING_EDGE, FALLING_EDGE))
        return batch

    def configure(self, settings: CameraSettings) -> None:
        # Biases are offsets from the factory's trim; a lower one is a lower threshold.
        bounds, offset = self._device.biases_bounds(), -BIAS_PER_STEP * settings.sensitivity
        on, off = (min(max(offset, bound.minimum), bound.maximum) for bound in (bounds.diff_on, bounds.diff_off))
        biases = drivers.prophesee_evk4.Biases(diff_on=on, diff_off=off)
        self._device.update_configuration(drivers.prophesee_evk4.Configuration(biases=biases))
