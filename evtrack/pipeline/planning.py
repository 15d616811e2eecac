"""Check a request against its source and settle the window, before any model is loaded or any file is written."""

from msgspec.structs import replace

from evtrack.boxes import Box
from evtrack.errors import RecordingError, SettingsError
from evtrack.events import Source
from evtrack.ingest.image_folder import IMAGE_PERIOD_US, ImageFolder
from evtrack.ingest.recording import Recording
from evtrack.pipeline.observer import Observer
from evtrack.pipeline.window_choice import window_for_box
from evtrack.quantities import format_duration
from evtrack.settings import ByDuration, ByFrame, Settings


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
    check_order(start_us, end_us)
    return recording.t_first_us + start_us, None if end_us is None else recording.t_first_us + end_us


def check_order(start_us: int, end_us: int | None) -> None:
    if end_us is not None and end_us <= start_us:
        raise SettingsError(f"--end {format_duration(end_us)} is not after --start; both count from the first event.")


def check_box(box: Box, source: Source) -> None:
    inside = box.intersection(Box(0, 0, source.width, source.height))
    if inside.w * inside.h < 0.5 * box.w * box.h:
        raise SettingsError(
            f"The box {','.join(f'{value:g}' for value in box)} lies {'mostly ' * bool(inside.w * inside.h)}outside the "
            f"{source.width}×{source.height} sensor; give X,Y,W,H: its top-left corner and its size."
        )


def settle(source: Source, box: Box, start_us: int, settings: Settings) -> Settings:
    """The settings with a definite window."""
    check_box(box, source)
    windowing = settings.windowing
    if isinstance(source, ImageFolder):
        if windowing not in (None, ByFrame(), ByDuration(IMAGE_PERIOD_US, IMAGE_PERIOD_US)):
            raise SettingsError("In an image folder every image is one window; leave out --window and --stride.")
        return replace(settings, windowing=ByFrame())
    if windowing is None:
        return replace(settings, windowing=window_for_box(Observer(source, settings.filters), box, start_us))
    if not isinstance(source, Recording) and not isinstance(windowing, ByDuration):
        raise SettingsError("A live source is cut into windows by duration; give one, such as 10ms.")
    if isinstance(source, Recording) and windowing == ByFrame() and not max(source.frame_times_us, default=start_us) > start_us:
        raise SettingsError(f"{source.path} has no camera frame after the start; give a duration, such as 20ms.")
    return settings
