"""Give each track at most one of a step's detections, and each detection to at most one track."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import lap
import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.tracking.protocol import Candidate

Owner = TypeVar("Owner")

SAME_OBJECT_IOU = 0.55
FORBIDDEN = -1e3


@dataclass(eq=False)
class Detection(Generic[Owner]):
    """One object in one step. Several targets' searches may each have a candidate on it."""

    box: Box
    candidates: dict[Owner, Candidate] = field(default_factory=dict)

    @property
    def score(self) -> float:
        return max((candidate.score for candidate in self.candidates.values()), default=0)


def pool(found: Iterable[tuple[Owner, Candidate]]) -> list[Detection[Owner]]:
    """Groups the candidates that lie on one object. Each owner keeps its best candidate there."""
    detections: list[Detection[Owner]] = []
    for owner, candidate in sorted(found, key=lambda pair: -pair[1].score):
        same = next((one for one in detections if one.box.iou(candidate.box) >= SAME_OBJECT_IOU), None)
        if same is None:
            detections.append(same := Detection(candidate.box))
        same.candidates.setdefault(owner, candidate)
    return detections


def assign(gains: NDArray[np.float64]) -> list[int | None]:
    """Each track's detection in the assignment with the largest sum of gains. No pair with a negative gain is made.

    gains: (tracks, detections).
    """
    if not gains.size:
        return [None] * len(gains)
    _, columns, _ = lap.lapjv(-gains, extend_cost=True, cost_limit=0)
    return [column if column >= 0 else None for column in columns.tolist()]
