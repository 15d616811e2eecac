import numpy as np
import pytest
import torch

from evtrack.boxes import Box
from evtrack.models.decoding import find_peaks, merge_half_turn
from evtrack.models.loading import load_model
from evtrack.nn.head import Maps
from evtrack.representations.streams import Frame
from evtrack.settings import ModelChoice


def test_the_two_views_vote_on_one_box_by_their_scores():
    score, size, offset = torch.full((2, 16, 16), 1e-4), torch.zeros(2, 2, 16, 16), torch.zeros(2, 2, 16, 16)
    # Upright the centre is (5.2, 9.1). Turned it is (10.6, 7.3), which is (5.4, 8.7) upright.
    score[0, 9, 5], size[0, :, 9, 5], offset[0, :, 9, 5] = 0.6, 0.2, torch.tensor([0.2, 0.1])
    score[1, 7, 11], size[1, :, 7, 11], offset[1, :, 7, 11] = 0.2, 0.4, torch.tensor([-0.4, 0.3])
    x, y, w, h, _, peak = find_peaks(merge_half_turn(Maps(score, size, offset)), 0)[0].tolist()
    assert (x, y, w, h, peak) == pytest.approx((5.25 / 16, 9 / 16, 0.25, 0.25, 0.4))


def test_the_bundled_sttrack_tracks_alike_with_the_camera_upside_down():
    pixels = np.zeros((4, 160, 160, 6), np.uint8)
    for step, image in enumerate(pixels):
        image[64 + step : 96 + step, 64 + 3 * step : 96 + 3 * step] = np.tri(32, dtype=np.uint8)[..., None] * 255

    def last_box(images):
        tracker = load_model(ModelChoice("sttrack"), "cpu").tracker()
        tracker.start(Frame.of(images[0]), Box(64, 64, 32, 32))
        return [tracker.update(Frame.of(image)).box for image in images[1:]][-1]

    upright, (x, y, w, h) = last_box(pixels), last_box(pixels[:, ::-1, ::-1])
    assert upright == pytest.approx((160 - x - w, 160 - y - h, w, h), abs=0.05)
