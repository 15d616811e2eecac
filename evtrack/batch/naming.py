"""Gives each recording of a batch a name of its own in the batch's folder, and the same one on every run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, count
from pathlib import Path

from evtrack.batch.receipts import Receipt, recording_of

SUMMARY_NAME = "summary"
# With up to four bytes each, this leaves room for the longest suffix in a file's name.
MAX_LETTERS = 55


def names_for(recordings: Sequence[Path], folder: Path, receipts: Mapping[str, Receipt]) -> list[str]:
    """A recording that the folder has results of keeps their name, also after it has moved."""
    known = {recording_of(receipt, folder): name for name, receipt in receipts.items()}
    moved = {name: receipts[name].content for path, name in known.items() if not path.exists()}
    paths = [recording.absolute() for recording in recordings]
    wishes = Counter(name.casefold() for path in paths for name in set(_candidates(path)))
    # Letter case does not count on every disk.
    taken = {name.casefold() for name in (SUMMARY_NAME, *receipts)}

    def name_for(path: Path) -> str:
        if name := known.get(path.resolve()):
            return name
        if name := next((name for name, content in moved.items() if content.matches(path)), None):
            del moved[name]
            return name
        candidates = _candidates(path)
        own = (name for name in candidates if wishes[name.casefold()] == 1)
        numbered = (f"{candidates[0]}-{number}" for number in count(1))
        name = next(name for name in chain(own, numbered) if name.casefold() not in taken)
        taken.add(name.casefold())
        return name

    return list(map(name_for, paths))


def _candidates(path: Path) -> list[str]:
    """`a`, `monday-a` and `a-raw` for monday/a.raw. Dots go, so that no name is another's plus `.visits`."""
    names = path.stem, f"{path.parent.name}-{path.stem}", f"{path.stem}-{path.suffix[1:]}"
    return [name.replace(".", "_").strip("-")[-MAX_LETTERS:] or "recording" for name in names]
