"""Checks a request against its source and chooses the window, before any file is written."""

from collections.abc import Iterable

from msgspec.structs import replace

from evtrack.boxes import Box
from evtrack.errors import RecordingError, SettingsError
from evtrack.events import Source
from evtrack.quantities import format_duration
from evtrack.representations.window_reader import WindowReader
from evtrack.settings import ByDuration, ByFrame, Detect, Settings
from evtrack.tracking.detector import window_for_movers
from evtrack.tracking.window_choice import window_for_boxes


def check_box(box: Box, source: Source) -> None:
    inside = box.intersection(Box(0, 0, source.width, source.height))
    if inside.w * inside.h < 0.5 * box.w * box.h:
        raise SettingsError(
            f"The box {','.join(f'{value:g}' for value in box)} lies "
            f"{'mostly ' if inside.w * inside.h else ''}outside the "
            f"{source.width}×{source.height} sensor; give X,Y,W,H: its top-left corner and its size."
        )


def check_detect(source: Source, settings: Settings) -> None:
    if settings.raw:
        raise SettingsError("A raw track never ends, so Detect cannot use it; leave out --raw.")
    if not source.has_events:
        raise SettingsError(f"Detect finds objects by their events, and {source} has none; draw boxes instead.")


def check_request(
    source: Source, boxes: Iterable[Box], start_us: int, settings: Settings, detect: Detect | None = None
) -> None:
    """Refuses what does not suit the source. It reads no events."""
    for box in boxes:
        check_box(box, source)
    if detect:
        check_detect(source, settings)
    if (windowing := settings.windowing) is None:
        return
    if period_us := source.image_period_us:
        if windowing not in (ByFrame(), ByDuration(period_us, period_us)):
            raise SettingsError("In an image folder every image is one window; leave out --window and --stride.")
    elif source.is_live and not isinstance(windowing, ByDuration):
        raise SettingsError("A live source is cut into windows by duration; give one, such as 10ms.")
    elif windowing == ByFrame() and not max(source.frame_times_us, default=start_us) > start_us:
        raise SettingsError(f"{source} has no camera frame after the start; give a duration, such as 20ms.")


def resolve(
    source: Source, boxes: Iterable[Box], start_us: int, settings: Settings, detect: Detect | None = None
) -> Settings:
    """The settings with a definite window, once `check_request` has passed them.

    An automatic one is the shortest that any of the boxes asks for, or without boxes, one that suits what moves.
    """
    check_request(source, boxes := list(boxes), start_us, settings, detect)
    if source.image_period_us:
        return replace(settings, windowing=ByFrame())
    if settings.windowing is not None:
        return settings
    reader = WindowReader(source, settings.filters)
    if not boxes:
        return replace(settings, windowing=window_for_movers(reader, detect or Detect(), start_us))
    if not source.is_live:
        reader.hold_from(start_us)
    return replace(settings, windowing=window_for_boxes(reader, boxes, start_us))


def source_time_us(source: Source, offset_us: int, option: str = "--start") -> int:
    """From a time that counts from the first event, to the source's own clock. It must not lie past the end."""
    if (first_us := source.t_origin_us) is None:
        raise RecordingError(f"{source} holds no events; choose another recording.")
    t_us = first_us + offset_us
    window_start_us = t_us - t_us % (source.image_period_us or 1)
    if not source.reaches(window_start_us):
        raise SettingsError(
            f"{option} {format_duration(offset_us)} is past the end of {source}, which lasts "
            f"{format_duration((source.t_last_us or 0) - first_us)}; {option} counts from the first event."
        )
    return t_us


def span_us(source: Source, start_us: int, end_us: int | None) -> tuple[int, int | None]:
    """`--start` and `--end` on the source's own clock."""
    first_us = source_time_us(source, start_us)
    return first_us, None if end_us is None else first_us + end_us - start_us
