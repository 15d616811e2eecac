import numpy as np
import pytest
import torch

from evtrack.boxes import Box
from evtrack.models.crops import GLOW_RADIUS, crop_around
from evtrack.models.loading import load_model
from evtrack.models.weights_files import read_weights
from evtrack.representations.streams import Frame
from evtrack.results import Overlay
from evtrack.settings import ModelChoice
from support.tracks import best_candidate


@pytest.mark.parametrize("box", [Box(80, 50, 32, 32), Box(0, 0, 32, 32), Box(168, 108, 32, 32)])
def test_a_mask_cell_lies_on_the_sensor_pixels_that_its_token_saw(box, monkeypatch):
    """With the attention replaced by brightness, the marked spot of each stream must be the cell that goes."""
    model = load_model(ModelChoice("sttrack"), "cpu")
    seen, embed = [], model.runner.network.embed
    monkeypatch.setattr(model.runner.network, "embed", lambda crops: seen.append(crops) or embed(crops))

    def darkness(queries, keys, layout):
        cells = seen[-1].float().reshape(-1, 8, 16, 8, 16, 2, 4)[..., 0].sum((2, 4))
        return -cells.permute(3, 0, 1, 2).reshape(-1, 64)

    monkeypatch.setattr("evtrack.models.sttrack.bsi_encoder.importance", darkness)
    model.runner.network.backbone.suppressed_counts = [0, 0, 1]
    frame, spots = (
        np.zeros((140, 200, 6), np.uint8),
        [(int(box.x) + 3, int(box.y) + 27), (int(box.x) + 29, int(box.y) + 5)],
    )
    for stream, (x, y) in enumerate(spots):
        frame[y, x, 3 * stream] = 255
    masks = best_candidate(model, frame, box).search.masks
    for stream, (x, y) in enumerate(spots):
        ((row, column),) = np.argwhere(masks.values[-1, stream])
        assert masks.cell_box(row, column).intersection(Box(x, y, 1, 1)) == Box(x, y, 1, 1)


def test_the_crops_fourth_channel_is_the_share_of_each_pixel_under_the_box():
    box = Box(20.3, 30.6, 24.5, 10.2)
    crop = crop_around(Frame.of(np.zeros((99, 99, 3), np.uint8)), box, 2, 16, "area")
    cells = Overlay(lambda: crop.pixels[..., 3], crop.region)
    for (row, column), level in np.ndenumerate(cells.values):
        cell = cells.cell_box(row, column)
        assert level == pytest.approx(255 * (cell.intersection(box).extent_px / cell.w) ** 2, abs=1.01)


def test_the_bundled_model_suppresses_0_15_and_30_percent():
    found = best_candidate(
        load_model(ModelChoice("sttrack"), "cpu"), np.zeros((100, 100, 6), np.uint8), Box(40, 40, 20, 20)
    )
    assert found.search.masks.values.sum((2, 3)).tolist() == [[0, 0], [9, 9], [19, 19]]


def test_the_cells_round_the_box_are_spared_however_little_they_matter(monkeypatch):
    least_in_middle = torch.from_numpy(np.hypot(*np.indices((8, 8)) - 3.5)).float().flatten() / 5
    monkeypatch.setattr("evtrack.models.sttrack.bsi_encoder.importance", lambda *_: least_in_middle.expand(2, -1))
    backbone = read_weights(ModelChoice("sttrack")).network.backbone
    suppressed = backbone(torch.zeros(2, 1, 2 * 16 + 64 + 4, 96))[1][0, -1].unflatten(-1, (8, 8))
    assert not suppressed[:, 2:6, 2:6].any() and suppressed[:, 1, 2:6].all()


def test_what_the_last_layer_suppresses_in_the_events_does_not_reach_the_head():
    network, suppressed = read_weights(ModelChoice("sttrack")).network, torch.zeros(1, 3, 2, 8, 8, dtype=torch.bool)
    suppressed[0, -1, 1, 2, 5] = True
    tokens, detail = torch.ones(1, 64, 96), torch.ones(1, 96, 16, 16)

    def scores_after_change(row, column):
        changed = detail.clone()
        changed[..., 2 * row : 2 * row + 2, 2 * column : 2 * column + 2] = 5
        return network.predict(tokens, changed, suppressed).size

    plain = network.predict(tokens, detail, suppressed).size
    assert torch.equal(scores_after_change(2, 5), plain) and not torch.equal(scores_after_change(5, 2), plain)


def test_a_search_region_marks_the_previous_box_softly():
    crop = crop_around(Frame.of(np.zeros((99, 99, 3), np.uint8)), Box(30, 40, 32, 8), 4, 64, "binned")
    y, x = np.indices((64, 64)) + 0.5 - 32
    assert np.abs(crop.pixels[..., 3] - 255 * np.exp(-((x / 32) ** 2 + (y / 8) ** 2) / GLOW_RADIUS**2)).max() <= 1.01
