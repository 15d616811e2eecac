"""Lays one clip over another, so that the target has a companion at its side, as a ball has a foot.

Simulated objects that cross soon part again, and a network then learns to put one box round whatever touches.
"""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from evtrack.events import Image
from evtrack.representations.streams import Frame
from evtrack.simulator.motion import log_uniform, wander
from evtrack.training.clips import Clip

# A companion's extent, in the target's.
MIN_EXTENT_RATIO, MAX_EXTENT_RATIO = 0.5, 3
# Between the centres, where 1 means that the boxes just touch.
MIN_DISTANCE, MAX_DISTANCE = 0.55, 1.8
# The mean level, of 255, of the picture round a companion. A busier one would drown the target.
MAX_BACKGROUND_LEVEL = 20


def can_take_companion(clip: Clip) -> bool:
    """Whether the clip is simulated, and shows events alone."""
    return clip.scene is not None and not clip.has_camera


def has_plain_background(clip: Clip) -> bool:
    """Whether its picture has little in it but its target."""
    row = int(clip.visible_rows[0])
    box, frame = clip.box(row), clip.frame(row)
    picture = frame.streams[0](0, 0, frame.width, frame.height)
    picture[box.pixels()] = 0
    return bool(picture.mean() < MAX_BACKGROUND_LEVEL)


def is_compatible(clip: Clip, companion: Clip) -> bool:
    """Whether the two are of different scenes, and have targets of about one size."""
    ratio = _usual_extent_px(companion) / _usual_extent_px(clip)
    return clip.scene is not companion.scene and MIN_EXTENT_RATIO < ratio < MAX_EXTENT_RATIO


def accompanied(rng: Generator, clip: Clip, companion: Clip) -> Clip:
    """`clip` with the other's picture laid over each row, moved so that its target stays beside this one's."""
    count, visible = len(clip.boxes), companion.visible_rows
    rows = np.concatenate([visible, visible[::-1]]).take(rng.integers(len(visible)) + np.arange(count), mode="wrap")
    own, theirs = clip.boxes, companion.boxes[rows]
    angle = rng.uniform(0, 2 * np.pi) + rng.random() * wander(rng, count, log_uniform(rng, 6, 20))
    direction = np.stack([np.cos(angle), np.sin(angle)], axis=1)
    distance = rng.uniform(0.8, 1.3) + 0.35 * wander(rng, count, log_uniform(rng, 2, 8))
    direction *= (distance.clip(MIN_DISTANCE, MAX_DISTANCE) / np.abs(direction).max(1))[:, None]
    corners = own[:, :2] + (own[:, 2:] - theirs[:, 2:] + direction * (own[:, 2:] + theirs[:, 2:])) / 2
    shifts_px = np.rint(corners - theirs[:, :2]).astype(int)

    def frame(row: int) -> Frame:
        below, above = clip.frame(row), companion.frame(int(rows[row]))
        dx, dy = shifts_px[row].tolist()

        def overlay(index: int, left: int, top: int, *size: int) -> Image:
            parts = below.streams[index](left, top, *size), above.streams[index](left - dx, top - dy, *size)
            return np.asarray(cv2.max(*parts), np.uint8)

        return below._replace(streams=tuple(partial(overlay, index) for index in range(len(below.streams))))

    placed = np.hstack([theirs[:, :2] + shifts_px, theirs[:, 2:]]).astype(np.float32)
    return replace(clip, frame=frame, others=np.concatenate([clip.others, placed[:, None]], axis=1))


def _usual_extent_px(clip: Clip) -> float:
    return clip.box(int(clip.visible_rows[0])).extent_px
