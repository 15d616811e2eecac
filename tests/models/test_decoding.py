import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional as F

from evtrack.boxes import Box
from evtrack.models import decoding, peaks
from evtrack.nn.head import Maps
from evtrack.tracking.conduct import Decoding


def plain_peaks(maps, radius_cells):
    score, cells = maps.score[0], maps.score.shape[-1]
    profile = torch.hann_window(cells + 2, periodic=False)[1:-1]
    prior, boxes = torch.outer(profile, profile), maps.boxes()[0]
    is_peak = (score == F.max_pool2d(score[None], 3, 1, 1)[0]) & (score >= peaks.MIN_CANDIDATE_SCORE)
    lesser = sorted(is_peak.nonzero().tolist(), key=lambda cell: -score[tuple(cell)])
    found = []
    for row, column in [divmod(int((score * prior).argmax()), cells), *lesser]:
        near = tuple(slice(max(0, index - radius_cells), index + radius_cells + 1) for index in (row, column))
        box = ((boxes[:, *near] * score[near] ** 2).sum((1, 2)) / (score[near] ** 2).sum()).tolist()
        if all(Box.around(*box).iou(Box.around(*other[:4])) < peaks.SAME_OBJECT_IOU for other in found):
            found.append([*box, float(score[row, column]), float(prior[row, column])])
    return found[: peaks.MAX_CANDIDATES]


@pytest.mark.parametrize("radius_cells", [0, 1])
@pytest.mark.parametrize("seed", range(8))
def test_the_peak_kernel_equals_its_twin(seed, radius_cells):
    rng = np.random.default_rng(seed)
    score = cv2.GaussianBlur(rng.random((16, 16), np.float32) ** (4 + 20 * seed), (0, 0), 0.8)[None] + 1e-4
    size, offset = rng.uniform(0.15, 0.5, (1, 2, 16, 16)), rng.uniform(-0.5, 0.5, (1, 2, 16, 16))
    maps = Maps(*(torch.tensor(part, dtype=torch.float32) for part in (score, size, offset)))
    found = decoding.find_peaks(decoding.pack_maps(maps)[0].numpy(), radius_cells)
    np.testing.assert_allclose(found, plain_peaks(maps, radius_cells), atol=1e-5)


def test_each_peak_is_a_candidate_with_its_own_box():
    maps = np.stack([np.full((16, 16), level, np.float32) for level in (1e-3, 0.25, 0.25, 0, 0)])
    maps[0, 4, 12], maps[0, 8, 3], maps[0, 8, 4], maps[1, 8, 3] = 0.3, 0.9, 0.5, 0.125
    regions = [Box(0, 0, 16, 16), Box(100, 0, 160, 160)]
    flat, found = decoding.decode(
        torch.from_numpy(np.stack([np.full_like(maps, 0.01), maps])), regions, Decoding(), [(), ()]
    )
    assert len(flat) == 1 and flat[0].search.region == regions[0]
    assert np.allclose([(*one.box, one.score) for one in found], [(120, 60, 20, 40, 0.9), (200, 20, 40, 40, 0.3)])
