"""Boxes a moving object whose size and speed are unknown. The box network looks at many of each, and they vote."""

from collections.abc import Iterable

import numpy as np

from evtrack.boxes import Box
from evtrack.tracking.box_net import SPAN_ENDS, Crop, Estimate, estimates
from evtrack.tracking.pictures import Pictures

# The network does best where an object's longer side spans about so many cells.
OBJECT_CELLS = 22
CELLS_PX = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
# A vote counts by its confidence to this power, and is for the boxes with which it has at least this IoU.
VOTE_EXPONENT, AGREEING_IOU = 8, 0.5
# A box that takes up more of the sensor than this is round the scene, not round an object.
MAX_AREA_SHARE = 0.5
# In box sizes: the seed lies within the first. Beyond the second, the network looks again from the box's middle.
REACH, CORE = 1.4, 0.6
EDGE_ASPECT = 0.5


def outline(
    pictures: Pictures, t_us: int, seed: Box, sizes_px: tuple[float, float], lengths_us: Iterable[int]
) -> Estimate | None:
    """The object at this time, of which `seed` is a part, and whose longer side may be in that range.

    It is sought in windows of those lengths, which rise. Those with too many events are left out, but for the first.
    """
    sensor, views = pictures.sensor, list[tuple[int, int]]()
    low_px, high_px = (min(size_px, 0.75 * max(sensor.w, sensor.h)) / OBJECT_CELLS for size_px in sizes_px)
    cells_px = [one for one in CELLS_PX if low_px <= one <= high_px] or [max(1, round(high_px))]
    for length_us in lengths_us:
        longer = pictures.window(t_us, SPAN_ENDS[-1] * length_us)
        if views and longer.event_count > pictures.max_events:
            break
        window = longer
        views += ((cell_px, pictures.direction * length_us) for cell_px in cells_px)
    events, max_area_px = window.events, MAX_AREA_SHARE * sensor.w * sensor.h

    def vote(points: list[complex]) -> Estimate | None:
        found = estimates(events, t_us, [Crop(point, *view) for point in points for view in views])
        votes = [one for one in found if one.box.w * one.box.h < max_area_px and one.box.scaled(REACH).touches(seed)]
        return _consensus(votes) if votes else None

    first = vote(_points_in_object(seed))
    if first is None or first.box.scaled(CORE).touches(seed.resized(0, 0)):
        return first
    return vote([first.box.position])


def _points_in_object(seed: Box) -> list[complex]:
    """Its centre; and if it is so thin that it may be one edge of a plain object, a point on either side."""
    across_px = 0.4 * (seed.h if seed.w < EDGE_ASPECT * seed.h else 1j * seed.w if seed.h < EDGE_ASPECT * seed.w else 0)
    return [seed.position + side * across_px for side in ((-1, 0, 1) if across_px else (0,))]


def _consensus(votes: list[Estimate]) -> Estimate:
    """The weighted mean of those that agree with the one that has the most support."""
    ious = np.array([[one.box.iou(other.box) for other in votes] for one in votes])
    weights = np.array([one.confidence for one in votes]) ** VOTE_EXPONENT + 1e-300
    weights *= ious[(ious @ weights).argmax()] > AGREEING_IOU
    box, *rest = (np.average(values, 0, weights).tolist() for values in zip(*votes, strict=True))
    return Estimate(Box(*box), *rest)
