"""Decides when each target steps, and reads its windows."""

from functools import lru_cache

from evtrack.boxes import Box
from evtrack.representations.activity import Motion, MotionEverywhere
from evtrack.representations.observation import Observation
from evtrack.representations.window_reader import WindowReader
from evtrack.representations.windows import MAX_SILENCE_US, Window
from evtrack.tracking.box_index import BoxIndex
from evtrack.tracking.clumps import clump_period_us
from evtrack.tracking.conduct import Conduct
from evtrack.tracking.margin import unswept
from evtrack.tracking.protocol import Tracker
from evtrack.tracking.scene import NEAR_REACH, Scene
from evtrack.tracking.target import Target
from evtrack.tracking.time_scale import TimeScale
from evtrack.tracking.view import View
from evtrack.tracking.window_choice import first_step

# A burst this late in a step does not cut it short, so that steps stay in line with the rows.
LATE_BURST_SHARE = 0.7
MAX_CLUMPS_MISSED = 2.5
MIN_JOINED_SHARE = 0.25
# A longer skip is as bad as a gap: the targets are sought anew after it.
MAX_SKIPPED_US = 3_000_000


class Stepper:
    def __init__(self, tracker: Tracker, conduct: Conduct, reader: WindowReader) -> None:
        self._tracker, self._conduct, self._reader = tracker, conduct, reader
        self._scene = Scene(tracker, reader.source.has_events)
        self._last_event_us = self._row_end_us = 0
        self._clump_period_us: int | None = None
        self._has_begun = False
        # Every target counts its events, mostly in the same window.
        self._counted_window = lru_cache(maxsize=1)(reader.window)
        self.targets = self._scene.targets
        self.lookback_windows = conduct.lookback_windows

    def add(self, name: str, row: Observation, box: Box) -> Target:
        """Starts a target, whose box was drawn on the window of `row`."""
        frame, reader = row, self._reader
        if not self._conduct.keeps_windows:
            if not self._has_begun:
                self._clump_period_us = clump_period_us(reader, row.t_start_us)
            span_us = first_step(reader, box, row.t_start_us, row.t_us, self._clump_period_us)
            frame = reader.at(*span_us, self.lookback_windows)
        view = self._view(frame)
        if frame.window.duration_us < row.window.duration_us:
            box = unswept(box, self._view(row).motion, view.motion)
        scale = TimeScale(frame.window, box, view.motion.count(box), self._clump_period_us)
        self._scene.add(Target(name, self._tracker, self._conduct, view, box, scale))
        self._last_event_us, self._row_end_us, self._has_begun = frame.window.t_end_us, row.t_us, True
        return self.targets[-1]

    def adopt(self, other: "Stepper") -> None:
        """Takes over the targets of a stepper that has reached the same row."""
        for target in other.targets:
            self._scene.add(target)
        self._last_event_us, self._row_end_us = other._last_event_us, other._row_end_us
        if not self._has_begun:
            self._clump_period_us, self._has_begun = other._clump_period_us, True

    def remove(self, target: Target) -> None:
        self._scene.remove(target)

    def set_step_budget(self, budget_us: float) -> None:
        """Lengthens the steps, as far as the targets' speeds allow, until each has this much time to itself."""
        affordable_us = budget_us * sum(target.is_followed for target in self.targets)
        for target in self.targets:
            target.time_scale.affordable_us = affordable_us

    def advance(self, row: Observation) -> int:
        """Takes every step that is due by the row's end. Returns how many found their target."""
        window = row.window
        if not self.targets:
            self._reader.keep_from(window.t_start_us)
            return 0
        # What a live schedule has left out for lack of time, and a replay as a long silence, gets no steps either.
        source, unseen_us = self._reader.source, window.t_start_us - self._row_end_us
        is_gap = unseen_us > 0 and source.is_in_gap(self._row_end_us, window.t_start_us)
        has_skipped = is_gap or unseen_us > (0 if source.is_live else MAX_SILENCE_US / 2)
        if is_gap or (has_skipped and source.is_live):
            self._scene.pass_unseen(unseen_us, is_gap or unseen_us > MAX_SKIPPED_US)
        self._row_end_us = window.t_end_us
        for scale in (target.time_scale for target in self.targets):
            scale.row_us = window.duration_us
            if has_skipped:
                # A step may reach back into what was skipped, but a gap would look like stillness.
                own_start_us = window.t_start_us if is_gap else window.t_end_us - round(scale.step_us)
                scale.end_step(max(scale.end_us, min(window.t_start_us, own_start_us)))
        if self._conduct.keeps_windows:
            self._scene.step(dict.fromkeys(self.targets, self._view(row)))
            return sum(target.is_detected for target in self.targets)
        steps, due_us = 0, {target: self._due_us(target, window.t_end_us) for target in self.targets}
        while (end_us := min(due_us.values())) <= window.t_end_us:
            starts_us = self._starts_us([target for target in self.targets if due_us[target] == end_us], end_us)
            self._step(starts_us, end_us)
            for target in starts_us:
                steps += target.is_detected
                due_us[target] = end_us + 1 if end_us == window.t_end_us else self._due_us(target, window.t_end_us)
        scales = (target.time_scale for target in self.targets)
        self._reader.keep_from(min(one.end_us - round(2 * self.lookback_windows * one.step_us) for one in scales))
        return steps

    def _step(self, starts_us: dict[Target, int], end_us: int) -> None:
        views: dict[Target, View] = {}
        by_start: dict[int, View] = {}
        for target, start_us in starts_us.items():
            target.time_scale.end_step(end_us)
            if start_us not in by_start:
                frame = self._reader.at(start_us, end_us, self.lookback_windows)
                if not self._has_data(frame.window):
                    continue
                by_start[start_us] = self._view(frame)
            views[target] = by_start[start_us]
        if views:
            self._scene.step(views)

    def _due_us(self, target: Target, row_end_us: int) -> int:
        """When the target's next step ends; any time past the row's end if that is not yet known."""
        scale = target.time_scale
        planned_us = scale.planned_end_us(row_end_us)
        until_us = min(planned_us, row_end_us)
        if until_us <= scale.counted_us:
            return planned_us
        burst_us = scale.count(self._counted_window(scale.counted_us, until_us).pieces, target.filter.box, until_us)
        if burst_us is None or target.state == "lost":
            return planned_us
        return until_us if burst_us - scale.end_us > LATE_BURST_SHARE * (until_us - scale.end_us) else burst_us

    def _starts_us(self, due: list[Target], end_us: int) -> dict[Target, int]:
        """Where the windows begin: for the targets that are due, and for those near them, which are judged together."""
        starts_us = {target: target.time_scale.end_us for target in due}
        if len(self.targets) == 1:
            return starts_us
        index = BoxIndex((one.filter.box, one) for one in self.targets if one.state != "lost")
        group, joined = sorted(due, key=lambda one: (one.state == "resting", one.time_scale.step_us)), set[Target]()
        for target in group:
            joined.add(target)
            for other in () if target.state == "lost" else index.touching(target.filter.box.scaled(NEAR_REACH)):
                scale = other.time_scale
                if other not in joined and end_us > scale.end_us:
                    # In a much shorter window than its own, a slow target would not show.
                    own_us = end_us - (0 if other.state == "resting" else round(MIN_JOINED_SHARE * scale.step_us))
                    if other not in starts_us:
                        group.append(other)
                    # However far its window reaches back, the middle must lie after that of its last step.
                    earliest_us = round(2 * other.trajectory.latest_us) - end_us + 1
                    starts_us[other] = max(min(starts_us[target], own_us), earliest_us)
                    joined.add(other)
        return starts_us

    def _has_data(self, window: Window) -> bool:
        """False for an empty window between two clumps, which says nothing."""
        if window.pieces:
            self._last_event_us = window.t_end_us
        return bool(window.pieces) or window.t_end_us - self._last_event_us > MAX_CLUMPS_MISSED * (
            self._clump_period_us or 0
        )

    def _view(self, frame: Observation) -> View:
        window = frame.window
        if not self._reader.source.has_events:
            return View.of(frame, MotionEverywhere(frame.width, frame.height))
        return View.of(frame, Motion(window.pieces, frame.width, frame.height))
