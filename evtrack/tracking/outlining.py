"""From a patch that is known to travel, to the box of its whole object."""

import numpy as np

from evtrack.boxes import Box
from evtrack.tracking.patches import Patch, Points

# A lone edge is no thicker, along its way, than so many times that way plus so many pixels.
EDGE_WAYS, EDGE_BLUR_PX = 1.3, 2.5
# An object's two edges span this share of each other's width, and lie at most so many widths apart.
SHARED_WIDTH, MAX_EDGE_GAP = 0.6, 1.8
# The share of the pixels that may lie beyond each side of a box.
STRAY_SHARE = 0.01


def with_other_edge(patch: Patch, others: list[Patch], way_px: complex) -> Patch:
    """The patch, joined with the nearest one ahead of it or behind it if either is a lone edge.

    An object without texture fires only at its front and at its back. `way_px` is how far it went in the window.
    """
    own, is_lone = _along(patch.points, way_px), is_edge(patch, way_px)
    partners, reach = [], patch.box.scaled(1 + 2 * MAX_EDGE_GAP)
    reach = reach.resized(*[max(reach.w, reach.h)] * 2)
    for other in (one for one in others if one is not patch and one.box.touches(reach)):
        theirs = _along(other.points, way_px)
        width_px = max(np.ptp(own.imag), np.ptp(theirs.imag))
        shared_px = min(own.imag.max(), theirs.imag.max()) - max(own.imag.min(), theirs.imag.min())
        gap_px = max(theirs.real.min() - own.real.max(), own.real.min() - theirs.real.max())
        is_in_line = shared_px > SHARED_WIDTH * width_px and gap_px < MAX_EDGE_GAP * width_px
        if is_in_line and (is_lone or is_edge(other, way_px)):
            partners.append((gap_px, other))
    return patch.union(min(partners, key=lambda pair: pair[0])[1]) if partners else patch


def is_edge(patch: Patch, way_px: complex) -> bool:
    """Whether the patch is no thicker than a single edge that has gone this way."""
    points = _along(patch.points, way_px)
    lanes = ((points.imag - points.imag.min()) // 2).astype(int)
    fronts, backs = np.full(lanes.max() + 1, -np.inf), np.full(lanes.max() + 1, np.inf)
    np.maximum.at(fronts, lanes, points.real)
    np.minimum.at(backs, lanes, points.real)
    return bool(np.median((fronts - backs)[fronts >= backs]) <= EDGE_WAYS * abs(way_px) + EDGE_BLUR_PX)


def bounds(patch: Patch) -> Box:
    """Its box, without the odd noise pixel beside it."""
    points = np.stack([patch.points.real, patch.points.imag])
    (left, top), (right, bottom) = np.quantile(points, [STRAY_SHARE, 1 - STRAY_SHARE], 1).tolist()
    return Box(left - 0.5, top - 0.5, right - left + 1, bottom - top + 1)


def _along(points: Points, way_px: complex) -> Points:
    """Turned so that the way lies along the real axis."""
    return points * (abs(way_px) / way_px)
