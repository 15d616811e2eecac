"""Boxes the moving object under a click."""

from collections.abc import Iterable

from evtrack.boxes import Box
from evtrack.events import Source
from evtrack.representations.window_reader import WindowReader
from evtrack.settings import Filters
from evtrack.tracking.movers import MIN_OBJECT_PX, Probes
from evtrack.tracking.outlining import bounds, edge_reach, whole_object
from evtrack.tracking.patches import Patch

# A click may miss a box by this share of the sensor's width.
MISS_SHARE = 0.02
# A box that takes up more of the sensor than this is round the scene, not round an object.
MAX_AREA_SHARE = 0.5
# Probes are at most this many times as long as the shown window. What is slower hardly shows in it.
MAX_LENGTHENING = 20
# The shown window is lengthened by these factors until something shows under the click.
LENGTHENINGS = (1, 2, 4, 8)


def box_at(source: Source, filters: Filters, x: float, y: float, t_start_us: int, t_us: int) -> Box | None:
    """The box, for the window from `t_start_us` to `t_us`, of what moves at or just beside a point of the sensor."""
    if not source.has_events:
        return None
    probes, sensor = Probes(WindowReader(source, filters), t_start_us), Box(0, 0, source.width, source.height)
    now_us, shown_us = t_us if source.is_live else t_start_us, t_us - t_start_us
    click = Box.around(x, y, *[2 * MISS_SHARE * source.width] * 2)

    def is_near(patch: Patch) -> bool:
        """The click may lie in the silent middle of an object, of which this is one edge."""
        return edge_reach(patch.box).touches(click)

    def nearest(boxes: Iterable[Box]) -> Box | None:
        hit = (box for box in boxes if box.touches(click) and box.w * box.h < MAX_AREA_SHARE * sensor.w * sensor.h)
        box = min(hit, key=lambda box: (-box.overlap(click), abs(box.position - click.position)), default=None)
        return box and box.intersection(sensor)

    for length_us in sorted(probes.lengths_us, key=lambda one: max(one / shown_us, shown_us / one)):
        if length_us > MAX_LENGTHENING * shown_us:
            continue
        if box := nearest(one.box_for(t_start_us, t_us) for one in probes.movers(now_us, length_us, is_near)):
            return box
    # What turns or fidgets on the spot does not travel, and in clutter nothing stands out.
    for factor in LENGTHENINGS:
        patches = probes.picture(now_us, factor * shown_us).patches
        near = list(filter(is_near, patches))
        for choices in ([whole_object(patch, patches, 0) for patch in near], near):
            if box := nearest(bounds(patch) for patch in choices if len(patch.points) >= MIN_OBJECT_PX):
                return box
    return None
