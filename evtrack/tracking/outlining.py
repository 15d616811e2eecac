"""From one patch to the box of its whole object."""

from functools import reduce

import numpy as np

from evtrack.boxes import Box
from evtrack.tracking.patches import Patch, Points
from evtrack.tracking.pictures import Picture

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
# What an object darkens at its front, it brightens at its back. A patch whose polarity is this one-sided is one half.
ONE_SIDED_SHARE = 0.6
# A patch is sparse with fewer moving pixels than this to each cell of that side that it touches.
SPARSE_PX, SPARSE_CELL_PX = 5, 4
# A faint object's pieces take up at most this share of the view.
MAX_CLUSTER_SHARE = 1 / 3
# The share of the pixels that may lie beyond each side of a box.
STRAY_SHARE = 0.01
# Noise passes for motion this near to an object. It is taken for at most this share of the pixels on each side.
HALO_PX, MAX_HALO_SHARE = 1.5, 0.06


def whole_object(part: Patch, picture: Picture, way_px: complex) -> Patch:
    """One of a window's patches, joined with the others of its object, in a box that leaves out the noise beside it.

    `way_px` is how far the object went in the window, or zero if that is not known.
    """
    whole = _joined(part, picture.patches, way_px)
    if is_sparse(whole) and (cluster := main_part(picture.clusters, whole.box)) and _is_one_object(cluster, picture):
        whole = max(whole, cluster, key=lambda one: one.box.extent_px)
    return whole._replace(box=bounds(whole, picture.noise))


def main_part(patches: list[Patch], box: Box) -> Patch | None:
    """The patch that takes up most of the box."""
    parts = (one for one in patches if one.box.touches(box))
    return max(parts, key=lambda one: one.box.intersection(box).extent_px, default=None)


def is_edge(patch: Patch, way_px: complex) -> bool:
    """Whether the patch is no thicker than a single edge that has gone this way."""
    points = _along(patch.points, way_px)
    lanes = ((points.imag - points.imag.min()) // 2).astype(int)
    fronts, backs = np.full(lanes.max() + 1, -np.inf), np.full(lanes.max() + 1, np.inf)
    np.maximum.at(fronts, lanes, points.real)
    np.minimum.at(backs, lanes, points.real)
    return bool(np.median((fronts - backs)[fronts >= backs]) <= EDGE_WAYS * abs(way_px) + EDGE_BLUR_PX)


def is_sparse(patch: Patch) -> bool:
    cells = patch.points.real // SPARSE_CELL_PX + 1j * (patch.points.imag // SPARSE_CELL_PX)
    return len(cells) < SPARSE_PX * len(np.unique(cells))


def edge_reach(box: Box) -> Box:
    """If the box holds one edge of an object, the square that must hold the rest."""
    side_px = (1 + 2 * MAX_EDGE_GAP) * max(box.w, box.h)
    return box.resized(side_px, side_px)


def bounds(patch: Patch, noise: float) -> Box:
    """Its box, without the noise that lies beside it. `noise` is the share of all pixels that fire by chance."""
    sides = []
    for values, side_px in ((patch.points.real, patch.box.h), (patch.points.imag, patch.box.w)):
        stray_share = STRAY_SHARE + min(noise * HALO_PX * side_px / len(values), MAX_HALO_SHARE)
        sides.append(np.quantile(values, [stray_share, 1 - stray_share]).tolist())
    (left, right), (top, bottom) = sides
    return Box(left - 0.5, top - 0.5, right - left + 1, bottom - top + 1)


def _is_one_object(cluster: Patch, picture: Picture) -> bool:
    """Faint scenery also makes clusters, but wider ones; and what fires densely holds together by itself."""
    is_small = cluster.box.w * cluster.box.h < MAX_CLUSTER_SHARE * picture.sensor.w * picture.sensor.h
    return is_small and is_sparse(cluster)


def _joined(patch: Patch, patches: list[Patch], way_px: complex) -> Patch:
    parts, others = [patch], {id(one): one for one in patches if one is not patch}
    # The list grows while it is read. Each gap is judged by its own two parts, or a whole would swallow ever more.
    for part in parts:
        parts += [others.pop(key) for key, one in list(others.items()) if _is_near(part, one, way_px)]
    whole = reduce(Patch.union, parts)
    return _with_other_edge(whole, list(others.values()), way_px)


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
    reach, partners = edge_reach(patch.box), []
    for other in (one for one in others if one.box.touches(reach)):
        are_halves = _are_halves(patch, other)
        # Two halves lie along the way, even if that is not known.
        if not (heading := way_px or (are_halves and other.box.position - patch.box.position)):
            continue
        own, theirs = _along(patch.points, heading), _along(other.points, heading)
        width_px = max(np.ptp(own.imag), np.ptp(theirs.imag))
        shared_px = min(own.imag.max(), theirs.imag.max()) - max(own.imag.min(), theirs.imag.min())
        gap_px = max(theirs.real.min() - own.real.max(), own.real.min() - theirs.real.max())
        is_in_line = shared_px > SHARED_WIDTH * width_px and gap_px < MAX_EDGE_GAP * width_px
        if is_in_line and (are_halves or is_edge(patch, way_px) or is_edge(other, way_px)):
            partners.append((gap_px, other))
    return patch.union(min(partners, key=lambda pair: pair[0])[1]) if partners else patch


def _are_halves(first: Patch, second: Patch) -> bool:
    low, high = sorted(one.polarity / len(one.points) for one in (first, second))
    return min(-low, high) > ONE_SIDED_SHARE


def _along(points: Points, way_px: complex) -> Points:
    """Turned so that the way lies along the real axis."""
    return points * (abs(way_px) / way_px)
