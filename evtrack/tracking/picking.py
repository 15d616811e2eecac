"""Boxes the moving object under a click.

Short windows show it in pieces, and long ones smear it into its neighbours, each differently. So it is outlined in
windows of many lengths, and the box wins on which they agree best.
"""

from collections.abc import Iterable

from evtrack.boxes import Box
from evtrack.events import Source
from evtrack.representations.window_reader import WindowReader
from evtrack.settings import Filters
from evtrack.tracking.movers import MAX_AREA_SHARE, MAX_OUTLINE_US, MIN_OBJECT_PX, Probes
from evtrack.tracking.outlining import edge_reach, is_sparse, whole_object
from evtrack.tracking.patches import Patch

# A click may miss a box by this share of the sensor's width.
MISS_SHARE = 0.02
# The shown window is doubled up to so many times, or until it has shown the object densely so many times.
MAX_DOUBLINGS, DENSE_LENGTHS = 7, 3
# The box of something whose course is known counts so many times, since its streak is allowed for.
MOVER_WEIGHT = 4
# A box counts by its extent to this power, since a part may be as stable as its whole.
SIZE_EXPONENT = 0.25
NEAR_PATCHES = 4


def box_at(source: Source, filters: Filters, x: float, y: float, t_start_us: int, t_us: int) -> Box | None:
    """The box, for the window from `t_start_us` to `t_us`, of what moves at or just beside a point of the sensor."""
    if not source.has_events:
        return None
    probes, shown_us = Probes(WindowReader(source, filters), t_start_us), t_us - t_start_us
    now_us, sensor = t_us if source.is_live else t_start_us, probes.pictures.sensor
    click = Box.around(x, y, *[2 * MISS_SHARE * source.width] * 2)

    def nearest(boxes: Iterable[Box]) -> Box | None:
        hit = (box for box in boxes if box.touches(click) and box.w * box.h < MAX_AREA_SHARE * sensor.w * sensor.h)
        return min(hit, key=lambda box: (-box.overlap(click), abs(box.position - click.position)), default=None)

    votes, dense_lengths = list[Box](), 0
    lengths_us = (shown_us * 2.0**doublings for doublings in range(-2, MAX_DOUBLINGS + 1))
    for length_us in dict.fromkeys(probes.pictures.whole_clumps_us(max(1, round(one))) for one in lengths_us):
        if dense_lengths == DENSE_LENGTHS or length_us > max(shown_us, MAX_OUTLINE_US):
            break
        picture = probes.pictures.at(now_us, length_us)
        near = _near(picture.patches, click)
        movers = probes.movers(now_us, length_us, lambda patch: edge_reach(patch.box).touches(click))
        if box := nearest(one.box_for(t_start_us, t_us) for one in movers):
            votes += [box] * MOVER_WEIGHT
        # What turns or fidgets on the spot does not travel, and in clutter nothing stands out.
        wholes = {one.box: one for one in (whole_object(patch, picture, 0) for patch in near)}
        if length_us >= shown_us and (
            own := nearest(key for key in wholes if len(wholes[key].points) >= MIN_OBJECT_PX)
        ):
            votes.append(box or own)
            dense_lengths += not is_sparse(wholes[own])
    best = max(votes, key=lambda box: sum(map(box.iou, votes)) * box.extent_px**SIZE_EXPONENT, default=None)
    return best and best.intersection(sensor)


def _near(patches: list[Patch], click: Box) -> list[Patch]:
    """The click may lie in the silent middle of an object, of which these are edges."""
    near = (one for one in patches if edge_reach(one.box).touches(click))
    return sorted(near, key=lambda one: abs(one.points - click.position).min())[:NEAR_PATCHES]
