"""Track through a recording, skipping nothing."""

from collections.abc import Iterator

from evtrack.boxes import Box
from evtrack.errors import SettingsError
from evtrack.ingest.image_folder import ImageFolder
from evtrack.ingest.recording import Recording
from evtrack.pipeline.follower import Follower
from evtrack.pipeline.observer import Observer
from evtrack.results import Result
from evtrack.settings import Settings
from evtrack.trackers.models import Model


def replay(
    recording: Recording, box: Box, start_us: int, end_us: int | None, settings: Settings, model: Model
) -> Iterator[Result]:
    """The box's own window, then every later one that ends by `end_us`. `settings` come from `settle`."""
    assert settings.windowing is not None
    follower = Follower(model, settings.raw, not isinstance(recording, ImageFolder) or recording.has_events)
    observations = Observer(recording, settings.filters).run(settings.windowing, start_us, follower.reach)
    first = next(observations, None)
    if first is None:
        raise SettingsError(f"No events of {recording.path} are left after the start; start earlier, or filter less.")
    yield follower.start(first, box)
    for observation in observations:
        if end_us is not None and observation.window.t_end_us > end_us:
            return
        yield follower.step(observation)
