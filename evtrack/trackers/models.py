"""A model: a network with its weights and the settings that it was trained for."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import msgspec
import torch

from evtrack.errors import EvtrackWarning, WeightsError
from evtrack.nn.checkpoints import load_strictly, read_checkpoint, write_checkpoint
from evtrack.nn.devices import choose_device
from evtrack.nn.mambaevt import MambaEVT
from evtrack.trackers.contract import Tracker
from evtrack.trackers.mambaevt import MambaEVTTracker
from evtrack.trackers.specs import Description, MambaEVTSpec, TrainingRecord
from evtrack.weights import bundled_weights

FORMAT_VERSION = 1
# A network that only finds the loudest blob scores about 0.25 on the validation scenes.
TRAINED_IOU = 0.35


@dataclass(frozen=True)
class Model:
    network: MambaEVT
    spec: MambaEVTSpec
    training: TrainingRecord | None
    """None for the authors' checkpoints."""

    def tracker(self) -> Tracker:
        """A new tracker. Trackers share the network and may run one after another or side by side."""
        return MambaEVTTracker(self.network, self.spec)


def load_model(weights: Path | None = None, device: str = "auto") -> Model:
    """The bundled model, one of our files, or the authors' checkpoint, which selects the released behaviour."""
    target = choose_device(device)
    path = weights or bundled_weights("mambaevt")
    tensors, text = read_checkpoint(path)
    description = _parse_description(text, path) if text else None
    spec, training = (description.spec, description.training) if description else (MambaEVTSpec(), None)
    with torch.device("meta"):
        network = MambaEVT(spec.network)
    load_strictly(network, tensors, path, "a MambaEVT network")
    if training and not training.iou >= TRAINED_IOU:
        message = f"{path} is barely trained (validation IoU {training.iou:.2f}); do not trust its boxes."
        warnings.warn(message, EvtrackWarning, stacklevel=2)
    return Model(network.to(target).eval().requires_grad_(False), spec, training)


def save_model(path: Path, network: MambaEVT, spec: MambaEVTSpec, training: TrainingRecord) -> None:
    write_checkpoint(path, network, msgspec.json.encode(Description(FORMAT_VERSION, spec, training)).decode())


class _Versioned(msgspec.Struct):
    format_version: int


def _parse_description(text: str, path: Path) -> Description:
    try:
        version = msgspec.json.decode(text, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise WeightsError(f"{path} has weights format {version}, newer than this evtrack reads; upgrade evtrack.")
        return msgspec.json.decode(text, type=Description)
    except msgspec.DecodeError as error:
        raise WeightsError(f"{path} has a damaged configuration ({error}); choose another file.") from error
