from dataclasses import replace

import numpy as np

from evtrack.boxes import Box
from evtrack.representations.streams import Frame
from evtrack.training.clips import Clip
from evtrack.training.companions import accompanied, can_take_companion, has_plain_background, is_compatible
from evtrack.training.searches import drifted, random_drift


def square_clip(side_px, level, background=0, rows=12):
    boxes = np.array([(100 + 2 * row, 80, side_px, side_px) for row in range(rows)], np.float32)

    def frame(row):
        pixels = np.full((180, 240, 3), background, np.uint8)
        pixels[Box(*boxes[row]).pixels()] = level
        return Frame.of(pixels)

    return Clip(frame, boxes, np.ones(rows, np.float32), np.zeros((rows, 0, 4), np.float32), False, scene=object())


def test_a_companion_is_drawn_where_it_is_labelled_beside_the_target():
    target = square_clip(20, 100)
    for seed in range(5):
        clip = accompanied(np.random.default_rng(seed), target, square_clip(16, 200))
        for row in range(12):
            picture, label = clip.frame(row).streams[0](0, 0, 240, 180)[..., 0], Box(*clip.others[row, 0])
            y, x = np.nonzero(picture == 200)
            assert label == (x.min(), y.min(), 16, 16) and picture[clip.box(row).pixels()].min() >= 100
            assert label.touches(clip.box(row).scaled(2.7)) and label.iou(clip.box(row)) < 0.3


def test_only_a_plain_simulated_object_of_about_the_targets_size_is_a_companion():
    target, companion = square_clip(20, 100), square_clip(30, 200)
    assert has_plain_background(companion) and is_compatible(target, companion) and can_take_companion(target)
    assert not has_plain_background(square_clip(30, 200, background=40))
    assert not any(is_compatible(target, other) for other in (target, square_clip(8, 200), square_clip(70, 200)))
    assert not any(map(can_take_companion, [replace(target, has_camera=True), replace(target, scene=None)]))


def test_many_drifts_span_the_target_and_its_neighbour():
    rng, neighbour = np.random.default_rng(0), Box(122, 80, 20, 20)
    clip = replace(square_clip(20, 100), others=np.tile(np.float32(neighbour), (12, 1, 1)))
    boxes = [drifted(clip.box(0), random_drift(rng, clip, 0)) for _ in range(200)]
    assert 0.55 < np.mean([box.overlap(clip.box(0)) > 0.99 and box.overlap(neighbour) > 0.5 for box in boxes]) < 0.8
