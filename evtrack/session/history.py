"""Undo and redo."""

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from evtrack.session.state import SessionState

if TYPE_CHECKING:
    from evtrack.session.detection import Adoption

MAX_UNDO_STEPS, MAX_UNDO_BYTES = 100, 2**27


class Moment(NamedTuple):
    """What undo goes back to."""

    work: SessionState
    active: int
    position_us: int
    adoption: "Adoption | None"


class Step(NamedTuple):
    title: str
    moment: Moment
    """On the step's other side."""
    size_bytes: int
    """Of the rows that the edit let go of."""


class History:
    def __init__(self) -> None:
        self.done: deque[Step] = deque(maxlen=MAX_UNDO_STEPS)
        self.undone: deque[Step] = deque()

    def record(self, title: str, before: Moment, after: SessionState) -> None:
        released = set(before.work.runs).difference(after.runs)
        self.done.append(Step(title, before, sum(run.rows.table.nbytes + run.earlier.nbytes for run in released)))
        self.undone.clear()
        while len(self.done) > 1 and sum(step.size_bytes for step in self.done) > MAX_UNDO_BYTES:
            self.done.popleft()

    def travel(self, now: Moment, backwards: bool) -> Moment | None:
        """Takes one step, if there is one, and returns where it leads."""
        source, destination = (self.done, self.undone) if backwards else (self.undone, self.done)
        if not source:
            return None
        step = source.pop()
        destination.append(step._replace(moment=now._replace(position_us=step.moment.position_us)))
        return step.moment
