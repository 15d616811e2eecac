"""Which files of a folder make up its recording. Each function returns them in order, or none for another kind."""

import re
from pathlib import Path

BAG_PART = re.compile(r"(.*?)(?:_(\d+))?\.(?:db3|mcap)(?:\.zstd)?")


def evimo_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("dataset_events_*.npy")) if (folder / "dataset_events_t.npy").exists() else []


def bag_files(folder: Path) -> list[Path]:
    """A recorder that is killed writes no metadata.yaml, so the parts go by their names."""
    parts = {entry for entry in _entries(folder) if BAG_PART.fullmatch(entry.name)}
    # One that is killed while it compresses a part leaves both versions.
    return sorted((part for part in parts if part.with_suffix("") not in parts), key=number_order)


def numbered_arrays(folder: Path) -> list[Path]:
    """Such as 0001.npz, if they are most of what the folder holds."""
    entries = _entries(folder)
    arrays = [entry for entry in entries if re.fullmatch(r".*\d.*\.np[yz]", entry.name)]
    is_series = len({re.sub(r"\d+", "0", entry.name) for entry in arrays}) == 1
    return sorted(arrays, key=number_order) if is_series and 2 * len(arrays) > len(entries) else []


def number_order(path: Path) -> list[int | str]:
    """A sorting key that puts 2 before 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.stem.lower()))]


def _entries(folder: Path) -> list[Path]:
    return [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
