"""Each camera's settings, remembered between runs."""

from pathlib import Path

import msgspec
import platformdirs

from evtrack.files import output_errors, replace_atomically
from evtrack.ingest.live.device import CameraSettings


class Remembered(msgspec.Struct):
    format_version: int = 1
    cameras: dict[str, CameraSettings] = {}


def preferences_path() -> Path:
    return platformdirs.user_config_path("evtrack") / "cameras.json"


def recall(camera: str) -> CameraSettings:
    return _read().cameras.get(camera, CameraSettings())


def remember(camera: str, settings: CameraSettings) -> None:
    remembered = _read()
    remembered.cameras[camera] = settings
    with output_errors(preferences_path()):
        preferences_path().parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(preferences_path()) as file:
        file.write(msgspec.json.format(msgspec.json.encode(remembered)))


def _read() -> Remembered:
    try:
        return msgspec.json.decode(preferences_path().read_bytes(), type=Remembered)
    except (OSError, msgspec.DecodeError):
        # A camera must open even so; its own defaults are always safe.
        return Remembered()
