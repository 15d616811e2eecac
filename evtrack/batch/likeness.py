"""What `--like SESSION` means for a source, besides the settings."""

import warnings
from pathlib import Path

from evtrack.errors import EvtrackWarning
from evtrack.events import Source
from evtrack.measuring.calibration import Calibration
from evtrack.session.document import StoredSession


def reading_like(like: StoredSession | None, path: Path, read: list[str] | None) -> list[str]:
    """The `--read` options for a recording: those given, or else the session's if its recording has this suffix."""
    if read or not like or Path(like.source.path).suffix.lower() != path.suffix.lower():
        return list(read or ())
    return [f"{name}={text}" for name, text in like.source.read.as_text().items()]


def check_sensor(like: StoredSession | None, source: Source) -> None:
    """Warns if the session has anything in sensor pixels that was drawn on a sensor of another size."""
    if not like or (like.source.width, like.source.height) == (source.width, source.height):
        return
    if like.work.zones or like.work.settings.filters.excluded or like.work.calibration != Calibration():
        message = (
            f"The sensor is {source.width}×{source.height}, but the session's scale, regions and zones were drawn on "
            f"one of {like.source.width}×{like.source.height}."
        )
        warnings.warn(message, EvtrackWarning, stacklevel=2)
