"""The file that lets an interrupted training run resume."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch
from msgspec.structs import replace

from evtrack.errors import SettingsError
from evtrack.files import write_file
from evtrack.models.specs import Spec
from evtrack.models.sttrack.spec import STTrackSpec
from evtrack.nn.checkpoints import verify_torch_archive
from evtrack.representations.frames import MultiScale
from evtrack.tracking.conduct import Decoding

FORMAT_VERSION = 2


class Checkpoint(NamedTuple):
    command: str
    spec: Spec
    """A run keeps the input and crops that it began with, whatever its preset has become since."""
    step: int
    parts: list[dict[str, Any]]
    """The states of the network, the optimisers and the gradient scaler."""


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    state = checkpoint._asdict() | {
        "format_version": FORMAT_VERSION,
        "spec": msgspec.json.encode(checkpoint.spec).decode(),
    }
    # Through memory, because a signal that arrives while torch writes to a file can abort the process.
    torch.save(state, content := io.BytesIO())
    write_file(path, content.getvalue())


def read_checkpoint(path: Path, command: str, preset: Spec) -> Checkpoint | None:
    """None if there is no file. One that another command made is refused."""
    if not path.exists():
        return None
    try:
        verify_torch_archive(path)
        state = torch.load(path, map_location="cpu", weights_only=True)
        if (version := state["format_version"]) <= FORMAT_VERSION:
            spec = _spec_of_format_1(preset) if version == 1 else msgspec.json.decode(state["spec"], type=Spec)
            checkpoint = Checkpoint(state["command"], spec, state["step"], state["parts"])
    except Exception as error:  # Torch's reader fails in as many ways as a file can be wrong.
        raise SettingsError(f"{path} is damaged, or not a checkpoint; delete it, or choose another --out.") from error
    if version > FORMAT_VERSION:
        raise SettingsError(f"{path} was saved by a newer evtrack; upgrade evtrack.")
    if checkpoint.command != command:
        raise SettingsError(f"{path} belongs to `{checkpoint.command}`; repeat those options, or delete it.")
    return checkpoint


def _spec_of_format_1(preset: Spec) -> Spec:
    """Format 1 stores no spec. Its compact models all had this input and decoding."""
    if not preset.network.detail_width:
        return preset
    decoding = Decoding(peak_radius_cells=1, size_inertia=0.7, momentum=0.45, smallest_side_px=3)
    spec = replace(preset, representation=MultiScale((1, 2, 4)), crop="area", decoding=decoding)
    if isinstance(spec, STTrackSpec):
        spec = replace(spec, network=replace(spec.network, withholds_detail=False))
        return replace(spec, without_camera=MultiScale((3, 5, 8)), half_turn=True)
    return spec
