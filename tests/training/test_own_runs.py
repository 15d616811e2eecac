"""Samples from the tracker's own runs, and the losses that they are scored by."""

import itertools

import numpy as np
import pytest
import torch

from evtrack.boxes import Box
from evtrack.models.base import TrainingOutputs
from evtrack.nn.head import Maps
from evtrack.representations.streams import Frame
from evtrack.training import losses, own_runs
from evtrack.training.augmenting import View
from evtrack.training.batches import Batches, Feed
from evtrack.training.clips import Clip
from evtrack.training.recipes import RECIPES
from evtrack.training.reuse import RecentBatches
from evtrack.training.samples import NO_QUEUE, Answers, Sample, stack
from evtrack.training.searches import random_search

RECIPE = RECIPES["mambaevt"]


def square_clip(rows=40):
    """A bright square of 20 px that moves right by a pixel a row."""
    boxes = np.array([(60 + row, 80, 20, 20) for row in range(rows)], np.float32)

    def frame(row):
        pixels = np.zeros((180, 240, 3), np.uint8)
        pixels[Box(*boxes[row]).pixels()] = 200
        return Frame.of(pixels)

    return Clip(frame, boxes, np.ones(rows, np.float32), np.zeros((rows, 0, 4), np.float32), False)


def bright_box(crop):
    y, x = np.nonzero(crop[..., 0] > crop[..., 0].max() / 2)
    return np.array([x.mean() + 0.5, y.mean() + 0.5, np.ptp(x) + 1, np.ptp(y) + 1]) / len(crop)


@pytest.mark.parametrize("symmetry", list(itertools.product((False, True), repeat=3)))
def test_a_view_moves_pixels_and_labels_alike_and_can_be_undone(symmetry):
    crops = np.zeros((1, 64, 64, 8), np.uint8)
    crops[0, 8:24, 40:48] = 100
    box = np.array([[44, 16, 8, 16]], np.float32) / 64
    view = View(*symmetry, gain=1.5)
    seen = view.of(Sample(crops, crops, box, np.ones(1), box[:, None]))
    assert np.allclose([bright_box(seen.searches[0]), seen.others[0, 0]], seen.boxes)
    assert seen.searches.max((0, 1, 2)).tolist() == [150, 150, 150, 100] * 2
    assert np.allclose(view.undo(seen.boxes), box)


def answered(run, rng, shift=0.0, score=1.0):
    """The next sample, after the run has been given its true box, `shift` crops to the side, as the answer."""
    sample = run.sample(rng, 1)
    run.believe(np.array([*(sample.boxes[0] + [shift, 0, 0, 0]), score, score], np.float32), NO_QUEUE)
    return sample


@pytest.fixture
def run(monkeypatch):
    for name, value in (("DRIFT_SHARE", 0), ("DRIFTED_START_SHARE", 0), ("MIN_RUN_ROWS", 30), ("MAX_RUN_ROWS", 30)):
        monkeypatch.setattr(own_runs, name, value)
    return own_runs.Run(np.random.default_rng(1), square_clip(), RECIPE.spec)


def test_a_run_searches_where_the_network_said_and_labels_where_the_target_is(run):
    rng = np.random.default_rng(0)
    for _ in range(5):
        sample = answered(run, rng)
    assert np.abs(sample.boxes[0, :2] - 0.5).max() < 0.02
    answered(run, rng, shift=0.1)
    sample = answered(run, rng)
    assert sample.boxes[0, 0] < 0.41
    assert np.allclose(bright_box(sample.searches[0]), sample.boxes[0], atol=0.015)


def test_wrong_answers_pollute_the_memory_and_a_lost_run_is_put_back(run):
    rng = np.random.default_rng(0)
    samples = [answered(run, rng, shift=0.3) for _ in range(28)]
    assert min(sample.templates[1, 24:40, 24:40, 0].mean() for sample in samples) < 20
    assert all(sample.templates[0, 24:40, 24:40, 0].min() > 100 for sample in samples)
    assert sum(np.abs(sample.boxes[0, :2] - 0.5).max() < 0.05 for sample in samples[1:]) >= 28 // 4


def test_a_drifted_run_searches_and_remembers_the_wrong_box_but_is_taught_the_right_one(monkeypatch):
    monkeypatch.setattr(own_runs, "DRIFTED_START_SHARE", 1)
    monkeypatch.setattr(own_runs, "MAX_DRIFTED_ROWS", 10**6)
    monkeypatch.setattr(own_runs, "random_drift", lambda *_, may_leave: Box(0, 0, 2, 2))
    rng = np.random.default_rng(0)
    run = own_runs.Run(rng, square_clip(), RECIPE.spec)
    sample = min((answered(run, rng) for _ in range(4)), key=lambda one: bright_box(one.templates[1])[2])
    assert np.allclose(bright_box(sample.searches[0]), sample.boxes[0], atol=0.015)
    widths = sample.boxes[0, 2], *(bright_box(template)[2] for template in sample.templates)
    assert np.allclose(widths, [1 / 8, 1 / 2, 1 / 4], rtol=0.25)


def test_an_answer_without_a_score_moves_nothing(run):
    rng = np.random.default_rng(0)
    answered(run, rng, shift=0.3, score=0)
    assert np.abs(answered(run, rng).boxes[0, :2] - 0.5).max() < 0.06


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_each_worker_hears_the_answers_to_its_own_batches():
    steps, batches = range(3, 23), Batches(RECIPE.spec, RECIPE.sampler, RECIPE.clips, [], 1, 1, 0, 0)
    feed, firsts = Feed(batches, steps, workers=2, pin_memory=False), set()
    for step, batch in zip(steps, feed, strict=True):
        feed.hear(step, Answers(np.c_[batch.boxes[:, 0], [[1, 1]]].astype(np.float32), np.zeros((1, 0), np.float32)))
        firsts.add(batch.templates[0, 0].numpy().tobytes())
    assert 2 < len(firsts) < len(steps), "some runs go on"


def best_score(visibility, width):
    """The peak score that the loss is lowest for, when every cell's box is `width` wide and the truth 0.25."""
    box, crops = np.array([[0.5, 0.5, 0.25, 0.25]], np.float32), np.zeros((1, 128, 128, 4), np.uint8)
    batch = stack([Sample(crops, crops, box, np.float32([share]), np.zeros((1, 3, 4), "f4")) for share in visibility])
    size = torch.tensor([width, 0.25])[None, :, None, None].expand(len(visibility), 2, 16, 16)

    def loss(peak):
        score = torch.full((len(visibility), 16, 16), 0.01)
        score[:, 8, 8] = peak
        return losses.tracking_loss(TrainingOutputs(Maps(score, size, torch.zeros_like(size)), batch.queue), batch)

    return min(np.arange(1, 100) / 100, key=loss)


def test_the_best_score_is_the_expected_iou():
    assert best_score([1], 0.25) == 0.99
    assert best_score([1], 0.15) == 0.6
    assert best_score([1, 0], 0.2) == 0.4
    assert best_score([0], 0.25) == 0.01


def test_the_mask_loss_wants_the_target_first_and_other_events_last():
    crops = np.zeros((1, 128, 128, 8), np.uint8)
    crops[0, 48:80, 48:80] = crops[0, :16, :16] = 200
    box = np.array([[0.5, 0.5, 0.2, 0.2]], np.float32)
    batch = stack([Sample(crops, crops, box, np.ones(1, "f4"), np.zeros((1, 3, 4), "f4"))])
    logits = torch.zeros(1, 1, 2, 64, requires_grad=True)
    losses.mask_loss(logits.softmax(-1), batch).backward()
    pull = -logits.grad[0, 0, 1].reshape(8, 8)
    assert pull[3:5, 3:5].min() > pull[7, 7] > pull[0, 0]


def test_a_batch_is_filled_up_with_whole_earlier_samples_of_its_shape():
    def numbered(number):
        crops = np.full((2 + number % 2, 1, 1, 4), number, np.uint8)
        return stack([Sample(crops, crops[:1], np.full((1, 4), number), np.ones(1), np.zeros((1, 3, 4)))] * 2)

    recent = RecentBatches(reuse=4, seed=0)
    *_, batch = (recent.filled_up(numbered(number)) for number in range(40))
    numbers = batch.boxes[:, 0, 0].tolist()
    assert numbers == batch.templates[:, 0, 0, 0, 0].tolist() == batch.searches[:, 0, 0, 0, 0].tolist()
    assert numbers[:2] == [39, 39] and len(numbers) == 8 and len(set(numbers)) > 2
    assert all(number % 2 for number in numbers)


def test_a_search_is_labelled_empty_only_when_the_target_has_been_hidden():
    def frame(row):
        pixels = np.zeros((180, 240, 3), np.uint8)
        pixels[80:100, 60:80], pixels[80:100, 88:108] = 200, 100
        return Frame.of(pixels)

    boxes, others = np.float32([(60, 80, 20, 20)] * 2), np.float32([[(88, 80, 20, 20)]] * 2)
    clip, rng, seen = Clip(frame, boxes, np.ones(2), others, False), np.random.default_rng(0), set()
    for _ in range(200):
        crop, shows_target = random_search(rng, clip, 1, RECIPE.spec)
        centres = (crop.to_fractions(Box(*box))[:2] for box in (boxes[0], others[0, 0]))
        levels = [bool(crop.pixels[int(128 * y), int(128 * x), 0]) for x, y in centres if 0 < x < 1 and 0 < y < 1]
        if len(levels) == 2:
            seen.add((shows_target, *levels))
    assert seen == {(True, True, True), (True, True, False), (False, False, True)}
