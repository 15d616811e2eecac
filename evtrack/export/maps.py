"""A track's response maps and BSI masks as HDF5."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from evtrack.errors import OutputError
from evtrack.export.provenance import Provenance, described
from evtrack.ingest.hdf5_writer import Hdf5Writer, write_hdf5
from evtrack.results import Overlay, Result

FORMAT_ATTRIBUTE, FORMAT_VERSION = "evtrack_maps_format", 1
CHUNK_ROWS = 64


def write_maps(path: Path, tracks: Iterable[tuple[str, Iterable[Result]]], provenance: Provenance) -> None:
    """`targets/N` has a name, and a group for each kind and size of map, with `t_us`, `region` and `values`."""
    with described(path, "maps", provenance) as partial:
        try:
            _write_groups(partial, tracks)
        except OutputError as error:
            # Its message names the partial file; `described` gives the cause the right name.
            raise error.__cause__ or error from None


def _write_groups(path: Path, tracks: Iterable[tuple[str, Iterable[Result]]]) -> None:
    with write_hdf5(path) as output:
        output.set_attribute("/", FORMAT_ATTRIBUTE, FORMAT_VERSION)
        first_shapes: dict[str, tuple[int, ...]] = {}
        for number, (name, results) in enumerate(tracks, start=1):
            output.set_attribute(f"targets/{number}", "name", name)
            for result in results:
                for kind, overlay in (("response", result.response), ("masks", result.masks)):
                    if overlay is None:
                        continue
                    group, shape = f"targets/{number}/{kind}", overlay.values.shape
                    # Only a change of model in mid-track gives a second size.
                    if first_shapes.setdefault(group, shape) != shape:
                        group += "_" + "x".join(map(str, shape))
                    _add_row(output, group, result.t_us, overlay)


def is_maps_file(path: Path) -> bool:
    try:
        with path.open("rb") as file, h5py.File(file) as stored:
            return FORMAT_ATTRIBUTE in stored.attrs
    except OSError:
        return False


def _add_row(output: Hdf5Writer, group: str, t_us: int, overlay: Overlay) -> None:
    row: dict[str, Any] = {"t_us": np.int64(t_us), "region": np.array(overlay.region, float), "values": overlay.values}
    for name, value in row.items():
        output.append(f"{group}/{name}", np.asarray(value)[None], CHUNK_ROWS, compression="gzip")
