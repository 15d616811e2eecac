"""Between two of the operator's boxes: where the track from the first gives way to that back from the second."""

from bisect import bisect_left

import numpy as np

from evtrack.results import Result, Table, plain_result

AGREEING_IOU = 0.5
# After so many rows on which both directions agree, going further back would change nothing.
AGREEING_ROWS = 5
# The forward track is known to go wrong somewhere, most likely where the two part. That counts as this many doubts.
PARTING_DOUBT = 0.5


class Junction:
    """Takes in the backward rows, the latest first, until it can tell which of them to keep."""

    def __init__(self, forward: Table) -> None:
        """`forward` has the rows from the first box up to the second."""
        self._forward = forward
        self._rows: list[Result] = []
        self._ious: list[float] = []
        self._forward_doubts: list[bool] = []
        self.is_decided = len(forward) < 2

    def add(self, row: Result) -> None:
        # The first box's own row always stays.
        if row.t_start_us <= self._forward["t_start_us"][0] or row.t_us <= self._forward["t_us"][0]:
            self.is_decided = True
            return
        other = plain_result(self._forward[min(bisect_left(self._forward["t_us"], row.t_us), len(self._forward) - 1)])
        self._rows.append(row)
        self._ious.append(row.box.iou(other.box) if row.box and other.box else 0)
        self._forward_doubts.append(other.is_doubtful)
        recent = zip(self._ious[-AGREEING_ROWS:], self._forward_doubts[-AGREEING_ROWS:], strict=True)
        self.is_decided = sum(iou > AGREEING_IOU and not is_doubtful for iou, is_doubtful in recent) == AGREEING_ROWS

    def kept(self) -> list[Result]:
        """The latest first. Each row goes to the direction that has met fewer doubts on its way there."""
        if not self._rows:
            return []
        ious = np.array(self._ious)
        agrees = (ious > AGREEING_IOU) & ~np.array(self._forward_doubts)
        parting = int(agrees.argmax()) if agrees.any() else int(ious.argmax()) if ious.any() else len(ious)
        backward_doubts = np.cumsum([row.is_doubtful for row in self._rows])
        forward_doubts = np.cumsum(self._forward_doubts[::-1])[::-1] + PARTING_DOUBT * (np.arange(len(ious)) < parting)
        count = int((backward_doubts < forward_doubts).sum())
        if agrees.any():
            count = min(count, parting)
        kept = self._rows[:count]
        if kept and kept[-1].box and not agrees[count - 1 : count + 1].any():
            kept[-1] = kept[-1].as_uncertain()
        return kept
