"""`--start` and `--end` on a recording's own clock."""

from evtrack.errors import RecordingError, SettingsError
from evtrack.ingest.image_folder import IMAGE_PERIOD_US, ImageFolder
from evtrack.ingest.recording import Recording
from evtrack.quantities import format_duration


def span_us(recording: Recording, start_us: int, end_us: int | None) -> tuple[int, int | None]:
    """From times that count from the first event, to the recording's own clock."""
    if recording.t_first_us is None or recording.t_last_us is None:
        raise RecordingError(f"{recording.path} holds no events; choose another recording.")
    length_us = recording.t_last_us - recording.t_first_us
    if start_us > length_us + (IMAGE_PERIOD_US - 1) * isinstance(recording, ImageFolder):
        raise SettingsError(
            f"--start {format_duration(start_us)} is past the end of {recording.path}, which lasts "
            f"{format_duration(length_us)}; --start counts from the first event."
        )
    return recording.t_first_us + start_us, None if end_us is None else recording.t_first_us + end_us
