"""DVXplorer, DAVIS and DVS128 cameras, through dv-processing."""

import math
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import dv_processing as dv
import numpy as np

from evtrack.errors import DeviceError
from evtrack.events import EVENT_DTYPE, TRIGGER_DTYPE, CameraFrame
from evtrack.ingest.live.device import (
    NO_SENSITIVITY,
    THRESHOLD_RATIO_PER_STEP,
    Batch,
    CameraSettings,
    DeviceInfo,
    Found,
)

# The default of 10 ms would be most of the delay.
BATCH_INTERVAL = timedelta(milliseconds=1)
IDLE_S = 0.0003
# Events and IMU samples have queues of their own, so events may lag a little.
IMU_LEAD_US = 10_000
MAX_DVXPLORER_THRESHOLD = 17
# A DAVIS bias current is COARSE_PA[coarse] × fine / 255.
COARSE_PA = (11, 94, 756, 6054, 48_437, 387_500, 3_100_000, 24_800_000)
MAX_DVS128_BIAS = 2**24 - 1
# Each DAVIS sensor's bias generator, as dv-processing names it. A CDAVIS has a DAVIS640's size, and other biases.
DAVIS_BIASES = {
    "DAVIS240A": "Davis240",
    "DAVIS240B": "Davis240",
    "DAVIS240C": "Davis240",
    "DAVIS346": "Davis346",
    "DAVIS640": "Davis346",
    "CDAVIS": "CDavis",
}


def discover() -> list[Found]:
    return [Found(found.serialNumber, found.cameraModel.name) for found in dv.io.camera.discover()]


def open_camera(found: Found) -> "InivationCamera":
    return InivationCamera(dv.io.camera.open(found.serial), found.serial)


class DvInput:
    """Polls anything with dv-processing's input interface."""

    def __init__(self, source: Any, address: str) -> None:
        self._source = source
        frames, triggers = source.isFrameStreamAvailable(), source.isTriggerStreamAvailable()
        width, height = source.getEventResolution()
        self.info = DeviceInfo(source.getCameraName(), width, height, address, frames, triggers)
        self._has_imu = source.isImuStreamAvailable()

    def poll(self) -> Batch | None:
        source, batch = self._source, Batch()
        # It tells the sensor's time while a camera faces a blank wall. Read first, so that no earlier event is missed.
        imu = source.getNextImuBatch() if self._has_imu else None
        store = source.getNextEventBatch()
        frame = source.getNextFrame() if self.info.has_frames else None
        triggers = source.getNextTriggerBatch() if self.info.has_triggers else None
        if store is None and frame is None and triggers is None and imu is None:
            if not source.isRunning():
                raise DeviceError("The camera was unplugged; plug it in again.")
            time.sleep(IDLE_S)
            return None
        if store is not None and len(store):
            batch.events = store.numpy().view(np.uint8).view(EVENT_DTYPE)
        if store is None and imu:
            batch.reached_us = imu[-1].timestamp - IMU_LEAD_US
        if frame is not None:
            image = frame.image
            batch.frames.append(CameraFrame(frame.timestamp, np.array(image[..., 2::-1] if image.ndim == 3 else image)))
        if triggers is not None:
            batch.triggers = np.array([(row.timestamp, row.type.value) for row in triggers], TRIGGER_DTYPE)
        return batch


class InivationCamera(DvInput):
    def __init__(self, camera: Any, serial: str) -> None:
        super().__init__(camera, f"camera:{serial}")
        camera.setTimeInterval(BATCH_INTERVAL)
        if isinstance(camera, dv.io.camera.DAVIS | dv.io.camera.DVXplorer):
            camera.setDetectorRisingEdges(True)
            camera.setDetectorFallingEdges(True)
            camera.setDetectorRunning(True)
        self._set_sensitivity = _sensitivity_setter(camera)
        self._settings = CameraSettings()

    def configure(self, settings: CameraSettings) -> None:
        camera = self._source
        if settings.sensitivity != self._settings.sensitivity:
            self._set_sensitivity(settings.sensitivity)
        if isinstance(camera, dv.io.camera.DAVIS):
            camera.setAutoExposure(not settings.exposure_us)
            if settings.exposure_us:
                camera.setExposureDuration(timedelta(microseconds=settings.exposure_us))
        self._settings = settings


def _sensitivity_setter(camera: Any) -> Callable[[int], None]:
    """Steps count from the thresholds that the camera has now, just after opening."""
    models = dv.io.camera
    if isinstance(camera, models.DVXplorer | models.DVXplorerM):
        on, off = camera.getContrastThresholdOn(), camera.getContrastThresholdOff()

        def set_thresholds(steps: int) -> None:
            camera.setContrastThresholdOn(min(max(on - 2 * steps, 0), MAX_DVXPLORER_THRESHOLD))
            camera.setContrastThresholdOff(min(max(off - 2 * steps, 0), MAX_DVXPLORER_THRESHOLD))

        return set_thresholds
    if isinstance(camera, models.DVS128):
        bias = models.DVS128.Bias
        return _current_setter(
            (bias.DIFF, bias.DIFF_ON, bias.DIFF_OFF),
            camera.getBias,
            lambda name, current: camera.setBias(name, min(round(current), MAX_DVS128_BIAS)),
        )
    if isinstance(camera, models.DAVIS) and (chip := DAVIS_BIASES.get(camera.getSensorModel().name)):
        names = getattr(models.DAVIS, f"{chip}BiasCF")
        read, write = (getattr(camera, f"{verb}{chip}BiasCoarseFine") for verb in ("get", "set"))
        return _current_setter(
            (names.Diff, names.On, names.Off),
            lambda name: current_pa(*read(name)),
            lambda name, current: write(name, *coarse_and_fine(current)),
        )

    def refuse(steps: int) -> None:
        raise DeviceError(NO_SENSITIVITY)

    return refuse


def _current_setter(
    biases: tuple[Any, Any, Any], read: Callable[[Any], float], write: Callable[[Any, float], None]
) -> Callable[[int], None]:
    """A threshold is proportional to the logarithm of its current over the differencing amplifier's."""
    reference, *currents = (max(read(bias), 1e-3) for bias in biases)

    def set_currents(steps: int) -> None:
        for bias, current in zip(biases[1:], currents, strict=True):
            write(bias, reference * math.pow(current / reference, THRESHOLD_RATIO_PER_STEP**steps))

    return set_currents


def current_pa(coarse: int, fine: int) -> float:
    return COARSE_PA[coarse] * fine / 255


def coarse_and_fine(wanted_pa: float) -> tuple[int, int]:
    """The finest range that reaches the current."""
    coarse = next((index for index, top_pa in enumerate(COARSE_PA) if wanted_pa <= top_pa), len(COARSE_PA) - 1)
    return coarse, min(max(round(255 * wanted_pa / COARSE_PA[coarse]), 1), 255)
