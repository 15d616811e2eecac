"""Each kernel beside a plain NumPy twin."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from evtrack.events import CameraFrame, join_events, make_events, to_rgb8
from evtrack.representations.activity import moving_pixels
from evtrack.representations.composing import compose
from evtrack.representations.edges import edge_frame
from evtrack.representations.frames import MultiScale, Picture, TimeSurface
from evtrack.representations.kernels import count_events
from evtrack.representations.observation import Observation
from evtrack.representations.windows import Window, single_window
from support.data import random_events, ring_events

EVENTS = random_events(4000, 40, 30, start_us=0, length_us=8000)


def draw(representation):
    return representation.render(single_window(np.array_split(EVENTS, 7), 7000, 8000, representation.reach), 40, 30)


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


def test_time_surface():
    wanted, levels = np.zeros((30, 40, 3)), np.rint(255 * np.exp((EVENTS["t_us"] - 8000) / 500))
    for channel, chosen in enumerate((EVENTS["on"], ~EVENTS["on"], np.ones(len(EVENTS), bool))):
        np.maximum.at(wanted[..., channel], where(chosen), levels[chosen])
    assert_array_equal(draw(TimeSurface(0.5)), wanted)


def test_counts():
    events, counts, wanted = (
        join_events([EVENTS, make_events([7999] * 300, 3, 4, True)]),
        np.zeros((30, 40), np.uint8),
        np.zeros((30, 40)),
    )
    count_events(counts, events, 3000)
    np.add.at(wanted, (events["y"], events["x"]), events["t_us"] >= 3000)
    assert_array_equal(counts, wanted.clip(max=255))


@pytest.mark.parametrize("noise", [20, 400, 1200])
def test_motion_is_told_from_noise(noise):
    moving = moving_pixels([ring_events([80 + 60j], noise=noise)], 0, 160, 120)
    on_ring = moving[46:74, 66:94].sum()
    assert on_ring > 20
    assert moving.sum() - on_ring <= 3


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_frames_of_any_depth_and_colour_look_alike(bits):
    grey = np.kron(np.array([[40, 200], [220, 60]]), np.ones((10, 10), int))
    stored = (grey << bits - 8).astype(np.uint8 if bits == 8 else np.uint16)
    assert_array_equal(to_rgb8(stored), np.dstack([grey] * 3))
    assert_array_equal(
        edge_frame(CameraFrame(0, np.dstack([stored] * 3))), edge_frame(CameraFrame(0, grey.astype(np.uint8)))
    )


def test_the_camera_shows_beneath_the_events():
    window = Window(0, 10, (make_events([1], [1], [0], [True]),))
    observation = Observation(window, 2, 1, CameraFrame(0, np.full((1, 2), 55, np.uint8)))
    assert [compose(observation, Picture(), opacity).tolist() for opacity in (0, 0.5, 1)] == [
        [[[level] * 3, [220, 30, 30]]] for level in (255, 155, 55)
    ]
