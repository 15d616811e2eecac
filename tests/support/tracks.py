from dataclasses import replace

import numpy as np

from evtrack.events import CameraFrame
from evtrack.representations.observation import Observation
from evtrack.representations.windows import windows_by_duration
from support.data import RING_PATH, ring_box, ring_events


def ring_estimates(model, steps=8):
    """The tracker's estimates on the ring. Each search is centred on the truth, so that errors do not add up."""
    camera = CameraFrame(0, np.random.default_rng(0).integers(100, 140, (120, 160), np.uint8))
    windows = windows_by_duration(
        [ring_events(RING_PATH[: steps + 1])], 0, 10_000, lookback_windows=model.spec.lookback_windows
    )
    first, *frames = (model.spec.draw(Observation(window, 160, 120, camera)) for window in windows)
    tracker, estimates = model.tracker(), []
    tracker.start(first, ring_box(RING_PATH[0]))
    for frame, centre in zip(frames, RING_PATH, strict=False):
        estimates.append(tracker.look(frame, ring_box(centre)))
        tracker.learn(frame, replace(estimates[-1], box=ring_box(centre)))
    return estimates


def assert_same_estimates(got, wanted, response=1e-4, box_px=0.01):
    assert len(got) == len(wanted) > 0
    np.testing.assert_allclose([e.response.values for e in got], [e.response.values for e in wanted], 0, response)
    np.testing.assert_allclose([e.box for e in got], [e.box for e in wanted], 0, box_px)
