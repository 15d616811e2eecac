"""From a target's model steps to its rows, which lie on another clock."""

from collections import deque
from typing import NamedTuple

from evtrack.boxes import Box
from evtrack.results import Result, State
from evtrack.tracking.motion_filter import MotionFilter
from evtrack.tracking.protocol import Search

MAX_BRIDGED_STEPS = 30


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

    def as_row(self, target: str) -> Result:
        search = self.search
        maps = (search.region, search.response, search.masks, search.shelves) if search else (None, None, None, ())
        return Result(self.t_start_us, self.t_end_us, self.box, self.score, self.state, *maps, target=target)


class Trajectory:
    """The steps that rows still need."""

    def __init__(self, first: Step) -> None:
        self._steps = deque([first])
        self.previous_state = self._state = first.state
        self._last_box = first.box or Box(0, 0, 1, 1)
        self.revisable = 0
        """How many of the latest steps may yet be revised."""

    @property
    def settled_us(self) -> float:
        """No later step can change a row whose middle lies at or before this time."""
        return self._steps[max(0, len(self._steps) - 1 - self.revisable)].t_us

    def append(self, step: Step, is_revisable: bool = False) -> None:
        self._steps.append(step)
        self._last_box = step.box or self._last_box
        self.previous_state, self._state = self._state, step.state
        self.revisable = self.revisable + 1 if is_revisable else 0

    def revise(self, before: MotionFilter, after: MotionFilter) -> None:
        """Rewrites the revisable steps, in which the target was missing between these two sightings."""
        count, gap_us = min(self.revisable, len(self._steps)), after.t_us - before.t_us
        missing = [self._steps.pop() for _ in range(count)][::-1]
        held = self._last_box
        flown = before.box.shifted(before.velocity_px_us * gap_us)
        has_stayed = abs(after.box.position - before.box.position) < min(
            before.box.extent_px, abs(after.box.position - flown.position)
        )
        for step in missing:
            if has_stayed:
                step = step._replace(box=held, state="resting")
            elif count <= MAX_BRIDGED_STEPS:
                step = step._replace(
                    box=held.shifted((after.box.position - before.box.position) * (step.t_us - before.t_us) / gap_us),
                    state="uncertain",
                )
            self._steps.append(step)

    def row(self, t_start_us: int, t_end_us: int, target: str) -> Result:
        """The row for this window, which belongs to its middle. Rows must be asked for in time order."""
        steps, t_us = self._steps, (t_start_us + t_end_us) / 2
        while len(steps) > 1 and steps[1].t_us <= t_us:
            steps.popleft()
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
        return step._replace(t_start_us=t_start_us, t_end_us=t_end_us, box=box).as_row(target)
