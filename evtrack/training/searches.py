"""Search regions for the bundled models: where their boxes are placed, and what is hidden in them."""

import cmath
from collections.abc import Iterable

import numpy as np
from numpy.random import Generator

from evtrack.boxes import Box
from evtrack.models.crops import SEARCH_FACTOR, Crop, crop_around
from evtrack.models.specs import Spec
from evtrack.training.clips import Clip
from evtrack.training.samples import jitter, scatter

# Of the random searches: those placed as the papers do, where the template is the only clue, those far off, and those
# on a neighbour if there is one, which teach that a thing under the box need not be the target.
SCATTERED_SHARE, ELSEWHERE_SHARE, NEIGHBOUR_SHARE = 0.33, 0.04, 0.35
# Of the searches on the target: those in which its neighbours' events are hidden, as the engine hides other tracks'.
HIDING_SHARE, HIDING_MIN_IOU = 0.2, 0.3
WHOLE = Box(0, 0, 1, 1)
# Of the drifts that may: those that take the box off the target.
LEAVING_SHARE = 0.3
# Of the drifts beside a neighbour: those that span both, where that takes at most so many times the target's extent.
MERGING_SHARE, MAX_MERGED_EXTENT = 0.6, 2.6


def plain_search(clip: Clip, row: int, prior: Box, spec: Spec) -> Crop:
    return crop_around(clip.frame(row), prior, SEARCH_FACTOR, spec.network.search_px, spec.crop)


def search_at(rng: Generator, clip: Clip, row: int, prior: Box, spec: Spec) -> Crop:
    """Crops round `prior`, now and then without the events that lie in a neighbour's box and outside it."""
    crop = plain_search(clip, row, prior, spec)
    if rng.random() < HIDING_SHARE and prior.iou(clip.box(row)) > HIDING_MIN_IOU:
        _hide(crop, (jitter(rng, box, 0.08, 0.1) for box in _neighbours(clip, row)), prior, clip.has_camera)
    return crop


def random_search(rng: Generator, clip: Clip, row: int, spec: Spec) -> tuple[Crop, bool]:
    """A search whose box is placed at random, and whether the target's events have been left in it."""
    chance, target, before = rng.random(), clip.box(row), clip.box(max(0, row - 1))
    if clip.has_look_alike:
        # Only the box's mark can say which is meant. Were it unreliable, the network would learn to take their mean.
        prior = jitter(rng, target, 0.14, 0.2)
    elif chance < SCATTERED_SHARE:
        prior = scatter(rng, target)
    elif chance < SCATTERED_SHARE + ELSEWHERE_SHARE:
        prior = jitter(rng, before, 2, 0.2)
    elif chance < SCATTERED_SHARE + ELSEWHERE_SHARE + NEIGHBOUR_SHARE and (others := _neighbours(clip, row)):
        prior = jitter(rng, others[rng.integers(len(others))].resized(before.w, before.h), 0.1, 0.1)
        if rng.random() < 0.5 and not clip.has_camera and not prior.touches(target):
            # As if the target had gone. Unlike a region from another scene, this one has the same sensor's look.
            crop = plain_search(clip, row, prior, spec)
            _hide(crop, (clip.box(one).scaled(1.2) for one in range(max(0, row - 3), row + 1)), prior, False)
            return crop, False
    else:
        prior = drifted(before, random_drift(rng, clip, row)) if rng.random() < 0.4 else jitter(rng, before, 0.25, 0.2)
    return search_at(rng, clip, row, prior, spec), True


def random_drift(rng: Generator, clip: Clip, row: int, may_leave: bool = False) -> Box:
    """A box that has shrunk onto a part of `WHOLE`, or has grown over what lies beside it, or has gone over to that."""
    target = clip.box(row)
    merged = min(map(target.union, _neighbours(clip, row)), key=lambda box: box.extent_px, default=None)
    is_beside = merged and merged.extent_px < MAX_MERGED_EXTENT * target.extent_px and not clip.has_look_alike
    if merged and is_beside and rng.random() < MERGING_SHARE:
        x, y, w, h = merged.towards(target, rng.uniform(0, 0.4))
        return Box((x - target.x) / target.w, (y - target.y) / target.h, w / target.w, h / target.h)
    if may_leave and rng.random() < LEAVING_SHARE:
        return jitter(rng, WHOLE.shifted(cmath.rect(rng.uniform(0.6, 1.5), rng.uniform(0, cmath.tau))), 0, 0.2)
    w, h = np.exp(rng.random(2) * rng.choice([-0.8, 1])).tolist()
    # Often one side stays on the target's.
    across, down = rng.uniform(-0.5, 1.5, 2).clip(0, 1).tolist()
    return Box(across * (1 - w), down * (1 - h), w, h)


def drifted(box: Box, drift: Box) -> Box:
    """What lies to `box` as `drift` does to `WHOLE`."""
    return Box(box.x + drift.x * box.w, box.y + drift.y * box.h, drift.w * box.w, drift.h * box.h)


def _neighbours(clip: Clip, row: int) -> list[Box]:
    return [Box(*box) for box in clip.others[row].tolist() if box[2] > 0]


def _hide(crop: Crop, boxes: Iterable[Box], kept: Box, has_camera: bool) -> None:
    """Blackens the events in `boxes`, except in `kept`."""
    side_px, (left, top, region_px, _) = len(crop.pixels), crop.region

    def span(start: float, length: float) -> slice:
        return slice(*(round(max(edge / region_px, 0) * side_px) for edge in (start, start + length)))

    def place(box: Box) -> tuple[slice, slice]:
        return span(box.y - top, box.h), span(box.x - left, box.w)

    own = crop.pixels[place(kept)].copy()
    # Each stream has three channels and the box's mark. A camera's stream comes first.
    events = crop.pixels.reshape(side_px, side_px, -1, 4)[:, :, int(has_camera) :, :3]
    for box in boxes:
        events[place(box)] = 0
    crop.pixels[place(kept)] = own
