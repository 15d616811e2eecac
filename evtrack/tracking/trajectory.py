"""From a target's model steps to its rows, which lie on another clock."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from evtrack.boxes import Box
from evtrack.results import Result, State
from evtrack.tracking.motion_filter import MotionFilter
from evtrack.tracking.protocol import Search

# A target that turns up again within so many steps gets boxes along the way between: unflagged, or uncertain.
MAX_BLINK_STEPS, MAX_BRIDGED_STEPS = 2, 30
# When a target turns out to have been another track, at most this many steps are taken from that.
MAX_REVISED_STEPS = 100


class Step(NamedTuple):
    """What was known of a target after one step."""

    t_start_us: int
    t_end_us: int
    box: Box | None
    """What the target covered during the step."""
    velocity_px_us: complex
    score: float
    state: State
    search: Search | None = None

    @property
    def t_us(self) -> float:
        return (self.t_start_us + self.t_end_us) / 2

    def as_row(self, target: str, velocity_px_s: tuple[float, float] | None = None) -> Result:
        row = self.t_start_us, self.t_end_us, self.box, self.score, self.state
        if search := self.search:
            maps = search.region, search.response, search.masks, search.shelves
            return Result(*row, *maps, target=target, velocity_px_s=velocity_px_s)
        return Result(*row, target=target, velocity_px_s=velocity_px_s)


class Trajectory:
    """The steps that rows still need."""

    def __init__(self, first: Step, max_steps: int | None = None) -> None:
        self._first, self._steps = first, deque([first], max_steps)
        self.open_from_us = math.inf
        """The steps after this time may turn out to be another track's."""
        self.previous_state = self._state = first.state
        self._last_box = first.box or Box(0, 0, 1, 1)
        self._row_us = first.t_us
        self.revisable = 0
        """How many of the latest steps may yet be revised."""

    @property
    def first_us(self) -> float:
        return self._steps[0].t_start_us

    @property
    def latest_us(self) -> float:
        """The middle of the latest step."""
        return self._steps[-1].t_us

    @property
    def settled_us(self) -> float:
        """No later step can change a row whose middle lies at or before this time."""
        steps, last = self._steps, len(self._steps) - 1
        if not self.revisable and self.open_from_us == math.inf:
            return steps[-1].t_us
        open_from_us = max(self.open_from_us, steps[max(0, last - MAX_REVISED_STEPS)].t_us)
        return min(steps[max(0, last - self.revisable)].t_us, open_from_us)

    def append(self, step: Step, is_revisable: bool = False) -> None:
        self._steps.append(step)
        self._last_box = step.box or self._last_box
        self.previous_state, self._state = self._state, step.state
        self.revisable = self.revisable + 1 if is_revisable else 0

    def doubt(self, t_us: float) -> None:
        """Makes the first step from this time on uncertain."""
        steps = self._steps
        index = next((index for index, step in enumerate(steps) if step.t_us >= max(t_us, self._row_us)), -1)
        steps[index] = steps[index]._replace(state="uncertain")

    def exchange(self, other: "Trajectory", since_us: float) -> None:
        """Gives each the other's steps after this time, as far as both still have them."""
        since_us = max(since_us, self._steps[0].t_us, other._steps[0].t_us)
        own, theirs = self._pop_after(since_us), other._pop_after(since_us)
        for trajectory, steps in ((self, theirs), (other, own)):
            trajectory.revisable = 0
            for step in steps:
                trajectory.append(step)

    def adopt(self, other: "Trajectory", since_us: float, until_us: float) -> None:
        """Replaces the steps between these times with those that `other` has for them."""
        since_us = max(since_us, self._steps[0].t_us)
        if steps := [step for step in other._steps if since_us < step.t_us < until_us]:
            self._pop_after(max(since_us, steps[0].t_start_us))
            self._steps.extend(steps)

    def rest_since(self, t_us: float) -> None:
        """Holds the box in the steps after this time."""
        moved = self._pop_after(max(t_us, self._steps[0].t_us))
        held = self._steps[-1].box or self._last_box
        for step in moved:
            self.append(step._replace(box=held, velocity_px_us=0, state="resting"))

    def _pop_after(self, t_us: float) -> list[Step]:
        popped = []
        while self._steps[-1].t_us > t_us:
            popped.append(self._steps.pop())
        return popped[::-1]

    def revise(self, before: MotionFilter, after: MotionFilter, rested_until_us: float | None) -> None:
        """Rewrites the revisable steps, in which the target was missing between these two sightings.

        If it turns up where it went missing, or is known to have come from there, it rested. A short way is bridged.
        """
        missing = [self._steps.pop() for _ in range(min(self.revisable, len(self._steps)))][::-1]
        held, way_px = self._last_box, after.box.position - before.box.position
        flown_px = before.velocity_px_us * (after.t_us - before.t_us)
        if abs(way_px) <= min(before.box.extent_px, abs(way_px - flown_px)):
            rested_until_us = after.t_us
        start_us = max(before.t_us, rested_until_us or before.t_us)
        unseen = sum(step.t_us > start_us for step in missing)
        for step in missing:
            if step.t_us <= start_us:
                step = step._replace(box=held, state="resting")
            elif unseen <= MAX_BRIDGED_STEPS:
                box = held.shifted(way_px * (step.t_us - start_us) / (after.t_us - start_us))
                step = step._replace(box=box, state="tracking" if unseen <= MAX_BLINK_STEPS else "uncertain")
            self._steps.append(step)

    def row(self, t_start_us: int, t_end_us: int, target: str, clip: Callable[[Box], Box]) -> Result:
        """The row for this window, which belongs to its middle. Rows must be asked for in time order."""
        steps, t_us = self._steps, (t_start_us + t_end_us) / 2
        has_hidden_doubt = False
        while len(steps) > 1 and steps[1].t_us <= t_us:
            passed = steps.popleft()
            has_hidden_doubt |= passed.state == "uncertain" and passed.t_start_us > self._row_us
        self._row_us = t_us
        before, after = steps[0], steps[min(1, len(steps) - 1)]
        step = before if t_us < (before.t_end_us + after.t_start_us) / 2 else after
        box = step.box
        if box and step.state != "resting":
            if before.box and after.box and before.t_us < t_us < after.t_us:
                box = before.box.towards(after.box, (t_us - before.t_us) / (after.t_us - before.t_us))
            else:
                # A target that has not been seen for longer than a step is not carried on blindly.
                limit_us = 1.5 * (step.t_end_us - step.t_start_us)
                box = box.shifted(step.velocity_px_us * min(max(t_us - step.t_us, -limit_us), limit_us))
        # A doubt that came and went between two rows' middles must still be found.
        state: State = "uncertain" if has_hidden_doubt and box else step.state
        # A score of 1 marks the operator's own row, but the first step may span later rows too.
        score = next((one.score for one in (step, after) if one is not self._first), 0.0)
        row = Step(t_start_us, t_end_us, box and clip(box), 0, score, state, step.search)
        velocity_px_s = 1e6 * step.velocity_px_us
        return row.as_row(target, (velocity_px_s.real, velocity_px_s.imag) if box else None)
