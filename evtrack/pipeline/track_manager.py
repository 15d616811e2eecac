"""Adds targets to a run and ends them: when it is told to, and when Detect finds an object."""

import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, count
from typing import NamedTuple

from evtrack.boxes import Box
from evtrack.errors import EvtrackWarning
from evtrack.events import EARLIEST_US
from evtrack.representations.observation import Observation
from evtrack.results import Result
from evtrack.settings import Detect
from evtrack.tracking.detector import Detector, claim, is_part, is_sought
from evtrack.tracking.engine import BaseEngine, Engine
from evtrack.tracking.movers import Mover


class Change(NamedTuple):
    name: str
    t_us: int = EARLIEST_US
    box: Box | None = None
    """None ends the target."""
    t_end_us: int | None = None
    """Of the window that the box belongs to, if that is shorter than a row."""


class TrackManager:
    """Any thread may call `add` and `end`, and set `detect`. `run` calls the rest, for one engine at a time."""

    def __init__(
        self,
        detect: Detect | None = None,
        taken: Iterable[str] = (),
        occupied: Callable[[int], Iterable[Box]] | None = None,
    ) -> None:
        """Detect gives none of the `taken` names, and leaves alone the boxes that `occupied` returns for a time."""
        self.detect, self._taken, self._occupied = detect, set(taken), occupied or (lambda t_us: ())
        self.detected: set[str] = set()
        """The names of the targets that Detect began. It ends no others."""
        self.reached_us = EARLIEST_US
        """The end of the latest window."""
        self._changes: list[Change] = []
        self._lock, self._names = threading.Lock(), (f"target {number}" for number in count(1))
        self._detector: Detector | None = None
        self._leaps: dict[str, int] = {}
        self._was_full = False

    def add(self, name: str, box: Box, t_start_us: int) -> None:
        """Starts a target, in place of any of that name. The box belongs to the window that begins at `t_start_us`.

        If that window has passed, the target is first tracked up to the present, where its rows begin.
        """
        with self._lock:
            self._taken.add(name)
            self.detected.discard(name)
            self._changes.append(Change(name, t_start_us, box))

    def end(self, name: str, t_us: int | None = None) -> None:
        """The target gets no rows for the windows that begin at or after this time, which by default is now."""
        with self._lock:
            self._changes.append(Change(name, EARLIEST_US if t_us is None else t_us))

    def start(self, engine: BaseEngine, row: Observation, boxes: Mapping[str, Box]) -> list[Result]:
        """`engine.start`, with the changes that are due."""
        self._taken.update(boxes)
        engine.endable, self._detector, changes = self.detected, None, self._due(row)
        rows = engine.start(row, {name: box for name, box in boxes.items() if name not in changes})
        return rows + self._additions(engine, row, changes)

    def advance(self, engine: BaseEngine, row: Observation) -> list[Result]:
        """`engine.advance`, likewise. On a live source, a target that ends says so with a last row, which is lost."""
        names, changes = engine.names, self._due(row)
        for name in changes.keys() & names:
            engine.end(name)
        rows = engine.advance(row) + self._additions(engine, row, changes)
        if engine.source.is_live and (ended := set(names).difference(engine.names)):
            rows += [Result(row.t_start_us, row.t_us, None, 0.0, "lost", target=one) for one in names if one in ended]
        return list(map(self._flagged, rows))

    def finish(self, engine: BaseEngine) -> list[Result]:
        return list(map(self._flagged, engine.finish()))

    def _due(self, row: Observation) -> dict[str, Change]:
        """Takes out the changes that apply from this window on, and returns the last for each name."""
        self.reached_us = row.t_us
        with self._lock:
            due = [one for one in self._changes if one.t_us <= row.t_start_us]
            self._changes = [one for one in self._changes if one.t_us > row.t_start_us]
        return {one.name: one for one in due}

    def _additions(self, engine: BaseEngine, row: Observation, changes: dict[str, Change]) -> list[Result]:
        rows = [result for change in changes.values() for result in _begin(engine, row, change)]
        if (detect := self.detect) and isinstance(engine, Engine):
            return rows + self._detections(engine, row, detect)
        self._detector = None
        return rows

    def _detections(self, engine: Engine, row: Observation, detect: Detect) -> list[Result]:
        self._detector = self._detector or Detector(engine.reader, row.t_start_us)
        present = [target for target in engine.targets if target.state != "lost"]
        loose = [target for target in present if target.name in self.detected and not is_sought(target)]
        taken = [claim(target) for target in present if target not in loose]
        span_us, rows = (row.t_start_us, row.t_us), []
        taken += (box for t_us in span_us for box in self._occupied(t_us))
        for mover in self._detector.new_movers(*span_us, detect, taken, map(claim, loose)):
            if parts := [target.name for target in loose if is_part(target, mover.box_for(*span_us), mover)]:
                # The oldest goes on as the whole from the next window, which has no row of theirs yet.
                with self._lock:
                    self._changes[:0] = [_start_for(parts[0], mover, row), *map(Change, parts[1:])]
                self._leaps[parts[0]] = row.t_us
            elif self._make_room(engine, detect.max_targets):
                name = next(name for name in self._names if name not in self._taken)
                self.detected.add(name)
                rows += _begin(engine, row, _start_for(name, mover, row))
        return rows

    def _flagged(self, row: Result) -> Result:
        """A box that leaps from a part to its whole is uncertain, so that the rows before it get a look."""
        if row.t_us <= self._leaps.get(row.target, row.t_us):
            return row
        del self._leaps[row.target]
        return row.as_uncertain() if row.box else row

    def _make_room(self, engine: Engine, max_targets: int) -> bool:
        """Whether there is room for one more. If need be, the detected target that has rested longest gives way."""
        if len(engine.targets) < max_targets:
            return True
        resting = (one for one in engine.targets if one.name in self.detected and one.is_settled)
        if stalest := min(resting, key=lambda one: one.last_seen.t_us, default=None):
            engine.end(stalest.name)
        elif not self._was_full:
            self._was_full = True
            message = f"Detect is at its limit of {max_targets} targets at once, so some moving objects get none."
            warnings.warn(f"{message} Narrow the size range, or raise --max-targets.", EvtrackWarning, stacklevel=2)
        return stalest is not None


def _start_for(name: str, mover: Mover, row: Observation) -> Change:
    """On the row's window, unless that is much too long for the object, or live, too short to show it."""
    t_start_us = mover.t_start_us if _has_passed(mover.t_start_us, row) else row.t_start_us
    start_us, end_us = mover.known_part(t_start_us, t_start_us + row.window.duration_us)
    box = mover.box_for(start_us, end_us).intersection(Box(0, 0, row.width, row.height))
    return Change(name, start_us, box, None if end_us - start_us == row.window.duration_us else end_us)


def _has_passed(t_start_us: int, row: Observation) -> bool:
    """Whether a window of the row's length that begins then is over before the row begins."""
    return t_start_us + row.window.duration_us <= row.t_start_us


def _begin(engine: BaseEngine, row: Observation, change: Change) -> list[Result]:
    name, t_start_us, box, t_end_us = change
    if box is None:
        return []
    if t_end_us is None and not _has_passed(t_start_us, row):
        return engine.start(row, {name: box})
    length_us = row.window.duration_us
    first_us = t_start_us, t_end_us or t_start_us + length_us
    later_us = ((t_us, t_us + length_us) for t_us in range(first_us[1], row.t_start_us - length_us + 1, length_us))
    # A window without its events would pass for rest.
    spans_us = chain([first_us], (span_us for span_us in later_us if not engine.source.is_in_gap(*span_us)))
    past = (engine.reader.at(*span_us, engine.lookback_windows) for span_us in spans_us)
    return engine.join(name, box, chain(past, [row]))
