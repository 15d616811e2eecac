"""The engine: windows and boxes in, rows out. Every front end runs its targets through it."""

import math
import warnings
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple, Self

from evtrack.boxes import Box
from evtrack.errors import EvtrackWarning
from evtrack.representations.observation import Observation
from evtrack.representations.reversal import ReversedSource
from evtrack.representations.window_reader import WindowReader
from evtrack.results import Result
from evtrack.tracking.conduct import conduct_of
from evtrack.tracking.endings import Endings
from evtrack.tracking.protocol import Tracker
from evtrack.tracking.raw import RawTrack
from evtrack.tracking.stepper import Stepper
from evtrack.tracking.target import Target
from evtrack.tracking.trajectory import Step

# Rows wait for a doubtful stretch to end, but their maps must not fill the memory.
MAX_HELD_ROWS = 20_000


class BaseEngine(ABC):
    """Call `start`, then `advance` for each later window, then `finish`.

    Between two calls of `advance`, targets may be added with `start` or `join`, and ended with `end`. The calls return
    the rows that have become final, in time order, and for one window in the order in which the targets began.
    """

    lookback_windows: float
    """How far back the windows that are given to it must reach."""
    endable: Container[str] = ()
    """The names of the targets that it ends by itself, once they are lost or follow another's object."""
    steps = 0
    """So far: the steps of single targets that found them. A step budget is worked out from these."""

    def __init__(self, tracker: Tracker, reader: WindowReader) -> None:
        self.reader, self.source, self._tracker = reader, reader.source, tracker

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Of the targets that are running."""

    @abstractmethod
    def start(self, row: Observation, boxes: Mapping[str, Box]) -> list[Result]:
        """Adds targets whose boxes belong to the latest window."""

    @abstractmethod
    def advance(self, row: Observation) -> list[Result]: ...

    @abstractmethod
    def end(self, name: str) -> None:
        """Makes the latest window the target's last."""

    @abstractmethod
    def finish(self) -> list[Result]: ...

    def set_step_budget(self, budget_us: float) -> None:  # noqa: B027  (a raw track steps in every window)
        """Asks for steps so far apart that each step of each target has this much of the source's time to itself."""

    def prepare(self) -> None:
        """Lets the tracker do ahead of time what it can of the next step. No row depends on whether it is called."""
        if prepare := getattr(self._tracker, "prepare", None):
            prepare(self._tracker_states)

    def join(self, name: str, box: Box, windows: Iterator[Observation]) -> list[Result]:
        """Adds a target whose box belongs to the past, after tracking it alone through `windows` up to the latest."""
        alone = type(self)(self._tracker, self.reader)
        rows = alone.start(next(windows), {name: box})
        for row in windows:
            rows = alone.advance(row) or rows
        return self._adopt(alone, (alone.finish() or rows)[-1])

    @property
    @abstractmethod
    def _tracker_states(self) -> list[Any]: ...

    @abstractmethod
    def _adopt(self, other: Self, first_row: Result) -> list[Result]:
        """Takes over the one target of another engine."""


class HeldWindow(NamedTuple):
    t_start_us: int
    t_end_us: int
    targets: list[Target]
    first_rows: list[Result]
    """Of the targets that began in it."""

    @property
    def t_us(self) -> float:
        return (self.t_start_us + self.t_end_us) / 2

    def rows(self) -> list[Result]:
        span_us = self.t_start_us, self.t_end_us
        return [one.trajectory.row(*span_us, one.name, one.on_sensor) for one in self.targets] + self.first_rows


class Engine(BaseEngine):
    """Unless the source is live, a row waits for the step after it, and a doubtful stretch for its outcome."""

    def __init__(self, tracker: Tracker, reader: WindowReader) -> None:
        super().__init__(tracker, reader)
        self._conduct = conduct_of(tracker)
        if reader.source.image_period_us:
            self._conduct = self._conduct._replace(keeps_windows=True)
        self._stepper = Stepper(tracker, self._conduct, reader)
        self.targets = self._stepper.targets
        self.lookback_windows = self._stepper.lookback_windows if self._conduct.keeps_windows else 1
        self._endings, self._held = Endings(), deque[HeldWindow]()

    @property
    def names(self) -> list[str]:
        return [target.name for target in self.targets]

    def start(self, row: Observation, boxes: Mapping[str, Box]) -> list[Result]:
        window, rows = row.window, []
        for name, box in boxes.items():
            target = self._stepper.add(name, row, box)
            # A box that is tracked both ways gets one warning.
            if not (target.has_template or name in self.endable or isinstance(self.source, ReversedSource)):
                place = ",".join(f"{value:g}" for value in box)
                message = f"Nothing moves in the box {place}; its rows are uncertain unless something starts there."
                warnings.warn(message, EvtrackWarning, stacklevel=2)
            rows.append(Result(window.t_start_us, window.t_end_us, box, 1.0, target.state, target=name))
        return self._after_held(rows)

    def advance(self, row: Observation) -> list[Result]:
        self.steps += self._stepper.advance(row)
        if self.endable:
            for target, last_us in self._endings.due(self.targets, self.endable).items():
                self._withdraw(target, last_us)
        self._held.append(HeldWindow(row.window.t_start_us, row.window.t_end_us, list(self.targets), []))
        if self.source.is_live:
            return self.finish()
        held, rows = self._held, []
        settled_us = min((target.trajectory.settled_us for target in self.targets), default=math.inf)
        while held and (held[0].t_us <= settled_us or len(held) * len(self.targets) > MAX_HELD_ROWS):
            rows += held.popleft().rows()
        return rows

    def end(self, name: str) -> None:
        self._stepper.remove(self.targets[self.names.index(name)])

    def finish(self) -> list[Result]:
        return [row for _ in range(len(self._held)) for row in self._held.popleft().rows()]

    def set_step_budget(self, budget_us: float) -> None:
        self._stepper.set_step_budget(budget_us)

    @property
    def _tracker_states(self) -> list[Any]:
        return [target.tracker_state for target in self.targets]

    def _adopt(self, other: Self, first_row: Result) -> list[Result]:
        self._stepper.adopt(other._stepper)
        return self._after_held([first_row])

    def _after_held(self, first_rows: list[Result]) -> list[Result]:
        """The first rows of new targets, unless they have to wait for earlier ones."""
        if not self._held:
            return first_rows
        self._held[-1].first_rows.extend(first_rows)
        return []

    def _withdraw(self, target: Target, last_us: float) -> None:
        """Ends a target, and takes back those of its rows after `last_us` that are still held."""
        self._stepper.remove(target)
        for window in reversed(self._held):
            if window.t_start_us <= last_us or target not in window.targets:
                break
            window.targets.remove(target)


class RawEngine(BaseEngine):
    """One step for each window, whose first candidate is always believed."""

    def __init__(self, tracker: Tracker, reader: WindowReader) -> None:
        super().__init__(tracker, reader)
        self._conduct = conduct_of(tracker)
        self.lookback_windows = self._conduct.lookback_windows
        self._tracks: dict[str, RawTrack] = {}
        self._states: dict[str, Any] = {}

    @property
    def names(self) -> list[str]:
        return list(self._tracks)

    def start(self, row: Observation, boxes: Mapping[str, Box]) -> list[Result]:
        self._tracks |= {name: RawTrack(box, self._conduct.decoding) for name, box in boxes.items()}
        self._states |= {name: self._tracker.init(row, box) for name, box in boxes.items()}
        span_us = row.window.t_start_us, row.window.t_end_us
        return [Result(*span_us, box, 1.0, "tracking", target=name) for name, box in boxes.items()]

    def advance(self, row: Observation) -> list[Result]:
        if not self._tracks:
            return []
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

    def end(self, name: str) -> None:
        del self._tracks[name], self._states[name]

    def finish(self) -> list[Result]:
        return []

    @property
    def _tracker_states(self) -> list[Any]:
        return list(self._states.values())

    def _adopt(self, other: Self, first_row: Result) -> list[Result]:
        self._tracks |= other._tracks
        self._states |= other._states
        return [first_row]
