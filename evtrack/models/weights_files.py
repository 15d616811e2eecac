"""Weights files: a network's tensors, with the settings that it was trained for."""

import warnings
from pathlib import Path
from typing import NamedTuple

import msgspec
import torch
from torch import nn

from evtrack.errors import EvtrackWarning, WeightsError
from evtrack.models.specs import MODELS, Description, Spec, TrainingRecord
from evtrack.nn.checkpoints import FORMAT_VERSION, load_strictly, read_checkpoint, write_checkpoint
from evtrack.settings import MODEL_TITLES, ModelChoice

# Above what the bundled models score on the validation scenes when given a wrong template.
TRAINED_IOU = 0.45


class Weights(NamedTuple):
    network: nn.Module
    """The plain network, on the CPU and in evaluation mode."""
    spec: Spec
    training: TrainingRecord | None
    """None for the authors' checkpoints."""


def build_network(spec: Spec) -> nn.Module:
    return MODELS[spec.name].network(spec.network)


def read_weights(choice: ModelChoice, modality: str = "events") -> Weights:
    """A bundled model, one of our files, or the authors' checkpoint, which selects the released behaviour.

    `modality` is what the second stream shows: `events`, `thermal` or `depth`.
    """
    path = choice.path
    tensors, text = read_checkpoint(path)
    if text:
        description = _parse_description(text, path)
        spec, training = description.spec, description.training
    else:
        kind = next(
            kind for kind in MODELS.values() if any(name.startswith(kind.own_tensor) for name in (*tensors, ""))
        )
        spec, training = kind.spec().for_modality(modality), None
    spec = spec.tuned(choice)
    with torch.device("meta"):
        # Whatever the caller's default dtype is.
        network = build_network(spec).float()
    load_strictly(network, tensors, path, f"the {MODEL_TITLES[choice.name or spec.name]} network")
    if choice.name not in (None, spec.name):
        raise WeightsError(
            f"{path} holds {MODEL_TITLES[spec.name]}, not {MODEL_TITLES[choice.name]}; pass --model {spec.name}."
        )
    if training and not training.iou >= TRAINED_IOU:
        message = f"{path} is barely trained (validation IoU {training.iou:.2f}); do not trust its boxes."
        warnings.warn(message, EvtrackWarning, stacklevel=2)
    if spec.network.detail_width:
        # As the crops are laid out; otherwise every convolution would first copy its weights.
        network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return Weights(network.eval().requires_grad_(False), spec, training)


def write_weights(path: Path, network: nn.Module, spec: Spec, training: TrainingRecord) -> None:
    write_checkpoint(path, network, msgspec.json.encode(Description(FORMAT_VERSION, spec, training)).decode())


def _parse_description(text: str, path: Path) -> Description:
    try:
        return msgspec.json.decode(text, type=Description)
    except msgspec.DecodeError as error:
        raise WeightsError(f"{path} has a damaged configuration ({error}); choose another file.") from error
