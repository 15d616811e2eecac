import numpy as np
import pytest

from evtrack.boxes import Box
from evtrack.models.crops import crop_around
from evtrack.models.loading import load_model
from evtrack.representations.streams import Frame
from evtrack.results import Overlay
from evtrack.settings import ModelChoice


@pytest.mark.parametrize("box", [Box(80, 50, 32, 32), Box(0, 0, 32, 32), Box(168, 108, 32, 32)])
def test_a_mask_cell_lies_on_the_sensor_pixels_that_its_token_saw(box, monkeypatch):
    """With the attention replaced by brightness, the marked spot of each stream must be the cell that goes."""
    model = load_model(ModelChoice("sttrack"), "cpu")
    tracker, seen, embed = model.tracker(), [], model.runner.network.embed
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
    tracker.start(Frame.of(frame), box)
    masks = tracker.update(Frame.of(frame)).masks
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
    tracker, frame = load_model(ModelChoice("sttrack"), "cpu").tracker(), Frame.of(np.zeros((100, 100, 6), np.uint8))
    tracker.start(frame, Box(40, 40, 20, 20))
    assert tracker.update(frame).masks.values.sum((2, 3)).tolist() == [[0, 0], [9, 9], [19, 19]]
