import cv2
import numpy as np
import pytest

from evtrack.boxes import Box
from evtrack.events import make_events
from evtrack.representations.activity import Motion
from evtrack.tracking.blobs import CELLS_PER_EXTENT, MAX_BLOBS, find_blobs


def plain_blobs(y, x, cell_px, min_px):
    rows, columns = (y - y.min()) // cell_px, (x - x.min()) // cell_px
    cells = np.zeros((rows.max() + 1, columns.max() + 1), np.uint8)
    cells[rows, columns] = 1
    labels = cv2.connectedComponents(cv2.dilate(cells, np.ones((3, 3), np.uint8)))[1][rows, columns]
    parts = [np.c_[x, y][labels == label].astype(np.int32) for label in np.unique(labels)]
    return [cv2.boundingRect(part) for part in sorted(parts, key=len, reverse=True) if len(part) >= min_px]


@pytest.mark.parametrize("cell_px", [1, 2, 5])
def test_blobs_equal_opencvs_components(cell_px):
    rng, image = np.random.default_rng(cell_px), np.zeros((200, 300), bool)
    for left, top, w, h in rng.integers([0, 0, 2, 2], [290, 190, 30, 30], (14, 4)):
        image[top : top + h, left : left + w] = True
    places = np.nonzero(image & (rng.random(image.shape) < 0.5))
    wanted = plain_blobs(*places, cell_px, 20)
    assert 3 < len(wanted) <= MAX_BLOBS
    assert sorted(find_blobs(places, cell_px * CELLS_PER_EXTENT, 20)) == sorted(wanted)


@pytest.mark.parametrize("width", [61, 62, 64, 200])
def test_counts_equal_a_box_filter_across_the_words_of_a_row(width):
    rng = np.random.default_rng(width)
    fired = rng.random((40, width)) < 0.25
    y, x = np.nonzero(fired)
    motion = Motion([make_events(0 * x, x, y, True)], width, 40)
    motion._fewest = 7
    moving = fired & (cv2.boxFilter(fired.view(np.uint8), -1, (5, 5), None, (-1, -1), False, cv2.BORDER_CONSTANT) >= 7)
    for box in (Box(*values) for values in rng.uniform([-20, -20, 1, 1], [width, 45, 150, 60], (50, 4)).tolist()):
        assert motion.count(box) == moving[box.pixels()].sum()
        assert motion.fired(box) == (fired[box.pixels()].sum(), fired[box.pixels()].size)
    assert np.array_equal(motion.everywhere, np.nonzero(moving))
