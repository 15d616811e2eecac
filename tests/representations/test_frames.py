"""Each kernel beside a plain NumPy twin."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from evtrack.boxes import Box
from evtrack.events import CameraFrame, make_events, to_rgb8
from evtrack.representations.activity import MAX_IN_PATCH, MIN_IN_PATCH, Motion
from evtrack.representations.composing import compose
from evtrack.representations.edges import edge_frame
from evtrack.representations.frames import Graded, MultiScale, Picture, TimeSurface
from evtrack.representations.observation import Observation
from evtrack.representations.shrinking import shrink_keeping_edges, shrink_keeping_edges_reference
from evtrack.representations.streams import padded_part
from evtrack.representations.windows import Window, single_window
from support.data import random_events, ring_events

EVENTS = random_events(4000, 40, 30, start_us=0, length_us=8000)


def draw(representation):
    return representation.render(
        single_window(np.array_split(EVENTS, 7), 7000, 8000, representation.lookback_windows), 40, 30
    )


def where(chosen):
    return EVENTS["y"][chosen], EVENTS["x"][chosen]


def test_picture():
    wanted, recent = np.full((30, 40, 3), 255, np.uint8), EVENTS["t_us"] >= 7000
    wanted[where(recent & EVENTS["on"])] = 220, 30, 30
    wanted[where(recent & ~EVENTS["on"])] = 30, 30, 200
    assert_array_equal(draw(Picture()), wanted)


def test_multi_scale():
    wanted = np.zeros((30, 40, 3), np.uint8)
    for channel, since_us in enumerate((7500, 4000, 2000)):
        wanted[..., channel][where(EVENTS["t_us"] >= since_us)] = 255
    assert_array_equal(draw(MultiScale((0.5, 4, 6))), wanted)


@pytest.mark.parametrize("bin_px", [1, 2, 5])
def test_graded_levels_follow_the_counts_in_each_bin(bin_px):
    look, wanted = Graded((0.5, 1, 4), (0.6, 0.4, 0.2)), np.zeros((30 // bin_px, 40 // bin_px, 3))
    for channel, (since_us, gain) in enumerate(zip((7500, 7000, 4000), look.gains, strict=True)):
        counts = np.histogram2d(*where(EVENTS["t_us"] >= since_us), wanted.shape[:2], [(0, 30), (0, 40)])[0]
        wanted[..., channel] = 255 * (1 - (1 - gain / bin_px**1.25) ** counts)
    drawn = look.render(
        single_window(np.array_split(EVENTS, 7), 7000, 8000, look.lookback_windows), 40, 30, 0, 0, bin_px
    )
    assert len(np.unique(drawn)) > 8
    # Each event's rise is rounded to a whole level.
    assert np.abs(drawn - wanted).max() <= 1 + bin_px / 2


def test_time_surface():
    wanted, levels = np.zeros((30, 40, 3)), np.rint(255 * np.exp((EVENTS["t_us"] - 8000) / 500))
    for channel, chosen in enumerate((EVENTS["on"], ~EVENTS["on"], np.ones(len(EVENTS), bool))):
        np.maximum.at(wanted[..., channel], where(chosen), levels[chosen])
    assert_array_equal(draw(TimeSurface(0.5)), wanted)


@pytest.mark.parametrize("noise", [20, 400, 1200])
def test_motion_is_told_from_noise(noise):
    motion = Motion([ring_events([80 + 60j], noise=noise)], 160, 120)
    on_ring = len(motion.within(Box(66, 46, 28, 28))[0])
    assert on_ring > 20
    assert len(motion.everywhere[0]) - on_ring <= 3


@pytest.mark.parametrize("box", [Box(-5, -5, 20, 20), Box(30, 20, 50, 50), Box(60, 60, 5, 5), Box(0, 0, 40, 30)])
def test_motion_equals_a_box_filter(box):
    fired = np.zeros((30, 40), np.uint8)
    fired[where(EVENTS["t_us"] >= 7200)] = 1
    motion, inside = Motion(np.array_split(EVENTS[EVENTS["t_us"] >= 7200], 3), 40, 30), np.zeros((30, 40), bool)
    motion._fewest, inside[box.pixels()] = 7, True
    wanted = (fired > 0) & (cv2.boxFilter(fired, -1, (5, 5), normalize=False, borderType=cv2.BORDER_CONSTANT) >= 7)
    assert 0 < wanted.sum() < fired.sum()
    assert_array_equal(motion.everywhere, np.nonzero(wanted))
    assert_array_equal(motion.within(box), np.nonzero(wanted & inside))


@pytest.mark.parametrize("fewest", range(MIN_IN_PATCH, MAX_IN_PATCH + 1))
def test_motion_is_found_band_by_band_at_every_noise_level(fewest):
    fired = (np.random.default_rng(fewest).random((100, 128)) < np.linspace(0, 1, 128)).astype(np.uint8)
    y, x = np.nonzero(fired)
    motion = Motion([make_events(0 * x, x, y, 0 * x)], 128, 100)
    motion._fewest = fewest
    wanted = fired & (cv2.boxFilter(fired, -1, (5, 5), normalize=False, borderType=cv2.BORDER_CONSTANT) >= fewest)
    assert motion.count(Box(0, 63, 128, 2)) == wanted[63:65].sum()
    assert_array_equal(motion.everywhere, np.nonzero(wanted))


@pytest.mark.parametrize("look", [MultiScale(), TimeSurface(), Picture(), Graded()])
@pytest.mark.parametrize("part", [(5, 3, 10, 12), (-7, -9, 60, 60), (35, 25, 9, 9), (90, 0, 4, 4)])
def test_a_region_drawn_alone_equals_that_part_of_the_whole(look, part):
    observation = Observation(single_window([EVENTS], 7000, 8000, look.lookback_windows), 40, 30)
    assert_array_equal(observation.stream(look)(*part), padded_part(observation.draw(look), *part))


@pytest.mark.parametrize(("side", "size"), [(65, 64), (128, 64), (223, 128), (1001, 64)])
def test_shrinking_equals_its_twin(side, size):
    rng = np.random.default_rng(0)
    square = rng.integers(256, size=(side, side, 3), dtype=np.uint8) * (rng.random((side, side, 3)) < 0.1)
    difference = shrink_keeping_edges(square, size).astype(int) - shrink_keeping_edges_reference(square, size)
    assert np.abs(difference).max() <= 1


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_frames_of_any_depth_and_colour_look_alike(bits):
    grey = np.kron(np.array([[40, 200], [220, 60]]), np.ones((10, 10), int))
    stored = (grey << bits - 8).astype(np.uint8 if bits == 8 else np.uint16)
    assert_array_equal(to_rgb8(stored, bits), np.dstack([grey] * 3))
    assert_array_equal(
        edge_frame(CameraFrame(0, np.dstack([stored] * 3), bits)), edge_frame(CameraFrame(0, grey.astype(np.uint8)))
    )


def test_the_camera_shows_beneath_the_events():
    window = Window(0, 10, (make_events([1], [1], [0], [True]),))
    observation = Observation(window, 2, 1, CameraFrame(0, np.full((1, 2), 55, np.uint8)))
    assert [compose(observation, Picture(), opacity).tolist() for opacity in (0, 0.5, 1)] == [
        [[[level] * 3, [220, 30, 30]]] for level in (255, 155, 55)
    ]
