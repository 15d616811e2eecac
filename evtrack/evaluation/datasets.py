"""Find the sequences under a folder, whichever of the known layouts it has."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from evtrack.errors import RecordingError, SettingsError
from evtrack.evaluation.box_files import Place, entries, open_folder, read_text, read_truth
from evtrack.evaluation.metrics import Truth
from evtrack.evaluation.sequences import EVENTVOT_CSV, Sequence
from evtrack.export.tables import read_tracks
from evtrack.ingest.formats.image_folder import IMAGE_SUFFIXES, LAYOUTS
from evtrack.ingest.options import ReadOptions
from evtrack.results import STATES
from evtrack.session.document import SUFFIX as SESSION_SUFFIX
from evtrack.session.document import is_session, read_session

TRUTH_FILES = ("groundtruth.txt", "groundtruth_rect.txt", "init.txt", "visible.txt")
FLAG_FILES = ("absent.txt", "absent_label.txt")
RECORDING_SUFFIXES = (
    ".aedat4",
    ".aedat",
    ".h5",
    ".hdf5",
    ".raw",
    ".dat",
    ".es",
    ".npz",
    ".npy",
    ".txt",
    ".bag",
    ".db3",
    ".mcap",
    ".mat",
    ".bin",
    "",
)
DEEPEST_FOLDER = 5


def find_sequences(paths: Iterable[Path], read: ReadOptions | None = None, from_events: bool = False) -> list[Sequence]:
    """`read` applies to recordings with a truth CSV. `from_events` prefers EventVOT's raw CSV to its pictures."""
    found: list[Sequence] = []
    for path in paths:
        if not (sequences := list(_Finder(read or ReadOptions(), from_events).at(path))):
            raise RecordingError(
                f"There is no sequence in {path}; give folders that hold {TRUTH_FILES[0]}, recordings with a track "
                "CSV of the same name, or sessions."
            )
        found += sequences
    repeats = Counter(sequence.name.lower() for sequence in found)
    found = [
        replace(one, name=f"{one.group}/{one.name}".strip("/").replace("/", "_"))
        if repeats[one.name.lower()] > 1
        else one
        for one in found
    ]
    name, count = Counter(sequence.name.lower() for sequence in found).most_common(1)[0]
    if count > 1:
        raise SettingsError(f"{count} sequences are called {name}; rename one, or give a folder that holds both.")
    return found


class _Finder:
    def __init__(self, read: ReadOptions, from_events: bool) -> None:
        self._read, self._from_events = read, from_events

    def at(self, path: Path) -> Iterator[Sequence]:
        """In a session, in a folder or a ZIP archive of one, or in either of a recording and its truth."""
        # A session is a ZIP archive too.
        if is_session(path):
            return _of_session(path)
        if (place := open_folder(path)).is_dir():
            return self._under(place, PurePosixPath())
        return self._of_recording(path)

    def _under(self, folder: Place, route: PurePosixPath) -> Iterator[Sequence]:
        """`route` leads from the dataset's root to `folder`."""
        inside = entries(folder)
        if truth := next((inside[name] for name in TRUTH_FILES if name in inside), None):
            yield replace(self._benchmark(folder, truth, inside), group="/".join(route.parts[:-1]))
        elif "gt_rect" in inside:
            flags = entries(inside["absent"]) if "absent" in inside else {}
            for name, boxes in entries(inside["gt_rect"]).items():
                yield Sequence(boxes.name.rpartition(".")[0], None, read_truth(boxes, flags.get(name), absent_flag=1))
        elif len(route.parts) < DEEPEST_FOLDER:
            for name, entry in _listed(inside).items():
                if entry.is_dir():
                    yield from self._under(entry, route / entry.name)
                elif isinstance(entry, Path) and _is_sequence_file(name, inside):
                    yield from (replace(one, group="/".join(route.parts)) for one in self.at(entry))

    def _of_recording(self, path: Path) -> Iterator[Sequence]:
        beside, stem = entries(path.parent), path.stem.lower()
        suffixes = RECORDING_SUFFIXES if path.suffix.lower() == ".csv" else [path.suffix.lower()]
        sources = [beside[stem + suffix] for suffix in suffixes if stem + suffix in beside]
        if not sources or f"{stem}.csv" not in beside:
            return
        if len(sources) > 1:
            raise SettingsError(f"{path} could belong to {sources[0].name} or {sources[1].name}; name the recording.")
        tracks = read_tracks(Path(str(beside[f"{stem}.csv"])))
        for target, rows in tracks.items():
            boxes, states = (
                np.array([row.box or (0, 0, 0, 0) for row in rows], float),
                np.array([r.state for r in rows]),
            )
            truth, spans_us = Truth(boxes, np.isin(states, STATES[:2])), np.array([[row.t_us] * 2 for row in rows])
            name = _name(path, target, len(tracks))
            yield Sequence(name, Path(str(sources[0])), truth, spans_us, self._read, resting=states == "resting")

    def _benchmark(self, folder: Place, boxes: Place, inside: dict[str, Place]) -> Sequence:
        # Despite their name, these hold 1 where the target is present. The toolkit's absent/ folder is the reverse.
        truth = read_truth(boxes, next((inside[name] for name in FLAG_FILES if name in inside), None), absent_flag=0)
        if not isinstance(folder, Path):
            return Sequence(folder.name, None, truth)
        name = folder.resolve().name
        has_images = any(row[0] in inside for row in LAYOUTS) or any(key.endswith(IMAGE_SUFFIXES) for key in inside)
        if (events := inside.get(f"{name}.csv".lower())) and (self._from_events or not has_images):
            return Sequence(name, Path(str(events)), truth, read=EVENTVOT_CSV)
        if self._from_events:
            raise RecordingError(f"{folder} has no {name}.csv; leave out --from-events.")
        return Sequence(name, folder if has_images else None, truth)


def _is_sequence_file(name: str, inside: dict[str, Place]) -> bool:
    """A CSV beside a session of its name was exported from that."""
    stem = name.removesuffix(".csv")
    return name.endswith(SESSION_SUFFIX) or (name != stem and stem + SESSION_SUFFIX not in inside)


def _listed(inside: dict[str, Place]) -> dict[str, Place]:
    """What the folder's list.txt names, as the papers' loaders go by that; else everything."""
    if "list.txt" not in inside:
        return inside
    names = [name for line in read_text(inside["list.txt"]).lower().splitlines() if (name := line.strip(' \t",;/'))]
    if missing := [name for name in names if name not in inside]:
        raise RecordingError(f"{inside['list.txt']} names {missing[0]!r}, which is not there; mend or remove the list.")
    return {name: inside[name] for name in names}


def _of_session(path: Path) -> Iterator[Sequence]:
    """The rows that the operator let stand are the truth, unless they are uncertain or lost."""
    recording, work = read_session(path)
    recording.close()
    targets = [target for target in work.targets if len(target.table(with_earlier=False))]
    for target in targets:
        table, filters = target.table(with_earlier=False), target.segments[0].keyframe.settings.filters
        truth = Truth(np.nan_to_num(table["box"]), table["state"] <= STATES.index("resting"))
        spans_us, resting = np.stack([table["t_start_us"], table["t_us"]], 1), table["state"] == STATES.index("resting")
        name = _name(path, target.name, len(targets))
        yield Sequence(name, recording.path, truth, spans_us, recording.options, filters, resting=resting)


def _name(path: Path, target: str, targets: int) -> str:
    """It becomes a file's name."""
    return path.stem if targets == 1 else f"{path.stem}-{re.sub(r'[^0-9A-Za-z]+', '_', target)[:60]}"
