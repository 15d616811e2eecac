"""Give each track at most one of a step's detections, and each detection to at most one track."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import lap
import numpy as np

from evtrack.boxes import Box
from evtrack.tracking.box_index import BoxIndex
from evtrack.tracking.protocol import Candidate

Owner = TypeVar("Owner")
Choice = TypeVar("Choice")

SAME_OBJECT_IOU = 0.55


@dataclass(eq=False, slots=True)
class Detection(Generic[Owner]):
    """One object in one step: a blob, or the best of the candidates that several tracks' searches have on it."""

    box: Box
    score: float = 0
    candidates: dict[Owner, Candidate] = field(default_factory=dict)


def pool(found: Iterable[tuple[Owner, Candidate]]) -> list[Detection[Owner]]:
    """Groups the candidates that lie on one object. Each owner keeps its best candidate there."""
    detections: list[Detection[Owner]] = []
    index: BoxIndex[Detection[Owner]] = BoxIndex()
    for owner, candidate in sorted(found, key=lambda pair: -pair[1].score):
        for same in index.touching(candidate.box):
            if same.box.iou(candidate.box) >= SAME_OBJECT_IOU:
                same.candidates.setdefault(owner, candidate)
                break
        else:
            detections.append(Detection(candidate.box, candidate.score, {owner: candidate}))
            index.add(candidate.box, detections[-1])
    return detections


def assign(gains: Mapping[Owner, Mapping[Choice, float]]) -> dict[Owner, Choice]:
    """The assignment with the largest sum of gains. `gains` has each owner's choices, whose gains are above zero."""
    best = {owner: max(own, key=own.__getitem__) for owner, own in gains.items() if own}
    if len(set(best.values())) == len(best):
        return best
    columns = {choice: column for column, choice in enumerate({choice: 0 for own in gains.values() for choice in own})}
    costs = np.ones((len(best), len(columns)))
    for row, owner in enumerate(best):
        for choice, gain in gains[owner].items():
            costs[row, columns[choice]] = -gain
    choices, chosen = list(columns), lap.lapjv(costs, extend_cost=True, cost_limit=0)[1].tolist()
    return {owner: choices[column] for owner, column in zip(best, chosen, strict=True) if column >= 0}
