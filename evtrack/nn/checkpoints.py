"""Read and write weights files without ever running code from them."""

import hashlib
import json
import pickle
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from evtrack.errors import WeightsError
from evtrack.files import write_file

FORMAT_VERSION = 2
FIRST_VERSION_WITH_CHECKSUM = 2
# One key for everything: safetensors writes several in a random order, and equal weights should give equal files.
METADATA_KEY = "evtrack"
CHECKSUM_FIELD = "sha256"
# The authors' trainer pickles its settings and statistics beside the tensors. Empty classes stand in for them.
AUTHORS_CLASSES = ("settings.Settings", "local.EnvironmentSettings", "stats.AverageMeter", "stats.StatValue")
PROFILER_KEYS = ("total_ops", "total_params")


class Checkpoint(NamedTuple):
    tensors: dict[str, Tensor]
    description: str | None
    """The JSON that evtrack stores in its own files; None in the authors'."""


def read_checkpoint(path: Path) -> Checkpoint:
    """A safetensors file or a `torch.save` file, told apart by content. Every checksum that it has is verified."""
    try:
        with path.open("rb") as file:
            head = file.read(9)
    except OSError as error:
        raise WeightsError(f"Cannot open the weights file {path}: {error.strerror}; check the path.") from error
    return _read_safetensors(path) if head[8:] == b"{" else _read_torch_file(path)


def write_checkpoint(path: Path, network: nn.Module, description: str) -> None:
    """`description` is a JSON object. It is stored with one more field, a checksum of itself and the tensors."""
    tensors = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    fields = json.loads(description)
    fields[CHECKSUM_FIELD] = _checksum(tensors, fields)
    write_file(path, safetensors.torch.save(tensors, {METADATA_KEY: json.dumps(fields)}))


def verify_torch_archive(path: Path) -> None:
    """Check the CRC-32s that `torch.save` writes and `torch.load` ignores. Raises zipfile.BadZipFile."""
    with path.open("rb") as file:
        # Files from before PyTorch 1.6 are not archives, and one saved without checksums has zeros for them.
        if file.read(4) == b"PK\x03\x04":
            with zipfile.ZipFile(file) as archive:
                if any(member.CRC for member in archive.infolist()) and (damaged := archive.testzip()):
                    raise zipfile.BadZipFile(f"{damaged} does not match its checksum")


def load_strictly(network: nn.Module, tensors: Mapping[str, Tensor], path: Path, expected: str) -> None:
    """Give `network`, which may be on the meta device, exactly these tensors. `expected` names it in errors."""
    wanted = network.state_dict()
    faults = {
        "missing": [name for name in wanted if name not in tensors],
        "unknown": [name for name in tensors if name not in wanted],
        "of another shape": [name for name in wanted if name in tensors and tensors[name].shape != wanted[name].shape],
    }
    if summary := [f"{len(names)} {fault}, such as {names[0]!r}" for fault, names in faults.items() if names]:
        raise WeightsError(f"{path} does not hold {expected} (tensors: {'; '.join(summary)}); choose another file.")
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise WeightsError(f"{path} is damaged: {name!r} holds NaN or infinity; choose another file.")
    network.load_state_dict({name: tensor.to(wanted[name].dtype) for name, tensor in tensors.items()}, assign=True)


def _read_safetensors(path: Path) -> Checkpoint:
    try:
        with safetensors.safe_open(path, "pt") as file:
            # Copied, because the tensors map the file, which a training run may replace.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            description = (file.metadata() or {}).get(METADATA_KEY)
    except safetensors.SafetensorError as error:
        raise WeightsError(f"{path} is a damaged safetensors file ({error}); fetch it again.") from error
    if description is not None:
        _verify(tensors, description, path)
    return Checkpoint(tensors, description)


def _verify(tensors: Mapping[str, Tensor], description: str, path: Path) -> None:
    try:
        fields = msgspec.json.decode(description, type=dict[str, Any])
        version = msgspec.convert(fields.get("format_version"), int)
    except (msgspec.DecodeError, RecursionError) as error:
        raise WeightsError(f"{path} has a damaged configuration ({error}); choose another file.") from error
    if version > FORMAT_VERSION:
        raise WeightsError(f"{path} has weights format {version}, newer than this evtrack reads; upgrade evtrack.")
    has_checksum = version >= FIRST_VERSION_WITH_CHECKSUM or CHECKSUM_FIELD in fields
    if has_checksum and fields.get(CHECKSUM_FIELD) != _checksum(tensors, fields):
        raise WeightsError(f"{path} is damaged: its content does not match its checksum; fetch it again.")


def _checksum(tensors: Mapping[str, Tensor], fields: Mapping[str, Any]) -> str:
    """SHA-256 of the other fields, then of each tensor's name, type, shape and bytes, in the order of the names."""
    others = {name: value for name, value in fields.items() if name != CHECKSUM_FIELD}
    digest = hashlib.sha256(json.dumps(others, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, str(tensor.dtype), list(tensor.shape)]).encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _read_torch_file(path: Path) -> Checkpoint:
    stand_ins = [(type("StandIn", (), {}), f"lib.train.admin.{name}") for name in AUTHORS_CLASSES]
    # Vim's files hold their command line.
    stand_ins.append((type("StandIn", (), {}), "argparse.Namespace"))
    try:
        verify_torch_archive(path)
        with torch.serialization.safe_globals(list(stand_ins)), warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except zipfile.BadZipFile as error:
        raise WeightsError(f"{path} is damaged or cut short ({error}); fetch it again.") from error
    except pickle.UnpicklingError as error:
        raise WeightsError(
            f"{path} is not a weights file, or holds objects that could run code; "
            "choose a safetensors file or the authors' checkpoint."
        ) from error
    except Exception as error:  # Torch's reader fails in as many ways as a file can be cut.
        raise WeightsError(f"{path} is not a weights file, or is cut short; fetch it again.") from error
    tensors = content.get("net", content.get("model", content)) if isinstance(content, dict) else None
    if not isinstance(tensors, dict) or not all(
        isinstance(k, str) and isinstance(v, Tensor) for k, v in tensors.items()
    ):
        raise WeightsError(f"{path} holds no tracker's tensors; choose the checkpoint that has a 'net' entry.")
    return Checkpoint({name: tensor for name, tensor in tensors.items() if not name.endswith(PROFILER_KEYS)}, None)
