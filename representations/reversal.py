"""A source played backwards, so that the same engine tracks towards its start.

The microsecond t becomes −1 − t, which takes the window [a, b) to [−b, −a).
"""

from collections.abc import Iterator

import numpy as np

from evtrack.events import EARLIEST_US, LATEST_US, CameraFrame, Capabilities, Events, Image, Source, join_events

FIRST_SPAN_US = 10_000
# A source is read forwards, so it is taken in spans of about this many events, from the last to the first.
SPAN_EVENTS = 2**18


class ReversedSource(Capabilities):
    def __init__(self, source: Source) -> None:
        self._source, self.width, self.height = source, source.width, source.height
        self.image_period_us, self.modality, self.has_events = (
            source.image_period_us,
            source.modality,
            source.has_events,
        )
        first_us, last_us = source.t_origin_us or 0, source.t_last_us or 0
        self.t_first_us = self.t_origin_us = -1 - last_us
        self.t_last_us = -1 - first_us
        if source.frame_times_us:
            self.frame_times_us = sorted({-t_us for t_us in (first_us, *source.frame_times_us)})

    def events(self, start_us: int = EARLIEST_US, end_us: int = LATEST_US) -> Iterator[Events]:
        start_us, end_us, span_us = max(start_us, self.t_first_us), min(end_us, self.t_last_us + 1), FIRST_SPAN_US
        while start_us < end_us:
            stop_us = min(start_us + span_us, end_us)
            forwards = join_events(list(self._source.events(-stop_us, -start_us)))
            start_us, span_us = stop_us, max(1, round(span_us * min(2, SPAN_EVENTS / max(1, len(forwards)))))
            if len(forwards):
                # As whole records, which keeps their padding.
                events = np.flip(forwards.view("V16")).copy().view(forwards.dtype)
                events["t_us"], events["on"] = -1 - events["t_us"], ~events["on"]
                yield events

    def latest_frame(self, t_us: int) -> CameraFrame | None:
        """The frame that stands at the window's far end; in a series of pictures, the window's own."""
        source = self._source
        return source.latest_frame(max(-t_us + (self.image_period_us or 0), min(source.frame_times_us[:1], default=0)))

    def is_in_gap(self, start_us: int, end_us: int) -> bool:
        return self._source.is_in_gap(-end_us, -start_us)

    def picture_at(self, t_us: int) -> Image | None:
        return self._source.picture_at(-t_us - (self.image_period_us or 0))

    def reaches(self, t_us: int) -> bool:
        return t_us <= self.t_last_us
