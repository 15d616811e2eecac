import itertools
import json

import numpy as np
import pytest

import evtrack
from evtrack.boxes import Box
from evtrack.errors import SettingsError
from evtrack.models.loading import load_model
from evtrack.settings import ModelChoice
from evtrack.tracking.association import assign
from evtrack.tracking.meetings import course_log_odds
from evtrack.tracking.motion_filter import MotionFilter
from support.data import csv_rows, line, ring_box, ring_events, write_aedat4
from support.scenes import ious, merged, slowing, track
from support.streams import serving

APART = line(25 + 25j, 135 + 30j, 40), line(135 + 95j, 25 + 90j, 40)


def rings(*paths):
    return merged(*(ring_events(path, seed=seed) for seed, path in enumerate(paths)))


def first_boxes(*paths):
    return [ring_box(path[0]) for path in paths]


@pytest.mark.parametrize("model", ["mambaevt", "sttrack"])
@pytest.mark.parametrize("raw", [False, True])
def test_targets_share_one_clock_and_one_batch_and_score_as_they_would_alone(model, raw, monkeypatch):
    tracker, batches = load_model(ModelChoice(model), "cpu"), []
    locate = tracker.locate
    monkeypatch.setattr(tracker, "locate", lambda frames, *rest: batches.append(len(frames)) or locate(frames, *rest))
    rows = track(rings(*APART), first_boxes(*APART), model=tracker, raw=raw)
    assert [(row.t_us, row.target) for row in rows] == [
        (t_us, name) for t_us in range(10_000, 400_001, 10_000) for name in ("target 1", "target 2")
    ]
    assert set(batches) == {2}
    alone = track(rings(*APART), ring_box(APART[1][0]), model=model, raw=raw)
    assert np.allclose([row.box for row in rows[1::2]], [row.box for row in alone], atol=0.05)


@pytest.mark.parametrize("offset", [0, 5j, 10j])
@pytest.mark.parametrize("named", [1, 2])
def test_identical_objects_that_cross_keep_their_identities(offset, named):
    paths = line(25 + 55j, 135 + 55j, 50), line(135 + 55j + offset, 25 + 55j + offset, 50)
    rows = track(rings(*paths), first_boxes(*paths)[:named])
    for index in range(named):
        assert ious(rows[index::named], paths[index]).min() > 0.3 and rows[index - named].state == "tracking"


def test_objects_that_meet_and_stop_are_doubted_rather_than_trusted():
    paths = [slowing(80 + 60j + side * 55, 80 + 60j, 30) for side in (-1, 1)]
    paths = [path + line(80 + 60j, 80 + 60j + turn * 45j, 25)[1:] for path, turn in zip(paths, (1, -1), strict=True)]
    rows = track(rings(*paths), first_boxes(*paths))
    assert all(any(row.state == "uncertain" for row in rows[index::2]) for index in (0, 1))
    assert not all(row.state == "tracking" for row in rows[-2:]) or rows[-1].box.iou(rows[-2].box) == 0


def test_a_parting_is_judged_by_the_side_on_which_each_came():
    def at(t_us, centre, velocity=0):
        return MotionFilter.at(t_us, ring_box(centre), 1000)._replace(velocity_px_us=velocity)

    came = at(0, 60 + 50j, 1e-3), at(0, 90 + 58j, -1e-3)
    upper_left, lower_right = at(30_000, 60 + 50j), at(30_000, 90 + 58j)
    assert course_log_odds(came, (upper_left, lower_right), 3000) > 2
    assert course_log_odds(came, (lower_right, upper_left), 3000) < 0


@pytest.mark.parametrize("seed", range(20))
def test_the_assignment_equals_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    gains = rng.uniform(-2, 3, rng.integers(1, 5, 2))

    def total(columns):
        return sum(gains[row, column] for row, column in enumerate(columns) if column is not None)

    choices = itertools.permutations([*range(gains.shape[1]), *[None] * len(gains)], len(gains))
    chosen = assign(
        {row: {column: gain for column, gain in enumerate(own) if gain > 0} for row, own in enumerate(gains)}
    )
    assert len(set(chosen.values())) == len(chosen)
    assert total(map(chosen.get, range(len(gains)))) == pytest.approx(max(map(total, choices)))


def test_boxes_may_be_named_and_each_is_checked():
    rows = track(rings(*APART), {"male": "13,13,24,24", "female": np.array(ring_box(APART[1][0]))})
    assert [row.target for row in rows[:2]] == ["male", "female"]
    for boxes, cause in (([Box(13, 13, 24, 24), (500, 5, 9, 9)], "outside"), ([], "not a box"), ({}, "0 boxes")):
        with pytest.raises(SettingsError, match=cause):
            track(rings(*APART), boxes)


@pytest.mark.parametrize("is_live", [False, True])
def test_repeated_boxes_on_the_command_line(tmp_path, cli, is_live):
    path = write_aedat4(tmp_path / "two.aedat4", rings(*APART), 160, 120)
    boxes = [word for box in first_boxes(*APART) for word in ("--box", ",".join(map(str, box)))]
    with serving(path) as address:
        status, printed, _ = cli("track", address if is_live else path, *boxes, "--window", "10ms", "--jsonl")
    rows = csv_rows("track.csv")
    assert status == 0 and [row["target"] for row in rows] == ["target 1", "target 2"] * (len(rows) // 2)
    assert [json.loads(text)["target"] for text in printed.splitlines()] == [row["target"] for row in rows]
    if not is_live:
        wanted = evtrack.track(path, first_boxes(*APART), window="10ms")
        assert np.allclose(
            [[float(row[name]) for name in "xywh"] for row in rows], [row.box for row in wanted], atol=6e-4
        )
