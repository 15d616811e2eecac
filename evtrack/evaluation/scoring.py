"""Score a folder of result files against a dataset's truth."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from evtrack.errors import RecordingError, SettingsError
from evtrack.evaluation.box_files import Place, entries, open_folder, read_rows
from evtrack.evaluation.metrics import CONVENTION_TITLES, Convention, Curves, mean_curves, sequence_curves
from evtrack.evaluation.sequences import Sequence

RESULT_SUFFIX = "_tracking_result"


@dataclass(frozen=True)
class Scored:
    tracker: str
    curves: dict[Convention, dict[Sequence, Curves]]
    refusals: dict[Convention, str]
    """Why a scorer would not take these files."""

    @property
    def sequences(self) -> list[Sequence]:
        return list(next(iter(self.curves.values())))

    def mean(self, convention: Convention, sequences: Iterable[Sequence] | None = None) -> Curves:
        return mean_curves((self.curves[convention][one] for one in sequences or self.sequences), convention)


def score_results(path: Path, sequences: list[Sequence]) -> Scored:
    """Of the sequences that have a file in the folder or zip `path`."""
    folder = _innermost(open_folder(path))
    files = entries(folder)
    found = {one: files[name] for one in sequences if (name := f"{one.name.lower()}.txt") in files}
    if not found:
        raise RecordingError(
            f"{path} has no file such as {sequences[0].name}.txt; choose the results for this dataset."
        )
    boxes = {sequence: read_rows(file, 4) for sequence, file in found.items()}
    scored = Scored((folder.name or path.resolve().stem).removesuffix(RESULT_SUFFIX), {}, {})
    for convention in CONVENTION_TITLES:
        curves = {}
        try:
            for sequence in found:
                curves[sequence] = sequence_curves(boxes[sequence], sequence.truth, convention)
            scored.curves[convention] = curves
        except SettingsError as error:
            scored.refusals[convention] = f"{found[sequence].name}: {error}"
    if not scored.curves:
        raise SettingsError(f"Neither scorer takes {path} ({'; '.join(scored.refusals.values())}); mend it.")
    return scored


def _innermost(folder: Place) -> Place:
    """Archives wrap their files in a folder or two."""
    for _ in range(3):
        inside = list(entries(folder).values())
        if len(inside) == 1 and inside[0].is_dir():
            folder = inside[0]
    return folder
