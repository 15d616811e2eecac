import cmath

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from evtrack.boxes import Box
from evtrack.events import join_events, make_events
from evtrack.representations.windows import Window
from evtrack.simulator.bodies import Surface, insect_body
from evtrack.simulator.scene import SceneBuilder, plain_course
from evtrack.simulator.sensor import Sensor, SensorTraits
from evtrack.tracking.brightness import Rises, add_events
from evtrack.tracking.pose_search import best_pose, misfit
from evtrack.tracking.silhouette import NOBODY, Silhouette
from support.data import random_events
from support.scenes import line, slowing, track

SENSOR, STEP_US = (230, 140), 10_000


def test_an_event_that_turns_back_counts_twice_and_none_is_taken_again():
    events, sensor = make_events(range(6), [3, 3, 4, 3, 3, 4], [2] * 6, [1, 1, 0, 0, 0, 1]), Box(0, 0, 8, 8)
    rises = Rises()
    assert rises.of(Window(0, 4, (events[:4],)), sensor)[0][1].tolist() == [1.5, 1, -1.5, -2]
    assert rises.of(Window(2, 6, (events[2:],)), sensor)[0][1].tolist() == [0, 0, -1, 2]


def test_spreading_events_equals_its_plain_twin():
    events, corner_px, cell_px = random_events(3000, 60, 50, start_us=0, length_us=4000), 10.3 + 7.6j, 1.7
    rises = np.random.default_rng(0).integers(-2, 3, len(events)).astype(np.float32)
    add_events(changes := np.zeros((2, 15, 15), np.float32), events, rises, corner_px, cell_px)
    x, y = (events["x"] + 0.5 - corner_px.real) / cell_px, (events["y"] + 0.5 - corner_px.imag) / cell_px
    is_kept = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < 14)
    across, down = (np.maximum(1 - np.abs(one[is_kept, None] - np.arange(15)), 0) for one in (x, y))
    weights = np.stack([rises, rises != 0])[:, is_kept] / cell_px**2
    assert np.allclose(changes, np.einsum("pe,er,ec->prc", weights, down, across), atol=1e-4)


@pytest.mark.parametrize("is_alone", [False, True])
def test_the_misfit_equals_its_plain_twin(is_alone):
    rng = np.random.default_rng(0)
    levels, others = rng.normal(size=(20, 20)).astype(np.float32), rng.random((20, 20, 2), np.float32) * (not is_alone)
    points = rng.uniform([-5, -5, -2, 0], [5, 5, 2, 1], (50, 4)).T.astype(np.float32, order="C")
    at = 9 + 10j + cmath.rect(1, 0.7) * (points[0] + 1j * points[1])
    seen, under, cover = (
        map_coordinates(one, [at.imag, at.real], order=1) for one in (levels, *others.transpose(2, 0, 1))
    )
    blend = (1 - cover / 2) * points[2] + (1 - points[3] / 2) * under
    wanted = ((seen - blend) ** 2 - (seen - under) ** 2).sum()
    assert misfit(levels, NOBODY if is_alone else others, points, 9, 10, 0.7) == pytest.approx(wanted, abs=1e-3)


def test_the_search_finds_a_pose_but_none_out_of_reach():
    def blob(at):
        return np.exp(-((at.real / 5) ** 2) - (at.imag / 2) ** 2)

    grid = np.arange(41) + 1j * np.arange(41)[:, None]
    levels, cells = blob((grid - 23 - 19j) / cmath.rect(1, 0.5)).astype(np.float32), (grid - 20 - 20j).ravel()
    points = np.stack([cells.real, cells.imag, blob(cells), blob(cells)]).astype(np.float32)
    given = levels, NOBODY, points, np.array([[20.0, 20, 0]] * 2), 0.0
    *pose, gain = best_pose(*given, 6)
    assert pose == pytest.approx([23, 19, 0.5], abs=0.15) and gain > 0
    x, y, *_ = best_pose(*given, 2)
    assert 1 < abs(complex(x - 20, y - 20)) <= 2


def walking(paths, angles):
    """The events and true boxes of identical insects."""
    rng, steps = np.random.default_rng(5), len(paths[0]) - 1
    builder, body, zero = SceneBuilder(*SENSOR, blur_px=1.2), insect_body(rng, 24), np.zeros(steps + 1)
    builder.add_background(Surface(0, 3, 0.1, 1, 0), zero + 0j, zero, zero + 1)
    for index, (path, angle) in enumerate(zip(paths, angles, strict=True)):
        builder.add_body(body, plain_course(np.array(path), 24, angle), index)
    sensor = Sensor(rng, scene := builder.build(), SensorTraits(threshold=0.2, fire_probability=0.8), STEP_US)
    return join_events([sensor.expose().events for _ in range(steps)]), scene.boxes(range(steps), range(1, steps + 1))


@pytest.fixture(scope="module")
def turning_back():
    """They stop right on top of one another, and each then leaves by the way that the other's course points."""
    ways = slowing(20 + 110j, 120 + 110j, 45), slowing(205 + 25j, 120 + 110j, 45)
    return walking([way + way[-1:] * 8 + way[::-1] for way in ways], [0, 0.75 * np.pi])


def test_identical_animals_that_stop_on_one_another_and_turn_back_keep_their_identities(turning_back):
    events, truth = turning_back
    rows = track(events, truth[0].tolist(), SENSOR)
    ious = [row.box.iou(Box(*box)) for row, box in zip(rows, truth.reshape(-1, 4).tolist(), strict=False)]
    assert len(ious) > 120 and min(ious) > 0.5
    assert sum(row.is_doubtful for row in rows) < 0.1 * len(rows)
    assert [row.state for row in rows[2 * 50 : 2 * 51]] == ["resting", "resting"]


@pytest.mark.parametrize("has_polarities", [True, False])
def test_a_silhouette_is_trusted_only_if_it_predicts_the_events(turning_back, has_polarities, monkeypatch):
    events, truth = turning_back
    events, trust = events[events["t_us"] < 22 * STEP_US], []
    if not has_polarities:
        events["on"] = np.random.default_rng(0).random(len(events)) < 0.5
    predict = Silhouette.predict
    monkeypatch.setattr(Silhouette, "predict", lambda own: (trust.append(own.is_trusted), predict(own)))
    track(events, truth[0].tolist(), SENSOR)
    assert trust and any(trust) == has_polarities


def test_an_animal_that_leaps_away_is_not_held_in_its_old_place():
    leaping = line(20 + 30j, 110 + 30j, 36) + line(150 + 100j, 200 + 100j, 24)
    events, truth = walking([leaping, line(15 + 120j, 60 + 120j, len(leaping))], [0, 0])
    rows = track(events, truth[0].tolist(), SENSOR)[::2]
    believed = [(row, box) for row, box in zip(rows, truth[:, 0].tolist(), strict=False) if not row.is_doubtful]
    assert len(believed) > 30 and sum(row.box.iou(Box(*box)) == 0 for row, box in believed) <= 2


def test_of_two_silhouettes_on_one_animal_one_goes_over_to_the_animal_that_got_away(monkeypatch):
    events, truth = walking([line(15 + 70j, 215 + 70j, 80), line(215 + 70j, 15 + 70j, 80)], [0, 0])
    refit, slipped = Silhouette.refit, []

    def slipping(own, others):
        refit(own, others)
        if own.box.iou(others[0].box) > 0.6 and not slipped:
            slipped.append(own)
        if own in slipped:
            own._pose = others[0]._pose

    monkeypatch.setattr(Silhouette, "refit", slipping)
    rows = track(events, truth[0].tolist(), SENSOR)
    assert slipped and any(row.is_doubtful for row in rows)
    assert all(max(row.box.iou(Box(*box)) for row in rows[-2:]) > 0.5 for box in truth[-1].tolist())
