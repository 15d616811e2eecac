"""Find the four event columns in an HDF5 file, and what its layout says about them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError, SettingsError
from evtrack.ingest.columns import (
    MAX_USUAL_COORDINATE,
    infer_order,
    is_on_its_side,
    is_polarity,
    match_names,
    parse_order,
    sample_rows,
    unit_in,
)
from evtrack.ingest.tabular import Columns

SAMPLE_ROWS = 4096
MAX_MATRIX_COLUMNS = 16
MAX_LISTED_OTHERS = 20


@dataclass(frozen=True)
class EventTable:
    name: str
    columns: list[tuple[h5py.Dataset, str | int | None]]
    """For t, x, y and polarity: the dataset, and the field or matrix column in it."""
    assumption: str | None = None
    unit: str | None = None
    reader: Any = None
    """Is sliced in place of the one dataset, where HDF5 cannot decode that."""
    order: Sequence[int] = range(4)
    """The places of t, x, y and polarity, as the `columns` option counts them."""

    def reordered(self, order: str | None) -> "EventTable":
        """`order` is the `columns` option. It says what the columns called t, x, y and p really are."""
        places = parse_order(order or "txyp", 4)
        return replace(self, columns=[self.columns[place] for place in places], order=places)

    @property
    def rows(self) -> int:
        return min(upright(dataset.shape)[0] for dataset, _ in self.columns)

    def read(self, rows: slice, count: int = 4) -> Columns:
        """The first `count` columns. A dataset that holds several is read once."""
        datasets = {id(dataset): dataset for dataset, _ in self.columns[:count]}
        stored = {
            key: self.reader[rows] if self.reader else _read_rows(dataset, rows) for key, dataset in datasets.items()
        }
        return [_column(stored[id(dataset)], part) for dataset, part in self.columns[:count]]


def upright(shape: tuple[int, ...], sides: tuple[int, ...] | None = None) -> tuple[int, ...]:
    """A dataset's shape, or these `sides` of its chunks, with the table's rows first."""
    return (sides or shape)[:: -1 if is_on_its_side(shape) else 1]


def _read_rows(dataset: h5py.Dataset, rows: slice) -> NDArray[Any]:
    return dataset[:, rows].T if is_on_its_side(dataset.shape) else dataset[rows]


def _sample(matrix: h5py.Dataset) -> NDArray[Any]:
    return sample_rows(upright(matrix.shape)[0], partial(_read_rows, matrix))


def _column(values: NDArray[Any], part: str | int | None) -> NDArray[Any]:
    return values[part] if isinstance(part, str) else values if values.ndim == 1 else values[:, part or 0]


def candidates(file: h5py.File) -> list[h5py.Group | h5py.Dataset]:
    """Whatever may be a table of events. Named columns come first; name order puts a left camera before a right."""
    nodes = [file]
    file.visititems(lambda _, node: nodes.append(node))
    # Beside its TD events, an ATIS file has exposure measurements with the same columns.
    named = sorted((node for node in nodes if _named_table(node)), key=lambda node: node.name != "/TD")
    matrices = [node for node in nodes if isinstance(node, h5py.Dataset) and _is_matrix(node)]
    matrices.sort(key=lambda node: is_on_its_side(node.shape))
    return named + [node for node in matrices if "event" in node.name.lower()] or matrices


def table_of(node: h5py.Group | h5py.Dataset, order: str | None) -> EventTable:
    """`order` is the `columns` option."""
    if table := _named_table(node):
        return table.reordered(order)
    assumption = None
    if order:
        places = parse_order(order, 4)
    elif re.fullmatch("/davis/(left|right)/events", node.name):
        places, assumption = [2, 0, 1, 3], f"The columns of {node.name} are x,y,t,p, as MVSEC writes them."
    elif (
        node.name == "/events"
        and node.dtype == np.uint32
        and is_polarity(_read_rows(node, slice(0, SAMPLE_ROWS))[:, 3])
        and _starts_with_time(node)
    ):
        places, assumption = [0, 1, 2, 3], f"The columns of {node.name} are t,x,y,p, as v2e writes them."
    else:
        places, assumption = infer_order(_sample(node), f"{node.name} in {node.file.filename}")
    return EventTable(node.name, [(node, place) for place in places], assumption, _stated_unit(node, ""), order=places)


def mapped_table(file: h5py.File, paths: tuple[str, ...]) -> EventTable:
    """From the `datasets` option. A path may end in a field's name or a matrix column's index."""
    opened: dict[str, Any] = {}
    columns: list[tuple[h5py.Dataset, str | int | None]] = []
    for text in paths:
        path = PurePosixPath("/", text)
        parent = opened.setdefault(str(path.parent), file.get(str(path.parent)))
        if isinstance(parent, h5py.Dataset) and parent.ndim == 1 and path.name in (parent.dtype.names or ()):
            columns.append((parent, path.name))
        elif (
            isinstance(parent, h5py.Dataset)
            and parent.ndim == 2
            and path.name in map(str, range(upright(parent.shape)[1]))
        ):
            columns.append((parent, int(path.name)))
        elif isinstance(parent, h5py.Group) and _is_column(parent.get(path.name or ".")):
            columns.append((parent[path.name], None))
        else:
            raise SettingsError(f"{file.filename} has no column {text}; it holds {list_datasets(file)}.")
    return EventTable(str(PurePosixPath("/", paths[0]).parent), columns, unit=_stated_unit(columns[0][0], paths[0]))


def all_datasets(file: h5py.File) -> list[h5py.Dataset]:
    nodes: list[Any] = []
    file.visititems(lambda _, node: nodes.append(node))
    return [node for node in nodes if isinstance(node, h5py.Dataset)]


def column_paths(dataset: h5py.Dataset) -> list[str]:
    """The columns of a dataset, as the `datasets` option names them. Empty if it is no table."""
    name = dataset.name.lstrip("/")
    if dataset.dtype.names and dataset.ndim == 1:
        return [f"{name}/{field}" for field in dataset.dtype.names if dataset.dtype[field].kind in "biuf"]
    if dataset.dtype.kind not in "biuf":
        return []
    if _is_column(dataset):
        return [name]
    if dataset.ndim == 2 and (width := upright(dataset.shape)[1]) <= MAX_MATRIX_COLUMNS:
        return [f"{name}/{place}" for place in range(width)]
    return []


def has_four_columns(file: h5py.File) -> bool:
    """Whether the `datasets` option could name a table."""
    counts: Counter[int] = Counter()
    for dataset in all_datasets(file):
        if paths := column_paths(dataset):
            counts[upright(dataset.shape)[0]] += len(paths)
    return any(count >= 4 for rows, count in counts.items() if rows > 1)


def list_datasets(file: h5py.File) -> str:
    """Every dataset that has columns, and the first few of the rest."""
    tables: list[str] = []
    others: list[str] = []
    for dataset in all_datasets(file):
        fields = f" with fields {'/'.join(dataset.dtype.names)}" if dataset.dtype.names else ""
        (tables if column_paths(dataset) else others).append(f"{dataset.name.lstrip('/')} {dataset.shape}{fields}")
    if len(others) > MAX_LISTED_OTHERS:
        others[MAX_LISTED_OTHERS:] = [f"and {len(others) - MAX_LISTED_OTHERS:,} more that are no tables"]
    return ", ".join(tables + others) or "nothing"


def layout_unit(file: h5py.File, table: EventTable) -> str | None:
    """The unit that a published layout prescribes: DSEC's and its relatives', Prophesee's or M3ED's."""
    dataset, part = table.columns[0]
    dtype = dataset.dtype[part] if isinstance(part, str) else dataset.dtype
    is_known = any(name in file for name in ("t_offset", "ms_to_idx")) or re.fullmatch(
        "/CD/events|/prophesee/(left|right)", table.name
    )
    return "us" if is_known and dtype.kind in "iu" else None


def time_offset_us(file: h5py.File) -> int:
    """DSEC and its relatives store times from zero, and their start apart."""
    return _numbers(file, "t_offset", 1)[0] if "t_offset" in file else 0


def stated_sensor(file: h5py.File, table: EventTable) -> tuple[int, int] | None:
    """Width and height, from wherever the layout keeps them."""
    if geometry := re.search(r"(\d{1,9})x(\d{1,9})", str(file.attrs.get("geometry", ""))):
        return int(geometry[1]), int(geometry[2])
    group = table.name if isinstance(file[table.name], h5py.Group) else str(PurePosixPath(table.name).parent)
    if f"{group}/calib/resolution" in file:
        width, height = _numbers(file, f"{group}/calib/resolution", 2)
        return width, height
    if all(f"{group}/{side}" in file for side in ("width", "height")):
        return _numbers(file, f"{group}/width", 1)[0], _numbers(file, f"{group}/height", 1)[0]
    for attributes in (file[table.name].attrs, file.attrs):
        if "width" in attributes and "height" in attributes:
            return int(np.ravel(attributes["width"])[0]), int(np.ravel(attributes["height"])[0])
    for images in (file.get("frame"), file.get(f"{group}/image_raw")):
        if isinstance(images, h5py.Dataset) and images.ndim == 3:
            return images.shape[2], images.shape[1]
    return None


def least_sensor(file: h5py.File) -> tuple[int, int]:
    """event_utils' `sensor_resolution` may be one short, so it is only a lower bound on width and height."""
    height, width = np.ravel(file.attrs.get("sensor_resolution", (1, 1)))[:2]
    return int(width), int(height)


def _numbers(file: h5py.File, name: str, count: int) -> list[int]:
    if file[name].size != count:
        raise RecordingError(f"{name} in {file.filename} does not hold {count} number(s); the file is damaged.")
    return [int(value) for value in np.ravel(file[name][()])]


def _starts_with_time(matrix: h5py.Dataset) -> bool:
    """Whether the first column rises, and no other one does so better or reaches further than a coordinate."""
    sample = _sample(matrix)[:, :3].astype(np.int64)
    falls = np.count_nonzero(np.diff(sample, axis=0) < 0, axis=0)
    are_coordinates = sample[:, 1:].max(initial=0) <= MAX_USUAL_COORDINATE
    return bool(falls[0] <= min(0.1 * len(sample), *falls[1:]) and are_coordinates)


def _is_matrix(node: h5py.Dataset) -> bool:
    return node.ndim == 2 and upright(node.shape)[1] == 4 and node.dtype.kind in "iuf"


def _is_column(node: Any) -> bool:
    is_vector = isinstance(node, h5py.Dataset) and node.ndim >= 1 and upright(node.shape)[1:] in ((), (1,))
    # For an empty matrix, MATLAB stores its two sides.
    return is_vector and "MATLAB_empty" not in node.attrs


def _stated_unit(dataset: h5py.Dataset, name: str) -> str | None:
    texts = [dataset.attrs.get(key) for key in ("unit", "units")]
    texts = [text.decode("utf-8", "replace") if isinstance(text, bytes) else text for text in texts]
    return next(filter(None, (unit_in(text) for text in [*texts, name] if isinstance(text, str))), None)


def _named_table(node: Any) -> EventTable | None:
    if isinstance(node, h5py.Group):
        names = [name for name in node if isinstance(name, str)]
        datasets = [node.get(names[place]) for place in match_names(names) or ()]
        if datasets and all(map(_is_column, datasets)):
            return EventTable(
                node.name, [(d, None) for d in datasets], unit=_stated_unit(datasets[0], datasets[0].name)
            )
    elif isinstance(node, h5py.Dataset) and node.ndim == 1 and (places := match_names(node.dtype.names or ())):
        fields = [node.dtype.names[place] for place in places]
        return EventTable(node.name, [(node, field) for field in fields], unit=_stated_unit(node, fields[0]))
    return None
