"""Open the files of a bag: one, or the numbered parts in a ROS 2 folder."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from evtrack.errors import RecordingError
from evtrack.ingest.formats import archives
from evtrack.ingest.formats.folders import BAG_PART
from evtrack.ingest.formats.ros import bag, mcap, sqlite
from evtrack.ingest.formats.ros.storage import DAMAGE, Storage
from evtrack.ingest.recording import Progress
from evtrack.ingest.shared_file import SharedFile


def open_parts(
    paths: list[Path], resources: ExitStack, report_loss: Callable[[str], object], progress: Progress
) -> list[Storage]:
    """A part that cannot be opened is a loss, unless there is no other."""
    names = [match.groups() for path in paths if (match := BAG_PART.fullmatch(path.name))]
    if len({name for name, _ in names}) > 1:
        raise RecordingError(f"{paths[0].parent} holds several bags, such as {paths[0].name}; choose one of them.")
    numbers = [int(number) for _, number in names if number]
    if missing := len(numbers) > 1 and numbers[-1] - numbers[0] + 1 - len(set(numbers)):
        report_loss(f"Of the bag's parts {numbers[0]} to {numbers[-1]}, the folder lacks {missing:,}.")
    parts, faults = [], []
    for path in paths:

        def report(text: str, prefix: str = f"{path.name}: " if len(paths) > 1 else "") -> None:
            report_loss(prefix + text)

        try:
            parts.append(_open_part(path, resources, report, progress))
        except DAMAGE as error:
            faults.append((path, error))
    if not parts:
        raise RecordingError(
            f"{faults[0][0]} is no ROS bag that evtrack can read ({faults[0][1]}); choose another file."
        )
    for path, _ in faults:
        report_loss(f"{path.name} is empty or damaged, and was skipped.")
    return parts


def _open_part(path: Path, resources: ExitStack, report_loss: Callable[[str], object], progress: Progress) -> Storage:
    def copy_path() -> Path:
        return Path(resources.enter_context(tempfile.TemporaryDirectory())) / "bag"

    file = SharedFile(resources.enter_context(path.open("rb")))
    if archives.is_archive(file.read_at(0, 8)):
        unpacked = resources.enter_context((copy := copy_path()).open("w+b"))
        if not archives.unpack(path, unpacked, progress, lambda names, _: _only(names)):
            report_loss("The archive is cut or damaged; what comes before that is read.")
        path, file = copy, SharedFile(unpacked)
    head = file.read_at(0, 16)
    if head.startswith(sqlite.MAGIC):
        return resources.enter_context(closing(sqlite.Sqlite(file, report_loss, path, copy_path)))
    if head.startswith(mcap.MAGIC):
        return mcap.Mcap(file, report_loss)
    if head.startswith(bag.MAGIC):
        return bag.Bag(file, report_loss)
    raise ValueError("it does not begin like one")


def _only(names: list[str]) -> int:
    if len(names) > 1:
        raise ValueError("it holds several files")
    return 0
