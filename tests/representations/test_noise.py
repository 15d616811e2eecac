import numpy as np
import pytest

from evtrack.boxes import Box
from evtrack.events import make_events
from evtrack.representations.activity import Motion
from evtrack.representations.frames import Graded
from evtrack.representations.noise import TOLERATED_NOISE, excess_noise
from evtrack.representations.observation import Observation
from evtrack.representations.windows import single_window
from support.data import random_events
from support.scenes import merged

WIDTH, HEIGHT, BODY = 160, 120, Box(60, 40, 30, 30)


def noise_events(per_px):
    """Of four windows."""
    return random_events(round(4 * per_px * WIDTH * HEIGHT), WIDTH, HEIGHT, start_us=0, length_us=4000)


def events_at(is_firing, per_px):
    y, x = np.repeat(np.nonzero(is_firing), 4 * per_px, axis=1)
    return make_events(np.arange(len(x)) % 4 * 1000, x, y, True)


def last_window(*parts):
    return single_window(np.array_split(merged(*parts), 3), 3000, 4000, 4)


def body_mask():
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[BODY.pixels()] = True
    return mask


@pytest.mark.parametrize("per_px", [0.01, 0.03, 0.1, 0.3, 1])
def test_noise_is_measured_beside_a_busy_object(per_px):
    window = last_window(noise_events(per_px), events_at(body_mask(), 5))
    assert excess_noise(window, WIDTH, HEIGHT) == pytest.approx(max(0, per_px - TOLERATED_NOISE), rel=0.1, abs=0.02)


def test_clutter_that_reaches_every_patch_is_not_noise():
    shares = np.random.default_rng(0).uniform(0.05, 1, (HEIGHT // 8, WIDTH // 8)).repeat(8, 0).repeat(8, 1)
    is_firing = np.random.default_rng(1).random((HEIGHT, WIDTH)) < shares
    assert excess_noise(last_window(events_at(is_firing, 1)), WIDTH, HEIGHT) == 0


def test_an_object_stands_out_of_heavy_noise_in_a_models_frame():
    mask = body_mask()
    observation = Observation(last_window(noise_events(0.5), events_at(mask, 2)), WIDTH, HEIGHT)
    plain, cleaned = Graded().render(observation.window, WIDTH, HEIGHT)[..., 2], observation.draw(Graded())[..., 2]
    assert plain[~mask].mean() > 160
    assert cleaned[~mask].mean() < 40 and cleaned[mask].mean() > 200


def test_a_sparse_objects_strength_survives_heavy_noise():
    mask = body_mask() & (np.random.default_rng(0).random((HEIGHT, WIDTH)) < 0.3)
    motion = Motion(last_window(noise_events(0.2), events_at(mask, 1)).pieces, WIDTH, HEIGHT)
    assert motion.count(BODY) < 0.5 * mask.sum()
    assert motion.strength(BODY) == pytest.approx(mask.sum(), rel=0.2)
