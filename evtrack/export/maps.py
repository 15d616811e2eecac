"""A track's response maps and BSI masks as HDF5."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from evtrack.files import replace_atomically
from evtrack.results import Overlay, Result

FORMAT_VERSION = 1
CHUNK_ROWS = 64


def write_maps(path: Path, tracks: Iterable[tuple[str, Iterable[Result]]]) -> None:
    """`targets/N` has a name, and a group for each kind and size of map, with `t_us`, `region` and `values`."""
    with replace_atomically(path) as file, h5py.File(file, "w") as output:
        output.attrs["evtrack_maps_format"] = FORMAT_VERSION
        for number, (name, results) in enumerate(tracks, start=1):
            target = output.create_group(f"targets/{number}")
            target.attrs["name"] = name
            for result in results:
                _add(target, "response", result.t_us, result.response)
                _add(target, "masks", result.t_us, result.masks)


def _add(target: h5py.Group, kind: str, t_us: int, overlay: Overlay | None) -> None:
    if overlay is None:
        return
    shape = overlay.values.shape
    # Only a change of model in mid-track gives a second size.
    if kind in target and target[kind]["values"].shape[1:] != shape:
        kind += "_" + "x".join(map(str, shape))
    group = target.require_group(kind)
    row: dict[str, Any] = {"t_us": np.int64(t_us), "region": np.array(overlay.region, float), "values": overlay.values}
    for name, value in row.items():
        if name not in group:
            size = value.shape
            group.create_dataset(
                name, (0, *size), value.dtype, maxshape=(None, *size), chunks=(CHUNK_ROWS, *size), compression="gzip"
            )
        dataset = group[name]
        dataset.resize(len(dataset) + 1, axis=0)
        dataset[-1] = value
