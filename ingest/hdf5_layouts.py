"""Find the four event columns in an HDF5 file."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import h5py
import numpy as np
from numpy.typing import NDArray

COLUMN_NAMES = (
    ("t", "ts", "time", "timestamp", "timestamps"),
    ("x", "xs"),
    ("y", "ys"),
    ("p", "ps", "pol", "polarity", "polarities"),
)
Columns: TypeAlias = list[NDArray[Any]]


@dataclass(frozen=True)
class EventTable:
    name: str
    datasets: list[h5py.Dataset]
    read: Callable[[slice], Columns]
    """The t, x, y and polarity of some rows."""
    assumption: str | None = None

    def __len__(self) -> int:
        return len(self.datasets[0])


def find_tables(file: h5py.File) -> list[EventTable]:
    """In name order, which puts a stereo file's left camera first."""
    nodes = [file]
    file.visititems(lambda _, node: nodes.append(node))
    return [table for node in nodes if (table := _as_table(node)) is not None]


def list_datasets(file: h5py.File) -> list[str]:
    names: list[str] = []
    file.visititems(lambda name, node: names.append(f"{name} {node.shape}") if isinstance(node, h5py.Dataset) else None)
    return names


def time_offset_us(file: h5py.File) -> int:
    """DSEC and its relatives store times from zero, and their start apart."""
    return int(np.ravel(file["t_offset"][()])[0]) if "t_offset" in file else 0


def stated_sensor(file: h5py.File, table: EventTable) -> tuple[int, int] | None:
    """Width and height, from wherever the layout keeps them."""
    if geometry := re.search(r"(\d{1,9})x(\d{1,9})", str(file.attrs.get("geometry", ""))):
        return int(geometry[1]), int(geometry[2])
    if f"{table.name}/calib/resolution" in file:
        width, height = np.ravel(file[f"{table.name}/calib/resolution"][()])
        return int(width), int(height)
    if all(f"{table.name}/{side}" in file for side in ("width", "height")):
        return int(file[f"{table.name}/width"][()]), int(file[f"{table.name}/height"][()])
    return None


def least_sensor(file: h5py.File) -> tuple[int, int]:
    """event_utils' `sensor_resolution` may be one short, so it is only a lower bound on width and height."""
    height, width = np.ravel(file.attrs.get("sensor_resolution", (1, 1)))[:2]
    return int(width), int(height)


def _match_columns(names: Iterable[str]) -> list[str] | None:
    by_lower_case = {name.lower(): name for name in names}
    found = [next((by_lower_case[a] for a in aliases if a in by_lower_case), "") for aliases in COLUMN_NAMES]
    return found if all(found) else None


def _as_table(node: Any) -> EventTable | None:
    if isinstance(node, h5py.Group):
        datasets = [node[name] for name in _match_columns(node) or ()]
        shapes = {getattr(dataset, "shape", None) for dataset in datasets}
        if len(shapes) == 1 and len(shapes.pop() or ()) == 1:
            return EventTable(node.name, datasets, lambda rows: [dataset[rows] for dataset in datasets])
    elif isinstance(node, h5py.Dataset) and node.ndim == 1 and (fields := _match_columns(node.dtype.names or ())):
        return EventTable(node.name, [node], lambda rows: list(map(node[rows].__getitem__, fields)))
    elif isinstance(node, h5py.Dataset) and node.shape and node.shape[1:] == (4,):
        if re.fullmatch("/davis/(left|right)/events", node.name):
            return _matrix_table(node, "xytp", "MVSEC")
        if node.name == "/events" and node.dtype == np.uint32:
            return _matrix_table(node, "txyp", "v2e")
    return None


def _matrix_table(dataset: h5py.Dataset, order: str, layout: str) -> EventTable:
    columns = [order.index(name) for name in "txyp"]
    assumption = f"The columns of {dataset.name} are {', '.join(order)}, as {layout} writes them."
    return EventTable(dataset.name, [dataset], lambda rows: list(dataset[rows].T[columns]), assumption)
