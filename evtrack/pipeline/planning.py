"""Check a request against its source and settle the window, before any model is loaded or any file is written."""

from msgspec.structs import replace

from evtrack.boxes import Box
from evtrack.errors import SettingsError
from evtrack.events import Source
from evtrack.ingest.image_folder import IMAGE_PERIOD_US, ImageFolder
from evtrack.ingest.recording import Recording
from evtrack.pipeline.observer import Observer
from evtrack.pipeline.window_choice import window_for_box
from evtrack.settings import ByDuration, ByFrame, Settings


def check_box(box: Box, source: Source) -> None:
    inside = box.intersection(Box(0, 0, source.width, source.height))
    if inside.w * inside.h < 0.5 * box.w * box.h:
        raise SettingsError(
            f"The box {','.join(f'{value:g}' for value in box)} lies "
            f"{'mostly ' * bool(inside.w * inside.h)}outside the "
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
    if (
        isinstance(source, Recording)
        and windowing == ByFrame()
        and not max(source.frame_times_us, default=start_us) > start_us
    ):
        raise SettingsError(f"{source.path} has no camera frame after the start; give a duration, such as 20ms.")
    return settings
