from dataclasses import dataclass

import numpy as np

from evtrack.events import CameraFrame
from evtrack.representations.observation import Observation
from evtrack.representations.streams import Frame
from evtrack.representations.windows import Backlog, Window, windows_by_duration
from support.data import RING_PATH, ring_box, ring_events


@dataclass(frozen=True)
class Drawn(Observation):
    """An observation whose frame is given as pixels: (height, width, 3 × streams)."""

    streams: tuple = ()

    @classmethod
    def of(cls, pixels):
        frame = Frame.of(pixels)
        return cls(Window(0, 1, ()), frame.width, frame.height, streams=frame.streams)

    def stream(self, representation):
        # STTrack's first stream looks further back.
        return self.streams[0 if representation.lookback_windows > 4 else -1]


def ring_estimates(model, steps=8):
    """The best candidates on the ring. Each search is centred on the truth, so that errors do not add up."""
    camera = CameraFrame(0, np.random.default_rng(0).integers(100, 140, (120, 160), np.uint8))
    backlog = Backlog([ring_events(RING_PATH[: steps + 1])])
    windows = windows_by_duration(backlog, 0, 10_000, lookback_windows=model.spec.lookback_windows)
    first, *frames = (Observation(window, 160, 120, camera) for window in windows)
    state, estimates = model.init(first, ring_box(RING_PATH[0])), []
    for frame, centre in zip(frames, RING_PATH, strict=False):
        estimates.append(model.locate([frame], [state], [ring_box(centre)])[0][0])
        state = model.update(state, frame, estimates[-1]._replace(box=ring_box(centre)))
    return estimates


def assert_same_estimates(got, wanted, response=1e-4, box_px=0.01):
    assert len(got) == len(wanted) > 0
    responses = ([estimate.search.response.values for estimate in side] for side in (got, wanted))
    np.testing.assert_allclose(*responses, 0, response)
    np.testing.assert_allclose([e.box for e in got], [e.box for e in wanted], 0, box_px)


def best_candidate(model, pixels, box):
    """For a template and a search that are both cut from `pixels`."""
    frame = Drawn.of(pixels)
    return model.locate([frame], [model.init(frame, box)], [box])[0][0]
