"""From one patch to the box of its whole object."""

from functools import reduce

import numpy as np

from evtrack.boxes import Box
from evtrack.tracking.patches import Patch, Points

# Two patches are parts of one object if the gap between them is below this share of the larger one's size.
PART_GAP = 0.3
# That is halved if the smaller has over this share of that size, since it could be an object of the same kind.
PEER_SIZE = 0.5
# Edges that lie along the way do not fire, so a gap across the way counts this many times.
ACROSS_WEIGHT = 2
MAX_COMPARED_POINTS = 150
# A lone edge is no thicker, along its way, than so many times that way plus so many pixels.
EDGE_WAYS, EDGE_BLUR_PX = 1.3, 2.5
# An object's two edges span this share of each other's width, and lie at most so many widths apart.
SHARED_WIDTH, MAX_EDGE_GAP = 0.6, 1.8
# The share of the pixels that may lie beyond each side of a box.
STRAY_SHARE = 0.01


def whole_object(patch: Patch, patches: list[Patch], way_px: complex) -> Patch:
    """One of a window's patches, joined with the others of its object. `way_px` is how far that went in the window."""
    parts, others = [patch], {id(one): one for one in patches if one is not patch}
    # The list grows while it is read. Each gap is judged by its own two parts, or a whole would swallow ever more.
    for part in parts:
        parts += [others.pop(key) for key, one in list(others.items()) if _is_near(part, one, way_px)]
    whole = reduce(Patch.union, parts)
    return _with_other_edge(whole, list(others.values()), way_px) if way_px else whole


def is_edge(patch: Patch, way_px: complex) -> bool:
    """Whether the patch is no thicker than a single edge that has gone this way."""
    points = _along(patch.points, way_px)
    lanes = ((points.imag - points.imag.min()) // 2).astype(int)
    fronts, backs = np.full(lanes.max() + 1, -np.inf), np.full(lanes.max() + 1, np.inf)
    np.maximum.at(fronts, lanes, points.real)
    np.minimum.at(backs, lanes, points.real)
    return bool(np.median((fronts - backs)[fronts >= backs]) <= EDGE_WAYS * abs(way_px) + EDGE_BLUR_PX)


def edge_reach(box: Box) -> Box:
    """If the box holds one edge of an object, the square that must hold the rest."""
    side_px = (1 + 2 * MAX_EDGE_GAP) * max(box.w, box.h)
    return box.resized(side_px, side_px)


def bounds(patch: Patch) -> Box:
    """Its box, without the odd noise pixel beside it."""
    points = np.stack([patch.points.real, patch.points.imag])
    (left, top), (right, bottom) = np.quantile(points, [STRAY_SHARE, 1 - STRAY_SHARE], 1).tolist()
    return Box(left - 0.5, top - 0.5, right - left + 1, bottom - top + 1)


def _is_near(first: Patch, second: Patch, way_px: complex) -> bool:
    small, large = sorted((first, second), key=lambda one: one.size_px)
    limit_px = PART_GAP * large.size_px / (2 if small.size_px > PEER_SIZE * large.size_px else 1)
    if not small.box.touches(large.box.resized(large.box.w + 2 * limit_px, large.box.h + 2 * limit_px)):
        return False
    own, theirs = (one.points[:: 1 + len(one.points) // MAX_COMPARED_POINTS] for one in (small, large))
    gaps_px = own[:, None] - theirs
    if way_px:
        gaps_px = _along(gaps_px, way_px)
        gaps_px.imag *= ACROSS_WEIGHT
    return bool(np.abs(gaps_px).min() < limit_px)


def _with_other_edge(patch: Patch, others: list[Patch], way_px: complex) -> Patch:
    """The patch, joined with the nearest one ahead of it or behind it if either is a lone edge.

    An object without texture fires only at its front and at its back.
    """
    own, reach, partners = _along(patch.points, way_px), edge_reach(patch.box), []
    for other in (one for one in others if one.box.touches(reach)):
        theirs = _along(other.points, way_px)
        width_px = max(np.ptp(own.imag), np.ptp(theirs.imag))
        shared_px = min(own.imag.max(), theirs.imag.max()) - max(own.imag.min(), theirs.imag.min())
        gap_px = max(theirs.real.min() - own.real.max(), own.real.min() - theirs.real.max())
        is_in_line = shared_px > SHARED_WIDTH * width_px and gap_px < MAX_EDGE_GAP * width_px
        if is_in_line and (is_edge(patch, way_px) or is_edge(other, way_px)):
            partners.append((gap_px, other))
    return patch.union(min(partners, key=lambda pair: pair[0])[1]) if partners else patch


def _along(points: Points, way_px: complex) -> Points:
    """Turned so that the way lies along the real axis."""
    return points * (abs(way_px) / way_px)
