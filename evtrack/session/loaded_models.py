"""The models that a session has loaded, and the checksums of their weights."""

import hashlib
import threading
import warnings
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evtrack.errors import EvtrackWarning, WeightsError
from evtrack.events import Source
from evtrack.session.runs import Keyframe
from evtrack.settings import ModelChoice

if TYPE_CHECKING:
    from evtrack.models.specs import Model


def weights_sha256(choice: ModelChoice) -> str:
    try:
        return _sha256(choice.path, choice.path.stat().st_mtime_ns)
    except OSError as error:
        raise WeightsError(f"Cannot open the weights file {choice.path}: {error.strerror}; check the path.") from error


@lru_cache(maxsize=8)
def _sha256(path: Path, modified_ns: int) -> str:
    if not path.is_file():
        raise OSError(0, "it is not a file")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Models:
    """The last few models, so that a correction does not load its weights again."""

    def __init__(self, source: Source, device: str) -> None:
        self._source, self._device = source, device
        self._load = lru_cache(maxsize=2)(self._load_anew)
        self._lock = threading.Lock()
        self.device_name = ""

    def get(self, choice: ModelChoice) -> "Model":
        with self._lock:
            return self._load(choice, weights_sha256(choice))

    def _load_anew(self, choice: ModelChoice, sha256: str) -> "Model":
        # Here, so that the window opens and shows its first picture before torch has loaded.
        from evtrack.models.loading import load_model_for
        from evtrack.pipeline.warm_up import warm_up

        model = load_model_for(self._source, choice, self._device)
        self.device_name = model.runner.device.type
        if model.spec.network.detail_width:
            warm_up(model, with_extras=self._source.is_live)
        return model


def with_present_weights(keyframe: Keyframe) -> Keyframe:
    """The keyframe for a new run. Warns if the weights file has changed since it was tracked."""
    choice = keyframe.settings.model
    if (sha256 := weights_sha256(choice)) != keyframe.weights_sha256:
        message = f"{choice.path.name} is not the file that this session was tracked with, so the rows may differ."
        warnings.warn(message, EvtrackWarning, stacklevel=2)
    return replace(keyframe, weights_sha256=sha256)
