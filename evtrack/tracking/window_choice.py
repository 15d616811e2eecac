"""Choose a window length from the events themselves: long enough to show a shape, short enough not to smear it.

The choice errs short. Half the right length costs the models about a point of SR, and twice the length many.
"""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import Source
from evtrack.representations.activity import Motion
from evtrack.representations.window_reader import WindowReader
from evtrack.settings import ByDuration, Filters
from evtrack.tracking.clumps import clump_period_us
from evtrack.tracking.time_scale import full_picture_px

CHOICES_US = (100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000)
# When nothing moves, there is nothing to go by.
FALLBACK_US = 20_000
# Of a full picture's moving pixels: enough to tell a shape, and where it went.
SHAPED_SHARE = 0.05
# From one window to the next, in box extents; but a small target may always move a few pixels.
MAX_SHIFT, MIN_SHIFT_LIMIT_PX = 0.15, 2.5
# A larger shift counts only if its correlation is better by this in a full picture, and by far more in a sparse one,
# because a few pixels match anywhere by chance.
CORRELATION_MARGIN = 0.01
# A place is taken to have at least this share of the pattern's variance, or a nearly empty one would match well.
MIN_VARIANCE_SHARE = 0.4
# With less than this share of its pixels left in the box, and more than that nearby, the target has left.
EMPTIED_SHARE = 0.3
CELLS_PER_EXTENT = 20
# The choice errs short, so a window this many times as long still suits the target.
MAX_WINDOW_RATIO = 2.6
MAX_PARTS, FULL_SHARE = 16, 0.7
# Rows may be this many times as long as a sharp window, while each longer one spans so much more of the box, but
# hardly more than the box, and few events lie beyond it by more than this share of its extent.
MAX_STREAK_RATIO, MIN_SPAN_GROWTH, MAX_SPANNED_SHARE = 4, 1.15, 1.1
MAX_SPILLED_SHARE, DRAWING_ERROR = 0.03, 0.06
VIEW_SHARE = 0.005
MAX_VIEW_US = 20_000


def window_for_box(reader: WindowReader, box: Box, start_us: int) -> ByDuration:
    return window_for_boxes(reader, [box], start_us)


def window_for_boxes(reader: WindowReader, boxes: Iterable[Box], start_us: int) -> ByDuration:
    """The shortest window that any of the boxes asks for."""
    period_us = clump_period_us(reader, start_us)
    length_us = min(_filling_length_us(reader, box, start_us, period_us) for box in boxes)
    return ByDuration(length_us, length_us)


def _filling_length_us(reader: WindowReader, box: Box, start_us: int, period_us: int | None) -> int:
    """The length for rows. A box round a quick target's streak was drawn on a window that the streak just fills."""
    sharp_us = chosen_us = _length_us(reader, box, start_us, period_us)
    margin_px = 2 * (1 + DRAWING_ERROR * box.extent_px)
    inner, outer = (box.resized(box.w + extra_px, box.h + extra_px) for extra_px in (margin_px, box.extent_px))
    filled = 0.0
    for length_us in _choices_us(period_us):
        if not sharp_us <= length_us <= MAX_STREAK_RATIO * sharp_us:
            continue
        motion = _motion(reader, start_us, length_us)
        y, x = motion.within(inner)
        if not len(x) or motion.count(outer) > (1 + MAX_SPILLED_SHARE) * len(x):
            break
        spanned = (np.ptp(x) + 1) * (np.ptp(y) + 1) / (box.w * box.h)
        if not MIN_SPAN_GROWTH * filled <= spanned <= MAX_SPANNED_SHARE:
            break
        chosen_us, filled = length_us, spanned
    return chosen_us


def _length_us(reader: WindowReader, box: Box, start_us: int, period_us: int | None) -> int:
    """The longest length at which the object in `box` is not smeared, and does not move far between two windows."""
    max_px, choices_us = full_picture_px(box), _choices_us(period_us)
    chosen_us, shaped_px, was_too_long = min(choices_us, key=lambda length_us: abs(length_us - FALLBACK_US)), 0, False
    for length_us in choices_us:
        first = _motion(reader, start_us, length_us)
        moving_px = first.count(box)
        if moving_px < SHAPED_SHARE * max_px:
            continue
        # The shortest length that shows a shape is always allowed.
        if shaped_px:
            if moving_px > max_px or (moving_px == shaped_px and not reader.source.reaches(start_us + length_us)):
                break
            is_too_long = _has_moved_far(first, _motion(reader, start_us + length_us, length_us), box)
            # Sparse pictures mislead now and then, but seldom at two lengths running.
            if is_too_long and was_too_long:
                break
            was_too_long = is_too_long
        shaped_px = moving_px
        if not was_too_long:
            chosen_us = length_us
    return chosen_us


def first_step(reader: WindowReader, box: Box, start_us: int, end_us: int, period_us: int | None) -> tuple[int, int]:
    """The span of a target's first model step, for a box that was drawn on the window [start_us, end_us).

    `period_us` is that of the events' clumps, if they come in any.
    """
    chosen_us, length_us = _length_us(reader, box, start_us, period_us), end_us - start_us
    if length_us <= MAX_WINDOW_RATIO * chosen_us:
        return start_us, max(end_us, start_us + chosen_us) if reader.source.reaches(start_us + chosen_us) else end_us
    # The window smears the target, so the template comes from the part of it in which the box is fullest.
    parts = min(MAX_PARTS, length_us // chosen_us)
    starts_us = [start_us + (length_us - chosen_us) * part // (parts - 1) for part in range(parts)]
    counts = [_motion(reader, t_us, chosen_us).count(box) for t_us in starts_us]
    start_us = next(t_us for t_us, count in zip(starts_us, counts, strict=True) if count >= FULL_SHARE * max(counts))
    return start_us, start_us + chosen_us


def window_for_view(source: Source, start_us: int) -> ByDuration:
    """A length that shows the scene well enough to draw a first box."""
    reader, wanted_px, errors = WindowReader(source, Filters()), VIEW_SHARE * source.width * source.height, {}
    choices_us = _choices_us(clump_period_us(reader, start_us))
    for length_us in (length_us for length_us in choices_us if length_us <= max(MAX_VIEW_US, choices_us[0])):
        moving_px = len(_motion(reader, start_us, length_us).everywhere[0])
        if moving_px >= SHAPED_SHARE * wanted_px:
            errors[length_us] = abs(np.log(moving_px / wanted_px))
        if moving_px >= wanted_px:
            break
    length_us = min(errors, key=errors.__getitem__, default=max(FALLBACK_US, choices_us[0]))
    return ByDuration(length_us, length_us)


def _choices_us(period_us: int | None) -> tuple[int, ...]:
    """For events in clumps, whole numbers of clumps."""
    if not period_us:
        return CHOICES_US
    return tuple(sorted({period_us * max(1, round(length_us / period_us - 0.25)) for length_us in CHOICES_US}))


def _motion(reader: WindowReader, start_us: int, length_us: int) -> Motion:
    source = reader.source
    return Motion(reader.window(start_us, start_us + length_us).pieces, source.width, source.height)


def _has_moved_far(first: Motion, second: Motion, box: Box) -> bool:
    """Whether the pattern in `box` has left it, or matches the second window better far off than near its place."""
    cell_px = max(1, box.extent_px / CELLS_PER_EXTENT)
    reach_cells = round(box.extent_px / cell_px)
    pattern = _picture(first, box, cell_px, 0)
    scene = _picture(second, box, cell_px, reach_cells)
    if not scene.any():
        return False
    if second.count(box) < EMPTIED_SHARE * pattern.sum() < scene.sum():
        return True
    correlation = _correlation(pattern, scene)
    shifts_px = cell_px * np.hypot(*(np.indices(correlation.shape) - reach_cells))
    is_near = shifts_px <= max(MAX_SHIFT * box.extent_px, MIN_SHIFT_LIMIT_PX)
    margin = CORRELATION_MARGIN * (full_picture_px(box) / pattern.sum()) ** 2
    return bool(correlation.max() > correlation[is_near].max() + margin)


def _correlation(pattern: NDArray[np.float32], scene: NDArray[np.float32]) -> NDArray[np.float32]:
    """Pearson's, for every place of the pattern in the scene."""
    centred, ones = pattern - pattern.mean(), np.ones_like(pattern)
    pairs = (scene, centred), (scene, ones), (np.square(scene), ones)
    products, sums, squares = (cv2.matchTemplate(picture, kernel, cv2.TM_CCORR) for picture, kernel in pairs)
    own = max(float(np.square(centred).sum()), 1e-9)
    return np.asarray(products / np.sqrt(own * (squares - sums**2 / pattern.size).clip(MIN_VARIANCE_SHARE * own)))


def _picture(motion: Motion, box: Box, cell_px: float, margin_cells: int) -> NDArray[np.float32]:
    """The blurred number of moving pixels in each cell of the box, and of a margin round it."""
    margin_px = margin_cells * cell_px
    region = Box(box.x - margin_px, box.y - margin_px, box.w + 2 * margin_px, box.h + 2 * margin_px)
    shape = [int(np.ceil(side_px / cell_px)) + 2 * margin_cells for side_px in (box.h, box.w)]
    edges = [start + cell_px * np.arange(cells + 1) for start, cells in zip((region.y, region.x), shape, strict=True)]
    y, x = motion.within(region)
    counts, _, _ = np.histogram2d(y + 0.5, x + 0.5, edges)
    return np.asarray(cv2.GaussianBlur(counts.astype(np.float32), (0, 0), 1), np.float32)
