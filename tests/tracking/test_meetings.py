import numpy as np
import pytest

from evtrack.boxes import Box
from evtrack.representations.activity import Motion
from evtrack.representations.observation import Observation
from evtrack.representations.windows import single_window
from evtrack.tracking.box_index import BoxIndex
from evtrack.tracking.trajectory import Step, Trajectory
from evtrack.tracking.view import COVER_REACH, OWN_REACH, RIVAL_REACH, View
from support.data import line, random_events, ring_box, ring_events
from support.scenes import ious, merged, slowing, starting, track


def reach(x, y, box):
    return np.maximum(abs(x + 0.5 - box.centre[0]) / box.w, abs(y + 0.5 - box.centre[1]) / box.h) * 2


def test_a_view_among_rivals_equals_its_plain_twin():
    events = random_events(6000, 60, 50, start_us=0, length_us=4000)
    frame, own = Observation(single_window([events], 3000, 4000, 4), 60, 50), Box(20.3, 15.2, 16, 12)
    rivals, motion = (Box(30.1, 20.7, 14, 14), Box(5.2, 2.4, 12, 18)), Motion([events], 60, 50)
    view = View.of(frame, motion)._replace(rivals=rivals)
    mine, *theirs = (reach(events["x"], events["y"], box) for box in (own, *rivals))
    wanted = events[(mine <= OWN_REACH) | (np.min(theirs, 0) >= np.minimum(mine, RIVAL_REACH))]
    window = view.frame_for(own).window
    assert 0 < len(wanted) < len(events) and np.array_equal(np.concatenate(window.history + window.pieces), wanted)
    motion._fewest = 4
    y, x = motion.within(own)
    assert 0 < view.own_px(own) == (np.min([reach(x, y, box) for box in rivals], 0) > COVER_REACH).sum() < len(x)


def test_the_index_finds_the_boxes_that_touch():
    boxes = [Box(*values) for values in np.random.default_rng(0).uniform([0, 0, 1, 1], [200, 200, 60, 60], (80, 4))]
    index = BoxIndex((box, box) for box in boxes)
    for box in boxes:
        assert sorted(index.touching(box)) == sorted(other for other in boxes if min(box.intersection(other)[2:]) > 0)


def test_an_exchange_also_swaps_the_rows_since_the_closest_approach():
    def steps(y):
        return [Step(t_us, t_us + 10, Box(t_us, y, 5, 5), 0, 1, "tracking") for t_us in range(0, 60, 10)]

    first, second = Trajectory(steps(0)[0]), Trajectory(steps(9)[0])
    for own, theirs in zip(steps(0)[1:], steps(9)[1:], strict=True):
        first.append(own)
        second.append(theirs)
    first.open_from_us = 20
    assert first.settled_us == 20
    first.exchange(second, 30)
    rows = [[one.row(t_us, t_us + 10, "", lambda box: box) for t_us in range(0, 60, 10)] for one in (first, second)]
    assert [[row.box.y for row in own] for own in rows] == [[0, 0, 0, 9, 9, 9], [9, 9, 9, 0, 0, 0]]


@pytest.mark.parametrize("model", ["mambaevt", "sttrack"])
def test_animals_that_stop_on_one_another_are_told_apart_by_their_sizes(model):
    middle, radii = 80 + 60j, (10, 14)
    paths = [
        slowing(middle + side * 55, middle + side, 30) + starting(middle + side, middle + side * 45j, 35)
        for side in (-1, 1)
    ]
    events = merged(*(ring_events(path, radius=radius, seed=radius) for path, radius in zip(paths, radii, strict=True)))
    rows = track(events, [ring_box(path[0], radius) for path, radius in zip(paths, radii, strict=True)], model=model)
    for index in (0, 1):
        assert ious(rows[index::2], paths[index], radii[index])[-15:].min() > 0.5


@pytest.mark.parametrize("model", ["mambaevt", "sttrack"])
def test_look_alikes_that_walk_side_by_side_keep_a_box_each(model):
    paths = [
        line(20 + 60j + side * 30j, 55 + 60j + side * 8j, 20)
        + starting(55 + 60j + side * 8j, 140 + 60j + side * 8j, 40)
        for side in (-1, 1)
    ]
    events = merged(*(ring_events(path, seed=seed) for seed, path in enumerate(paths)))
    rows = track(events, [ring_box(path[0]) for path in paths], model=model)
    assert min(ious(rows[index::2], paths[index]).min() for index in (0, 1)) > 0.55


@pytest.mark.parametrize("named", [1, 2])
def test_look_alikes_that_overlap_and_both_turn_back_are_not_exchanged(named):
    paths = []
    for side in (-1, 1):
        far, near = 80 + 60j + side * (55 + 3j), 80 + 60j + side * (5 + 3j)
        there = slowing(far, near, 30)
        paths.append(there + there[::-1])
    events = merged(*(ring_events(path, seed=seed) for seed, path in enumerate(paths)))
    rows = track(events, [ring_box(path[0]) for path in paths[:named]])
    assert ious(rows[::named], paths[0])[-15:].min() > 0.5
