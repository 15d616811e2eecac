import numpy as np
import pytest

import evtrack
from evtrack.errors import EvtrackWarning
from evtrack.evaluation.rings import HEIGHT, WIDTH, ring_boxes, rings_lap
from evtrack.models.loading import load_model
from evtrack.settings import ModelChoice
from evtrack.tracking.distractors import Distractor
from support.data import line, ring_box, ring_events
from support.scenes import bar_events, ious, merged, slowing, starting, states, track

pytestmark = pytest.mark.parametrize("model", ["mambaevt", "sttrack"])
STOP = 80 + 60j


def track_ring(centres, model, *others, **options):
    return track(merged(ring_events(centres), *others), ring_box(centres[0]), model=model, **options)


def test_a_resting_target_is_held_while_something_passes_and_is_taken_up_again(model, monkeypatch):
    tracker, learned = load_model(ModelChoice(model), "cpu"), set()
    update = tracker.update
    monkeypatch.setattr(tracker, "update", lambda *given: learned.add(given[1].t_start_us // 10_000) or update(*given))
    centres = slowing(30 + 60j, STOP, 25) + [STOP] * 120 + starting(STOP, 130 + 90j, 25)
    rows = track_ring(centres, tracker, bar_events(range(-10, 170, 3), 40))
    resting = rows[30:143]
    assert {(row.state, row.box) for row in resting} == {("resting", resting[0].box)}
    assert resting[0].box.iou(ring_box(STOP)) > 0.6
    assert states(rows[148:]) == {"tracking"} and ious(rows[148:], centres[148:]).min() > 0.5
    assert min(learned) < 25 and max(learned) >= 145
    assert learned.isdisjoint(range(28, 143)), "the templates are left alone while it rests"


def test_a_target_that_fades_at_speed_is_uncertain_and_then_lost(model):
    centres = line(30 + 60j, 100 + 60j, 35) + [None] * 60
    events = ring_events(centres)
    is_kept = np.random.default_rng(0).random(len(events)) < np.interp(events["t_us"], [200_000, 350_000], [1, 0])
    rows = track(merged(events[is_kept], ring_events([None] * 95, seed=1)), ring_box(centres[0]), model=model)
    assert [states(rows[:25]), states(rows[37:48]), states(rows[80:])] == [{"tracking"}, {"uncertain"}, {"lost"}]


@pytest.mark.parametrize("stop_us", [500_000, 800_000])
def test_a_target_that_fades_as_it_stops_gently_rests(model, stop_us):
    with evtrack.open(rings_lap(1, stop_us), sensor=(WIDTH, HEIGHT)) as recording:
        rows = list(evtrack.track(recording, ring_boxes(1, 5000)[0], window="10ms", end="1.3s", model=model))
    assert states(rows[-30:]) == {"resting"}


def test_a_target_that_stops_within_one_step_rests_without_hindsight(model):
    rows = track_ring(line(30 + 60j, STOP, 25) + [STOP] * 60, model)
    assert states(rows[26:]) == {"resting"} and rows[-1].box.iou(ring_box(STOP)) > 0.7


def test_a_target_that_stops_within_one_step_is_taken_up_again(model):
    centres = line(30 + 60j, STOP, 25) + [STOP] * 60 + starting(STOP, 130 + 60j, 25)
    rows = track_ring(centres, model)
    assert states(rows[27:84]) == {"resting"} and ious(rows, centres).min() > 0.5


def test_a_look_alike_that_passes_over_a_resting_target_does_not_take_it(model):
    centres = slowing(30 + 60j, STOP, 25) + [STOP] * 110
    rows = track_ring(centres, model, ring_events([None] * 60 + line(172 + 62j, -12 + 62j, 75), seed=1))
    assert states(rows[28:]) == {"resting"} and ious(rows, centres).min() > 0.6


def test_a_target_that_fades_for_a_moment_is_found_further_on(model):
    centres = line(30 + 60j, 130 + 60j, 60)
    rows = track_ring(centres[:20] + [None] * 10 + centres[30:], model)
    assert states(rows[21:29]) == {"uncertain"} and states(rows[32:]) == {"tracking"}
    assert ious(rows, centres).min() > 0.4


def test_a_target_that_leaves_is_lost_and_is_found_where_it_returns(model):
    centres = line(100 + 60j, 180 + 60j, 30) + [None] * 50 + line(40 - 12j, 50 + 70j, 30)
    rows = track_ring(centres, model)
    assert {(row.state, row.box) for row in rows[28:80]} == {("lost", None)}
    assert states(rows[87:]) == {"tracking"} and ious(rows[90:], centres[90:]).min() > 0.5


def test_a_part_that_leaves_does_not_slide_onto_the_rest(model):
    front = line(100 + 60j, 220 + 60j, 50)
    rows = track_ring(front, model, ring_events([centre - 26 for centre in front], seed=1))
    assert states(rows[32:]) == {"lost"}


def test_a_target_that_stops_at_the_border_rests(model):
    assert track_ring(slowing(110 + 60j, 146 + 60j, 25) + [146 + 60j] * 20, model)[-1].state == "resting"


def test_a_target_that_fades_as_it_creeps_out_is_lost(model):
    centres = slowing(110 + 60j, 158 + 60j, 40) + [None] * 25
    events = ring_events(centres, noise=0)
    shown = np.interp(events["t_us"], [320_000, 400_000], [1, 0])
    noise = ring_events([None] * len(centres))
    events = merged(events[np.random.default_rng(0).random(len(events)) < shown], noise)
    assert track(events, ring_box(centres[0]), model=model)[-1].state == "lost"


def test_a_moving_background_is_not_taken_for_neighbours(model, monkeypatch):
    centres, born = line(60 + 60j, 100 + 60j, 20), []
    places = [x + 1j * y for x in range(10, 160, 26) for y in (8, 32, 88, 112)]
    clutter = (ring_events(line(at, at + 10, 20), radius=7, noise=0, seed=seed) for seed, at in enumerate(places))
    init = Distractor.__init__
    monkeypatch.setattr(Distractor, "__init__", lambda *given, **named: born.append(init(*given, **named)))
    rows = track_ring(centres, model, *clutter)
    assert ious(rows, centres).min() > 0.5 and not born


def test_a_box_on_nothing_says_so(model):
    with pytest.warns(EvtrackWarning, match="Nothing moves in the box 120,5,20,20"):
        rows = track(ring_events(line(30 + 60j, STOP, 40)), (120, 5, 20, 20), model=model)
    assert {(row.state, row.box) for row in rows} == {("uncertain", evtrack.Box(120, 5, 20, 20))}


def test_a_box_round_a_still_object_waits_for_it(model):
    centres = [STOP] * 30 + starting(STOP, 130 + 90j, 25)
    with pytest.warns(EvtrackWarning, match="Nothing moves"):
        rows = track_ring(centres, model, start="100ms")
    assert states(rows[2:18]) == {"resting"} and rows[-1].box.iou(ring_box(centres[-1])) > 0.5


def test_raw_gives_a_box_on_every_row(model):
    rows = track_ring(line(100 + 60j, 180 + 60j, 30) + [None] * 10, model, raw=True)
    assert all(row.state == "tracking" and row.box for row in rows) and np.isfinite([row.box for row in rows]).all()
