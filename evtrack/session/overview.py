"""A recording's event rate and triggers, for the timeline. They fill in by and by, on a thread."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.ingest.live.triggers import external_times_us
from evtrack.ingest.recording import Recording
from evtrack.session.background import Background

BINS = 400
# Only a sample of each bin is counted, so that a recording of hours takes no longer than a short one.
SAMPLE_EVENTS = 20_000


class Overview(Background):
    def __init__(self, recording: Recording, report: Callable[[Exception], None]) -> None:
        self.trigger_times_us = np.zeros(0, np.int64)
        self._recording, self._report = recording, report
        bins = min(BINS, recording.image_count or BINS)
        self._edges_us = np.linspace(recording.t_first_us or 0, (recording.t_last_us or 0) + 1, bins + 1).astype(
            np.int64
        )
        self._rates_per_s = np.zeros(bins)
        super().__init__("overview")

    def rates_per_s(self, times_us: NDArray[np.int64]) -> NDArray[np.float64]:
        return self._rates_per_s[self._edges_us[1:-1].searchsorted(times_us)]

    def _run(self) -> None:
        try:
            self.trigger_times_us = external_times_us(self._recording.triggers())
            for index, (start_us, end_us) in enumerate(pairwise(self._edges_us.tolist())):
                self._rates_per_s[index] = self._rate_per_s(start_us, end_us)
                if not self._wait(timeout_s=0.002):
                    return
        except RecordingError as error:
            self._report(error)

    def _rate_per_s(self, start_us: int, end_us: int) -> float:
        count = 0
        for chunk in self._recording.events(start_us, end_us):
            if count > SAMPLE_EVENTS:
                return count * 1e6 / max(1, int(chunk["t_us"][0]) - start_us)
            count += len(chunk)
        return count * 1e6 / max(1, end_us - start_us)
