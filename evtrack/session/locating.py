"""What a session stores about its recording, and how it finds that recording again."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import Struct

from evtrack.errors import EvtrackError, EvtrackWarning, MissingRecordingError
from evtrack.ingest.opening import open_with_usual_guesses
from evtrack.ingest.options import ReadOptions
from evtrack.ingest.recording import Progress, Recording
from evtrack.session.fingerprint import Fingerprint, fingerprint

CHOOSE_IN_WINDOW = "open the session in the window and choose its recording"


class StoredSource(Struct):
    path: str
    """From the session's folder, so that the two can move together."""
    absolute_path: str
    """For when the session has moved alone."""
    read: ReadOptions
    width: int
    height: int
    t_first_us: int | None
    content: Fingerprint | None = None
    """None in format 1."""


def open_source(
    source: StoredSource, session: Path, progress: Progress | None = None, chosen: Path | None = None
) -> Recording:
    """The recording of the file `session`. One that the operator has `chosen` is opened even if its bytes differ."""
    folder = session.absolute().parent
    places = [folder / source.path, Path(source.absolute_path), folder / Path(source.path).name]
    places = [chosen] if chosen else list(dict.fromkeys(place.resolve() for place in places))
    if chosen:
        recording = _open_if_fitting(source, chosen, progress)
    elif source.content is None:
        recording = _open_by_name(source, places, session, progress)
    else:
        found = next(filter(source.content.matches, _with_neighbours(places)), None)
        recording = _open_if_fitting(source, found, progress) if found else None
    if recording is not None:
        return recording
    if other := next(filter(Path.exists, places), None):
        finding = f"{other} is not the recording that {session} was made on, or has changed since"
    else:
        finding = f"The recording of {session}, {source.absolute_path}, is not there"
    raise MissingRecordingError(f"{finding}; put the original beside the session, or {CHOOSE_IN_WINDOW}.")


def _with_neighbours(places: list[Path]) -> Iterator[Path]:
    """The places, and then all that lies beside them, where a renamed recording would be."""
    yield from places
    for folder in dict.fromkeys(place.parent for place in places):
        with suppress(OSError):
            yield from (entry for entry in sorted(folder.iterdir()) if entry not in places)


def _open_by_name(
    source: StoredSource, places: list[Path], session: Path, progress: Progress | None
) -> Recording | None:
    """For a session without a fingerprint. It never chooses between different recordings that both fit."""
    fitting: list[Recording] = []
    errors: list[EvtrackError] = []
    with ExitStack() as opened:
        for place in filter(Path.exists, places):
            try:
                is_copy = any(fingerprint(recording.path).matches(place) for recording in fitting)
                if not is_copy and (recording := _open_if_fitting(source, place, progress)) is not None:
                    fitting.append(opened.enter_context(recording))
            except EvtrackError as error:
                errors.append(error)
        if not fitting:
            if errors:
                raise errors[0]
            return None
        if len(fitting) > 1:
            names = " or ".join(str(recording.path) for recording in fitting)
            raise MissingRecordingError(f"{session} does not say whether it was made on {names}; {CHOOSE_IN_WINDOW}.")
        opened.pop_all()
    warnings.warn(
        f"{session} knows {fitting[0].path} only by its name, sensor and first time; "
        "save the session again, and it will know it by content.",
        EvtrackWarning,
        stacklevel=2,
    )
    return fitting[0]


def _open_if_fitting(source: StoredSource, path: Path, progress: Progress | None) -> Recording | None:
    """None unless it has the sensor and the first time that the stored rows refer to."""
    # A session does not store the guesses that its rows were tracked with, and today's reader may ask about them.
    recording = open_with_usual_guesses(path.resolve(), source.read, progress, may_overrule=source.content is not None)
    if (recording.width, recording.height, recording.t_first_us) == (source.width, source.height, source.t_first_us):
        return recording
    recording.close()
    return None
