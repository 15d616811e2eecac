import numpy as np
import pytest
import torch
from msgspec.structs import replace

from evtrack.boxes import Box
from evtrack.models.decoding import find_peaks, pack_maps
from evtrack.models.loading import load_model, make_model
from evtrack.models.sttrack.tracker import merge_half_turns
from evtrack.nn.head import Maps
from evtrack.settings import ModelChoice
from support.tracks import best_candidate


def test_the_two_views_vote_on_one_box_by_their_scores():
    score, size, offset = torch.full((2, 16, 16), 1e-4), torch.zeros(2, 2, 16, 16), torch.zeros(2, 2, 16, 16)
    # Upright the centre is (5.2, 9.1). Turned it is (10.6, 7.3), which is (5.4, 8.7) upright.
    score[0, 9, 5], size[0, :, 9, 5], offset[0, :, 9, 5] = 0.6, 0.2, torch.tensor([0.2, 0.1])
    score[1, 7, 11], size[1, :, 7, 11], offset[1, :, 7, 11] = 0.2, 0.4, torch.tensor([-0.4, 0.3])
    x, y, w, h, peak, _ = find_peaks(pack_maps(merge_half_turns(Maps(score, size, offset)))[0].numpy(), 0)[0].tolist()
    assert (x, y, w, h, peak) == pytest.approx((5.25 / 16, 9 / 16, 0.25, 0.25, 0.4))


def test_with_both_views_sttrack_answers_alike_with_the_camera_upside_down():
    bundled, pixels = load_model(ModelChoice("sttrack"), "cpu"), np.zeros((160, 160, 6), np.uint8)
    model = make_model(bundled.runner, replace(bundled.spec, half_turn=True))
    pixels[65:97, 67:99] = np.tri(32, dtype=np.uint8)[..., None] * 255
    upright, (x, y, w, h) = (
        best_candidate(model, view, Box(64, 64, 32, 32)).box for view in (pixels, pixels[::-1, ::-1])
    )
    assert upright == pytest.approx((160 - x - w, 160 - y - h, w, h), abs=0.1)
