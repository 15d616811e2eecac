"""The engine: windows and boxes in, rows out. Every front end runs its targets through it."""

import warnings
from collections import deque
from collections.abc import Mapping
from typing import Any

from evtrack.boxes import Box
from evtrack.errors import EvtrackWarning
from evtrack.representations.observation import Observation
from evtrack.representations.window_reader import WindowReader
from evtrack.results import Result
from evtrack.tracking.conduct import conduct_of
from evtrack.tracking.protocol import Tracker
from evtrack.tracking.raw import RawTrack
from evtrack.tracking.stepper import Stepper
from evtrack.tracking.trajectory import Step

# Rows wait for a doubtful stretch to end, but their maps must not fill the memory.
MAX_HELD_ROWS = 20_000


class Engine:
    """Call `start`, then `advance` for each later window, then `finish`.

    Each returns the rows that have become final, in time order, and for one window in the order of the targets.
    """

    def __init__(self, tracker: Tracker, reader: WindowReader) -> None:
        """Unless the source is live, a row waits for the step after it, and a doubtful stretch for its outcome."""
        self.source, self._conduct = reader.source, conduct_of(tracker)
        if reader.source.image_period_us:
            self._conduct = self._conduct._replace(keeps_windows=True)
        self._stepper = Stepper(tracker, self._conduct, reader)
        self.targets = self._stepper.targets
        self.lookback_windows = self._stepper.lookback_windows if self._conduct.keeps_windows else 1
        """How far back the windows that are given to it must reach."""
        self._held: deque[tuple[int, int]] = deque()

    def start(self, row: Observation, boxes: Mapping[str, Box]) -> list[Result]:
        window, rows = row.window, []
        for name, box in boxes.items():
            target = self._stepper.add(name, row, box)
            if not target.has_template:
                place = ",".join(f"{value:g}" for value in box)
                message = f"Nothing moves in the box {place}; its rows are uncertain unless something starts there."
                warnings.warn(message, EvtrackWarning, stacklevel=2)
            rows.append(Result(window.t_start_us, window.t_end_us, box, 1.0, target.state, target=name))
        return rows

    def advance(self, row: Observation) -> list[Result]:
        self._stepper.advance(row)
        self._held.append((row.window.t_start_us, row.window.t_end_us))
        if self.source.is_live:
            return self.finish()
        targets, rows = self.targets, []
        settled_us = min(target.trajectory.settled_us for target in targets)
        while self._held and (sum(self._held[0]) / 2 <= settled_us or len(self._held) * len(targets) > MAX_HELD_ROWS):
            rows += self._rows(*self._held.popleft())
        return rows

    def finish(self) -> list[Result]:
        return [row for _ in range(len(self._held)) for row in self._rows(*self._held.popleft())]

    def _rows(self, t_start_us: int, t_end_us: int) -> list[Result]:
        return [target.trajectory.row(t_start_us, t_end_us, target.name, target.on_sensor) for target in self.targets]


class RawEngine:
    """The same calls as `Engine`, with one step for each window, whose first candidate is always believed."""

    def __init__(self, tracker: Tracker, reader: WindowReader) -> None:
        self.source, self._tracker, self._conduct = reader.source, tracker, conduct_of(tracker)
        self.lookback_windows = self._conduct.lookback_windows
        self._tracks: dict[str, RawTrack] = {}
        self._states: dict[str, Any] = {}

    def start(self, row: Observation, boxes: Mapping[str, Box]) -> list[Result]:
        self._tracks = {name: RawTrack(box, self._conduct.decoding) for name, box in boxes.items()}
        self._states = {name: self._tracker.init(row, box) for name, box in boxes.items()}
        span_us = row.window.t_start_us, row.window.t_end_us
        return [Result(*span_us, box, 1.0, "tracking", target=name) for name, box in boxes.items()]

    def advance(self, row: Observation) -> list[Result]:
        span_us, rows = (row.window.t_start_us, row.window.t_end_us), []
        regions = [track.expected for track in self._tracks.values()]
        answers = self._tracker.locate([row] * len(regions), list(self._states.values()), regions)
        for name, candidates in zip(self._tracks, answers, strict=True):
            if not candidates:
                rows.append(Result(*span_us, None, 0.0, "lost", target=name))
                continue
            best = candidates[0]
            track = self._tracks[name] = self._tracks[name].moved_to(best.box, best.score, row.width, row.height)
            self._states[name] = self._tracker.update(self._states[name], row, best._replace(box=track.box))
            rows.append(Step(*span_us, track.box, 0, best.score * best.prior, "tracking", best.search).as_row(name))
        return rows

    def finish(self) -> list[Result]:
        return []
