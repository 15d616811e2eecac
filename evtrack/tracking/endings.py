"""Decides when a target that Detect began is over."""

from collections.abc import Container, Sequence

from evtrack.tracking.box_index import BoxIndex
from evtrack.tracking.target import LOST_STEPS, Target

# Two moving targets are on one object if this share of the smaller box lies in the other for so many steps.
# Objects that cross part sooner.
DOUBLED_OVERLAP, DOUBLED_STEPS = 0.7, 25


class Endings:
    def __init__(self) -> None:
        self._doubled_since_us: dict[Target, float] = {}

    def due(self, targets: Sequence[Target], endable: Container[str]) -> dict[Target, float]:
        """The endable targets that are lost, or follow another's object. Each has the time of its last good step.

        `targets` are in the order in which they began.
        """
        self._doubled_since_us = {
            target: self._doubled_since_us.get(target, target.filter.t_us) for target in _doubles(targets, endable)
        }
        doubled = {
            target: since_us
            for target, since_us in self._doubled_since_us.items()
            if target.filter.t_us - since_us > DOUBLED_STEPS * target.time_scale.step_us
        }
        return doubled | {one: one.last_seen.t_us for one in targets if one.name in endable and _is_gone(one)}


def _is_gone(target: Target) -> bool:
    """A target in whose box nothing ever moved is not called lost, since an operator may be waiting for it."""
    return target.state == "lost" or (not target.has_template and target.misses >= LOST_STEPS)


def _doubles(targets: Sequence[Target], endable: Container[str]) -> list[Target]:
    """The endable targets that move on top of an older one, or of one of the operator's."""
    senior: BoxIndex[Target] = BoxIndex()
    doubles = []
    for target in sorted((one for one in targets if one.is_followed), key=lambda one: one.name in endable):
        box = target.filter.box
        if target.name in endable and any(
            box.overlap(one.filter.box) > DOUBLED_OVERLAP for one in senior.touching(box)
        ):
            doubles.append(target)
        else:
            senior.add(box, target)
    return doubles
