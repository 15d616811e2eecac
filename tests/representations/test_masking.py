import numpy as np
import pytest

from evtrack.events import join_events, make_events
from evtrack.representations.frames import Graded
from evtrack.representations.masking import MaskedWindow
from evtrack.representations.windows import single_window

RNG = np.random.default_rng(0)
EVENTS = make_events(np.arange(8000), *RNG.integers(0, (60, 45, 2), (8000, 3)).T)
WINDOW = single_window(np.array_split(EVENTS, 7), 7000, 8000, 4)
IS_SHOWN = RNG.random((17, 23)) < 0.5
ON_SENSOR = np.pad(IS_SHOWN, ((9, 19), (20, 17)), constant_values=True)


def test_the_events_are_those_of_the_shown_pixels():
    masked, wanted = MaskedWindow(WINDOW, 20, 9, IS_SHOWN), EVENTS[ON_SENSOR[EVENTS["y"], EVENTS["x"]]]
    assert masked.events.tolist() == wanted[wanted["t_us"] >= 7000].tolist()
    assert join_events(masked.history).tolist() == wanted[(wanted["t_us"] >= 4000) & (wanted["t_us"] < 7000)].tolist()


@pytest.mark.parametrize("bin_px", [1, 2, 3])
@pytest.mark.parametrize(("left", "top"), [(0, 0), (25, 11), (-7, -14), (-40, 0), (50, 30)])
def test_a_drawing_lacks_the_bins_whose_middle_is_hidden(left, top, bin_px):
    part = 36, 30, left, top, bin_px
    middles = np.pad(ON_SENSOR, 50, constant_values=True)[50 + top :, 50 + left :][
        bin_px // 2 : 30 : bin_px, bin_px // 2 : 36 : bin_px, None
    ]
    drawn = Graded().render(MaskedWindow(WINDOW, 20, 9, IS_SHOWN), *part)
    np.testing.assert_array_equal(drawn, Graded().render(WINDOW, *part) * middles)


def test_a_single_bin_is_drawn():
    assert Graded().render(WINDOW, 60, 60, 0, 0, 60).tolist() == [[Graded().levels(60)[:, 255].tolist()]]
