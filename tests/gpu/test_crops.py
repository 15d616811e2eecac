import numpy as np
import pytest

from evtrack.boxes import Box
from evtrack.events import make_events
from evtrack.models.crops import SEARCH_FACTOR, TEMPLATE_FACTOR, crop_around, square_around
from evtrack.representations.frames import Graded
from evtrack.representations.streams import Frame, GradedStream
from evtrack.representations.windows import Window

pytest.importorskip("triton", reason="Triton is published for Linux only")

# Magnified, nearly too large for single pixels, in bins, over the sensor's corner, and thinner than a crop's pixel.
BOXES = [Box(40.3, 30.8, 5, 7), Box(30, 30, 11.7, 11.7), Box(20.5, 9, 47, 61), Box(-9, 70, 23, 24), Box(50, 9, 0.2, 60)]


@pytest.mark.parametrize(("factor", "looks"), [(SEARCH_FACTOR, 1), (TEMPLATE_FACTOR, 2)])
def test_crops_drawn_by_triton_equal_those_of_the_cpu(device, factor, looks):
    from evtrack.models.gpu_crops import draw_crops

    rng, t_us = np.random.default_rng(0), 2**40 + np.arange(3000)
    x, y = rng.integers(90, size=(2, 3000))
    # More events than a level can count.
    x[::5], y[::5] = 42, 33
    events = make_events(t_us, x, y, x % 2)
    windows = [
        Window(t_us[2400], t_us[-1] + 1, (events[2400:2700], events[2700:]), (events[:2400],)),
        Window(t_us[900], t_us[1200], (events[900:1200],), (events[:900],)),
        Window(0, 1, ()),
    ]
    representations = [Graded(), Graded((8, 3, 5), (0.01, 0.5, 1))][:looks]
    frames = [
        Frame(90, 90, tuple(GradedStream(window, one, noise) for one in representations))
        for window, noise in zip(windows, (0, 0.03, 0), strict=True)
    ]
    frames, squares = [frames[i] for i in (0, 0, 1, 0, 2)], [square_around(b, factor, 32, "binned") for b in BOXES]
    got = draw_crops([frame.streams for frame in frames], squares, BOXES, 32, factor == SEARCH_FACTOR, device)
    wanted = [crop_around(frame, box, factor, 32, "binned").pixels for frame, box in zip(frames, BOXES, strict=True)]
    errors = np.abs(got.cpu().numpy().astype(int) - wanted)
    assert errors.max() <= 1 and errors.mean() < 0.01
