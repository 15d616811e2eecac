"""Targets in a batch must get the answers that they get alone."""

import numpy as np

from evtrack.events import CameraFrame
from evtrack.representations.observation import Observation
from evtrack.representations.windows import Backlog, windows_by_duration
from support.data import RING_PATH, ring_box, ring_events
from support.tracks import assert_same_estimates


def assert_batches_equal_single_targets(model, most_targets=5, **tolerances):
    """The batch changes its size on every step, so its targets also differ in how many steps they have taken."""
    camera = CameraFrame(0, np.full((120, 160), 99, np.uint8)) if model.spec.needs_camera else None
    windows = windows_by_duration(Backlog([ring_events(RING_PATH[:8])]), 0, 10_000, lookback_windows=8)
    first, *frames = (Observation(window, 160, 120, camera) for window in windows)
    shifts = [complex(number % 6 - 3, number // 6 - 3) for number in range(most_targets)]
    together = [model.init(first, ring_box(RING_PATH[0] + shift)) for shift in shifts]
    alone = [model.init(first, ring_box(RING_PATH[0] + shift)) for shift in shifts]
    counts = most_targets, 2, most_targets, most_targets - 1, most_targets, most_targets, most_targets
    for frame, centre, count in zip(frames, RING_PATH[1:], counts, strict=False):
        boxes = [ring_box(centre + shift) for shift in shifts[:count]]
        got = [found[0] for found in model.locate([frame] * count, together[:count], boxes)]
        wanted = [model.locate([frame], [state], [box])[0][0] for state, box in zip(alone, boxes, strict=False)]
        assert_same_estimates(got, wanted, **tolerances)
        for states, found in ((together, got), (alone, wanted)):
            for index, box in enumerate(boxes):
                states[index] = model.update(states[index], frame, found[index]._replace(box=box, score=1, prior=1))
