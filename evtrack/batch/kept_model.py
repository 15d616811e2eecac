"""The model that a worker keeps from one job to the next."""

from functools import lru_cache
from typing import TYPE_CHECKING

from evtrack.events import Source
from evtrack.session.loaded_models import weights_sha256
from evtrack.settings import ModelChoice

if TYPE_CHECKING:
    from evtrack.models.specs import Model


def kept_model(source: Source, choice: ModelChoice, device: str) -> "Model":
    from evtrack.models.loading import check_suits

    model = _load(choice, weights_sha256(choice), device, source.modality)
    check_suits(model.spec, source)
    return model


def forget_model() -> None:
    _load.cache_clear()


@lru_cache(maxsize=1)
def _load(choice: ModelChoice, sha256: str, device: str, modality: str) -> "Model":
    """The checksum is part of the key, because a cluster's worker may outlive a weights file."""
    from evtrack.models.loading import load_model

    return load_model(choice, device, modality)
